"""A trace behind the `Reader` interface. It has times and no counters."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

import numpy as np

from ncu_mcp.nsight.nsys import locate
from ncu_mcp.report.model import CaptureSettings, Launch, LaunchInfo, NvtxRange, Report
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.trace.export import exported
from ncu_mcp.report.readers.trace.sqlite import read_export
from ncu_mcp.report.readers.trace.stored import read_table
from ncu_mcp.report.trace import Trace

TraceFormat = Literal["nsys-rep", "nsys-sqlite", "nsys-table"]


def open_trace(path: Path, format: TraceFormat) -> TextReader:
    if format == "nsys-rep":
        with exported(path, locate()) as export:
            trace = read_export(export)
    else:
        trace = read_export(path) if format == "nsys-sqlite" else read_table(path)
    report = as_report(trace, format)
    return TextReader(report, lambda index: Launch(report.launches[index], {}))


def as_report(trace: Trace, format: TraceFormat) -> Report:
    """With one row for all the launches of each variant."""
    launches, size = trace.launches, len(trace.variants)
    numbers, durations = launches["variant"], launches["end"] - launches["start"]
    counts, totals = np.bincount(numbers), np.bincount(numbers, durations)
    shortest, longest = np.full(size, durations.max()), np.zeros(size, np.int64)
    np.minimum.at(shortest, numbers, durations)
    np.maximum.at(longest, numbers, durations)
    gpus = np.zeros(size, np.int32)
    gpus[numbers] = launches["gpu"]
    ranges: dict[int, dict[NvtxRange, None]] = defaultdict(dict)
    for pair in np.unique(launches["ranges"].astype(np.int64) * size + numbers).tolist():
        ranges[pair % size] |= dict.fromkeys(trace.range_sets[pair // size])
    rows = tuple(
        LaunchInfo(
            index=index,
            kernel=variant.kernel,
            signature=variant.signature,
            mangled=variant.mangled,
            gpu=trace.gpus[gpus[index]],
            grid=variant.grid,
            block=variant.block,
            duration_ns=float(totals[index] / counts[index]),
            invocations=int(counts[index]),
            duration_range_ns=(float(shortest[index]), float(longest[index])),
            nvtx=tuple(ranges[index]),
            is_graph=variant.is_graph,
        )
        for index, variant in enumerate(trace.variants)
    )
    settings = CaptureSettings(program=trace.program)
    return Report(
        format=format, launches=rows, settings=settings, activities=trace.calls, trace=trace
    )
