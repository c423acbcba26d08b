"""Run the rules on a launch, and sort what they find by what is worth doing."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from ncu_mcp.account.utilisation import may_hide_dram
from ncu_mcp.diagnose.candidate import Candidate, in_order, is_in_the_code, make_candidate
from ncu_mcp.diagnose.caveats import has_failed, is_debug_build
from ncu_mcp.diagnose.confidence import lower_of, rate_confidence
from ncu_mcp.diagnose.figures.distance import DONE, find_distance
from ncu_mcp.diagnose.gains import (
    WORTHWHILE,
    is_bounded,
    relieves_limiter,
    state_gain,
)
from ncu_mcp.diagnose.limiter import is_whole_graph
from ncu_mcp.diagnose.plan import first_of_a_pair, later_steps
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Absent, Inquiry, Rule
from ncu_mcp.report import metrics as m
from ncu_mcp.results.base import Confidence, Derived, Evidence
from ncu_mcp.results.diagnosis import Finding, PlanStep, RuledOut

_MOST_FINDINGS = 5
# Tuned kernels come within this factor of their floors.
_FAR = 2


class Assessment(Struct):
    confidence: Confidence
    uncertainty: list[str]
    findings: list[Finding] = []
    plan: list[PlanStep] = []
    explains_limit: bool = False  # the first finding is what loads the limiting unit, if one does
    wont_pay: list[Finding] = []
    ruled_out: list[RuledOut] = []  # the usual suspects first
    not_measured: list[str] = []  # rules that could matter here
    missing_sections: list[str] = []
    # Of every rule that fired on counted work, whether or not it pays.
    severities: dict[str, Derived] = {}
    judged: set[str] = set()  # the rules that had all that they need

    @property
    def detected(self) -> dict[str, Finding]:
        return {finding.id: finding for finding in (*self.findings, *self.wont_pay)}


def assess(profile: Profile) -> Assessment:
    result = Assessment(*rate_confidence(profile))
    if is_whole_graph(profile.launch):  # the rules are about one kernel, and no section adds one
        return result
    traced = profile.loads.complete and not profile.loads.untraced
    hides_dram = may_hide_dram(profile.launch, profile.loads)
    hidden = profile.limit.limiter == "unknown" and not (
        profile.limit.waits_for_peers or hides_dram
    )
    sections = [] if traced and not hidden else [m.SPEED_OF_LIGHT]
    if hides_dram:
        counts = (m.SYSTEM_MEMORY_MISSES, m.L2_SECTORS_WRITTEN)
        sections += [concept.section for concept in counts if not profile.read(concept)]
    listed: list[Candidate] = []
    later: list[Candidate] = []
    missing = {}
    closed: set[str] = set()  # the rules whose gain was bounded
    is_suspected = {rule.id: profile.limit.limiter in rule.suspected_under for rule in RULES}
    for rule in () if has_failed(profile.launch) or profile.limit.waits_for_peers else RULES:
        inquiry = Inquiry(profile)
        outcome = rule.check(inquiry)
        missing[rule.id] = inquiry.missing_sections
        result.judged |= set() if missing[rule.id] else {rule.id}
        if isinstance(outcome, Absent):
            evidence = [Evidence.of(reading) for reading in outcome.evidence]
            result.ruled_out.append(RuledOut(id=rule.id, reason=outcome.reason, evidence=evidence))
        elif outcome and outcome.evidence:
            is_measured = not missing[rule.id]
            candidate = make_candidate(
                profile, rule, outcome, result.confidence, is_measured=is_measured
            )
            if is_measured:
                result.severities[rule.id] = outcome.severity
            match _destination(profile, rule, candidate, is_measured=is_measured):
                case "listed":
                    listed.append(candidate)
                case "later":
                    later.append(candidate)
                case "wont_pay":
                    result.wont_pay.append(candidate.finding)
                case None:
                    closed.add(rule.id)
    listed = _one_for_each_swap(in_order(listed))
    if _has_no_model(profile):  # gains are then guesses, while a defect was counted
        listed.sort(key=lambda candidate: candidate.finding.kind != "defect")
    ranked = listed[:_MOST_FINDINGS] or first_of_a_pair(profile, later)
    if ranked:
        ranked += _add_plan(profile, result, ranked, [*listed, *later], missing, closed)
        result.explains_limit = relieves_limiter(profile, ranked[0].found.change)
    result.findings = [candidate.finding for candidate in ranked]
    settled = {*result.detected, *(entry.id for entry in result.ruled_out)}
    result.not_measured = [
        i for i in missing if missing[i] and is_suspected[i] and i not in settled
    ]
    for id in (*(finding.id for finding in result.findings), *result.not_measured):
        sections += missing[id]
    result.missing_sections = list(dict.fromkeys(sections))
    distance = find_distance(profile)
    has_gain = result.plan[1:] or not all(map(gains_little, result.findings))
    if distance and distance.factor >= _FAR and not has_gain and result.confidence == "high":
        result.confidence = "medium"
        result.uncertainty.append("It is far from its floor, for a cause that no rule found.")
    result.ruled_out.sort(key=lambda entry: not is_suspected[entry.id])
    return result


def _one_for_each_swap(candidates: list[Candidate]) -> list[Candidate]:
    """A call that runs another kernel does away with all the faults of this one."""
    swaps = [one for one in candidates if one.found.change.over_floor]
    return [one for one in candidates if one not in swaps[1:]]


def _add_plan(
    profile: Profile,
    result: Assessment,
    ranked: list[Candidate],
    found: list[Candidate],
    missing: Mapping[str, list[str]],
    closed: set[str],
) -> list[Candidate]:
    """Returns the steps that aren't ranked. They are findings, though they pay only in the plan."""
    first, known = ranked[0].finding, {one.finding.id: one for one in found}
    closed = {*closed, first.id, *result.detected, *(one.id for one in result.ruled_out)}
    # Predicted waits are too weak a sign to find a symptom by.
    rules = [r for r in RULES if r.id not in closed and (r.id in known or r.kind != "symptom")]
    steps = later_steps(profile, ranked[0].found.change, rules)
    result.plan = [PlanStep(id=first.id, expected=first.speedup.expected)]
    added = []
    for rule, its, so_far in steps:
        result.plan.append(PlanStep(id=rule.id, expected=state_gain(profile, so_far).expected))
        doubt = lower_of(result.confidence, "medium")
        candidate = known.get(rule.id) or make_candidate(
            profile, rule, its, doubt, is_measured=not missing[rule.id]
        )
        added += [candidate] * (candidate not in ranked)
    return added


def _destination(
    profile: Profile, rule: Rule, candidate: Candidate, *, is_measured: bool
) -> Literal["listed", "later", "wont_pay"] | None:
    """`later` is for a change that may pay as a step of the plan."""
    change, finding = candidate.found.change, candidate.finding
    # `ncu` flags these defects too, so a reply that left them out would look blind.
    is_flagged = candidate.found.is_always_shown or (
        finding.kind == "defect" and is_in_the_code(rule, candidate.found) and rule.answers
    )
    if not is_flagged and candidate.gain < DONE and is_bounded(profile, change):
        return None
    if candidate.gain >= WORTHWHILE or (is_flagged and _has_no_model(profile)):
        return "listed"
    if is_bounded(profile, change):
        return "wont_pay" if is_flagged else None
    if candidate.found.is_always_shown:
        return "listed"
    if (finding.speedup.ceiling or WORTHWHILE) < WORTHWHILE:
        return None  # only the model bounds it, which is too little to deny it on
    # Another unit is in the way for now. That bounds nothing, since it may go too.
    is_sure = is_flagged and is_measured and candidate.found.confidence == "high"
    return "listed" if is_sure else "later"


def _has_no_model(profile: Profile) -> bool:
    return not (profile.account.pressures or profile.account.has_code)


def gains_little(finding: Finding) -> bool:
    return (finding.speedup.expected or WORTHWHILE) < WORTHWHILE


def needs_restructuring(profile: Profile, assessment: Assessment) -> bool:
    """Whether the whole plan leaves it far from its floor, and no capture would add to it."""
    distance, plan = find_distance(profile), assessment.plan
    if not distance or not profile.toolchain.is_editable or is_debug_build(profile):
        return False
    if assessment.missing_sections or profile.is_short or not profile.account.has_code:
        return False
    return distance.factor / ((plan[-1].expected if plan else None) or 1) >= _FAR
