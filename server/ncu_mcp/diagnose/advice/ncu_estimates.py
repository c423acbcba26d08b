"""Hold `ncu`'s own speedup estimates against ours, and say why a large one is rejected."""

from ncu_mcp.diagnose.assessment import Assessment
from ncu_mcp.diagnose.gains import WORTHWHILE, state_gain
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, NcuAdvice
from ncu_mcp.results.diagnosis import RejectedEstimate
from ncu_mcp.results.phrases import factor

# Smaller estimates mislead nobody.
_LARGE = 1.25


def _subjects(advice: NcuAdvice) -> list[str]:
    return [rule.id for rule in RULES if advice.rule in rule.answers]


def as_factor(advice: NcuAdvice) -> float:
    return 100 / max(100 - advice.percent, 0.1)


def estimate_for(launch: Launch, finding_ids: list[str]) -> float | None:
    """`ncu`'s largest whole-kernel estimate for those findings."""
    return max(
        (
            as_factor(advice)
            for advice in launch.advice
            if advice.whole_kernel and set(_subjects(advice)) & set(finding_ids)
        ),
        default=None,
    )


def reject_estimates(profile: Profile, assessment: Assessment) -> list[RejectedEstimate]:
    """Largest first, one for each of `ncu`'s rules."""
    rejected: dict[str, RejectedEstimate] = {}
    for advice in sorted(profile.launch.advice, key=lambda advice: -advice.percent):
        speedup = as_factor(advice)
        if not advice.whole_kernel or speedup < _LARGE or advice.rule in rejected:
            continue
        if reason := _objection(profile, assessment, advice, speedup):
            rejected[advice.rule] = RejectedEstimate(
                rule=advice.rule, speedup=round(speedup, 2), reason=reason
            )
    return list(rejected.values())


def _objection(
    profile: Profile, assessment: Assessment, advice: NcuAdvice, speedup: float
) -> str | None:
    if advice.rule == "LaunchConfiguration" and (profile.value(m.BLOCK_SIZE) or 0) % m.WARP_SIZE:
        return None  # it may be about the partly empty warps, and not about the grid
    subjects = _subjects(advice)
    ours = [assessment.detected[id].speedup for id in subjects if id in assessment.detected]
    if ours:
        best = max(ours, key=lambda gain: gain.expected or 1)
        if not (best.expected and speedup > _LARGE * best.expected):
            return None
        ours_is = "almost nothing" if best.expected < WORTHWHILE else factor(best.expected)
        return f"we expect {ours_is}, as the limit would then be {best.capped_by}"
    reasons = {entry.id: entry.reason for entry in assessment.ruled_out}
    if subjects and all(id in reasons for id in subjects):
        return reasons[subjects[0]]
    # With nothing found to remove, no advice can pass what the necessary work allows.
    ceiling = state_gain(profile, Change()).ceiling
    if ceiling and speedup > ceiling and not (assessment.findings or assessment.missing_sections):
        return f"the work that must be done allows at most {factor(ceiling)}"
    return None
