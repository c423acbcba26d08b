"""Compose changes into a plan: apply the best one, and run the rules again on what it leaves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ncu_mcp.account.entry import Entry
from ncu_mcp.diagnose.candidate import Candidate, in_order, marked
from ncu_mcp.diagnose.gains import WORTHWHILE, expected_gain
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.ranking import CLEAR_GAIN, place
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Rule
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.edited import apply
from ncu_mcp.perf.what_if import WhatIf
from ncu_mcp.report.metrics import Path

_LONGEST_PLAN = 3


class Step(NamedTuple):
    rule: Rule
    found: Found  # as it would be after the steps before, but about the present instructions
    so_far: Change  # this step with those before it


def later_steps(profile: Profile, first: Change, rules: Sequence[Rule]) -> list[Step]:
    steps: list[Step] = []
    edited, earlier, last, done, left = profile, Change(), first, first, list(rules)
    while len(steps) + 1 < _LONGEST_PLAN and _leaves_room(profile, done):
        edited = _after(edited, last, profile.what_if, earlier, done)
        earlier, before = done, expected_gain(profile, done)
        present = dict(zip(edited.account.entries, profile.account.entries, strict=True))
        paying = []
        for rule, found in _findings(edited, left):
            both = done.then(found.change.moved(present))
            if (gain := expected_gain(profile, both) / before) >= WORTHWHILE:
                paying.append((place(found, found.kind or rule.kind, gain), rule, found, both))
        if not paying:
            break
        _, rule, found, done = min(paying, key=lambda one: one[0])
        steps.append(Step(rule, _told_now(found, profile, present), done))
        last = found.change
        left.remove(rule)
    return steps


def _after(
    edited: Profile, last: Change, what_if: WhatIf, earlier: Change, done: Change
) -> Profile:
    """`last` is in the terms of `edited`. The other changes are in those of the measured launch."""

    def path_left(path: Path | None) -> float:
        return what_if.path_left(path, done) / (what_if.path_left(path, earlier) or 1)

    gain = what_if.predict(done).gain / what_if.predict(earlier).gain
    account = apply(last, edited.account, path_left, gain)
    return replace(edited, launch=account.launch, edited=account)


def _leaves_room(profile: Profile, done: Change) -> bool:
    """Work for another unit, or another kernel, means code of which the account knows nothing."""
    is_at_floor = expected_gain(profile, done) * WORTHWHILE > profile.what_if.ceiling(done)
    return not (done.per_unit_of_work or done.added_ns or done.over_floor or is_at_floor)


def _findings(edited: Profile, rules: Sequence[Rule]) -> Iterator[tuple[Rule, Found]]:
    for rule in rules:
        found = rule.check(Inquiry(edited))
        if isinstance(found, Found) and found.evidence and not found.change.per_unit_of_work:
            yield rule, found


def _told_now(found: Found, profile: Profile, present: Mapping[Entry, Entry]) -> Found:
    return replace(
        found,
        summary=f"after the plan's earlier steps, {found.summary}",
        # The edited launch's counters are predictions, which are no evidence.
        evidence=profile.readings(*(reading.name for reading in found.evidence)),
        severity=marked(found.severity, "predicted after the earlier steps"),
        change=found.change.moved(present),
    )


def first_of_a_pair(profile: Profile, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Where two units limit at once, two changes can pay together although neither does alone."""
    changes = [one.found.change for one in candidates if not one.found.change.per_unit_of_work]
    for first in in_order(candidates):
        done = first.found.change
        both = (expected_gain(profile, done.then(other)) for other in changes if other is not done)
        if max(both, default=0) >= CLEAR_GAIN * max(expected_gain(profile, done), 1):
            return [first]
    return []
