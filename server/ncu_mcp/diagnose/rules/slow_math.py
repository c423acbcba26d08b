from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.account.utilisation import LIMITING
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import LOWERS_ACCURACY, Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.base import Derived
from ncu_mcp.sass.expansions import Function


class _Cure(NamedTuple):
    left: float | None  # the replacement's instructions over the sequence's, if there is just one
    advice: str
    keeps_special: bool = True  # the intrinsic still needs the XU pipe


_RECIPROCAL = "Multiply by a reciprocal that is worked out once, on the host or before the loop"
_CURES: Mapping[Function, _Cure] = {
    "integer division or modulo": _Cure(
        2 / 18,
        "Make the divisor a compile-time constant or a power of two (a shift and a mask), or get "
        "the indices from a 2D or 3D grid, or step them in the loop.",
        keeps_special=False,
    ),
    "division": _Cure(
        2 / 10,
        f"{_RECIPROCAL}, or use `__fdividef`. Either changes the last bits.",
        keeps_special=False,
    ),
    "square root": _Cure(
        2 / 10,
        "Compare squares in place of roots, multiply by `rsqrtf` in place of dividing by one, or "
        f"build with `-prec-sqrt=false`.{LOWERS_ACCURACY}",
    ),
    "sine or cosine": _Cure(
        2 / 24, f"Use `__sincosf`, or a table worked out once.{LOWERS_ACCURACY}"
    ),
    "power": _Cure(
        3 / 60, f"Hoist `pow`, multiply out small powers, or use `__powf`.{LOWERS_ACCURACY}"
    ),
    "logarithm": _Cure(2 / 22, f"Use `__logf`.{LOWERS_ACCURACY}"),
    "exponential": _Cure(2 / 7, f"Use `__expf`, or work each one out only once.{LOWERS_ACCURACY}"),
    "FP64 division": _Cure(
        1 / 9,
        f"{_RECIPROCAL}. It can stay in FP64, and changes only the last bit.",
        keeps_special=False,
    ),
    "FP64 square root": _Cure(
        1 / 2,
        "Compare squares in place of roots, or multiply by `rsqrt` in place of dividing by one. It "
        "can stay in FP64, and changes the last bit.",
    ),
    "FP64 sine, logarithm, exponential or power": _Cure(
        None,
        "Hoist what doesn't change, use `sincos`, and multiply out small powers. It can stay in "
        "FP64, and changes the last bits.",
    ),
}
# Without the code: the instructions around each FCHK of a division, and each integer reciprocal.
_DIVISION_LENGTH, _INTEGER_DIVISION_LENGTH = 10, 18
_CONVERSIONS = ("I2F", "F2I", "F2F", "FRND")
# The branches that send rare arguments to a slow path are this close to the usual one.
_GUARD_DISTANCE = 12


def _expanded(account: Account) -> list[Entry]:
    return account.where(lambda entry: entry.function)


def _special(account: Account) -> list[Entry]:
    return account.of_kind("special function")


@rule(
    "slow-math",
    "defect",
    Edit.FUNCTIONS,
    blames=(
        executed("instructions of divisions and precise functions", _expanded),
        executed("special-function instructions", _special),
    ),
    suspected_under=("math", "issue", "fp64"),
)
def slow_math(inquiry: Inquiry) -> Outcome:
    """Division, modulo and precise functions expand into long sequences of instructions.

    An integer `/` or `%` by a variable takes about 18 instructions, a float division 10, `sinf` 24
    and `powf` 60, nearly all outside the XU pipe. The rule finds these sequences in the code, in
    any precision. It also fires when intrinsics and conversions alone fill the XU pipe.
    """
    account = inquiry.account
    if found := _in_code(inquiry) if account.has_code else _by_opcodes(inquiry):
        return found
    load = account.pressures.get(Path.XU, 0)
    if load < LIMITING / 100 or not (special := _special(account)):
        return None
    conversions = total_runs(e for e in special if e.operation.opcode in _CONVERSIONS)
    spared = _with_arguments(account, special)
    return Found(
        summary=f"special functions and conversions keep their pipe (XU) {load:.0%} busy",
        evidence=inquiry.cite(Path.XU, m.ISSUE_RATE),
        severity=percent("XU pipe load", load, "the pipe's load"),
        fix="Most are conversions: keep values in one type. This can change the results."
        if conversions > total_runs(special) / 2
        else "Work each function out once, outside the loop, or carry it along as a product. "
        "This can change the last bits of the results.",
        change=Change(runs=dict.fromkeys(spared, inquiry.sizes.special_functions), spares=spared),
        accuracy="approximate",
        confidence="medium",
    )


def _with_arguments(account: Account, special: list[Entry]) -> frozenset[Entry]:
    """The scalings that serve only these functions go with them."""
    spared = set(special)
    for entry in reversed(account.entries):
        users = account.direct_users(entry) if entry.operation.opcode == "FMUL" else []
        if users and spared.issuperset(users):
            spared.add(entry)
    return frozenset(spared)


def _in_code(inquiry: Inquiry) -> Found | None:
    account = inquiry.account
    by_function: dict[Function, list[Entry]] = defaultdict(list)
    left = {}
    for entry in account.entries:
        if entry.function:
            by_function[entry.function].append(entry)
            cure = _CURES[entry.function]
            is_kept = cure.keeps_special and entry.operation.opcode == "MUFU"
            left[entry] = 1.0 if is_kept else cure.left or inquiry.sizes.double_functions
    share = account.share_of_runs(left)
    if max(share, account.share_of_time(left)) < NEGLIGIBLE:
        return None
    main = max(by_function, key=lambda function: account.share_of_time(by_function[function]))
    others = ", with other such functions," * (len(by_function) > 1)
    return Found(
        summary=f"{main}{others} takes {share:.0%} of the instructions",
        evidence=inquiry.cite(Path.FP64 if "FP64" in main else Path.XU, m.ISSUE_RATE, m.EXECUTED),
        severity=_severity(share),
        fix=_CURES[main].advice,
        edit=_edit(main),
        headline=_headline(main),
        change=Change(runs=_guards(account, left) | left),
        accuracy="kept" if _edit(main) is Edit.INDEX_DIVISION else "approximate",
    )


def _guards(account: Account, left: Mapping[Entry, float]) -> dict[Entry, float]:
    """The branches round a sequence's slow path go with it."""
    guards, last = {}, None
    for entry in account.entries:
        last = entry if entry in left else last
        distance = (entry.position or 0) - (last.position or 0) if last else inf
        ends_loop = entry.loop and entry.position == entry.loop.end
        is_guard = entry.kind == "branch" and not (entry.divided or ends_loop)
        if last and is_guard and distance <= _GUARD_DISTANCE and entry.runs == last.runs:
            guards[entry] = left[last]
    return guards


def _by_opcodes(inquiry: Inquiry) -> Found | None:
    account, opcodes = inquiry.account, inquiry.profile.launch.opcodes
    divisions = opcodes.get("FCHK", 0)
    reciprocals = max(opcodes.get("MUFU", 0) - divisions, 0)
    # An integer division converts there and back, and corrects its result with three comparisons.
    integer = min(
        reciprocals, *(opcodes.get(o, 0) for o in ("I2F", "F2I")), opcodes.get("ISETP", 0) / 3
    )
    runs: dict[Function, float] = {
        "division": divisions * _DIVISION_LENGTH,
        "integer division or modulo": integer * _INTEGER_DIVISION_LENGTH,
    }
    others = account.where(lambda entry: entry.kind in ("instruction", "special function"))
    expanded = min(sum(runs.values()), total_runs(others))
    if not expanded or (share := expanded / account.runs) < 2 * NEGLIGIBLE:
        return None
    main = max(runs, key=runs.__getitem__)
    left = 1 - (1 - (_CURES[main].left or 1)) * expanded / total_runs(others)
    return Found(
        summary=f"judging by the opcode mix, {main} takes about {share:.0%} of the instructions",
        evidence=inquiry.cite(Path.XU, m.ISSUE_RATE, m.OPCODES),
        severity=_severity(share),
        fix=_CURES[main].advice,
        edit=_edit(main),
        headline=_headline(main),
        change=Change(
            runs=dict.fromkeys(others, left)
            | dict.fromkeys(_special(account), inquiry.sizes.special_functions)
        ),
        accuracy="kept" if _edit(main) is Edit.INDEX_DIVISION else "approximate",
        confidence="medium",
    )


def _severity(share: float) -> Derived:
    return percent("expanded instructions", share, "instructions of such sequences / all")


def _headline(function: Function) -> str | None:
    return f"Use a cheaper {function}" if _edit(function) is Edit.FUNCTIONS else None


def _edit(function: Function) -> Edit:
    return Edit.INDEX_DIVISION if function == "integer division or modulo" else Edit.FUNCTIONS
