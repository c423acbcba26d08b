"""Summaries across a report's launches: kernels, NVTX ranges, ranks, and time outside kernels."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from ncu_mcp.program.kernels import Configuration, KernelGroup
from ncu_mcp.program.libraries import is_library_kernel
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.overview import (
    ConfigurationSummary,
    KernelSummary,
    NvtxSummary,
    Outside,
    RankSummary,
)

_CONFIGURATIONS_LISTED = 8
# The first of these calls also creates the context, or loads the module.
_START_UP_CALLS = (
    "cudaMalloc",
    "cudaFree",
    "cudaHostAlloc",
    "cudaSetDevice",
    "cuCtxCreate",
    "cuModuleLoad",
    "cuLibraryLoad",
    "cuInit",
)


def summarise_kernel(
    group: KernelGroup, typical: LaunchInfo, all_ns: float, *, has_timing_loops: bool
) -> KernelSummary:
    main = group.configuration_of(typical)
    configurations = sorted(group.configurations, key=lambda other: other is not main)
    flags = {
        "initialisation": group.is_setup,
        "library": is_library_kernel(group.launches[0]),
        "autotuning": group.is_autotuned or has_timing_loops,
        "warm-up": any(configuration.warm_up for configuration in group.configurations),
    }
    return KernelSummary(
        name=group.name,
        signature=group.signature,
        launches=group.launch_count,
        total_ns=group.total_ns,
        share=group.total_ns / all_ns if group.total_ns is not None and all_ns else None,
        typical_launch=typical.index,
        tags=[tag for tag, applies in flags.items() if applies],
        configurations=list(map(_configuration, configurations[:_CONFIGURATIONS_LISTED])),
        configuration_count=len(group.configurations),
    )


def _configuration(configuration: Configuration) -> ConfigurationSummary:
    return ConfigurationSummary(
        grid=configuration.grid,
        block=configuration.block,
        launches=configuration.launch_count,
        typical_launch=configuration.typical.index,
        median_ns=configuration.median_ns,
        range_ns=configuration.range_ns,
        warm_up_launch=configuration.warm_up.index if configuration.warm_up else None,
    )


def _time(info: LaunchInfo) -> float:
    return (info.duration_ns or 0.0) * info.invocations


def summarise_nvtx(launches: Sequence[LaunchInfo]) -> list[NvtxSummary]:
    inside = defaultdict(list)
    for info in launches:
        for name in dict.fromkeys(
            f"{r.domain}@{r.name}" if r.domain else r.name for r in info.nvtx
        ):
            inside[name].append(info)
    ranges = [
        NvtxSummary(
            name=name, launches=sum(i.invocations for i in infos), total_ns=sum(map(_time, infos))
        )
        for name, infos in inside.items()
    ]
    return sorted(ranges, key=lambda summary: -summary.total_ns)


def summarise_ranks(launches: Sequence[LaunchInfo]) -> RankSummary | None:
    by_rank = defaultdict(list)
    for info in launches:
        if info.rank is not None:
            by_rank[info.rank].append(info)
    totals = {rank: sum(map(_time, infos)) for rank, infos in by_rank.items()}
    if len(totals) < 2 or not any(totals.values()):
        return None
    slowest = max(totals, key=totals.__getitem__)
    lead: dict[str, float] = defaultdict(float)
    for info in launches:
        lead[info.signature] += _time(info) * ((info.rank == slowest) - 1 / len(totals))
    worst = max(by_rank[slowest], key=lambda info: (lead[info.signature], _time(info)))
    counts = [Counter(info.signature for info in infos) for infos in by_rank.values()]
    mean = statistics.fmean(totals.values())
    return RankSummary(
        count=len(totals),
        slowest_rank=slowest,
        slowest_ns=totals[slowest],
        mean_ns=mean,
        imbalance=round(totals[slowest] / mean, 3),
        kernel=worst.kernel,
        launch=worst.index,
        same_launches=all(count == counts[0] for count in counts),
    )


def summarise_outside(report: Report) -> Outside | None:
    if not report.activities:
        return None
    kernels = sum(map(_time, report.launches))
    copies = sum(activity.total_ns for activity in report.activities if activity.kind == "copy")
    first_calls = {
        activity.name: activity.max_ns or activity.total_ns
        for activity in report.activities
        if activity.kind == "api" and activity.name.startswith(_START_UP_CALLS)
    }
    call = max(first_calls, key=first_calls.__getitem__, default=None)
    start_up = first_calls[call] if call else 0.0
    return Outside(
        kernels_ns=kernels,
        copies_ns=copies,
        start_up_call=call,
        start_up_ns=start_up,
        outweighs_kernels=copies + start_up > kernels,
    )
