from ncu_mcp.account.measures import Blamed
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m

# A loop that fits the instruction cache waits for fetches for a few percent of its time.
_LEAST_SHARE = 0.15
# Fetches can hold the schedulers to two thirds of their rate, which otherwise looks healthy.
_MOST_OF_THE_TIME = 0.5
# Branches miss the smallest cache even then.
_LEFT = 0.25


@rule(
    "instruction-cache",
    "symptom",
    Edit.CODE_SIZE,
    blames=(Blamed("samples waiting for instructions", "no_instructions"),),
    suspected_under=("latency",),
)
def instruction_cache(inquiry: Inquiry) -> Outcome:
    """The hot code is larger than the instruction cache, so warps wait for fetches.

    It fires when fetches take 15% of the warps' time and the schedulers issue poorly, or else
    half of it. Kernels under 20 us are exempt: the profiler flushes the cache, so their first
    fetches dominate.
    """
    profile = inquiry.profile
    if not (stall := profile.stall("no_instruction")):
        inquiry.need(m.PC_SAMPLES)
        return None
    if stall.share < NEGLIGIBLE / 2:
        return Absent(
            f"warps wait for instructions {stall.share:.0%} of the time", (stall.reading,)
        )
    least = _MOST_OF_THE_TIME if profile.issues_well else _LEAST_SHARE
    if stall.share < least or profile.is_short:
        return None
    return Found(
        summary=f"warps wait for instruction fetches for {stall.share:.0%} of their time",
        evidence=(stall.reading, *profile.readings(m.ISSUE_RATE)),
        severity=percent("waiting for fetches", stall.share, "this stall / all warp cycles"),
        fix="Shrink the hot loop: unroll less (`#pragma unroll 1`), mark large helpers "
        "`__noinline__`, or split the kernel by case.",
        change=Change(stalls={"no_instruction": _LEFT}),
        confidence="medium",
    )
