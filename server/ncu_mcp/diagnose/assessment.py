"""Run the rules on a launch, and sort what they find by what is worth doing."""

from dataclasses import dataclass, field
from typing import Literal

from ncu_mcp.account.utilisation import may_hide_dram
from ncu_mcp.diagnose.caveats import has_failed, is_debug_build
from ncu_mcp.diagnose.confidence import lower_of, rate_confidence
from ncu_mcp.diagnose.figures.distance import DONE, find_distance
from ncu_mcp.diagnose.gains import (
    POOR_FIT,
    WORTHWHILE,
    has_figures,
    is_bounded,
    misfit,
    relieves_limiter,
    state_gain,
)
from ncu_mcp.diagnose.limiter import is_whole_graph
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.ranking import Candidate, first_of_a_pair, in_order, plan_steps
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Absent, Found, Inquiry, Rule
from ncu_mcp.report import metrics as m
from ncu_mcp.results.base import Confidence, Derived, Evidence
from ncu_mcp.results.diagnosis import Finding, PlanStep, RuledOut

_MOST_FINDINGS = 5
# Tuned kernels come within this factor of their floors.
_FAR = 2


@dataclass(slots=True)
class Assessment:
    confidence: Confidence
    uncertainty: list[str]
    findings: list[Finding] = field(default_factory=list)
    plan: list[PlanStep] = field(default_factory=list)
    explains_limit: bool = False  # the first finding is what loads the limiting unit, if one does
    wont_pay: list[Finding] = field(default_factory=list)
    ruled_out: list[RuledOut] = field(default_factory=list)  # the usual suspects first
    not_measured: list[str] = field(default_factory=list)  # rules that could matter here
    missing_sections: list[str] = field(default_factory=list)
    # Of every rule that fired on counted work, whether or not it pays.
    severities: dict[str, Derived] = field(default_factory=dict)
    judged: set[str] = field(default_factory=set)  # the rules that had all that they need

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
            candidate = _candidate(profile, rule, outcome, result.confidence, missing[rule.id])
            if not missing[rule.id]:
                result.severities[rule.id] = outcome.severity
            match _destination(profile, rule, candidate, is_measured=not missing[rule.id]):
                case "listed":
                    listed.append(candidate)
                case "later":
                    later.append(candidate)
                case "wont_pay":
                    result.wont_pay.append(candidate.finding)
    listed = in_order(listed)
    if _has_no_model(profile):  # gains are then guesses, while a defect was counted
        listed.sort(key=lambda candidate: candidate.finding.kind != "defect")
    ranked = listed[:_MOST_FINDINGS] or first_of_a_pair(profile, later)
    later = [candidate for candidate in later if candidate not in ranked]
    if ranked:
        result.plan = plan_steps(profile, ranked[0], [*ranked[1:], *later])
        result.explains_limit = relieves_limiter(profile, ranked[0].found.change)
    # A step of the plan is a finding even if it pays only after the steps before it.
    planned = {step.id for step in result.plan}
    ranked += [candidate for candidate in later if candidate.finding.id in planned]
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


def _destination(
    profile: Profile, rule: Rule, candidate: Candidate, *, is_measured: bool
) -> Literal["listed", "later", "wont_pay"] | None:
    """`later` is for a change that may pay as a step of the plan."""
    change, finding = candidate.found.change, candidate.finding
    # `ncu` flags these defects too, so a reply that left them out would look blind.
    is_flagged = candidate.found.is_always_shown or (
        finding.kind == "defect" and _is_in_the_code(rule, candidate.found) and rule.answers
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


def _is_in_the_code(rule: Rule, found: Found) -> bool:
    return bool(rule.blames) and not found.is_of_the_launch


def _has_no_model(profile: Profile) -> bool:
    return not (profile.account.pressures or profile.account.has_code)


def _candidate(
    profile: Profile, rule: Rule, found: Found, at_most: Confidence, missing: list[str]
) -> Candidate:
    if missing:
        at_most = lower_of(at_most, "medium" if has_figures(profile) else "low")
    if misfit(profile) > POOR_FIT:
        at_most = lower_of(at_most, "medium")
    is_estimate = _is_in_the_code(rule, found) and profile.account.grade == "estimated"
    edit = found.edit or rule.edit
    finding = Finding(
        id=rule.id,
        kind=found.kind or rule.kind,
        change=profile.toolchain.headline(edit, found.headline),
        summary=f"judging by the code, {found.summary}" if is_estimate else found.summary,
        evidence=[Evidence.of(reading) for reading in found.evidence],
        derived=[_marked(found.severity) if missing else found.severity],
        confidence=lower_of(found.confidence, at_most),
        speedup=state_gain(profile, found.change),
        fix=profile.toolchain.advice(edit, found.fix, found.note),
    )
    gain = finding.speedup.expected
    if gain is None:
        gain = profile.what_if.predict(found.change).gain
    return Candidate(finding, found, gain)


def _marked(severity: Derived) -> Derived:
    return severity.model_copy(update={"formula": f"{severity.formula}, estimated"})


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
