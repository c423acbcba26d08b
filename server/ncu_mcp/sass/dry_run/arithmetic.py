"""What the instructions that compute addresses and conditions do.

Only the low word of an address matters here, so carries are left out.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ncu_mcp.sass.dry_run.values import (
    ARGUMENT,
    DATA,
    INDEX,
    STRIDE,
    THREAD,
    UNKNOWN,
    WORD,
    Lanes,
    Registers,
    Value,
    constant,
    signed,
)
from ncu_mcp.sass.operation import Operation

Results = list[tuple[str, int, Value]]  # an operand, the word within it, and the new value

_COMPARISONS = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}
_COMBINATIONS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
# A float is compared with a number outside this range only to catch a special case.
_ORDINARY = (1e-20, 1e4)


def compute(operation: Operation, registers: Registers) -> Results:
    """An instruction that isn't modelled gives unknown data."""
    opcode = operation.opcode.removeprefix("U")  # the uniform pipe does the same for a whole warp
    targets, sources = (
        operation.operands[: operation.results],
        operation.operands[operation.results :],
    )
    try:
        if opcode in _CONDITIONS:
            return [(targets[0], 0, _CONDITIONS[opcode](operation, sources, registers))]
        # A pointer is in the space that the code hopes for, and a wait for a barrier is over.
        if opcode == "QSPC" or (opcode == "SYNCS" and "PHASECHK" in operation.modifiers):
            return [(targets[0], 0, constant(1))]
        if opcode in _COPIES or (opcode == "SHFL" and "IDX" in operation.modifiers):
            words = range(max(len(operation.writes), 1)) if opcode != "SHFL" else (0,)
            return [(targets[-1], word, registers.read(sources[0], word)) for word in words]
        if opcode == "HFMA2" and operation.is_move:
            halves = np.array([float(sources[3]), float(sources[2])], np.float16)
            return [(targets[0], 0, constant(int(halves.view(np.uint32)[0])))]
        if opcode in _INTEGER and (results := _integer(operation, opcode, sources, registers)):
            return results
    except (ValueError, LookupError, TypeError):
        pass  # an operand layout that isn't modelled either
    inputs = [registers.read(name) for name in sorted(operation.reads)]
    # Equal inputs give equal results, which is all that is known.
    unknown = Value((inputs or [UNKNOWN])[-1].lanes, _origin(inputs) | DATA)
    return [(name, 0, unknown) for name in operation.writes]


def _integer(
    operation: Operation, opcode: str, sources: Sequence[str], registers: Registers
) -> Results:
    values = [registers.read(operand) for operand in sources]
    if opcode == "IMAD" and "HI" in operation.modifiers:
        values[2] = registers.read(sources[2], 1)  # it adds a pair, of which the high word counts
    lanes = _INTEGER[opcode](operation, *[value.lanes for value in values])
    if lanes is None:
        return []
    origin = _origin(values)
    if opcode == "IMAD" and _is_stride(*values[:2]):
        origin |= STRIDE
    results: Results = []
    for target in operation.operands[: operation.results]:
        if "P" in target:  # a carry, or LOP3's test for a result other than zero
            is_set = Value(((lanes & WORD) != 0).astype(np.int64), origin)
            results.append((target, 0, is_set if opcode == "LOP3" else constant(0)))
        else:
            results.append((target, 0, Value(lanes & WORD, origin)))
            if "WIDE" in operation.modifiers or "64" in operation.modifiers:
                results.append((target, 1, constant(0, origin)))
    return results


def _is_stride(a: Value, b: Value) -> bool:
    return bool(
        (a.origin & THREAD and b.origin & ARGUMENT) or (b.origin & THREAD and a.origin & ARGUMENT)
    )


def _origin(values: Sequence[Value]) -> int:
    origin = 0
    for value in values:
        origin |= value.origin
    return origin


def _typed(operation: Operation, lanes: Lanes) -> Lanes:
    return lanes if {"U32", "U64"}.intersection(operation.modifiers) else signed(lanes)


def _multiply_add(operation: Operation, a: Lanes, b: Lanes, c: Lanes, *_: Lanes) -> Lanes:
    if "HI" in operation.modifiers:
        return (_typed(operation, a) * _typed(operation, b) >> 32) + c
    return a * b + c


def _add(operation: Operation, *terms: Lanes) -> Lanes:
    return reduce(operator.add, terms[: 3 if operation.opcode.endswith("3") else 2])


def _scaled_add(operation: Operation, a: Lanes, b: Lanes, *rest: Lanes) -> Lanes:
    if "HI" not in operation.modifiers:
        return (a << rest[0]) + b
    high, shift = (signed(a) >> 32, rest[0]) if "SX32" in operation.modifiers else rest[:2]
    return ((high << 32 | a) << shift >> 32) + b


def _funnel_shift(operation: Operation, low: Lanes, shift: Lanes, high: Lanes) -> Lanes:
    is_wide = not {"U64", "S64"}.isdisjoint(operation.modifiers)
    count = shift & 31 if "W" in operation.modifiers else np.minimum(shift, 63 if is_wide else 32)
    if "L" in operation.modifiers:
        return (high << 32 | low) << count >> (32 if "HI" in operation.modifiers else 0)
    return (
        _typed(operation, high) >> count
        if "HI" in operation.modifiers
        else (high << 32 | low) >> count
    )


def _truth_table(table: int, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    rows = (row for row in range(8) if table >> row & 1)
    terms = ((a if r & 4 else ~a) & (b if r & 2 else ~b) & (c if r & 1 else ~c) for r in rows)
    return reduce(operator.or_, terms, a & 0)


def _permute(operation: Operation, a: Lanes, selector: Lanes, b: Lanes) -> Lanes:
    both, result = b << 32 | a, a & 0
    for byte in range(4):
        result = result | (both >> 8 * (selector >> 4 * byte & 7) & 0xFF) << 8 * byte
    return result


def _least_or_most(operation: Operation, a: Lanes, b: Lanes, least: Lanes) -> Lanes:
    a, b = _typed(operation, a), _typed(operation, b)
    return np.where(least, np.minimum(a, b), np.maximum(a, b))


def _floats(lanes: Lanes) -> NDArray[np.float32]:
    return lanes.astype(np.uint32).view(np.float32)


def _bits(floats: NDArray[np.floating]) -> Lanes:
    return floats.astype(np.float32).view(np.uint32).astype(np.int64)


# An integer division goes through these three conversions.
def _to_float(operation: Operation, a: Lanes) -> Lanes | None:
    return _bits(_typed(operation, a).astype(np.float64)) if "RP" in operation.modifiers else None


def _reciprocal(operation: Operation, a: Lanes) -> Lanes | None:
    return _bits(1 / np.maximum(_floats(a), 1)) if "RCP" in operation.modifiers else None


def _to_integer(operation: Operation, a: Lanes) -> Lanes:
    return np.nan_to_num(_floats(a)).clip(-(2**31), 2**32).astype(np.int64)


def _compare(operation: Operation, sources: Sequence[str], registers: Registers) -> Value:
    a, b, other = map(registers.read, sources[:3])
    test, origin = _COMPARISONS[operation.modifiers[0]], a.origin | b.origin
    if "EX" in operation.modifiers:  # the high words of a 64-bit comparison
        return _combined(operation, registers.read(sources[3]), other)
    order = None if origin & DATA else _assumed_order(a, b, operation.modifiers[0] in ("EQ", "NE"))
    holds = test(*(order or (_typed(operation, a.lanes), _typed(operation, b.lanes))))
    return _combined(operation, Value(np.atleast_1d(holds).astype(np.int64), origin), other)


def _assumed_order(a: Value, b: Value, for_equality: bool) -> tuple[int, int] | None:
    """Bounds tests pass: an index is below an argument, and an argument above a constant."""

    def size(value: Value) -> int:
        if not value.origin & ARGUMENT:
            return 0
        return 1 if value.origin & INDEX else 2

    order = size(a), size(b)
    # A remainder, such as `n & 3`, is best judged by its stand-in.
    is_remainder = for_equality and not (a.origin and b.origin)
    return order if order[0] != order[1] and not is_remainder else None


def _compare_floats(operation: Operation, sources: Sequence[str], registers: Registers) -> Value:
    """Data is taken to be ordinary: finite, and neither tiny nor huge."""
    bound, name = float(sources[1]), operation.modifiers[0].removesuffix("U")
    if _ORDINARY[0] < abs(bound) < _ORDINARY[1] or (not bound and name not in ("EQ", "NE")):
        raise ValueError("the outcome depends on the data")
    holds = constant(_COMPARISONS[name](1.0, bound), ARGUMENT)
    return _combined(operation, holds, registers.read(sources[2]))


def _combined(operation: Operation, first: Value, second: Value) -> Value:
    (combine,) = (_COMBINATIONS[name] for name in operation.modifiers if name in _COMBINATIONS)
    return Value(combine(first.lanes, second.lanes), first.origin | second.origin)


def _predicate_logic(operation: Operation, sources: Sequence[str], registers: Registers) -> Value:
    values = list(map(registers.read, sources[:3]))
    lanes = _truth_table(int(sources[3], 16), *(value.lanes for value in values))
    return Value(lanes & 1, _origin(values))


_COPIES = ("MOV", "S2R", "S2UR", "CS2R", "R2UR", "LDC", "LDCU")
_CONDITIONS: Mapping[str, Callable[[Operation, Sequence[str], Registers], Value]] = {
    "ISETP": _compare,
    "FSETP": _compare_floats,
    "DSETP": _compare_floats,
    "PLOP3": _predicate_logic,
    "FCHK": lambda *_: constant(0, ARGUMENT),  # a division's operands are in range
}
_INTEGER: Mapping[str, Callable[..., Lanes | None]] = {
    "IMAD": _multiply_add,
    **dict.fromkeys(("IADD", "IADD3", "VIADD"), _add),
    "LEA": _scaled_add,
    "SHF": _funnel_shift,
    "LOP3": lambda _, a, b, c, table, *rest: _truth_table(int(table[0]), a, b, c),
    "PRMT": _permute,
    "SEL": lambda _, a, b, first: first * a + (1 - first) * b,
    **dict.fromkeys(("IMNMX", "VIMNMX"), _least_or_most),
    "VIADDMNMX": lambda operation, a, b, c, least: _least_or_most(
        operation, a + b & WORD, c, least
    ),
    "IABS": lambda _, a: np.abs(signed(a)),
    "SGXT": lambda _, a, bits: a & (1 << bits) - 1,
    "I2F": _to_float,
    "MUFU": _reciprocal,
    "F2I": _to_integer,
}
