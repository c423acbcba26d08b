"""Summaries of a run's ranks, and of its time outside kernels."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.overview import (
    Outside,
    RankSummary,
)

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


def _time(info: LaunchInfo) -> float:
    return (info.duration_ns or 0.0) * info.invocations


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
    trace = report.trace
    if not (report.activities or (trace and len(trace.copies))):
        return None
    kernels = sum(map(_time, report.launches))
    copies = sum(activity.total_ns for activity in report.activities if activity.kind == "copy")
    if trace:
        copies = float((trace.copies["end"] - trace.copies["start"]).sum())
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
