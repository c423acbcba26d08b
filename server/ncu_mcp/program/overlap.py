"""The time that work on several streams covers together, and whose time that is."""

import numpy as np

from ncu_mcp.program.table import Floats, Mask, Table, split_by


class Cover:
    """The union of some intervals. Gaps of up to `bridged` count as covered."""

    def __init__(self, start: Floats, end: Floats, bridged: float = 0) -> None:
        order = np.argsort(start, kind="stable")
        start, reach = start[order], np.maximum.accumulate(end[order])
        is_first = np.append(True, start[1:] > reach[:-1] + bridged)[: len(start)]
        self.start, self.end = start[is_first], reach[np.roll(is_first, -1)]
        self._before = np.append(0, np.cumsum(self.end - self.start))

    @property
    def total(self) -> float:
        return float(self._before[-1])

    def within(self, start: Floats, end: Floats) -> Floats:
        return self._until(end) - self._until(start)

    def idle_before(self, times: Floats) -> Floats:
        """The length of the gap that ends at each of `times`, if one does."""
        at = np.searchsorted(self.start, times).clip(max=len(self.start) - 1)
        return np.where((self.start[at] == times) & (at > 0), times - self.end[at - 1], 0)

    def _until(self, times: Floats) -> Floats:
        if not len(self.start):
            return np.zeros(len(times))
        begun = np.searchsorted(self.start, times, side="right")
        left = np.where(begun > 0, self.end[begun - 1] - times, 0).clip(min=0)
        return np.asarray(self._before[begun] - left)


def cover(table: Table, launches: Mask, copies: Mask | None = None, bridged: float = 0) -> Cover:
    moved = table.copies[:0] if copies is None else table.copies[copies]
    start = np.concatenate((table.start[launches], moved["start"]))
    return Cover(start, np.concatenate((table.end[launches], moved["end"])), bridged)


def exposed_times(table: Table) -> Floats:
    """The part of each launch that is not hidden behind a busier stream of its GPU."""
    if not table.has_clock:
        return table.time
    start, end, gpu, stream = (
        np.concatenate((getattr(table, name), table.copies[name]))
        for name in ("start", "end", "gpu", "stream")
    )
    exposed = np.zeros(len(start))
    for own in split_by(gpu).values():
        # Overlapping work is credited to the stream that is busiest, and within it to the first.
        busy = np.bincount(stream[own], end[own] - start[own])
        order = own[np.lexsort((start[own], stream[own], -busy[stream[own]]))]
        exposed[order] = _first_come(start[order], end[order])
    return exposed[: len(table)]


def _first_come(start: Floats, end: Floats) -> Floats:
    """The time in each interval that none before it in this order covers."""
    if (start[1:] >= start[:-1]).all():
        reach = np.maximum.accumulate(np.append(start[0], end[:-1]))
        return (end - np.maximum(start, reach)).clip(min=0)
    # Cut between two streams, near the middle, so that many streams cost a logarithm.
    cuts = np.flatnonzero(start[1:] < start[:-1]) + 1
    cut = cuts[len(cuts) // 2]
    earlier, own = Cover(start[:cut], end[:cut]), _first_come(start[:cut], end[:cut])
    # With the covered time taken out of the clock, the later ones only compete with each other.
    origin = np.full(len(start) - cut, min(start.min(), 0))
    moved = (times[cut:] - earlier.within(origin, times[cut:]) for times in (start, end))
    return np.concatenate((own, _first_come(*moved)))


def room_to_save(table: Table, kernel: int) -> float:
    """The most that a faster kernel saves before other streams take as long as its own."""
    streams = np.unique(table.stream[table.kernel == kernel])
    room = 0.0
    for gpu in np.unique(table.gpu[table.kernel == kernel]):
        launches, copies = table.gpu == gpu, table.copies["gpu"] == gpu
        others = launches & ~np.isin(table.stream, streams)
        other_copies = copies & ~np.isin(table.copies["stream"], streams)
        room += cover(table, launches, copies).total - cover(table, others, other_copies).total
    return room
