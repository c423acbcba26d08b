"""Recognise an autotuner by how it times a candidate, where the shapes alone don't show it.

Triton's timing loop clears the cache with a fill before each launch, and repeats for a set time.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from ncu_mcp.program.kernels import Configuration, KernelGroup
from ncu_mcp.report.model import LaunchInfo

_CLEARS_CACHE = "FillFunctor"
LEAST_REPEATS = 5  # what Triton takes just to estimate how long a launch is


def timed_launches(group: KernelGroup, launches: Sequence[LaunchInfo]) -> list[LaunchInfo]:
    """The launches of `group` in timing loops, if several of its shapes had one in turn."""
    cleared = [info for info in group.launches if _follows_a_fill(info, launches)]
    repeats = Counter(
        (info.grid, info.block)
        for earlier, info in pairwise(cleared)
        if info.index - earlier.index == 2
        and (info.grid, info.block) == (earlier.grid, earlier.block)
    )
    shapes = {shape for shape, count in repeats.items() if count + 1 >= LEAST_REPEATS}
    return (
        [info for info in cleared if (info.grid, info.block) in shapes] if len(shapes) > 1 else []
    )


def chosen_candidate(group: KernelGroup, launches: Sequence[LaunchInfo]) -> Configuration | None:
    """The shape with which the program went on after its timing loops."""
    timed, last = timed_launches(group, launches), group.launches[-1]
    was_timed = any((info.grid, info.block) == (last.grid, last.block) for info in timed)
    return group.configuration_of(last) if was_timed and last != timed[-1] else None


def typical_launch(group: KernelGroup, launches: Sequence[LaunchInfo]) -> LaunchInfo:
    """The candidates that lost can hold more of the time than the one that was chosen."""
    return (_overruling(group, launches) or group).typical


def launch_to_capture(group: KernelGroup, launches: Sequence[LaunchInfo]) -> LaunchInfo:
    chosen = _overruling(group, launches)
    return chosen.launches[-1] if chosen else group.first_steady


def _follows_a_fill(launch: LaunchInfo, launches: Sequence[LaunchInfo]) -> bool:
    place = bisect_left(launches, launch.index, key=lambda info: info.index)
    return place > 0 and _CLEARS_CACHE in launches[place - 1].signature


def _overruling(group: KernelGroup, launches: Sequence[LaunchInfo]) -> Configuration | None:
    return None if group.is_autotuned else chosen_candidate(group, launches)
