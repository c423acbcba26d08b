"""The exported pages for people: a summary of each kernel, and each launch's sections."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ncu_mcp.export.cells import capability, csv_cell, measured, shape
from ncu_mcp.program.kernels import KernelGroup
from ncu_mcp.program.limit import cut_short
from ncu_mcp.render.text import duration, paragraphs, quantity, table
from ncu_mcp.report.model import Launch, Report
from ncu_mcp.report.readers.labels import LABELS, TITLES, label_of
from ncu_mcp.safe_text.quoting import code

_HEADLINES = {
    "SpeedOfLight": (
        *("Duration", "Compute (SM) Throughput", "Memory Throughput", "DRAM Throughput"),
        *("L1/TEX Cache Throughput", "L2 Cache Throughput"),
    ),
    "MemoryWorkloadAnalysis": ("L1/TEX Hit Rate", "L2 Hit Rate"),
    "SchedulerStats": ("Issued Warp Per Scheduler",),
    "LaunchStats": ("Registers Per Thread", "Shared Memory Per Block", "Waves Per SM"),
    "Occupancy": ("Theoretical Occupancy", "Achieved Occupancy"),
}
_CONFIGURATIONS_LISTED = 20
_OTHER_METRICS = "Other metrics"


def summary(report: Report, groups: Sequence[KernelGroup], figures: Mapping[int, str]) -> str:
    """`figures` holds the `headlines` of each group's typical launch, by its index."""
    total = sum(group.total_ns or 0 for group in groups)
    overview = table(
        ("Kernel", "Launches", "Total time", "Share"),
        (
            (
                code(group.name),
                f"{group.launch_count:,}",
                duration(group.total_ns),
                f"{group.total_ns / total:.1%}" if group.total_ns and total else "",
            )
            for group in groups
        ),
    )
    return paragraphs(
        "# Kernel summary",
        report.gpu and f"GPU: {code(report.gpu)}",
        report.failure and f"The capture logged an error: {code(report.failure, 1000)}",
        report.losses,
        cut_short(report),
        overview,
        *(_kernel(group, figures[group.typical.index]) for group in groups),
    )


def headlines(launch: Launch) -> str:
    rows = [
        (label, quantity(reading.value, reading.unit), code(reading.name))
        for section, labels in _HEADLINES.items()
        for label in labels
        if (reading := launch.read(LABELS[section][label]))
    ]
    return table((f"Launch {launch.info.index}", "Value", "Metric"), rows) if rows else ""


def details(launch: Launch, note: str) -> Iterator[str]:
    """Lines in the layout of `ncu`'s details page, so that they can be imported again."""
    info = launch.info
    yield f"==EXPORT== {note}"
    size = f" {shape(info.grid)}x{shape(info.block)}" if info.grid and info.block else ""
    context = csv_cell(launch.value("launch__context_id")) or "n/a"
    stream = csv_cell(launch.value("launch__stream_id")) or "n/a"
    yield (
        f"  {_printable(info.signature)}{size}, Context {context}, Stream {stream}"
        + (f", CC {capability(launch)}" if capability(launch) else "")
        + (f", Invocations {info.invocations}" if info.invocations != 1 else "")
    )
    sections = defaultdict(list)
    for metric in measured(launch):
        section, label = label_of(metric.name) or (_OTHER_METRICS, None)
        if not metric.name.startswith("device__") or metric.name.endswith("display_name"):
            name = f"{label} ({metric.name})" if label else metric.name
            row = (name, metric.unit, csv_cell(metric.value) or "n/a")
            sections[section].append([_printable(cell) for cell in row])
    for section in (*TITLES, _OTHER_METRICS):
        if section in sections:
            yield f"    Section: {TITLES.get(section, section)}"
            yield from _aligned(sections[section])


def _kernel(group: KernelGroup, figures: str) -> str:
    shown = group.configurations[:_CONFIGURATIONS_LISTED]
    more = len(group.configurations) - len(shown)
    configurations = table(
        ("Grid", "Block", "Launches", "Median", "Range", "Warm-up left out"),
        (
            (
                shape(c.grid),
                shape(c.block),
                f"{c.launch_count:,}",
                duration(c.median_ns),
                " to ".join(map(duration, dict.fromkeys(c.range_ns or ()))),
                duration(c.warm_up.duration_ns) if c.warm_up else "",
            )
            for c in shown
        ),
    )
    return paragraphs(
        f"## {code(group.name)}",
        code(group.signature, 1000) if group.signature != group.name else None,
        configurations,
        f"{more} more configurations are in the raw CSV." if more else None,
        figures,
    )


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    header = ["Metric Name", "Metric Unit", "Metric Value"]
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(3)]
    rule = ["-" * width for width in widths]
    for name, unit, value in (rule, header, rule, *rows, rule):
        yield f"    {name:<{widths[0]}} {unit:>{widths[1]}} {value:>{widths[2]}}"
    yield ""


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
