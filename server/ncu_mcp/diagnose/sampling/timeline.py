"""Put a few PM-sampled series on one time axis, with the kernel's extent in each.

Every replay pass is another run of the kernel with its own timestamps, so a series is aligned only
by what its own pass recorded. A sample's timestamp is the start of its interval.
"""

import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.diagnose.sampling.pm_sampling import active_extent, sampled_metrics
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Timeline

_SM_CYCLES = "sm__cycles_active.avg"
_ISSUED = "sm__inst_executed_realtime"
_PEAK_PER_CYCLE = 4  # one instruction from each of an SM's schedulers
# Each row shows the first of its metrics that was sampled. The sampled `sm__throughput` is not
# among them, since it leaves out pipes: it reads 4% on a kernel whose FP64 pipe is at 85%.
_ROWS = (
    {_SM_CYCLES: "SMs active"},
    {
        _ISSUED + m.ELAPSED: "Instruction issue",
        _ISSUED + ".avg.per_cycle_elapsed": "Instruction issue",
        _ISSUED + ".avg.per_cycle_active": "Issue on active SMs",
    },
    {"sm__pipe_tensor_cycles_active_realtime" + m.ELAPSED: "Tensor"},
    {"lts__throughput" + m.ELAPSED: "L2"},
    {stem + m.ELAPSED: "DRAM" for stem in ("dramc__throughput", "dram__throughput", "dram__bytes")},
)
_SHOWS_SM_WORK = (*_ROWS[0], *_ROWS[1])
_START, _END = "profiler__timestamp_workload_start_", "profiler__timestamp_workload_end_"
_SWITCHES = "profiler__pmsampler_ctxsw_"
# In reports that record both, a kernel starts 3 to 5 us after its context gets the GPU. That
# is too loose to place a kernel of under 20 us.
_SWITCH_LAG_NS, _SHORTEST_BY_SWITCH_NS = 4_000, 20_000
# A kernel's length differs less than this between passes, unless its clock or its work does.
_SAME_LENGTH = 0.1
# Intervals vary a little. A longer silence means that samples were lost.
_GAP_INTERVALS = 2.5
_MOST_STEPS = 240


class Extent(Struct, frozen=True):
    start_ns: int
    length_ns: float
    basis: Literal["recorded", "context switch", "SM activity"]


class Series(Struct, frozen=True):
    label: str
    metric: str
    # From the kernel's start, or with no extent from the first sample. One more than `percents`.
    edges_ns: tuple[float, ...]
    percents: tuple[float | None, ...]  # None where samples are missing
    extent: Extent | None  # starts at 0


class KernelTimeline(Struct, frozen=True):
    series: tuple[Series, ...]
    runs_differ: bool  # a sampled run of the kernel was not as long as the timed one


def timeline_metrics(launch: Launch) -> list[str]:
    """The names whose samples `build_timeline` needs."""
    drawn = [name for name, _ in _rows(launch)]
    marks = [name for name in launch.metrics if name.startswith((_START, _END, _SWITCHES))]
    return drawn and drawn + marks


def build_timeline(launch: Launch, timelines: Sequence[Timeline]) -> KernelTimeline | None:
    by_name = {timeline.metric: timeline for timeline in timelines}
    duration = launch.value(m.DURATION)
    series, runs_differ = [], False
    for name, label in _rows(launch):
        # One sample has no interval to draw.
        if not (sampled := by_name.get(name)) or len(sampled.times_ns) < 2:
            continue
        extent = _extent(sampled, by_name, duration)
        is_unlike = bool(extent and duration and not _is_as_long(extent.length_ns, duration))
        runs_differ |= is_unlike
        if _stem(name) == _SM_CYCLES:
            # Cycles become a percentage by the timed pass's clock, so this pass must share it.
            sampled = None if is_unlike else _as_percent(sampled, launch.value(m.CLOCK))
        elif ".per_cycle_" in name:
            scaled = tuple(100 * value / _PEAK_PER_CYCLE for value in sampled.values)
            sampled = replace(sampled, unit="%", values=scaled)
        if not sampled:
            continue
        origin = extent.start_ns if extent else sampled.times_ns[0]
        edges, percents = _steps(sampled, origin)
        from_zero = extent and replace(extent, start_ns=0)
        series.append(Series(label, name, edges, percents, from_zero))
    return KernelTimeline(tuple(series), runs_differ) if series else None


def _rows(launch: Launch) -> Iterator[tuple[str, str]]:
    names = {_stem(name): name for name in sampled_metrics(launch)}
    for row in _ROWS:
        if stem := next((stem for stem in row if stem in names), None):
            yield names[stem], row[stem]


def _stem(name: str) -> str:
    """Without `pmsampling:` or a group such as `LTS.TriageSCG.`."""
    unit, separator, rest = name.removeprefix("pmsampling:").partition("__")
    return unit.rpartition(".")[2] + separator + rest


def _interval(sampled: Timeline) -> int:
    return max(1, statistics.median_high(b - a for a, b in pairwise(sampled.times_ns)))


def _extent(
    sampled: Timeline, by_name: dict[str, Timeline], duration: float | None
) -> Extent | None:
    interval = _interval(sampled)
    this_pass = range(sampled.times_ns[0] - interval, sampled.times_ns[-1] + interval)
    marks = [timeline for timeline in by_name.values() if timeline.times_ns[0] in this_pass]
    starts = [mark for mark in marks if mark.metric.startswith(_START)]
    if len(starts) == 1 and (end := by_name.get(starts[0].metric.replace(_START, _END))):
        start = starts[0].times_ns[0]
        if end.times_ns[-1] > start:
            return Extent(start, end.times_ns[-1] - start, "recorded")
    if not duration:
        return None
    witness = next(
        (
            timeline
            for timeline in by_name.values()
            if timeline.times_ns[0] == sampled.times_ns[0]
            and _stem(timeline.metric) in _SHOWS_SM_WORK
        ),
        None,
    )
    burst = _burst(witness, interval) if witness else None
    if burst and not _is_as_long(burst.length_ns, duration, slack=2 * interval):
        return None  # other work, or a run unlike the timed one
    if burst and not _is_as_long(burst.length_ns, duration):
        burst = None  # the samples are too coarse to place so short a kernel
    switches = [mark for mark in marks if mark.metric.startswith(_SWITCHES)]
    return (_after_switch(switches[0], duration) if len(switches) == 1 else None) or burst


def _burst(activity: Timeline, interval: int) -> Extent | None:
    """The samples in which the SMs worked, if they were seen to be idle before and after."""
    busy = active_extent(activity)
    if not busy or activity.values[0] > 0 or activity.values[-1] > 0:
        return None
    return Extent(busy[0], busy[1] + interval - busy[0], "SM activity")


def _after_switch(trace: Timeline, duration: float) -> Extent | None:
    """The trace holds 1 where the profiled context gets the GPU, and 0 where another does."""
    time_slices = [position for position, value in enumerate(trace.values) if value]
    if len(time_slices) != 1 or duration < _SHORTEST_BY_SWITCH_NS:
        return None
    got, *later = trace.times_ns[time_slices[0] :]
    if later and not _is_as_long(later[0] - got, duration):
        return None
    return Extent(got + _SWITCH_LAG_NS, duration, "context switch")


def _is_as_long(length: float, duration: float, slack: float = _SWITCH_LAG_NS) -> bool:
    return abs(length - duration) <= _SAME_LENGTH * duration + slack


def _as_percent(cycles: Timeline, clock: float | None) -> Timeline | None:
    """Active cycles over each sample's cycles. None if `clock` can't have been this pass's."""
    if not clock:
        return None
    interval = _interval(cycles)
    percents = tuple(100e9 * value / (interval * clock) for value in cycles.values)
    if statistics.median([p for p in percents if p > 0] or [0]) > 100 * (1 + _SAME_LENGTH):
        return None
    return replace(cycles, unit="%", values=percents)


def _steps(sampled: Timeline, origin: int) -> tuple[tuple[float, ...], tuple[float | None, ...]]:
    """Average neighbours down to what a chart can show, but never across a gap."""
    interval, times = _interval(sampled), [time - origin for time in sampled.times_ns]
    values = sampled.values
    if values[0] > 0:
        # The first sample also covers the time before its stamp, so its figure is not its own.
        times, values = times[1:], values[1:]
    per_step = -(-len(times) // _MOST_STEPS)
    longest = _GAP_INTERVALS * interval * per_step
    edges: list[float] = [times[0]]
    percents: list[float | None] = []
    pending: list[float] = []
    for time, following, value in zip(times, [*times[1:], None], values, strict=True):
        pending.append(value)
        is_last = following is None or following - time > longest
        if is_last or len(pending) == per_step:
            edges.append(time + interval if is_last or following is None else following)
            percents.append(statistics.fmean(pending))
            pending.clear()
        if is_last and following is not None:
            edges.append(following)
            percents.append(None)
    return tuple(edges), tuple(percents)
