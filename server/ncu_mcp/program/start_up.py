"""Tell whether a run's launches end before its steady work begins."""

import re
from collections.abc import Sequence
from typing import Literal

from ncu_mcp.program.kernels import group_kernels, main_kernel
from ncu_mcp.report.model import LaunchInfo

Phase = Literal["initialisation", "autotuning"]

# Loading a model converts and copies its weights. Steady work copies too, but never only that.
_LOADS_WEIGHTS = re.compile(r"copy_kernel|CatArrayBatchedCopy|arange_cuda")
# Initialisation also scales or clamps a few of its tensors.
_MOSTLY = 0.9
# An autotuner clears the cache between two launches of a candidate.
_LAUNCHES_BETWEEN = 2


def start_up_phase(launches: Sequence[LaunchInfo]) -> Phase | None:
    """What the program was still doing at the last of `launches`; None if it was at work."""
    later = launches[len(launches) // 2 :]
    preparing = sum(
        group.launch_count
        for group in group_kernels(later)
        if group.is_setup or _LOADS_WEIGHTS.search(group.signature)
    )
    if preparing >= _MOSTLY * len(later):
        return "initialisation"
    main = main_kernel(group_kernels(launches))
    is_running = launches[-1].index - main.launches[-1].index <= _LAUNCHES_BETWEEN
    return "autotuning" if is_running and main.is_still_tuning else None
