import math

from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import INSTRUCTION_PATHS, Relief
from ncu_mcp.metrics import Path

# Bounds checks and the last steps of a reduction idle up to a quarter of the lanes.
_LEAST_IDLE = 0.25
# Regrouping work by branch rarely fills every lane; half of the idle ones is a usual result.
_RECOVERED = 0.5


@rule(
    "divergence",
    "defect",
    needs=(m.ACTIVE_THREADS,),
    sharpened_by=(m.UNIFORM_BRANCHES,),
    suspected_under=("issue", "math", "latency"),
)
def divergence(profile: Profile) -> Outcome:
    """Many lanes idle, because threads branch apart or the block size leaves warps partial.

    Fires when fewer than 24 of 32 lanes are active on average. Kernels with dedicated producer
    warps are exempt: one elected thread issues their copies.
    """
    active = profile.read(m.ACTIVE_THREADS)
    if active is None or active.value <= 0:
        return None
    used = min(active.value / m.WARP_SIZE, 1.0)
    if 1 - used < _LEAST_IDLE or profile.is_warp_specialised:
        return Absent(f"{active.value:.0f} of 32 lanes are active", (active,))
    threads = profile.value(m.BLOCK_SIZE) or m.WARP_SIZE
    launched = threads / (math.ceil(threads / m.WARP_SIZE) * m.WARP_SIZE)
    partial_warps = launched <= 1 - _LEAST_IDLE
    reached = min(1.0, used / launched) if partial_warps else used + (1 - used) * _RECOVERED
    paths = (*INSTRUCTION_PATHS, Path.FP64)
    return Found(
        summary=f"only {active.value:.1f} of a warp's 32 lanes are active on average",
        evidence=(active, *profile.readings(m.BLOCK_SIZE if partial_warps else m.UNIFORM_BRANCHES)),
        severity=percent("idle lanes", 1 - used, "1 - active threads / 32"),
        fix=f"Blocks of {threads:.0f} threads leave warps partly empty: use a multiple of 32."
        if partial_warps
        else "Give the threads of a warp the same path and trip count: branch on the warp or block "
        "index, sort or compact work by case, or let a whole warp share one long item.",
        relief=Relief(
            left=dict.fromkeys(paths, used / reached),
            left_at_best=dict.fromkeys((*paths, Path.L1_DATA), used),
            time_left=used / reached,
        ),
        # Idle lanes are measured; that the work can be regrouped is not.
        confidence="high" if partial_warps else "medium",
    )
