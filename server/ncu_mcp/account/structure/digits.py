"""The digits of an index that `/` and `%` leave, and how many indices share some of them.

`i % a` is the digits of `i` from place 1 up to `a`, and `i / a % b` those from `a` up to `a * b`.
A value repeats if the digits that it sees leave a gap.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

# A division by a constant multiplies by its rounded reciprocal.
_ROUNDING = 1e-3


class Size(NamedTuple):
    """A product that is the same for the whole launch."""

    number: float = 1
    unknowns: tuple[str, ...] = ()  # arguments, or what is worked out from them; sorted

    def times(self, other: "Size") -> "Size":
        return Size(self.number * other.number, tuple(sorted(self.unknowns + other.unknowns)))

    def over(self, other: "Size") -> "Size | None":
        """None unless it is known to be at least as large."""
        mine, theirs = Counter(self.unknowns), Counter(other.unknowns)
        if theirs - mine or not other.number or self.number < other.number * (1 - _ROUNDING):
            return None
        return Size(round(self.number / other.number, 2), tuple((mine - theirs).elements()))


ONE = Size()


class Index(NamedTuple):
    """A sum of thread, block and loop indices, each times a size."""

    setters: frozenset[int]
    step: float  # the least constant factor; infinite if there is none
    span: float  # of its values, as far as the constant factors show it


class Digits(NamedTuple):
    source: Index
    low: Size = ONE
    high: Size | None = None  # None for all from `low` up

    @property
    def is_whole(self) -> bool:
        return self.low == ONE and self.high is None


class Gaps(NamedTuple):
    """How many values of an index share the same digits."""

    known: float = 1
    likely: float = 1  # with a guess at the unknown sizes
    adjacent: float = 1  # the part of `likely` that is below the lowest digit


def find_gaps(seen: Collection[Digits], count: float, *, has_more_digits: bool) -> Gaps:
    """For digits of one index with `count` values.

    `has_more_digits` says that the index goes on past the highest, which an unknown size can't.
    """
    first, *others = sorted(seen, key=lambda one: (len(one.low.unknowns), one.low.number))
    index, reach = first.source, first.high
    if math.isinf(index.step):
        return Gaps()
    span = max(count * index.step, index.span)
    gaps = [first.low.times(Size(count / span))]
    for digits in others:
        if reach is None:
            break
        if gap := digits.low.over(reach):
            gaps.append(gap)
        elif not reach.over(digits.low):
            return Gaps()
        if digits.high is None or digits.high.over(reach):
            reach = digits.high
        elif not reach.over(digits.high):
            return Gaps()
    # Unknown sizes are taken to share the index's range evenly.
    sizes = (size for digits in seen for size in (digits.low, digits.high) if size)
    usual = span ** (1 / (1 + max(len(size.unknowns) for size in sizes)))
    known = [gap.number for gap in gaps if not gap.unknowns]
    likely = [gap.number * usual ** len(gap.unknowns) for gap in gaps]
    if reach and (has_more_digits or not reach.unknowns):
        likely.append(max(span / reach.number / usual ** len(reach.unknowns), 1))
        known += [] if reach.unknowns else likely[-1:]
    least = min(max(math.prod(known), 1), count)
    return Gaps(least, min(max(math.prod(likely), least), count), max(likely[0], 1))
