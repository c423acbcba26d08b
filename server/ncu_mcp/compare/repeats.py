"""Which other launches show how much a chosen launch varies by chance."""

from ncu_mcp.compare.launches import Side
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, LaunchInfo

# Each one's counters have to be read.
_MOST_REPEATS = 10
_MARKS_OF_CODE = (m.WARP_INSTRUCTIONS, m.REGISTERS, m.SHARED_STATIC, m.SHARED_DYNAMIC)
# Loops that wait or retry run a few more instructions in one launch than in another.
_SAME_COUNT = 0.001


def repeats_of(before: Side, after: Side) -> list[list[LaunchInfo]]:
    """For each side. One name and shape can cover several builds, or several inputs."""
    if before.report is not after.report:
        return [_repeats(before), _repeats(after)]
    # A report that holds both sides holds variants, so only a count shows a launch to be a repeat.
    chosen = [side.profile.launch.info for side in (before, after)]
    return [
        [info for info in _repeats(side) if info not in chosen]
        for side in (before, after)
        if side.profile.value(m.WARP_INSTRUCTIONS)
    ]


def _repeats(side: Side) -> list[LaunchInfo]:
    own = side.profile.launch
    namesakes = (info for info in side.configuration.steady if info.nvtx == own.info.nvtx)
    nearest = sorted(namesakes, key=lambda info: abs(info.index - own.info.index))[:_MOST_REPEATS]
    return [info for info in nearest if _does_the_same(own, side.read_launch(info.index))]


def _does_the_same(first: Launch, second: Launch) -> bool:
    marks = ((first.value(mark), second.value(mark)) for mark in _MARKS_OF_CODE)
    return all(a is None or b is None or abs(a - b) <= _SAME_COUNT * a for a, b in marks)
