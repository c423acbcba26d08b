from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Outcome, rule
from ncu_mcp.analysis.rules.waiting import stall_symptom

# Healthy kernels wait on loads for up to a third of their time.
_LEAST_SHARE = 0.35
# With this many hits the wait is a chain of dependent loads, not the trip to DRAM.
_MOSTLY_HITS = 80.0


@rule(
    "load-latency",
    "symptom",
    needs=(m.stall("long_scoreboard"), m.ISSUE_RATE),
    sharpened_by=(m.PC_SAMPLES, m.L1_HIT_RATE),
    suspected_under=("latency",),
)
def load_latency(profile: Profile) -> Outcome:
    """Too few loads are in flight: warps wait for each one while bandwidth goes unused.

    Fires when `long_scoreboard` is 35% of warp time, the schedulers issue on under half of their
    cycles, and no unit is near its peak.
    """
    hit_rate = profile.value(m.L1_HIT_RATE) or 0
    fix = (
        f"L1 serves {hit_rate:.0f}% of these loads, so each is probably used as soon as it is "
        "issued: unroll, and keep reused values in registers."
        if _MOSTLY_HITS <= hit_rate <= 100
        else "Put more bytes in flight per thread: issue several independent loads before "
        "the first use (unroll, `__restrict__`), use 16-byte loads, or prefetch the next tile."
    )
    return stall_symptom(profile, "long_scoreboard", _LEAST_SHARE, "global loads", fix)
