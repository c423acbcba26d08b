"""Find the instruction sequences into which the compiler expands `/`, `%`, `sin` and the like.

Each starts at an instruction that nothing else uses, and goes on through the instructions that
depend on it, up to the length that nvcc gives it.
"""

import heapq
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from string import digits
from typing import Literal

from msgspec import Struct

from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.flow import Flow
from ncu_mcp.sass.operation import MEMORY, Operation

Function = Literal[
    "integer division or modulo",
    "division",
    "square root",
    "sine or cosine",
    "power",
    "logarithm",
    "exponential",
    "FP64 division",
    "FP64 square root",
    "FP64 sine, logarithm, exponential or power",
]
_FP64_FUNCTION: Function = "FP64 sine, logarithm, exponential or power"

_FP32, _FP64 = ("FFMA", "FMUL", "FADD"), ("DFMA", "DMUL", "DADD")
# The check that sends unusual arguments to a subroutine is at most this far from the fast path.
_CHECK_DISTANCE = 8
# Unrolled copies interleave, but a sequence never spreads further than this.
_FURTHEST = 400
_HELPERS = ("FCHK", "IABS", "FSEL", "LOP3", "I2FP")
_RECIPROCAL_STEPS = 7  # of an integer division; they are hoisted when the divisor is fixed
_QUOTIENT_STEPS = 9
_SINE_COEFFICIENTS, _AFTER_COEFFICIENTS = ("0.00138", "0.04166", "0.49999", "0.16666"), 6
# Comparisons with these tell special cases: infinity, and the largest angle of the fast path.
_SPECIAL_BOUNDS = ("+INF", "105615", "2.14748")


class _Pattern(Struct, frozen=True):
    function: Function
    starts: Callable[[Operation], bool]
    length: int  # in dependent instructions, as nvcc 11 to 13 compile it
    opcodes: tuple[str, ...] = ()  # those that it consists of; any if empty
    refines: bool = False  # the start is an intrinsic too, unless a Newton step follows
    at_operand: bool = False  # `starts` finds only a test of the value that it starts with


def _is(opcode: str, modifier: str) -> Callable[[Operation], bool]:
    opcodes = (opcode, f"U{opcode}")
    return lambda o: o.opcode in opcodes and modifier in o.modifiers


def _has(*constants: str) -> Callable[[Operation], bool]:
    pattern = re.compile(f",-*(?:{'|'.join(map(re.escape, constants))})")
    return lambda o: bool(pattern.search("," + ",".join(o.operands)))


def _may_start(operation: Operation) -> bool:
    """Every pattern starts at a special function or at a number."""
    return "MUFU" in operation.opcode or _has_number(operation)


_has_number = _has(*digits)
_has_sine_coefficient = _has(*_SINE_COEFFICIENTS)
_has_special_bound = _has(*_SPECIAL_BOUNDS)


_PATTERNS = (
    _Pattern("power", _has("0x3f3504f3"), 55),  # the bits of 1/sqrt(2)
    # With a fixed base only the second half is in the loop. It tests the exponent for overflow.
    _Pattern("power", lambda o: o.opcode == "FSETP" and "152" in o.operands, 20, at_operand=True),
    _Pattern("logarithm", _has("0x3f2aaaab"), 18),  # the bits of 2/3
    _Pattern("sine or cosine", _has("0.636619"), 22),  # 2/pi
    _Pattern("exponential", _has("12582913"), 6),  # rounds to an integer
    _Pattern("exponential", _has("2.885390"), 6),  # 2/ln 2, in tanh
    _Pattern(_FP64_FUNCTION, _has("6.7553994", "6755399441055744"), 18),  # rounds to an integer
    _Pattern(_FP64_FUNCTION, _has("0x3ff6a09f"), 36),  # the bits of sqrt(2)
    _Pattern("FP64 division", _is("MUFU", "RCP64H"), 9, _FP64),
    _Pattern("FP64 square root", _is("MUFU", "RSQ64H"), 9, _FP64),
    _Pattern("division", _is("MUFU", "RCP"), 6, _FP32, refines=True),
    _Pattern("square root", _is("MUFU", "RSQ"), 5, _FP32, refines=True),
)


def find_expansions(flow: Flow, data: Dataflow) -> dict[int, Function]:
    found: dict[int, Function] = {}
    operations = flow.operations
    starts_division = _is("I2F", "RP")
    for start in data.sources:
        if starts_division(operations[start]):
            members = _integer_division(flow, data, start)
            found.update(dict.fromkeys(members, "integer division or modulo"))
    holders = defaultdict(list)  # unrolled code repeats its operations
    for position in data.sources:
        holders[operations[position]].append(position)
    candidates = [(one, its) for one, its in holders.items() if _may_start(one)]
    for pattern in _PATTERNS:
        for marker in sorted(i for one, its in candidates if pattern.starts(one) for i in its):
            if marker not in found:
                sources = data.sources[marker]
                start = max(sources, default=marker) if pattern.at_operand else marker
                for member in _sequence(flow, data, start, pattern):
                    found.setdefault(member, pattern.function)
    _add_subroutines(flow, found)
    _add_range_checks(flow, data, found)
    _add_helpers(flow, data, found)
    return found


def _follow(data: Dataflow, start: int, accepts: Callable[[int], bool]) -> Iterator[int]:
    """The instructions, in address order, that depend on `start` through one another."""
    waiting, seen = [start], {start}
    while waiting:
        member = heapq.heappop(waiting)
        yield member
        for user in data.users[member]:
            if member < user < member + _FURTHEST and user not in seen and accepts(user):
                seen.add(user)
                heapq.heappush(waiting, user)


def _sequence(flow: Flow, data: Dataflow, start: int, pattern: _Pattern) -> list[int]:
    operations = flow.operations

    def accepts(position: int) -> bool:
        operation = operations[position]
        if flow.runs[position] > 2 * flow.runs[start] or operation.kind in MEMORY:
            return False  # the result was hoisted, and this only uses it
        return operation.opcode in pattern.opcodes if pattern.opcodes else True

    following = _follow(data, start, accepts)
    members = list(islice(following, pattern.length))
    if pattern.function == "sine or cosine":  # `sincos` evaluates a second polynomial
        more = list(islice(following, pattern.length))
        terms = [n for n, i in enumerate(more) if _has_sine_coefficient(operations[i])]
        members += more[: terms[-1] + _AFTER_COEFFICIENTS] if terms else []
    argument = operations[start].reads
    is_refined = any(
        operations[i].opcode in _FP32
        and {"1", "-1", "0.5"}.intersection(operations[i].operands)
        and ("0.5" in operations[i].operands or argument & operations[i].reads)
        for i in data.users[start]
    )
    return members if is_refined or not pattern.refines else []


def _integer_division(flow: Flow, data: Dataflow, start: int) -> Iterator[int]:
    operations = flow.operations
    is_high = _is("IMAD", "HI")

    def refines(position: int) -> bool:
        return not any(is_high(operations[i]) for i in data.sources[position] if i > start)

    def corrects(position: int) -> bool:
        """The quotient is negated, multiplied back, and then corrected twice."""
        operation = operations[position]
        if operation.kind != "instruction":
            return False
        if operation.guard or operation.opcode == "ISETP" or _is_negation(operation):
            return True
        sources = (operations[i] for i in data.sources[position])
        return operation.opcode == "IMAD" and any(map(_is_negation, sources))

    reciprocal = list(islice(_follow(data, start, refines), _RECIPROCAL_STEPS))
    yield from reciprocal
    for refined in filter(lambda i: is_high(operations[i]), reciprocal):
        for quotient in filter(lambda i: is_high(operations[i]), data.users[refined]):
            yield from islice(_follow(data, quotient, corrects), _QUOTIENT_STEPS)


def _is_negation(operation: Operation) -> bool:
    named = [operand for operand in operation.operands[1:] if operand not in ("RZ", "PT")]
    return operation.opcode in ("IMAD", "IADD3", "IADD") and [o[0] for o in named] == ["-"]


def _add_subroutines(flow: Flow, found: dict[int, Function]) -> None:
    """The compiler's own routines count whole, with the branch that leads to them."""
    operations = flow.operations
    for subroutine in flow.subroutines:
        # A user's function is known by its loads and stores.
        is_users = any(operations[i].kind in MEMORY for i in subroutine.body if flow.runs[i])
        inside = [found[i] for i in subroutine.body if i in found]
        for call in subroutine.calls if not is_users else ():
            near = [call + step * side for step in range(_CHECK_DISTANCE) for side in (-1, 1)]
            if function := next((found[i] for i in near if i in found), next(iter(inside), None)):
                check = next(
                    (i for i in near[::2] if i >= 0 and operations[i].opcode == "BRA"), call
                )
                for position in (call, check, *subroutine.body):
                    if flow.runs[position]:
                        found.setdefault(position, function)


def _add_range_checks(flow: Flow, data: Dataflow, found: dict[int, Function]) -> None:
    """The tests for special arguments, and what they guard, go with the nearest function."""
    floats = sorted(i for i, function in found.items() if "integer" not in function)
    for position in data.sources if floats else ():
        operation = flow.operations[position]
        if "SETP" in operation.opcode and _has_special_bound(operation):
            nearest = floats[min(bisect(floats, position), len(floats) - 1)]
            guarded = (i for i in data.users[position] if flow.operations[i].kind not in MEMORY)
            for member in (position, *guarded):
                found.setdefault(member, found[nearest])


def _add_helpers(flow: Flow, data: Dataflow, found: dict[int, Function]) -> None:
    """Constants, sign tests and range checks that serve only a sequence, and its rejoining."""
    operations = flow.operations
    for position in reversed(list(data.sources)):
        operation, users = operations[position], data.users[position]
        is_helper = operation.opcode in _HELPERS or "SETP" in operation.opcode
        is_constant = not operation.reads and operation.kind == "instruction"
        if users and (is_helper or is_constant) and all(user in found for user in users):
            found.setdefault(position, found[users[0]])
    for position in data.sources:
        if operations[position].opcode in ("BSSY", "BSYNC"):
            step = 1 if operations[position].opcode == "BSSY" else -1
            onward = range(position + step, -1 if step < 0 else len(operations), step)
            branch = next((i for i in onward if flow.runs[i] and operations[i].target), None)
            if branch in found:
                found[position] = found[branch]
