"""Group launches by kernel and configuration."""

import math
import re
import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul

from msgspec import Struct

from ncu_mcp.report.model import UNNAMED_KERNEL, Dim3, LaunchInfo

# Locked clocks repeat to a few percent, so a first launch this much slower did extra work.
WARM_UP_EXCESS = 1.15
# Launches of one shape whose times differ by more than this are of different problem sizes.
SAME_SIZE = 1.5
UNEVEN = 1.25  # a step that is this much longer or shorter than the median is not typical
# What torch.compile calls all its kernels, unless it is told to name them.
_GENERIC_NAME = re.compile(r"triton_*(?:\d\w*)?")


class _Launches(Struct, frozen=True, dict=True):
    launches: tuple[LaunchInfo, ...]

    @cached_property
    def launch_count(self) -> int:
        return sum(info.invocations for info in self.launches)

    @cached_property
    def total_ns(self) -> float | None:
        times = [i.duration_ns * i.invocations for i in self.launches if i.duration_ns is not None]
        return sum(times) if times else None

    @cached_property
    def size(self) -> tuple[float, float]:
        """For ordering: an export without durations may still have cycles."""
        return self.total_ns or 0, sum((i.cycles or 0) * i.invocations for i in self.launches)


class Configuration(_Launches, frozen=True, dict=True):
    """The launches of one kernel that share a grid, a block and a GPU."""

    grid: Dim3 | None
    block: Dim3 | None

    @cached_property
    def warm_up(self) -> LaunchInfo | None:
        first, *rest = self.launches
        later = [info.duration_ns for info in rest if info.duration_ns]
        slow = later and (first.duration_ns or 0) > WARM_UP_EXCESS * max(later)
        alike = all(info.rank == first.rank and info.invocations == 1 for info in self.launches)
        # Tables pasted without their headings are more often a before and an after.
        return first if slow and alike and first.kernel != UNNAMED_KERNEL else None

    @cached_property
    def steady(self) -> tuple[LaunchInfo, ...]:
        """The timed launches past any warm-up, fastest first."""
        timed = (i for i in self.launches if i.duration_ns is not None and i is not self.warm_up)
        return tuple(sorted(timed, key=lambda info: info.duration_ns or 0))

    @cached_property
    def main_size(self) -> "MainSize":
        times = [info.duration_ns or 0 for info in self.steady]
        return find_main_size(times, map(mul, times, (info.invocations for info in self.steady)))

    @property
    def typical(self) -> LaunchInfo:
        return self.steady[self.main_size.median] if self.steady else self.launches[0]

    @property
    def median_ns(self) -> float | None:
        return statistics.median(i.duration_ns or 0 for i in self.steady) if self.steady else None

    @property
    def range_ns(self) -> tuple[float, float] | None:
        ends = [end for i in self.steady for end in i.duration_range_ns or (i.duration_ns or 0,)]
        return (min(ends), max(ends)) if ends else None


class KernelGroup(_Launches, frozen=True, dict=True):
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
        return sorted(found, key=lambda configuration: configuration.size, reverse=True)

    @property
    def typical(self) -> LaunchInfo:
        """The median launch of the shape and the size that cost most."""
        return max(self.configurations, key=lambda its: its.main_size.total_ns).typical

    def configuration_of(self, launch: LaunchInfo) -> Configuration:
        return next(c for c in self.configurations if launch in c.launches)


class MainSize(Struct, frozen=True):
    """The launches of about one duration that hold most of a shape's time."""

    total_ns: float
    median: int  # its place among all of them


def find_main_size(durations: Sequence[float], totals: Iterable[float]) -> MainSize:
    """The durations are in rising order. A total is more than its duration in a summary."""
    best, reached = MainSize(0, 0), [0, *accumulate(totals)]
    for first, ns in enumerate(durations):
        if reached[-1] - reached[first] <= best.total_ns:
            break
        stop = bisect_right(durations, ns * SAME_SIZE, first)
        if (held := reached[stop] - reached[first]) > best.total_ns:
            best = MainSize(held, (first + stop - 1) // 2)
    return best


def group_kernels(launches: Iterable[LaunchInfo]) -> list[KernelGroup]:
    """Most total time first."""
    by_kernel = defaultdict(list)
    for info in launches:
        by_kernel[kernel_of(info)].append(info)
    groups = [KernelGroup(tuple(infos)) for infos in by_kernel.values()]
    return sorted(groups, key=lambda group: group.size, reverse=True)


def group_of(launches: Iterable[LaunchInfo], launch: LaunchInfo) -> KernelGroup:
    kernel = kernel_of(launch)
    return KernelGroup(tuple(info for info in launches if kernel_of(info) == kernel))


def find_again(wanted: LaunchInfo, launches: Iterable[LaunchInfo]) -> LaunchInfo | None:
    """The launch of another run, or of another tool, with the name and the shape of `wanted`."""
    alike = [
        info
        for info in launches
        if (info.grid, info.block) == (wanted.grid, wanted.block) and is_same_kernel(info, wanted)
    ]
    # One shape can serve several sizes or builds, and then only their times tell them apart.
    return min(
        alike,
        key=lambda info: (
            info.rank != wanted.rank,
            abs(math.log((info.duration_ns or 1) / (wanted.duration_ns or 1))),
        ),
        default=None,
    )


def is_same_kernel(info: LaunchInfo, other: LaunchInfo) -> bool:
    """`ncu` and `nsys` spell a signature differently, and its mangled form alike."""
    if info.mangled and other.mangled:
        return info.mangled == other.mangled
    return info.signature == other.signature


def identity(launch: LaunchInfo) -> Hashable:
    """What the launches of one configuration share."""
    return launch.signature, launch.grid, launch.block


def has_generic_name(launch: LaunchInfo) -> bool:
    return bool(_GENERIC_NAME.fullmatch(launch.kernel))


def kernel_of(launch: LaunchInfo) -> Hashable:
    """Where a name says nothing, each shape is taken for a kernel of its own."""
    return identity(launch) if has_generic_name(launch) else launch.signature
