"""Check a report against what was asked for. `ncu` only warns about what it can't collect."""

from collections.abc import Iterable, Iterator
from types import MappingProxyType

from msgspec import Struct

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.report.model import Launch

# A metric that shows that its section was collected, on every chip and in every version.
_WITNESSES = MappingProxyType(
    {
        "SpeedOfLight": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        "LaunchStats": "launch__grid_size",
        "Occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
        "MemoryWorkloadAnalysis": "l1tex__t_sector_hit_rate.pct",
        "MemoryWorkloadAnalysis_Tables": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
        "SchedulerStats": "smsp__warps_eligible.avg.per_cycle_active",
        "WarpStateStats": "smsp__average_warp_latency_per_inst_issued.ratio",
        "SourceCounters": "inst_executed",
        "InstructionStats": "smsp__inst_issued.sum",
        "ComputeWorkloadAnalysis": "sm__inst_issued.avg.per_cycle_active",
        "SpeedOfLight_RooflineChart": "sm__sass_thread_inst_executed_op_ffma_pred_on",
    }
)
# A range or a graph is many kernels, so it has no grid and no instructions of its own.
_OF_ONE_KERNEL = ("LaunchStats", "Occupancy", "SourceCounters")


class Collected(Struct, frozen=True):
    passes: int | None  # the most that any launch took
    missing: tuple[str, ...]  # sections and metrics that some launch lacks
    is_empty: bool  # no launch has a measurement


def check_collected(request: Request, launches: Iterable[Launch]) -> Collected:
    passes: list[int] = []
    missing: dict[str, None] = {}
    is_empty = True
    for launch in launches:
        passes.append(int(launch.value("profiler__replayer_passes") or 0))
        missing |= dict.fromkeys(_missing(request, launch))
        is_empty &= not any(_has(launch, name) for name in (goals.DURATION, *request.metrics))
    return Collected(max(passes, default=0) or None, tuple(missing), is_empty)


def _missing(request: Request, launch: Launch) -> Iterator[str]:
    sections = request.all_sections
    if request.goal == "full":
        sections += goals.SECTIONS["source"]
    if request.replays_ranges or request.whole_graphs:
        sections = tuple(name for name in sections if name not in _OF_ONE_KERNEL)
    for section in sections:
        if section in _WITNESSES and not _has(launch, _WITNESSES[section]):
            yield section
    is_sampled = (name.startswith("pmsampling:") or ".Triage" in name for name in launch.metrics)
    if "PmSampling" in sections and not any(is_sampled):
        yield "PmSampling"
    # Patterns and groups expand to names that only ncu knows.
    named = (name for entry in request.metrics if ":" not in entry for name in entry.split(","))
    yield from (name for name in (goals.DURATION, *named) if not _has(launch, name))


def _has(launch: Launch, name: str) -> bool:
    """A name without a suffix stands for any of its suffixed forms."""
    if metric := launch.metrics.get(name):
        return metric.value is not None
    return any(
        m.name.startswith(f"{name}.") and m.value is not None for m in launch.metrics.values()
    )
