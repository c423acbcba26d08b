from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Outcome, rule
from ncu_mcp.analysis.rules.waiting import stall_symptom

# A loop that fits the instruction cache waits for fetches for a few percent of its time.
_LEAST_SHARE = 0.2


@rule(
    "instruction-cache",
    "symptom",
    needs=(m.stall("no_instruction"), m.ISSUE_RATE),
    suspected_under=("latency",),
)
def instruction_cache(profile: Profile) -> Outcome:
    """The hot code is larger than the instruction cache, so warps wait for fetches.

    Fires when `no_instruction` is 20% of warp time and the schedulers starve. Kernels under 20 us
    are exempt: the profiler flushes the cache, so their first fetches dominate.
    """
    if profile.is_short:
        return Absent("first fetches dominate in a kernel this short", profile.readings(m.DURATION))
    fix = (
        "Shrink the hot loop: unroll less (`#pragma unroll 1`), mark large helpers `__noinline__`, "
        "or split the kernel by case."
    )
    return stall_symptom(profile, "no_instruction", _LEAST_SHARE, "instruction fetches", fix)
