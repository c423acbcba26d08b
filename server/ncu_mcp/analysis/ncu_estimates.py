"""Hold `ncu`'s own speedup estimates against ours, and say why a large one is rejected."""

from ncu_mcp.analysis.assessment import Assessment
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.speedup import Relief, estimate_gain
from ncu_mcp.model import Launch, NcuAdvice
from ncu_mcp.results.diagnosis import RejectedEstimate

# Smaller estimates mislead nobody.
_LARGE = 1.25
_SAME_SUBJECT = {
    "UncoalescedGlobalAccess": ("uncoalesced-global",),
    "MemoryCacheAccessPattern": ("uncoalesced-global", "local-memory"),
    "UncoalescedSharedAccess": ("shared-bank-conflicts",),
    "SharedMemoryConflicts": ("shared-bank-conflicts",),
    "LocalMemoryUsage": ("local-memory",),
    "SOLFPRoofline": ("fp64-arithmetic",),
    "ThreadDivergence": ("divergence",),
    "TheoreticalOccupancy": ("low-occupancy",),
    "AchievedOccupancy": ("low-occupancy", "small-grid"),
    "WorkloadImbalance": ("load-imbalance", "tail-wave", "small-grid"),
    "LaunchConfiguration": ("tail-wave", "small-grid"),
}


def as_factor(advice: NcuAdvice) -> float:
    return 100 / max(100 - advice.percent, 0.1)


def estimate_for(launch: Launch, finding_ids: list[str]) -> float | None:
    """`ncu`'s largest whole-kernel estimate for those findings."""
    return max(
        (
            as_factor(advice)
            for advice in launch.advice
            if advice.whole_kernel and set(_SAME_SUBJECT.get(advice.rule, ())) & set(finding_ids)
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
    subjects = _SAME_SUBJECT.get(advice.rule, ())
    ours = [assessment.detected[id].speedup for id in subjects if id in assessment.detected]
    if ours:
        best = max(ours, key=lambda gain: gain.expected or 1)
        too_high = best.expected and speedup > _LARGE * best.expected
        return f"the gain is capped by {best.capped_by}" if too_high else None
    if "low-occupancy" in subjects and (harmless := profile.why_waits_are_harmless):
        return harmless
    if advice.rule == "AchievedOccupancy":
        return None  # our rule judges the resource limit, which says nothing against this one
    for ruled_out in assessment.ruled_out:
        if subjects and ruled_out.id == subjects[0]:
            return ruled_out.reason
    # Advice that removes no work, such as on stalls, can't pass the busiest unit's roof.
    headroom = estimate_gain(profile, Relief(time_left=0.0)).speedup
    if not (subjects or assessment.findings) and headroom.ceiling and speedup > headroom.ceiling:
        return f"the busiest unit is already at {profile.loads.peak:.0f}%"
    return None
