from ncu_mcp import metrics as m
from ncu_mcp.analysis.occupancy import describe_occupancy
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import WARP_SCALING, Relief

# Half of the warp slots, six to eight warps per scheduler, hide all but DRAM latency.
_LOW = 50.0


@rule(
    "low-occupancy",
    "symptom",
    needs=(m.THEORETICAL_OCCUPANCY, m.ISSUE_RATE),
    sharpened_by=(m.CYCLES_PER_ISSUE,),
    suspected_under=("latency",),
)
def low_occupancy(profile: Profile) -> Outcome:
    """A resource limit leaves too few warps to cover each other's waits.

    Fires when registers, shared memory or the block size cap occupancy at 50% or less, the grid has
    blocks to spare, and the schedulers starve. Tensor-core kernels trade occupancy for tile size
    on purpose and are exempt. High occupancy is never taken as a sign of health.
    """
    occupancy, issue = describe_occupancy(profile.launch), profile.read(m.ISSUE_RATE)
    if not (occupancy and issue):
        return None
    evidence = (*profile.readings(*(e.metric for e in occupancy.evidence)), issue)
    now = occupancy.theoretical_pct
    if now > _LOW:
        return Absent(f"resources allow {now:.0f}% occupancy", evidence)
    if harmless := profile.why_waits_are_harmless:
        return Absent(harmless, evidence)
    if profile.is_tensor_kernel is None:
        return None
    if profile.is_tensor_kernel:
        return Absent("tensor-core kernels trade occupancy for tile size", evidence)
    if (profile.value(m.WAVES) or 1) < 1:
        return Absent("the grid, not a resource, limits the resident warps", evidence)
    if not (occupancy.next_pct and occupancy.next_step):
        return Absent("no higher occupancy step is within reach", evidence)
    return Found(
        summary=f"occupancy is capped at {now:.0f}% by {' and '.join(occupancy.limited_by)}, and "
        f"the schedulers issue on {issue.value:.0f}% of cycles",
        evidence=evidence,
        severity=percent("empty warp slots", 1 - now / 100, "100 - theoretical occupancy"),
        fix=f"With {occupancy.next_step}, occupancy reaches {occupancy.next_pct:.0f}%."
        + (" Check that no spills appear." if "registers" in occupancy.next_step else ""),
        relief=Relief(
            time_left=(now / occupancy.next_pct) ** WARP_SCALING, time_left_at_best=now / 100
        ),
        confidence="medium",
    )
