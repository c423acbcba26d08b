from ncu_mcp import metrics as m
from ncu_mcp.analysis.loads import SATURATED
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import Relief
from ncu_mcp.metrics import Path
from ncu_mcp.model import Concept

# A pipe that is busy for half the time delays every instruction that needs it.
_BUSY = 50.0
# As the busiest unit, its long latency matters well before its throughput does.
_BUSY_IF_TOP = 25.0
# Data-centre chips run FP64 at half the FP32 rate; all others at 1/32 or less.
_FULL_RATE = 4
_NARROW_RATIO = 32
_PIPE = Concept("FP64 pipe", m.SPEED_OF_LIGHT, ("sm__pipe_fp64_cycles_active" + m.ELAPSED,))


@rule("fp64-arithmetic", "defect", needs=(_PIPE,), suspected_under=("fp64",))
def fp64_arithmetic(profile: Profile) -> Outcome:
    """Double-precision instructions fill the FP64 pipe.

    Fires when the pipe is 50% busy, or 25% and the busiest unit. Most GPUs run FP64 at 1/32 or 1/64
    of the FP32 rate and through the texture queue, so `tex_throttle` is its symptom. On chips with
    full-rate FP64 it is a rewrite rather than a defect, and a saturated pipe is simply the roof.
    """
    load = profile.loads.of_path(Path.FP64)
    if load is None:
        return None
    if load.percent < (_BUSY_IF_TOP if load is profile.loads.top else _BUSY):
        return Absent(f"the FP64 pipe is {load.percent:.0f}% busy", (load.reading,))
    ratio = _fp32_to_fp64(profile)
    full_rate = ratio is not None and ratio <= _FULL_RATE
    if full_rate and load.percent >= SATURATED:
        return Absent("FP64 runs at its roof on a chip built for it", (load.reading,))
    left = 1 / (ratio or _NARROW_RATIO)
    queues = {} if full_rate else dict.fromkeys((Path.MIO, Path.TEXTURE), left)
    stalls = (
        ("math_pipe_throttle",)
        if full_rate
        else ("tex_throttle", "short_scoreboard", "math_pipe_throttle")
    )
    rate = f", at 1/{ratio:.0f} of the FP32 rate," if ratio else ""
    fix = (
        "Use `float` where accuracy allows: types, literals (`0.5f`) and functions (`sqrtf`). "
        "One `double` operand promotes the whole expression."
    )
    if profile.limit.limiter == "dram":
        fix = (
            "Computing in `float` alone won't help; storing `float` too would halve the DRAM bytes."
        )
    return Found(
        summary=f"double-precision arithmetic{rate} keeps its pipe {load.percent:.0f}% busy",
        evidence=(load.reading, *profile.readings(m.ISSUE_RATE)),
        severity=percent("FP64 pipe load", load.percent / 100, "the pipe's load"),
        fix=fix,
        relief=Relief(
            left={Path.FP64: left, **queues},
            left_at_best={Path.DRAM: 0.5},
            stalls_removed=dict.fromkeys(stalls, 1 - left),
            # A limiting pipe causes every kind of stall, so only the next unit bounds the gain.
            time_left=left if load is profile.limit.load else None,
        ),
        kind="rewrite" if full_rate else None,
    )


def _fp32_to_fp64(profile: Profile) -> float | None:
    single, double = (profile.value(m.peak_per_cycle(op)) for op in ("ffma", "dfma"))
    if single and double:
        return single / double
    return profile.value(m.device("single_to_double_precision_perf_ratio")) or None
