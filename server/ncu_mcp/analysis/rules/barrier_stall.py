from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Outcome, rule
from ncu_mcp.analysis.rules.waiting import stall_symptom

# Tiled kernels that synchronise twice per tile spend 10 to 20% of their time at barriers.
_LEAST_SHARE = 0.3
# So few blocks of this size fit on an SM that one barrier idles most of it.
_LARGE_BLOCK = 512


@rule(
    "barrier-stall",
    "symptom",
    needs=(m.stall("barrier"), m.ISSUE_RATE),
    sharpened_by=(m.PC_SAMPLES,),
    suspected_under=("latency",),
)
def barrier_stall(profile: Profile) -> Outcome:
    """Warps sit at `__syncthreads()` while a few others finish.

    Fires when barriers take 30% of warp time, the schedulers issue on under half of their cycles,
    and no unit is near its peak. Producer/consumer kernels wait by design and are exempt.
    """
    threads = profile.value(m.BLOCK_SIZE) or 0
    fix = (
        "Spread the work before each barrier over all warps, and use warp shuffles where only one "
        "warp's data is involved."
    )
    if threads >= _LARGE_BLOCK:
        fix += f" Blocks smaller than {threads:.0f} threads would let others run meanwhile."
    return stall_symptom(profile, "barrier", _LEAST_SHARE, "barriers", fix)
