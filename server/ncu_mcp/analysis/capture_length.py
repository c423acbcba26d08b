"""Tell a program that launches more from a capture that only saw more of it."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ncu_mcp.analysis.noise import ENOUGH_REPEATS
from ncu_mcp.analysis.pairing import Launches, Pair
from ncu_mcp.model import Report

_FILTERS = frozenset({"kernel-name", "kernel-id", "nvtx-include", "nvtx-exclude"})
# Rounding a grid up to another block size changes its threads by less than this.
_RESIZED = 1.1
# Smaller launches are less efficient, so their times fall by only a part of their sizes.
_SIGN_OF_A_SPLIT = 0.25


@dataclass(frozen=True, slots=True)
class Length:
    """How many times as much of a pair's job the later capture saw as the earlier one."""

    likely: float
    possible: float  # another reading of the same launches, or else `likely`


def could_not_see(report: Report, other: Report, launches: Launches) -> bool:
    """Whether `report`'s capture would have left out these launches of the `other` report."""
    own, others = report.settings.options, other.settings.options
    if report.failure or report.losses or (_FILTERS & own.keys() and not _FILTERS & others.keys()):
        return True
    return is_cut_shorter(report, other) and launches[0].index >= len(report.launches)


def is_cut_shorter(report: Report, other: Report) -> bool:
    """Whether it stopped at a launch limit that the other capture went past."""
    count = len(report.launches)
    return report.settings.options.get("launch-count") == str(count) and count < len(other.launches)


def find_lengths(
    pairs: Sequence[Pair], work_ratios: Mapping[Pair, float], *, limits_differ: bool
) -> dict[Pair, Length]:
    """For the pairs that the later run has. `work_ratios` are for a launch, by its counters."""
    kept = [pair for pair in pairs if pair.has_both]
    came = [pair for pair in pairs if not pair.before]
    went = [pair for pair in pairs if not pair.after]
    lengths = {}
    for pair in kept:
        ratio = _ratio(pair)
        # A kernel may have taken over the launches of one that went, or lost some to a new one.
        may_have_moved = (went and not came) if ratio > 1 else (came and not went)
        if limits_differ:
            lengths[pair] = Length(ratio, ratio)
        else:
            lengths[pair] = _if_resized(pair, work_ratios.get(pair)) or Length(
                ratio, 1 if may_have_moved else ratio
            )
    lengths |= dict.fromkeys(came, _of_replacements(came, went, kept, limits_differ=limits_differ))
    is_same_order = limits_differ or _one_continues_the_other(pairs)
    for loop in _loops([*kept, *came]):
        repeated = [pair for pair in loop if pair.before and pair.counts[1] > 1]
        if repeated:
            pace = statistics.median_low(lengths[pair].likely for pair in repeated)
            lengths |= {pair: Length(pace, pace) for pair in loop if not pair.before}
        # If one kernel of a loop ran as often as before, the captures saw the same rounds.
        if not is_same_order and any(ENOUGH_REPEATS <= p.counts[0] == p.counts[1] for p in loop):
            lengths |= {p: Length(1, 1) for p in loop if abs(p.counts[0] - p.counts[1]) > 1}
    return lengths


def _ratio(pair: Pair) -> float:
    return pair.counts[1] / pair.counts[0]


def _if_resized(pair: Pair, work_ratio: float | None) -> Length | None:
    """More launches that are smaller, or fewer that are larger, may share out the same work."""
    ratio, before, after = _ratio(pair), _threads(pair.before), _threads(pair.after)
    size = work_ratio or (after / before if before and after else None)
    if size is None:  # with no grids or counters, the only sign is a time that offsets the count
        offset = _offset(_longest(pair.after) / _longest(pair.before), ratio)
        return Length(ratio, 1) if offset >= _SIGN_OF_A_SPLIT else None
    if (offset := _offset(size, ratio)) <= 0 or max(size, 1 / size) < _RESIZED:
        return None
    return Length(1, 1) if abs(offset - 1) <= 1 / 2 else Length(ratio, 1)


def _offset(size: float, count: float) -> float:
    """How much of a change in the count the change in size makes up for: 1 if all of it."""
    return -math.log(size) / math.log(count) if count != 1 else 0.0


def _longest(launches: Launches) -> float:
    return max(info.duration_ns or 1 for info in launches)


def _threads(launches: Launches) -> float:
    return statistics.fmean(
        math.prod(i.grid + i.block) if i.grid and i.block else 0 for i in launches
    )


def _of_replacements(
    came: Sequence[Pair], went: Sequence[Pair], kept: Sequence[Pair], *, limits_differ: bool
) -> Length:
    """New kernels run once for each round of those that they replace."""
    old, new = {pair.counts[0] for pair in went}, {pair.counts[1] for pair in came}
    if not (old and new) or old & new:
        return Length(1, 1)
    rounds = min(new) / min(old)
    is_confirmed = limits_differ or any(_ratio(pair) == rounds for pair in kept)
    return Length(rounds if is_confirmed else 1, rounds)


def _one_continues_the_other(pairs: Sequence[Pair]) -> bool:
    before = sorted((info.index, n) for n, pair in enumerate(pairs) for info in pair.before)
    after = sorted((info.index, n) for n, pair in enumerate(pairs) for info in pair.after)
    return all(old[1] == new[1] for old, new in zip(before, after, strict=False))


def _loops(pairs: Sequence[Pair]) -> Iterator[list[Pair]]:
    """The groups of pairs whose launches take turns in the later run."""
    loop: list[Pair] = []
    end = -1
    for pair in sorted(pairs, key=lambda pair: pair.after[0].index):
        if loop and pair.after[0].index > end:
            yield loop
            loop = []
        loop.append(pair)
        end = max(end, pair.after[-1].index)
    yield loop
