"""A run, and its kernels in the order of the time that faster ones would save it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self, cast

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.program.families import COLLECTIVES, ELEMENTWISE, family_of
from ncu_mcp.program.filters import filter_launches, is_in_range
from ncu_mcp.program.kernels import WARM_UP_EXCESS, KernelGroup, find_again, find_main_size
from ncu_mcp.program.libraries import is_library_kernel
from ncu_mcp.program.limit import launch_limit
from ncu_mcp.program.overlap import exposed_times, room_to_save
from ncu_mcp.program.pace import Pace, find_pace
from ncu_mcp.program.steady import Steady, find_steady
from ncu_mcp.program.table import Floats, Ints, Mask, of_rows, of_trace, split_by
from ncu_mcp.program.tuning import Tuning, find_tuning
from ncu_mcp.report.model import UNNAMED_KERNEL, LaunchInfo, Report


class Ranked(Struct, frozen=True, eq=False):
    """One kernel, within the filters that were given."""

    number: int
    group: KernelGroup
    positions: Ints  # of its launches in the table
    position: int  # of a typical launch, with the shape and the size that cost most
    launch: LaunchInfo  # the report's row for that one
    typical_ns: float | None
    saveable_ns: float  # its time in the steady work, less what other streams hide
    is_start_up: bool
    is_tuned: bool

    @property
    def can_be_captured(self) -> bool:
        """A collective hangs when it is replayed, and a whole graph has no kernel to name."""
        return not self.launch.is_graph and family_of(self.launch) is not COLLECTIVES


class Program:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.table = (
            of_trace(report.trace, report.launches)
            if report.trace
            else of_rows(report.launches, has_order=not report.from_nsight_systems)
        )
        self.is_cut = bool(report.trace.is_cut if report.trace else launch_limit(report))

    @classmethod
    def of(cls, report: Report) -> Self:
        """The report's own, so that its steps are found once."""
        if cls not in report.derived:
            report.derived[cls] = cls(report)
        return cast(Self, report.derived[cls])

    @cached_property
    def tuning(self) -> Tuning:
        return find_tuning(self.table)

    @cached_property
    def steady(self) -> Steady:
        return find_steady(self.table, self.tuning, is_cut=self.is_cut)

    @cached_property
    def exposed(self) -> Floats:
        return exposed_times(self.table)

    @cached_property
    def pace(self) -> Pace | None:
        main = next(iter(self.steady.phases), None)
        return find_pace(self.table, main) if self.table.has_clock else None

    @cached_property
    def work_ns(self) -> float:
        """The time of which a kernel's saving is a share, summed over the GPUs."""
        table, counted, phases = self.table, self.steady.counted, self.steady.phases
        busy = float(self.exposed[counted].sum())
        if not self.pace:
            return busy
        gpus = len(np.unique(table.gpu[counted]))
        if not phases:
            return max(self.pace.span_ns * gpus, busy)
        paces = [self.pace, *(find_pace(table, phase) for phase in phases[1:])]
        idle = (p.length_ns * (1 - pace.kernels) for p, pace in zip(phases, paces, strict=True))
        return busy + gpus * sum(idle)

    def saving(self, kernel: Ranked, speedup: float) -> float:
        """The share of the program's time that a kernel saves by getting that much faster."""
        saved = kernel.saveable_ns * (1 - 1 / speedup)
        if self.table.has_clock:
            saved = min(saved, room_to_save(self.table, kernel.number))
        return saved / self.work_ns if self.work_ns else 0

    def within(self, kernel: str | None = None, nvtx_range: str | None = None) -> Mask:
        chosen = self.among(filter_launches(self.report, kernel, nvtx_range))
        if nvtx_range is None:
            return chosen
        matches = np.array([is_in_range(its, nvtx_range) for its in self.table.range_sets])
        return np.asarray(chosen & matches[self.table.ranges])

    def among(self, rows: Sequence[LaunchInfo]) -> Mask:
        wanted = {info.index for info in rows}
        return np.array([info.index in wanted for info in self.table.rows])[self.table.row]

    def rank(self, among: Mask | None = None) -> list[Ranked]:
        table, counted = self.table, self.steady.counted
        among = np.ones(len(table), np.bool_) if among is None else among
        is_work = table.by_kernel(among & counted) > 0
        saveable = table.by_kernel(self.exposed * (among & counted))
        candidates = among & (counted | ~is_work[table.kernel])
        places = np.flatnonzero(among)
        ranked = []
        for number, own in split_by(table.kernel[places]).items():
            positions = places[own]
            position = self._typical(number, positions, positions[candidates[positions]])
            launch = table.info(position)
            ranked.append(
                Ranked(
                    number=number,
                    group=self._group(positions),
                    positions=positions,
                    position=position,
                    launch=launch,
                    typical_ns=launch.duration_ns and float(table.duration[position]),
                    saveable_ns=float(saveable[number]),
                    is_start_up=not is_work[number],
                    is_tuned=number in self.tuning.kernels,
                )
            )
        ranked.sort(key=lambda k: (not k.is_start_up, k.saveable_ns, k.group.size), reverse=True)
        return self._as_aimed(ranked)

    @staticmethod
    def subject(ranked: Sequence[Ranked]) -> Ranked:
        """The kernel to diagnose, which is the first unless nothing can be learnt from that."""
        work = [kernel for kernel in ranked if kernel.can_be_captured and not kernel.is_start_up]
        if clears_cache(ranked):
            return work[1]
        return work[0] if work else ranked[0]

    def _as_aimed(self, ranked: list[Ranked]) -> list[Ranked]:
        """A capture of a few kernels says nothing of how often they run, but its aim did."""
        leading: dict[int, Ranked] = {}
        for wanted in self.report.aimed_at:
            for kernel in ranked:
                if found := find_again(wanted, kernel.group.launches):
                    aimed = replace(kernel, launch=found, position=found.index, is_start_up=False)
                    leading.setdefault(kernel.number, replace(aimed, typical_ns=found.duration_ns))
        return [*leading.values(), *(kernel for kernel in ranked if kernel.number not in leading)]

    def _group(self, positions: Ints) -> KernelGroup:
        table = self.table
        if not table.has_clock:
            return KernelGroup(tuple(map(table.info, positions.tolist())))
        times = (table.duration[positions[its]] for its in split_by(table.row[positions]).values())
        rows = (table.rows[row] for row in np.unique(table.row[positions]).tolist())
        return KernelGroup(
            tuple(
                replace(row, invocations=len(its), duration_ns=float(its.mean()))
                for row, its in zip(rows, times, strict=True)
            )
        )

    def _typical(self, kernel: int, positions: Ints, candidates: Ints) -> int:
        table = self.table
        fastest = positions[table.variant[positions] == self.tuning.fastest.get(kernel, -1)]
        candidates = fastest if len(fastest) else candidates
        if not table.duration[candidates].any():
            return int(max(candidates, key=lambda position: table.info(position).cycles or 0))
        best_ns, best = -1.0, int(candidates[0])
        for places in split_by(table.variant[candidates]).values():
            own = self._without_warm_up(candidates[places])
            own = own[np.argsort(table.duration[own], kind="stable")]
            own = own[table.duration[own] > 0]
            if not len(own):
                continue
            size = find_main_size(table.duration[own].tolist(), table.time[own].tolist())
            if size.total_ns > best_ns:
                best_ns, best = size.total_ns, int(own[size.median])
        return best

    def _without_warm_up(self, own: Ints) -> Ints:
        table, first = self.table, own[0]
        is_slow = (
            table.duration[first] > WARM_UP_EXCESS * table.duration[own[1:]].max(initial=0) > 0
        )
        is_alike = (table.process[own] == table.process[first]).all() and table.has_order
        return (
            own[1:] if is_slow and is_alike and table.info(first).kernel != UNNAMED_KERNEL else own
        )


def clears_cache(ranked: Sequence[Ranked]) -> bool:
    """Whether the top kernel looks like the fill that a benchmark puts before each launch."""
    work = [kernel for kernel in ranked if not kernel.is_start_up]
    return (
        len(work) == 2
        and family_of(work[0].launch) is ELEMENTWISE
        and work[1].can_be_captured
        and not is_library_kernel(work[1].launch)
    )
