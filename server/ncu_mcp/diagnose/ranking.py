"""Put the changes that were found in order, and compose the best of them into a plan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ncu_mcp.diagnose.gains import WORTHWHILE, state_gain
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules.base import Found
from ncu_mcp.perf.change import Change
from ncu_mcp.results.diagnosis import Finding, PlanStep

# The part of a predicted gain to count on, by how sure it is that the edit does what is modelled.
_WEIGHTS = {"high": 1.0, "medium": 0.7, "low": 0.4}
# A symptom names a wait; a change that removes the same wait is the better answer.
_SYMPTOM_WEIGHT = 0.7
# A change that loses the last bits of the results comes after an equal one that doesn't.
_APPROXIMATE_WEIGHT = 0.85
# A change that keeps the results and gains this much goes before any that narrows their type.
_CLEAR_GAIN = 1.15
_LONGEST_PLAN = 3


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    finding: Finding
    found: Found
    gain: float  # the model's, even where the reply gives no figure

    @property
    def merit(self) -> float:
        weight = _WEIGHTS[self.found.confidence]
        weight *= _APPROXIMATE_WEIGHT if self.found.accuracy == "approximate" else 1
        return (
            math.log(max(self.gain, 1))
            * weight
            * (_SYMPTOM_WEIGHT if self.finding.kind == "symptom" else 1)
        )


def in_order(candidates: Sequence[Candidate]) -> list[Candidate]:
    def place(candidate: Candidate) -> tuple[int, float]:
        if candidate.found.accuracy == "narrower":
            is_clear = candidate.gain >= _CLEAR_GAIN
            return (1 if is_clear else 2), -candidate.merit
        return (0 if candidate.merit >= math.log(_CLEAR_GAIN) else 2), -candidate.merit

    return sorted(candidates, key=place)


def plan_steps(profile: Profile, first: Candidate, others: Sequence[Candidate]) -> list[PlanStep]:
    """Each further step is the one that gains most on what the steps before it leave."""
    steps = [PlanStep(id=first.finding.id, expected=first.finding.speedup.expected)]
    done, left = first.found.change, list(others)
    while not done.per_unit_of_work and len(steps) < _LONGEST_PLAN:
        following = _following(profile, done, left)
        if not following:
            break
        best = in_order(following)[0]
        done = done.then(best.found.change)
        left = [other for other in left if other.finding is not best.finding]
        steps.append(PlanStep(id=best.finding.id, expected=state_gain(profile, done).expected))
    return steps


def first_of_a_pair(profile: Profile, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Where two units limit at once, two changes can pay together although neither does alone."""
    for first in in_order(candidates):
        others = [other for other in candidates if other is not first]
        following = _following(profile, first.found.change, others)
        if any(one.gain >= _CLEAR_GAIN for one in following):
            return [first]
    return []


def _following(profile: Profile, done: Change, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that would still pay, with the gains that they would then have."""

    def gain(change: Change) -> float:
        return min(profile.what_if.predict(change).gain, profile.what_if.ceiling(change))

    so_far = gain(done)
    again = (
        Candidate(one.finding, one.found, gain(done.then(one.found.change)) / so_far)
        for one in candidates
        if not one.found.change.per_unit_of_work
    )
    return [one for one in again if one.gain >= WORTHWHILE]
