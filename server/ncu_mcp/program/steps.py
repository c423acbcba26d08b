"""Find the work that repeats, from the order of the launches and their times alone.

Some kernel runs once in each step, or a fixed number of times, and so cuts the run into stretches.
Stretches that hold the same launches are steps. The kernel whose steps explain most is the anchor.
"""

from collections.abc import Iterator
from functools import cached_property
from random import Random  # NumPy's is slow to import

import numpy as np
from msgspec import Struct

from ncu_mcp.program.table import Floats, Ints, Mask, Table, split_by

_FEWEST_ANCHORS = 3  # which make two steps
_MOST_PHASES, _MOST_LANES, _MOST_ANCHORS = 8, 8, 300
_ANCHORS_OF_ONE_COUNT = 3  # those of one loop all cut it alike
# Libraries pick other kernels as sizes change, so long stretches are alike if they are as long.
_LONG_STEP, _LENGTH_SLACK, _FEWEST_INEXACT = 20, 0.1, 5
_LONGEST_STRIDE, _STRIDE_SAMPLE = 64, 2000
_SAME_WORK, _JITTER_NS = 1.5, 2000
_MOSTLY = 0.9
# An inner loop is the step if it is nearly all of the outer one, unlike a network's layers.
_NEARLY_ALL = 0.97
_MORE_THAN_LAYERS = 128
_RIVAL = 0.5  # of what the best anchor explains
_ONE_OFF_STALLS, _ENOUGH_TO_TRIM = 2, 4


class Phase(Struct, frozen=True, eq=False, dict=True):
    """Steps of one kind. Other work may come between some of them."""

    start: Floats
    end: Floats
    work: Floats  # the kernels' time in each
    launches: int  # in a typical one
    gpu: int

    @property
    def steps(self) -> int:
        return len(self.start) + 1  # the last one has no next anchor to end it

    @cached_property
    def step_ns(self) -> float:
        """The median by work, so that a sweep of sizes is judged where its time goes."""
        walls = self.end - self.start
        order = np.argsort(walls)
        reached = np.cumsum(self.work[order])
        return float(walls[order[np.searchsorted(reached, reached[-1] / 2)]])

    @cached_property
    def usual(self) -> Mask:
        """The steps but for the few longest, which may hold a compilation or a checkpoint."""
        walls = self.end - self.start
        spared = min(_ONE_OFF_STALLS, (len(walls) + 2) // _ENOUGH_TO_TRIM)
        return walls <= max(np.sort(walls)[-1 - spared], 2 * self.step_ns)

    @cached_property
    def length_ns(self) -> float:
        return float((self.end - self.start)[self.usual].mean()) * self.steps

    def holds(self, times: Floats) -> Mask:
        at = np.searchsorted(self.start, times, side="right") - 1
        return (at >= 0) & (times < self.end[at])


def find_phases(table: Table, among: Mask) -> list[Phase]:
    """Longest first. Ranks that go through a phase together have it once."""
    if not table.has_order:
        return []
    positions = np.flatnonzero(among)
    lanes = split_by(table.process[positions] * (table.gpu.max() + 1) + table.gpu[positions])
    busiest = sorted((positions[its] for its in lanes.values()), key=lambda p: -table.time[p].sum())
    phases: list[Phase] = []
    for lane in busiest[:_MOST_LANES]:
        phases += [new for new in _of_lane(table, lane) if not any(_with(new, p) for p in phases)]
    return sorted(phases, key=lambda phase: -phase.length_ns)


def _with(phase: Phase, other: Phase) -> bool:
    return bool(other.holds((phase.start + phase.end) / 2).mean() > 1 / 2)


def _of_lane(table: Table, lane: Ints) -> list[Phase]:
    whole = list(_Sequence(table, lane).phases())
    span = table.end[lane].max() - table.start[lane[0]]
    streams = np.bincount(table.stream[lane], table.time[lane])
    if np.count_nonzero(streams) < 2 or sum(phase.length_ns for phase in whole) > span / 2:
        return whole
    # Streams that run independently shuffle each other's launches.
    alone = list(_Sequence(table, lane[table.stream[lane] == streams.argmax()]).phases())
    return max(whole, alone, key=lambda found: sum(phase.length_ns for phase in found))


class _Cut(Struct, frozen=True, eq=False):
    first: Ints  # where each step begins in the sequence, and where the next does
    stop: Ints
    explained: float
    longest_run: int

    @property
    def launches(self) -> int:
        return int(np.median(self.stop - self.first))

    @property
    def is_whole(self) -> bool:
        """Whether its steps follow each other with hardly anything between them."""
        density = (self.stop - self.first).sum() / (self.stop[-1] - self.first[0])
        return bool(density >= _NEARLY_ALL or self.longest_run >= _MORE_THAN_LAYERS)


class _Sequence:
    def __init__(self, table: Table, lane: Ints) -> None:
        self._start, self._gpu = table.start[lane], int(table.gpu[lane[0]])
        # A graph's nodes differ even where they run one kernel, so a step never splits a graph.
        symbols = table.node[lane].astype(np.int64) * len(table.kernels) + table.kernel[lane]
        self._places = list(split_by(symbols).values())
        marks = np.frombuffer(Random(0).randbytes(8 * len(table.kernels)), np.uint64)
        # A sum of random marks tells stretches apart whatever the order within them.
        self._marks = np.append(np.uint64(0), np.cumsum(marks[table.kernel[lane]]))
        self._work = np.append(0, np.cumsum(table.time[lane] + 1))
        self._taken = np.zeros(len(lane) + 1, np.int64)  # launches in a phase, before each place

    def phases(self) -> Iterator[Phase]:
        for _ in range(_MOST_PHASES):
            cuts = list(filter(None, map(self._cut, self._anchors())))
            if not cuts:
                return
            cut = _the_step(cuts)
            edges = np.zeros(len(self._taken), np.int64)
            edges[cut.first] += 1
            edges[cut.stop] -= 1
            self._taken[1:] += np.cumsum(np.cumsum(edges)[:-1])
            work = self._work[cut.stop] - self._work[cut.first]
            start, end = self._start[cut.first], self._start[cut.stop]
            if (end > start).all():
                yield Phase(start, end, work, cut.launches, self._gpu)

    def _anchors(self) -> list[Ints]:
        by_count: dict[int, list[Ints]] = {}
        for places in self._places:
            if len(places) >= _FEWEST_ANCHORS:
                free = places[self._taken[places + 1] == self._taken[places]]
                by_count.setdefault(len(free), []).append(free)
        found = [
            places
            for count, alike in by_count.items()
            if count >= _FEWEST_ANCHORS
            for places in sorted(alike, key=self._time_of, reverse=True)[:_ANCHORS_OF_ONE_COUNT]
        ]
        return sorted(found, key=self._time_of, reverse=True)[:_MOST_ANCHORS]

    def _time_of(self, places: Ints) -> float:
        return float((self._work[places + 1] - self._work[places]).sum())

    def _cut(self, places: Ints) -> _Cut | None:
        places = places[:: self._stride(places)]
        first, stop = places[:-1], places[1:]
        marks, lengths, work = self._stretches(places)
        is_free = self._taken[stop] == self._taken[first]
        goes_on = _alike(marks[:-1], lengths[:-1], marks[1:], lengths[1:]) & is_free[:-1]
        goes_on &= is_free[1:]
        if not goes_on.any():
            return None
        runs = np.append(0, np.cumsum(~goes_on))
        repeats = np.append(goes_on, False) | np.append(False, goes_on)
        model = np.flatnonzero(runs == np.bincount(runs, work * repeats).argmax())
        middle = model[len(model) // 2]
        chosen = repeats & (_alike(marks, lengths, marks[middle], lengths[middle]))
        chosen[model] = True
        if chosen.sum() < _FEWEST_INEXACT and len(np.unique(marks[chosen])) == chosen.sum():
            return None  # a few stretches can be as long by chance
        shares = lengths[chosen].sum() / len(self._start), work[chosen].sum() / self._work[-1]
        # There is one more step after the last anchor, which is less sure after only a few.
        last = min(chosen.sum() / _FEWEST_INEXACT, 1)
        explained = sum(shares) / 2 * (1 + last / chosen.sum())
        return _Cut(first[chosen], stop[chosen], explained, len(model))

    def _stretches(self, places: Ints) -> tuple[Ints, Ints, Floats]:
        return np.diff(self._marks[places]), np.diff(places), np.diff(self._work[places])

    def _stride(self, places: Ints) -> int:
        """How many times the anchor runs in a step."""
        middle = max(len(places) - _STRIDE_SAMPLE, 0) // 2
        marks, lengths, work = self._stretches(places[middle : middle + _STRIDE_SAMPLE])
        fewest = 1.0
        for stride in range(1, min(len(marks) // _FEWEST_ANCHORS, _LONGEST_STRIDE) + 1):
            now, later = slice(None, -stride), slice(stride, None)
            most, least = np.maximum(work[now], work[later]), np.minimum(work[now], work[later])
            same = _alike(marks[now], lengths[now], marks[later], lengths[later])
            unlike = 1 - (same & (most <= _SAME_WORK * least + _JITTER_NS)).mean()
            # Odd stretches here and there spoil every stride about as much.
            if unlike <= min(1 - _MOSTLY, fewest / 2):
                return stride
            fewest = min(fewest, unlike)
        return 1


def _alike(marks: Ints, lengths: Ints, other_marks: Ints, other_lengths: Ints) -> Mask:
    shorter = np.minimum(lengths, other_lengths)
    as_long = (shorter >= _LONG_STEP) & (abs(lengths - other_lengths) <= _LENGTH_SLACK * shorter)
    return np.asarray((marks == other_marks) | as_long)


def _the_step(cuts: list[_Cut]) -> _Cut:
    best = max(cuts, key=lambda cut: cut.explained)
    whole = [
        cut
        for cut in cuts
        if cut.is_whole
        and cut.explained
        >= best.explained * (_RIVAL if cut.longest_run >= _MORE_THAN_LAYERS else _NEARLY_ALL)
    ]
    if whole:
        shortest = min(cut.launches for cut in whole)
        return max((c for c in whole if c.launches == shortest), key=lambda cut: cut.explained)
    # Something else keeps coming between these steps, so they may be the layers of a longer one.
    outer = (
        cut
        for cut in cuts
        if cut.launches >= 2 * best.launches
        and len(cut.first) >= _FEWEST_INEXACT
        and cut.explained >= _RIVAL * best.explained
    )
    return max(outer, key=lambda cut: cut.explained, default=best)
