"""Run the rules on a launch, and sort what they find by what is worth doing."""

from dataclasses import dataclass

from ncu_mcp import metrics as m
from ncu_mcp.analysis.confidence import lower_of, rate_confidence
from ncu_mcp.analysis.loads import SATURATED
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules import RULES
from ncu_mcp.analysis.rules.base import Absent, Found, Rule
from ncu_mcp.analysis.speedup import INSTRUCTION_PATHS, assumes_stalls, estimate_gain
from ncu_mcp.results.base import Confidence, Derived, Evidence
from ncu_mcp.results.diagnosis import Finding, RuledOut

# A smaller gain is within the noise of a measurement, and of this model.
WORTHWHILE = 1.05


@dataclass(frozen=True, slots=True)
class Assessment:
    confidence: Confidence
    uncertainty: list[str]
    findings: list[Finding]
    wont_pay: list[Finding]
    ruled_out: list[RuledOut]
    not_measured: list[str]  # rules that lack their metrics and could matter here
    missing_sections: list[str]
    severities: dict[str, Derived]  # of every rule that fired, whether or not it pays

    @property
    def detected(self) -> dict[str, Finding]:
        return {finding.id: finding for finding in (*self.findings, *self.wont_pay)}


def assess(profile: Profile) -> Assessment:
    confidence, uncertainty = rate_confidence(profile)
    ranked: list[tuple[tuple[bool, float, float], Finding]] = []
    wont_pay, ruled_out, not_measured = [], [], []
    traced = profile.loads.complete and not profile.loads.untraced
    hidden = profile.limit.limiter == "unknown" and not profile.limit.waits_for_peers
    sections = [] if traced and not hidden else [m.SPEED_OF_LIGHT]
    severities = {}
    for rule in RULES:
        outcome = rule.check(profile)
        if isinstance(outcome, Absent):
            ruled_out.append(_ruled_out(rule, outcome))
        elif outcome is None:
            if profile.limit.limiter in rule.suspected_under:
                not_measured.append(rule.id)
                sections += _sections_to_settle(profile, rule)
        else:
            severities[rule.id] = outcome.severity
            finding, uncapped = _finding(profile, rule, outcome, confidence)
            if _pays(profile, outcome, finding):
                order = (finding.kind != "defect", -(finding.speedup.expected or 1), -uncapped)
                ranked.append((order, finding))
                if outcome.confidence != "high":
                    sections += _sections_to_settle(profile, rule)
                if assumes_stalls(profile, outcome.relief) and not profile.has_stalls:
                    sections.append(m.WARP_STATES)
            elif finding.kind == "defect":
                wont_pay.append(finding)
            else:
                capped = f"{finding.summary}, but the gain is capped by {finding.speedup.capped_by}"
                ruled_out.append(_ruled_out(rule, Absent(capped, outcome.evidence)))
    findings = [finding for _, finding in sorted(ranked, key=lambda entry: entry[0])]
    missing = list(dict.fromkeys(sections))
    return Assessment(
        confidence, uncertainty, findings, wont_pay, ruled_out, not_measured, missing, severities
    )


def _finding(
    profile: Profile, rule: Rule, found: Found, at_most: Confidence
) -> tuple[Finding, float]:
    gain = estimate_gain(profile, found.relief)
    if assumes_stalls(profile, found.relief):
        at_most = lower_of(at_most, "medium")
    finding = Finding(
        id=rule.id,
        kind=found.kind or rule.kind,
        summary=found.summary,
        evidence=[Evidence.of(reading) for reading in found.evidence],
        derived=[found.severity],
        confidence=lower_of(found.confidence, at_most),
        speedup=gain.speedup,
        fix=found.fix,
    )
    return finding, gain.uncapped


def _pays(profile: Profile, found: Found, finding: Finding) -> bool:
    limiting = profile.limit.load
    if limiting and limiting.percent >= SATURATED and found.relief.left.get(limiting.path, 1) >= 1:
        return False
    unnamed = profile.loads.unnamed_compute
    if (
        unnamed
        and unnamed.value >= SATURATED
        and not found.relief.left.keys() & set(INSTRUCTION_PATHS)
    ):
        return False
    return finding.speedup.expected is None or finding.speedup.expected >= WORTHWHILE


def _ruled_out(rule: Rule, absent: Absent) -> RuledOut:
    evidence = [Evidence.of(reading) for reading in absent.evidence]
    return RuledOut(id=rule.id, reason=absent.reason, evidence=evidence)


def _sections_to_settle(profile: Profile, rule: Rule) -> list[str]:
    """Everything at once, so that one more capture is enough."""
    if all(profile.read(concept) for concept in rule.needs):
        return []
    return [c.section for c in (*rule.needs, *rule.sharpened_by) if not profile.read(c)]
