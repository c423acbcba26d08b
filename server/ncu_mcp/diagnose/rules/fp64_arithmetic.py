from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.account.utilisation import LIMITING
from ncu_mcp.diagnose.rules.base import Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Below this load, a few conversions or one sum don't make a kernel one of double precision.
_LEAST_LOAD = 0.1
# An FP32 result takes 4 cycles, against about 45 through a slow chip's queue and 8 on a fast one.
# Other instructions fill about half of the 4, but hardly any of the 45.
_SLOW_WAITS_LEFT, _FAST_WAITS_LEFT = 0.05, 0.5


def _doubles(account: Account) -> list[Entry]:
    return account.of_kind("FP64 instruction")


@rule(
    "fp64-arithmetic",
    "defect",
    Edit.PRECISION,
    blames=(executed("FP64 instructions", _doubles),),
    answers=("SOLFPRoofline",),
    suspected_under=("fp64",),
)
def fp64_arithmetic(inquiry: Inquiry) -> Outcome:
    """Double-precision instructions fill the FP64 pipe, or their conversions fill another.

    Most GPUs run FP64 at 1/32 or 1/64 of the FP32 rate and through the texture queue, so
    `tex_throttle` is its symptom. On chips with fast FP64, conversions to and from double share
    the special-function pipe, and can cost more than the arithmetic.
    Where the data is stored as doubles, the fix comes after those that keep the results.
    """
    account = inquiry.account
    chip, load, doubles = account.chip, account.pressures.get(Path.FP64), _doubles(account)
    measured = account.loads.of_path(Path.FP64)
    if measured and not measured.percent:
        return Absent("no FP64 instruction ran", (measured.reading,))
    is_stored = account.stores_doubles
    conversions = [] if is_stored else [e for e in doubles if e.operation.is_conversion]
    on_xu = total_runs(account.demands.get(Path.XU, ()))
    converted = total_runs(e for e in conversions if e in account.demands.get(Path.XU, ()))
    converting = converted and account.pressures.get(Path.XU, 0) * converted / on_xu
    busiest = max(load or 0, converting)
    # Where DRAM limits, only storing floats would help, and the data's type is the user's choice.
    is_streaming = account.pressures.get(Path.DRAM, 0) >= max(busiest, LIMITING / 100)
    if not doubles or load is None or busiest < _LEAST_LOAD or is_streaming:
        return None
    rate = f", at 1/{chip.fp64_ratio:.0f} of the FP32 rate," if chip.fp64_ratio else ""
    left = dict.fromkeys(doubles, _FAST_WAITS_LEFT if chip.has_fast_fp64 else _SLOW_WAITS_LEFT)
    queues = () if chip.has_fast_fp64 else (Path.MIO, Path.TEXTURE)
    # A root or a function takes half the steps for half the digits.
    functions = account.where(lambda entry: "FP64" in (entry.function or ""))
    gone = dict.fromkeys(conversions, 0.0)
    return Found(
        summary=f"conversions to and from double keep the special-function pipe {busiest:.0%} busy"
        if converting > load
        else f"double-precision arithmetic{rate} keeps its pipe {load:.0%} busy",
        evidence=inquiry.cite(Path.XU if converting > load else Path.FP64, m.ISSUE_RATE),
        severity=percent("FP64 pipe load", busiest, "the pipe's load"),
        fix="Use `float` where accuracy allows: types, literals (`0.5f`) and functions (`sqrtf`). "
        "One `double` operand promotes the whole expression. This changes the results.",
        change=Change(
            runs=dict.fromkeys(functions, 1 / 2) | gone,
            traffic=dict.fromkeys(doubles, 1 / chip.fp64_slowdown),
            waits=left | gone,
            paths=dict.fromkeys((Path.FP64, *queues), 1 / chip.fp64_slowdown)
            | dict.fromkeys((Path.DRAM, Path.L2, Path.L1_TO_L2), 0.5 if is_stored else 1.0),
            narrows=is_stored,
        ),
        kind="rewrite" if chip.has_fast_fp64 and (is_stored or not account.has_code) else None,
        # Data that is stored as doubles probably needs them; otherwise they are often a slip.
        confidence="medium" if is_stored else "high",
        accuracy="narrower" if is_stored else "approximate",
    )
