"""Tell a program that launches more from a capture that only saw more of it."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from ncu_mcp.compare.noise import ENOUGH_REPEATS, per_launch
from ncu_mcp.compare.pairing import Launches, Pair
from ncu_mcp.report.model import Report

_FILTERS = frozenset({"kernel-name", "kernel-id", "nvtx-include", "nvtx-exclude"})
# Rounding a grid up to another block size changes its threads by less than this.
_RESIZED = 1.1
# Smaller launches are less efficient, so their times fall by only a part of their sizes.
_SIGN_OF_A_SPLIT = 0.25


class Length(Struct, frozen=True):
    """How many times as much of a pair's job the later capture saw as the earlier one."""

    likely: float
    possible: float  # another reading of the same launches, or else `likely`


def could_not_see(report: Report, other: Report, launches: Launches) -> bool:
    """Whether `report`'s capture would have left out these launches of the `other` report."""
    own, others = report.settings.options, other.settings.options
    if report.failure or report.losses or (_FILTERS & own.keys() and not _FILTERS & others.keys()):
        return True
    return _is_cut_shorter(report, other) and launches[0].index >= len(report.launches)


def have_other_limits(before: Report, after: Report) -> bool:
    """Whether their own options say that the captures saw different stretches of a run."""
    skips = {report.settings.options.get("launch-skip", "0") for report in (before, after)}
    return len(skips) > 1 or _is_cut_shorter(before, after) or _is_cut_shorter(after, before)


def _is_cut_shorter(report: Report, other: Report) -> bool:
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
    # A kernel whose launches take as long as before shows that its count is the capture's doing.
    plain_ratios = {_ratio(pair) for pair in kept if not _looks_split(pair)}
    lengths = {}
    for pair in kept:
        ratio = _ratio(pair)
        # A kernel may have taken over the launches of one that went, or lost some to a new one.
        may_have_moved = (went and not came) if ratio > 1 else (came and not went)
        is_in_doubt = may_have_moved or (ratio not in plain_ratios and pair not in work_ratios)
        lengths[pair] = (
            Length(ratio, ratio)
            if limits_differ
            else _if_resized(pair, work_ratios.get(pair))
            or Length(ratio, 1 if is_in_doubt else ratio)
        )
    if any(pair.is_summary for pair in pairs):
        lengths |= _by_counts(kept)
    elif not (limits_differ or _one_continues_the_other(kept)):
        for loop in _loops(kept):
            lengths |= _by_rounds(loop)
        lengths |= _of_finished(kept)
    lengths |= dict.fromkeys(came, _of_replacements(came, went, kept, limits_differ=limits_differ))
    for loop in _loops([*kept, *came]):
        if repeated := [pair for pair in loop if pair.before and pair.counts[1] > 1]:
            pace = statistics.median_low(lengths[pair].likely for pair in repeated)
            lengths |= {pair: Length(pace, pace) for pair in loop if not pair.before}
    return lengths


def _ratio(pair: Pair) -> float:
    return pair.counts[1] / pair.counts[0]


def _change(pair: Pair) -> float:
    return abs(math.log(_ratio(pair)))


def _by_rounds(loop: Sequence[Pair]) -> dict[Pair, Length]:
    """A longer capture adds whole rounds, so it can't change how often a round runs a kernel."""
    middle = (loop[0].after[0].index + max(pair.after[-1].index for pair in loop)) / 2
    # Set-up can take turns with the first rounds, but doesn't last.
    lasting = [pair for pair in loop if pair.counts[1] > 1 and pair.after[-1].index >= middle]
    if not lasting:
        return {}
    pacer = min(lasting, key=lambda pair: (_ratio(pair) != 1, pair.counts[1]))
    pace = _ratio(pacer)
    return {pair: Length(pace, pace) for pair in lasting if _is_out_of_step(pair, pacer)}


def _of_finished(kept: Sequence[Pair]) -> dict[Pair, Length]:
    """Both captures saw all the launches of a kernel that ended before the last one began."""
    last = max(kept, key=lambda pair: pair.after[0].index)
    return {
        pair: _by_the_program(pair, 1)
        for pair in kept
        if pair.before[-1].index < last.before[0].index
        and pair.after[-1].index < last.after[0].index
        and _ratio(pair) not in (1, _ratio(last))
        and not _if_resized(pair, None)
    }


def _by_counts(kept: Sequence[Pair]) -> dict[Pair, Length]:
    """A summary has no order, but kernels that ran equally often are likely to share a loop."""
    repeated = sorted((pair for pair in kept if min(pair.counts) > 1), key=_change)
    steadiest = {key: pair for pair in reversed(repeated) for key in enumerate(pair.counts)}
    shared = Counter(_ratio(pair) for pair in repeated if min(pair.counts) >= ENOUGH_REPEATS)
    usual = max(repeated, key=lambda pair: shared[_ratio(pair)]) if shared else None
    lengths = {}
    for pair in filter(_change, kept):
        pacer = min((steadiest.get(key, pair) for key in enumerate(pair.counts)), key=_change)
        if _is_out_of_step(pair, pacer):
            lengths[pair] = _by_the_program(pair, _ratio(pacer))
        elif usual and _is_out_of_step(pair, usual):
            lengths[pair] = Length(_ratio(pair), _ratio(usual))
    return lengths


def _is_out_of_step(pair: Pair, pacer: Pair) -> bool:
    """Whether its count changed by more than a capture that cuts into a round can explain."""
    (old, new), (old_rounds, new_rounds), pace = pair.counts, pacer.counts, _ratio(pacer)
    if old % old_rounds == new % new_rounds == 0:
        return old // old_rounds != new // new_rounds
    cut_rounds = 1 if pace == 1 else 1 + pace
    return abs(new - old * pace) > math.ceil(old / old_rounds) * cut_rounds


def _by_the_program(pair: Pair, pace: float) -> Length:
    """A benchmark that runs for a set time repeats a faster kernel more often."""
    timing = per_launch(pair.before, pair.after)
    offsets = timing and timing.verdict() == ("faster" if _ratio(pair) > pace else "slower")
    return Length(pace, _ratio(pair) if offsets else pace)


def _if_resized(pair: Pair, work_ratio: float | None) -> Length | None:
    """More launches that are smaller, or fewer that are larger, may share out the same work."""
    ratio, before, after = _ratio(pair), _threads(pair.before), _threads(pair.after)
    by_threads = after / before if before and after else 1
    size = work_ratio if work_ratio and work_ratio != 1 else by_threads
    if (offset := _offset(size, ratio)) <= 0 or max(size, 1 / size) < _RESIZED:
        return None
    return Length(1, 1) if abs(offset - 1) <= 1 / 2 else Length(ratio, 1)


def _looks_split(pair: Pair) -> bool:
    """Whether its time offsets its count, and nothing else about its launches explains that.

    The same grid doesn't prove the same work, as a thread can loop over any amount of it.
    """
    old, new = pair.before[0], pair.after[0]
    is_rewritten = (old.signature, old.grid, old.block) != (new.signature, new.grid, new.block)
    if old.grid and new.grid and (is_rewritten or max(pair.counts) % min(pair.counts)):
        return False
    return _offset(_longest(pair.after) / _longest(pair.before), _ratio(pair)) >= _SIGN_OF_A_SPLIT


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
    """Whether they agree on the order, though one may start at another place in a loop's round."""
    before, after = _order(pair.before for pair in pairs), _order(pair.after for pair in pairs)
    for first, second in ((before, after), (after, before)):
        period = len(first) // min(Counter(first).values(), default=1)
        # A shifted start only shows if two whole rounds are left to agree.
        shifts = range(1, period) if min(len(first) - period, len(second)) >= 2 * period else ()
        if any(second.startswith(first[shift : shift + len(second)]) for shift in (0, *shifts)):
            return True
    return False


def _order(parts: Iterable[Launches]) -> str:
    """A character for each launch, the same for all of one part."""
    marked = sorted((info.index, chr(n)) for n, part in enumerate(parts) for info in part)
    return "".join(mark for _, mark in marked)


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
