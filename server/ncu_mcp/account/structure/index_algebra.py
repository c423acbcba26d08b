"""Arithmetic on sizes, indices and their digits. None is a value that is none of these."""

import math
from typing import Final, Literal, NamedTuple

from ncu_mcp.account.structure.digits import ONE, Digits, Index, Size

BITS, LARGE = 32, 2**24
ZERO, _MINUS = Size(0), Size(-1)
# No real size has more factors, and the limit keeps a long chain of products linear.
_MOST_UNKNOWNS = 6


class Scaled(NamedTuple):
    digits: Digits
    scale: Size = ONE


class Reciprocal(NamedTuple):
    of: Size


_SIGN: Final = "sign"  # of an index, which is never negative
Value = Size | Scaled | Reciprocal | Literal["sign"] | None


def new_index(setters: frozenset[int], step: float, span: float) -> Scaled:
    return Scaled(Digits(Index(setters, step, span)))


def either(values: list[Value]) -> Value:
    """Of alternatives. A division by zero, or of a negative number, has a result of its own."""
    if len(set(values)) == 1:
        return values[0]
    varying = {absolute(value) for value in values if not isinstance(value, Size)}
    only = varying.pop() if len(varying) == 1 else None
    return only if isinstance(only, Scaled) and not only.digits.is_whole else None


def absolute(value: Value) -> Value:
    size = value.scale if isinstance(value, Scaled) else value
    return negated(value) if isinstance(size, Size) and size.number < 0 else value


def negated(value: Value) -> Value:
    if isinstance(value, Scaled):
        return Scaled(value.digits, value.scale.times(_MINUS))
    return value.times(_MINUS) if isinstance(value, Size) else value


def as_word(value: Value) -> int | None:
    """As an unsigned word."""
    return int(value.number) % 2**BITS if isinstance(value, Size) and not value.unknowns else None


def power_of_two(bits: Value) -> Size | None:
    number = as_word(bits)
    return Size(2**number) if number is not None and number < BITS else None


def multiply(position: int, a: Value, b: Value) -> Value:
    if isinstance(a, Size):
        a, b = b, a
    if not (isinstance(b, Size) and isinstance(a, Size | Scaled)):
        return None
    size = b.times(a if isinstance(a, Size) else a.scale)
    if not size.number:
        return ZERO
    if len(size.unknowns) > _MOST_UNKNOWNS or abs(size.number) > 2**BITS:
        return None
    if isinstance(a, Size):
        return size
    if not a.digits.is_whole or absolute(size) == ONE:
        return Scaled(a.digits, size)
    index, factor = a.digits.source, abs(size.number)
    step = math.inf if size.unknowns else index.step * factor
    return new_index(frozenset((position,)), step, min(index.span * factor, 2**BITS))


def add(position: int, values: list[Value]) -> Value:
    terms = [value for value in values if value != ZERO and value is not _SIGN]
    if len(terms) == 1:
        return terms[0]
    varying = [term for term in terms if not isinstance(term, Size)]
    parts = [term for term in varying if isinstance(term, Scaled)]
    if not parts or len(parts) < len(varying):
        return None
    if all(part.digits.is_whole for part in parts):
        indices = [part.digits.source for part in parts]
        step, span = min(x.step for x in indices), max(x.span for x in indices)
        return new_index(frozenset((position,)), step, span)
    if len(parts) == 1:
        return parts[0] if absolute(parts[0].scale) == ONE else None
    return _rest(*parts) or _rest(*parts[::-1]) if len(parts) == 2 else None


def _rest(whole: Scaled, taken: Scaled) -> Scaled | None:
    """What is left when its higher digits, or its lower ones, are subtracted."""
    (index, low, high), part = whole.digits, taken.digits
    if absolute(whole.scale) != ONE or part.source != index:
        return None
    place = low.times(taken.scale).times(whole.scale).times(_MINUS)
    if place.number <= 0 or part.low.over(place) != ONE:
        return None
    if part.high == high and part.low != low:
        return Scaled(Digits(index, low, place), whole.scale)
    if part.high and part.low == low and (scale := part.high.over(low)):
        return Scaled(Digits(index, part.high, high), scale.times(whole.scale))
    return None


def _quotient(value: Value, divisor: Size | None) -> Scaled | None:
    if not (isinstance(value, Scaled) and value.scale == ONE and divisor and divisor.number > 0):
        return None
    low = value.digits.low.times(divisor)
    is_real = len(low.unknowns) <= _MOST_UNKNOWNS and low.number < 2**BITS
    return Scaled(value.digits._replace(low=low)) if is_real else None


def multiply_high(value: Value, factor: Value) -> Scaled | None:
    if isinstance(factor, Reciprocal):
        return _quotient(value, factor.of)
    return _quotient(value, Size(2**BITS / number)) if (number := as_word(factor)) else None


def shift_right(value: Value, bits: Value) -> Value:
    if value is _SIGN or (isinstance(value, Scaled) and bits == Size(BITS - 1)):
        return _SIGN
    return _quotient(value, power_of_two(bits))


def keep_bits(value: Value, mask: int) -> Scaled | None:
    lowest = mask & -mask
    end = mask + lowest
    part = None if end & (end - 1) else _quotient(value, Size(lowest))
    if part is None:
        return None
    high = part.digits.low.times(Size(end / lowest))
    # The compiler clears the top bits of a value that it will shift left.
    is_open = end >= LARGE or (part.digits.high and high.over(part.digits.high))
    return Scaled(part.digits if is_open else part.digits._replace(high=high), Size(lowest))
