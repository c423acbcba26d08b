"""Whether a launch's PM-sampling timeline matches the kernel."""

import re
from collections.abc import Iterator, Sequence

from ncu_mcp.diagnose.caveats import caveat
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import CaptureSettings, Launch, Timeline
from ncu_mcp.results.base import Caveat

_SAMPLED = re.compile(r"pmsampling:|.*Triage")
_ASKED = re.compile(r"\bpm-sampling-|\b(set|sections?|metrics) \S*pmsampling", re.IGNORECASE)
_SM_ACTIVITY = ("sm__cycles_active.avg", "sm__inst_executed_realtime.avg.per_cycle_active")
_ALIGNED_BY = ("profiler__pmsampler_ctxsw", "profiler__timestamp_workload")
_DROPPED = "profiler__pmsampler_dropped_samples"
# The span and the duration come from different passes, which differ by less than this.
_MISMATCH = 0.05
_FEWEST_SAMPLES = 20
_COMPLETE_SINCE = (2024, 2, 1)
_TURING = (7, 5)


def sampled_metrics(launch: Launch) -> list[str]:
    return [name for name in launch.metrics if _SAMPLED.match(name)]


def was_asked_for(settings: CaptureSettings) -> bool:
    """Whether the capture named PM sampling. `--set full` includes it unasked."""
    given = " ".join(f"{name} {settings.options[name]}" for name in settings.options)
    return bool(_ASKED.search(given))


def activity_metric(launch: Launch) -> list[str]:
    """The sampled metric that best shows when the SMs worked, or nothing."""
    sampled = sampled_metrics(launch)
    preferred = [name for end in _SM_ACTIVITY for name in sampled if name.endswith(end)]
    return (preferred or sampled)[:1]


def active_extent(timeline: Timeline) -> tuple[int, int] | None:
    """The times of the first and last samples that saw work."""
    busy = [
        time for time, value in zip(timeline.times_ns, timeline.values, strict=True) if value > 0
    ]
    return (busy[0], busy[-1]) if busy else None


def sampling_caveats(
    launch: Launch, settings: CaptureSettings, timelines: Sequence[Timeline]
) -> list[Caveat]:
    duration = launch.value(m.DURATION)
    if not (timelines and duration):
        return []
    remarks = list(_remarks(launch, settings, timelines[0], duration))
    evidence = [r for r in (launch.read(m.DURATION), launch.read(_DROPPED)) if r and r.value]
    return [caveat("pm-sampling-window", " ".join(remarks), *evidence)] if remarks else []


def _remarks(
    launch: Launch, settings: CaptureSettings, timeline: Timeline, duration: float
) -> Iterator[str]:
    count = len(timeline.times_ns)
    span = (timeline.times_ns[-1] - timeline.times_ns[0]) * count / max(count - 1, 1)
    extent = active_extent(timeline)
    # Work in the last sample means that sampling stopped before the kernel did.
    cut_off = extent is not None and extent[1] == timeline.times_ns[-1]
    covered = (extent[1] - extent[0] + span / count) / duration if extent and cut_off else 1.0
    if count < _FEWEST_SAMPLES or min(covered, span / duration) < 1 - _MISMATCH:
        share = min(covered, span / duration, 1.0)
        yield f"The PM timeline's {count:,} samples cover about {share:.0%} of the kernel."
        yield _remedy(launch, settings)
    elif span > (1 + _MISMATCH) * duration:
        yield (
            f"The PM timeline is {span / duration:.1f} times as long as the kernel, since sampling "
            "doesn't stop at its ends. L2 and DRAM also show other work."
        )
    else:
        return
    if not any(name.startswith(_ALIGNED_BY) for name in launch.metrics):
        yield "The report has no context-switch trace, so its passes are only roughly aligned."


def _remedy(launch: Launch, settings: CaptureSettings) -> str:
    capability = tuple(
        launch.value(m.device(f"compute_capability_{p}")) for p in ("major", "minor")
    )
    version = tuple(map(int, re.findall(r"\d+", settings.ncu_version or "")))
    if capability == _TURING:
        return (
            "On Turing set `pm_sampling_interval` (cycles, such as 400000) and "
            "`pm_sampling_buffer` (such as 50000000), and trust the multi-pass L1 hit rate."
        )
    if version and version < _COMPLETE_SINCE:
        return (
            "`ncu` before 2024.2.1 can lose samples: upgrade, or set the interval and buffer size."
        )
    return "Set `pm_sampling_interval` and `pm_sampling_buffer` to fit its length."
