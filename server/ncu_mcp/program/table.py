"""One table of launches, whether they come from a trace, an `ncu` report or a summary."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ncu_mcp.program.kernels import kernel_of
from ncu_mcp.program.libraries import is_library_kernel
from ncu_mcp.report.model import LaunchInfo, NvtxRange
from ncu_mcp.report.trace import COPY, Records, Trace, is_operator

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Table(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    """Columns with an item for each launch, in the order of their starts within a process.

    Only a trace has a clock. Without one, each process's launches are laid end to end.
    """

    rows: Sequence[LaunchInfo]  # the report's; one stands for many launches in a trace
    row: Ints
    start: Floats
    duration: Floats  # 0 where it wasn't measured
    count: Ints  # more than 1 in a summary
    variant: Ints  # one build of a kernel, with one shape
    process: Ints
    gpu: Ints
    stream: Ints
    node: Ints
    ranges: Ints
    range_sets: Sequence[tuple[NvtxRange, ...]]
    copies: Records
    has_clock: bool
    has_order: bool

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def time(self) -> Floats:
        return self.duration * self.count

    @cached_property
    def end(self) -> Floats:
        return self.start + self.time

    @cached_property
    def kernel(self) -> Ints:
        return _numbered(map(kernel_of, self.rows))[self.row]

    @cached_property
    def kernels(self) -> list[LaunchInfo]:
        """A row of each kernel, by its number."""
        return list({kernel_of(info): info for info in self.rows}.values())

    @cached_property
    def is_library(self) -> Mask:
        """By kernel."""
        return np.array(list(map(is_library_kernel, self.kernels)))

    @cached_property
    def threads(self) -> Floats:
        """Infinite where the shape is unknown."""
        sizes = (math.prod(i.grid + i.block) if i.grid and i.block else math.inf for i in self.rows)
        return np.fromiter(sizes, np.float64)[self.row]

    @cached_property
    def has_operator_ranges(self) -> bool:
        return any(is_operator(its) for ranges in self.range_sets for its in ranges)

    def info(self, position: int) -> LaunchInfo:
        return self.rows[int(self.row[position])]

    def by_kernel(self, values: Floats | Ints | Mask) -> Floats:
        """The sum of a column for each kernel."""
        return np.bincount(self.kernel, values, len(self.kernels)).astype(np.float64)


def of_trace(trace: Trace, rows: Sequence[LaunchInfo]) -> Table:
    launches = trace.launches
    return Table(
        rows=rows,
        row=launches["variant"],
        start=launches["start"].astype(np.float64),
        duration=(launches["end"] - launches["start"]).astype(np.float64),
        count=np.ones(len(launches), np.int8),
        variant=launches["variant"],
        process=launches["process"],
        gpu=launches["gpu"],
        stream=launches["stream"],
        node=launches["node"],
        ranges=launches["ranges"],
        range_sets=trace.range_sets,
        copies=trace.copies,
        has_clock=True,
        has_order=True,
    )


def of_rows(rows: Sequence[LaunchInfo], *, has_order: bool) -> Table:
    duration = np.array([info.duration_ns or 0 for info in rows], np.float64)
    count = np.array([info.invocations for info in rows])
    rank, time = _numbered(info.rank for info in rows), duration * count
    start = np.zeros(len(rows))
    for own in (rank == number for number in range(rank.max() + 1)):
        start[own] = np.cumsum(time[own] + 1) - time[own]  # untimed launches keep their order
    return Table(
        rows=rows,
        row=np.arange(len(rows)),
        start=start,
        duration=duration,
        count=count,
        variant=_numbered((info.signature, info.grid, info.block, info.gpu) for info in rows),
        process=rank,
        gpu=rank,
        stream=rank,
        node=np.zeros_like(rank),
        ranges=_numbered(info.nvtx for info in rows),
        range_sets=list(dict.fromkeys(info.nvtx for info in rows)),
        copies=np.zeros(0, COPY),
        has_clock=False,
        has_order=has_order and bool((count == 1).all()),
    )


def split_by(numbers: Ints) -> dict[int, Ints]:
    """The places at which each number stands, in order."""
    order = np.argsort(numbers, kind="stable")
    values, firsts = np.unique(numbers[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, firsts[1:]), strict=False))


def _numbered(keys: Iterable[Hashable]) -> Ints:
    known: dict[Hashable, int] = {}
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int32)
