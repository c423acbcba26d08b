"""Follow the integer code that splits an index by `/`, `%`, a shift or a mask.

The small corrections that signs and rounding need are ignored. Any other step makes a value that
depends on all of its operands, so a split that isn't understood hides repeats and invents none.
"""

import math
import re
from collections.abc import Mapping

from msgspec import Struct

from ncu_mcp.account.structure import index_algebra as algebra
from ncu_mcp.account.structure.digits import ONE, Digits, Index, Size
from ncu_mcp.account.structure.index_algebra import BITS, LARGE, ZERO, Reciprocal, Scaled, Value
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.flow import Flow
from ncu_mcp.sass.operation import MEMORY, Operation

_REGISTER = re.compile(r"U?R\d+")
_CONDITION = re.compile(r"!?U?P[\dR]")
_NUMBER = re.compile(r"0x[0-9a-f]+")
_ARGUMENT = re.compile(r"c\[0x0\]\[(?:(0x[0-9a-f]+)|U?RZ)\]")
_ADDS = ("IADD3", "IADD", "VIADD")
_LOADS_CONSTANTS = ("LDC", "LDCU", "ULDC")
_COPIES = ("R2UR", "S2R", "S2UR", *_LOADS_CONSTANTS)
_UNIFORM_KINDS = ("instruction", "special function")
_WIDTHS = (2, 4, 8, 16)  # of an array's elements
_AND = Size(0xC0)  # as `LOP3` spells it


class Splits(Struct, frozen=True):
    digits: Mapping[int, Digits]  # of the instructions whose result is a part of an index
    # The places that an index is seen to go past: the code uses its higher digits too.
    passed: frozenset[tuple[Index, Size]]


def find_splits(flow: Flow, data: Dataflow, axes: Mapping[str, int]) -> Splits:
    """`axes` has the size of each special register that is an index."""
    reader = _Reader(flow, data, axes)
    loads = (i for i in data.sources if flow.operations[i].kind in MEMORY)
    for position in sorted(data.sources.keys() - data.fed_by(loads)):
        reader.read(position)
    digits = {
        position: value.digits
        for position, value in reader.values.items()
        if isinstance(value, Scaled) and not value.digits.is_whole
    }
    used = {
        one
        for position, one in digits.items()
        if any(user not in digits and _uses(flow.operations[user]) for user in data.users[position])
    }
    passed = {(one.source, one.low) for one in used}
    passed |= {
        (x.source, x.high)
        for x in used
        if x.high and x.low == ONE and x.source in reader.addressing
    }
    return Splits(digits, frozenset(passed))


def _uses(operation: Operation) -> bool:
    return "SETP" not in operation.opcode


class _Reader:
    def __init__(self, flow: Flow, data: Dataflow, axes: Mapping[str, int]) -> None:
        self.values: dict[int, Value] = {}
        self.addressing: set[Index] = set()  # those that pick an array's element as they are
        self._flow, self._data, self._axes = flow, data, axes

    def read(self, position: int) -> None:
        operation = self._flow.operations[position]
        if operation.is_float_math or not any("R" in name for name in operation.writes):
            return
        inputs = [
            o for o in operation.operands[operation.results :] if not o.startswith(("P", "UP", "!"))
        ]
        values = [self._operand(position, operand) for operand in inputs]
        value = self._result(position, operation, values)
        if value is None and values and operation.kind in _UNIFORM_KINDS:
            value = _uniform(position, operation, values)
        self.values[position] = value

    def _operand(self, position: int, name: str) -> Value:
        if name.startswith("~"):
            value = self._operand(position, name[1:])
            return Size(1, (f"~{position}",)) if isinstance(value, Size) else None
        if name.startswith("-"):
            return algebra.negated(self._operand(position, name[1:]))
        if name in ("RZ", "URZ"):
            return ZERO
        if _NUMBER.fullmatch(name):
            return Size(int(name, 16))
        if argument := _ARGUMENT.fullmatch(name):
            return _argument(argument, 0)
        if name in self._axes:
            return algebra.new_index(frozenset((position,)), 1, self._axes[name])
        register = _REGISTER.match(name)
        return self._register(position, register[0]) if register else None

    def _register(self, position: int, name: str) -> Value:
        setters = self._data.sources_of(position, (name,))
        values = [self._word(setter, name) for setter in setters if setter < position]
        if len(values) == len(setters):
            return algebra.either(values)
        is_counter = all(
            _advances(self._flow.operations[i], name) for i in setters if i >= position
        )
        start = algebra.either(values) if is_counter else None
        if isinstance(start, Size):
            return algebra.new_index(setters, math.inf, 0)
        if isinstance(start, Scaled) and start.digits.is_whole:
            return algebra.new_index(setters, start.digits.source.step, start.digits.source.span)
        return None

    def _word(self, setter: int, name: str) -> Value:
        """An instruction's value is that of its first register, or the second of a wide product."""
        operation, value = self._flow.operations[setter], self.values.get(setter)
        word = sorted(filter(_REGISTER.match, operation.writes), key=_by_number).index(name)
        argument = _ARGUMENT.fullmatch(operation.operands[-1])
        if word and argument and operation.opcode in _LOADS_CONSTANTS:
            return _argument(argument, word)
        return value if word == _is_wide_division(operation) else None

    def _result(self, position: int, operation: Operation, values: list[Value]) -> Value:
        opcode, modifiers = operation.opcode.removeprefix("U"), operation.modifiers
        is_high = "HI" in modifiers or _is_wide_division(operation)
        a, b, c = (*values, None, None, None)[:3]
        last = values[-1] if values else None
        match opcode:
            case _ if "X" in modifiers:
                return None
            case "HFMA2":
                return ZERO if operation.operands[1:] == ("-RZ", "RZ", "0", "0") else None
            case _ if operation.is_move or opcode in _COPIES:
                return algebra.either([value for value in values if value != ZERO] or [ZERO])
            case "SEL":
                return algebra.either(values)
            case "IABS":
                return algebra.absolute(a)
            case _ if opcode in _ADDS:
                return algebra.add(position, values)
            case "IMAD" if is_high:
                return algebra.multiply_high(a, b) or algebra.multiply_high(b, a)
            case "IMAD":
                return algebra.add(position, [self._scaled(position, a, b), c])
            case "LEA" if is_high:  # adds the upper word of a pair that is shifted left
                bits = Size(BITS - (algebra.as_word(last) or 0))
                return algebra.add(position, [algebra.shift_right(a, bits), b])
            case "LEA":
                return algebra.add(
                    position, [self._scaled(position, a, algebra.power_of_two(last)), b]
                )
            case "SHF" if "R" in modifiers:
                return algebra.shift_right(c if is_high else a, b)
            case "SHF" if not is_high:
                return self._scaled(position, a, algebra.power_of_two(b))
            case "LOP3" if values[3:] == [_AND] and (mask := algebra.as_word(b)):
                return algebra.keep_bits(a, mask)
        return None

    def _scaled(self, position: int, value: Value, factor: Value) -> Value:
        if (
            isinstance(value, Scaled)
            and value.digits.is_whole
            and algebra.as_word(factor) in _WIDTHS
        ):
            self.addressing.add(value.digits.source)
        return algebra.multiply(position, value, factor)


def _is_wide_division(operation: Operation) -> bool:
    """An unsigned one may take the upper word of a product with a reciprocal."""
    factor = "".join(operation.operands[-2:-1]).lstrip("-") * ("WIDE" in operation.modifiers)
    is_large = bool(_NUMBER.fullmatch(factor)) and int(factor, 16) >= LARGE
    return is_large and operation.operands[-1].endswith("RZ")


def _advances(operation: Operation, register: str) -> bool:
    """Whether it adds to a loop's counter, and doesn't multiply it as a random generator does."""
    opcode = operation.opcode.removeprefix("U")
    if operation.is_move or opcode in _ADDS or "IADD" in operation.modifiers:
        return True
    scaled = " ".join(operation.operands[operation.results :][: 2 if opcode == "IMAD" else 1])
    return opcode in ("IMAD", "LEA") and register not in _REGISTER.findall(scaled)


def _by_number(register: str) -> tuple[int, str]:
    return len(register), register


def _argument(place: re.Match[str], word: int) -> Size:
    return Size(1, (f"at {int(place[1] or '0', 16) + 4 * word}",))


def _uniform(position: int, operation: Operation, values: list[Value]) -> Value:
    """What is worked out from sizes alone. A division starts by refining a reciprocal."""
    is_chosen = any(map(_CONDITION.fullmatch, operation.operands[operation.results :]))
    if is_chosen or not all(isinstance(value, Size | Reciprocal) for value in values):
        return None
    if "RP" in operation.modifiers and isinstance(values[0], Size):
        return Reciprocal(values[0])
    reciprocals = [value for value in values if isinstance(value, Reciprocal)]
    is_quotient = "HI" in operation.modifiers and len(reciprocals) == 1
    return reciprocals[0] if reciprocals and not is_quotient else Size(1, (str(position),))
