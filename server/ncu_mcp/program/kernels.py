"""Group launches by kernel and configuration; recognise warm-up, autotuning and set-up."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from ncu_mcp.report.model import UNNAMED_KERNEL, Dim3, LaunchInfo

# Locked clocks repeat to a few percent, so a first launch this much slower did extra work.
_WARM_UP_EXCESS = 1.15
# An autotuner varies the block shape; a change of problem size alone varies only the grid.
_AUTOTUNE_BLOCK_SHAPES = 3
# Candidates do the same work, so the winner isn't this much faster than the median one. The last
# stage of a reduction is.
_AUTOTUNE_SPREAD = 3
# A stage of a reduction leaves one value for each block, so at most one in a warp's threads.
_STAGE_SHRINKS = 32
# Frameworks' random-number and fill kernels. This labels a launch and never picks a diagnosis.
_LIBRARY_SETUP = re.compile(
    r"distribution_elementwise|FillFunctor|generate_seed_pseudo|gen_sequenced|TensorFill|BlockForEach"
)
# What torch.compile calls all its kernels, unless it is told to name them.
_GENERIC_NAME = re.compile(r"triton_*(?:\d\w*)?")


@dataclass(frozen=True)
class _Launches:
    launches: tuple[LaunchInfo, ...]

    @cached_property
    def launch_count(self) -> int:
        return sum(info.invocations for info in self.launches)

    @cached_property
    def total_ns(self) -> float | None:
        times = [i.duration_ns * i.invocations for i in self.launches if i.duration_ns is not None]
        return sum(times) if times else None


@dataclass(frozen=True)
class Configuration(_Launches):
    """The launches of one kernel that share a grid, a block and a GPU."""

    grid: Dim3 | None
    block: Dim3 | None

    @cached_property
    def warm_up(self) -> LaunchInfo | None:
        first, *rest = self.launches
        later = [info.duration_ns for info in rest if info.duration_ns]
        slow = later and (first.duration_ns or 0) > _WARM_UP_EXCESS * max(later)
        alike = all(info.rank == first.rank and info.invocations == 1 for info in self.launches)
        # Tables pasted without their headings are more often a before and an after.
        return first if slow and alike and first.kernel != UNNAMED_KERNEL else None

    @cached_property
    def steady(self) -> tuple[LaunchInfo, ...]:
        """The timed launches past any warm-up, fastest first."""
        timed = (i for i in self.launches if i.duration_ns is not None and i is not self.warm_up)
        return tuple(sorted(timed, key=lambda info: info.duration_ns or 0))

    @property
    def typical(self) -> LaunchInfo:
        return self.steady[(len(self.steady) - 1) // 2] if self.steady else self.launches[0]

    @property
    def median_ns(self) -> float | None:
        return statistics.median(i.duration_ns or 0 for i in self.steady) if self.steady else None

    @property
    def range_ns(self) -> tuple[float, float] | None:
        ends = [end for i in self.steady for end in i.duration_range_ns or (i.duration_ns or 0,)]
        return (min(ends), max(ends)) if ends else None


@dataclass(frozen=True)
class KernelGroup(_Launches):
    @property
    def name(self) -> str:
        return self.launches[0].kernel

    @property
    def signature(self) -> str:
        return self.launches[0].signature

    @cached_property
    def configurations(self) -> list[Configuration]:
        """Most total time first."""
        by_shape = defaultdict(list)
        for info in self.launches:
            by_shape[info.grid, info.block, info.gpu].append(info)
        found = [Configuration(tuple(infos), key[0], key[1]) for key, infos in by_shape.items()]
        return sorted(found, key=lambda configuration: -(configuration.total_ns or 0))

    @cached_property
    def is_autotuned(self) -> bool:
        shapes = len({info.block for info in self.launches})
        if shapes < 2 or self.name == UNNAMED_KERNEL:
            return False
        times = [c.median_ns for c in self.configurations if c.median_ns]
        last = self.configuration_of(self.launches[-1]).median_ns
        if not (times and last):
            return shapes >= _AUTOTUNE_BLOCK_SHAPES
        is_a_stage = last * _AUTOTUNE_SPREAD < statistics.median(times)
        return (shapes >= _AUTOTUNE_BLOCK_SHAPES and not is_a_stage) or (
            last <= _WARM_UP_EXCESS * min(times) and self._settles_on_a_candidate
        )

    @property
    def is_still_tuning(self) -> bool:
        """Whether it has only tried one shape after another, each several times."""
        *tried, (_, last) = self._runs
        counts = [count for _, count in tried]
        is_a_series = len(self._runs) == len(self.configurations) >= _AUTOTUNE_BLOCK_SHAPES
        varies_block = len({info.block for info in self.launches}) > 1
        return is_a_series and varies_block and min(counts) > 1 and last <= max(counts)

    @cached_property
    def _runs(self) -> list[tuple[tuple[Dim3 | None, Dim3 | None], int]]:
        """Each stretch of launches with one grid and block, and its length."""
        shapes = ((info.grid, info.block) for info in self.launches)
        return [(shape, len(list(run))) for shape, run in groupby(shapes)]

    @property
    def _settles_on_a_candidate(self) -> bool:
        """Whether it ends as an autotuner does: it goes back to a shape, or stays with the last."""
        *tried, (chosen, stay) = self._runs
        threads = {s: math.prod((*(s[0] or ()), *(s[1] or ()))) for s, _ in self._runs}
        if threads[chosen] * _STAGE_SHRINKS <= max(threads.values()):
            return False
        counts = [count for _, count in tried]
        each_in_turn = len(tried) == len(dict(tried))
        if chosen not in dict(tried):
            return each_in_turn and len(threads) > 2 and stay > max(counts)
        # It times each candidate several times in a row, or tries several blocks.
        grids = Counter(grid for grid, _ in threads if grid and math.prod(grid) > 1)
        is_a_sweep = len(threads) > 2 and max(grids.values(), default=0) > 1
        has_many_blocks = len({block for _, block in threads}) >= _AUTOTUNE_BLOCK_SHAPES
        return is_a_sweep or (each_in_turn and (min(counts) > 1 or has_many_blocks))

    @property
    def is_setup(self) -> bool:
        return bool(_LIBRARY_SETUP.search(self.signature))

    @property
    def typical(self) -> LaunchInfo:
        """The median launch of the main configuration, which after autotuning is the last."""
        main = self.configuration_of(self.launches[-1]) if self.is_autotuned else None
        return (main or self.configurations[0]).typical

    @property
    def overlooked(self) -> Configuration | None:
        """A faster candidate than the one chosen in a single round of autotuning.

        A profiler's pauses swamp the autotuner's own timings, so it can choose by chance.
        """
        *tried, (chosen, stay) = self._runs
        counts = dict(tried)
        is_one_round = len(counts) == len(tried) > 1 and min(counts.values()) > 1
        if not (self.is_autotuned and is_one_round):
            return None
        fastest = min(self.configurations, key=lambda its: its.median_ns or math.inf)
        last = self.configuration_of(self.launches[-1]).median_ns or 0
        has_chosen = chosen in counts or stay > max(counts.values())
        is_faster = _WARM_UP_EXCESS * (fastest.median_ns or math.inf) < last
        return fastest if has_chosen and is_faster else None

    @property
    def first_steady(self) -> LaunchInfo:
        """The launch to capture again: the earliest past a warm-up, or an autotuner's winner."""
        typical = (self.overlooked or self).typical
        alike = [i for i in self.configuration_of(typical).launches if i.rank == typical.rank]
        return alike[-1] if self.is_autotuned else alike[min(1, len(alike) - 1)]

    def configuration_of(self, launch: LaunchInfo) -> Configuration:
        return next(c for c in self.configurations if launch in c.launches)


def group_kernels(launches: Iterable[LaunchInfo]) -> list[KernelGroup]:
    """Most total time first."""
    by_kernel = defaultdict(list)
    for info in launches:
        by_kernel[_kernel_of(info)].append(info)
    groups = [KernelGroup(tuple(infos)) for infos in by_kernel.values()]
    return sorted(groups, key=lambda group: -(group.total_ns or 0))


def main_kernel(groups: Sequence[KernelGroup]) -> KernelGroup:
    """Set-up kernels can outweigh the subject in a short capture, but are never the question."""
    return next((group for group in groups if not group.is_setup), groups[0])


def group_of(launches: Iterable[LaunchInfo], launch: LaunchInfo) -> KernelGroup:
    kernel = _kernel_of(launch)
    return KernelGroup(tuple(info for info in launches if _kernel_of(info) == kernel))


def has_generic_name(launch: LaunchInfo) -> bool:
    return bool(_GENERIC_NAME.fullmatch(launch.kernel))


def _kernel_of(launch: LaunchInfo) -> Hashable:
    """Where a name says nothing, each shape is taken for a kernel of its own."""
    return (
        (launch.signature, launch.grid, launch.block)
        if has_generic_name(launch)
        else launch.signature
    )
