"""A report's figures as pandas DataFrames, in base units. No file is written."""

from collections.abc import Callable, Collection, Mapping, Sequence

import pandas

from ncu_mcp.api.export import launches_with_metrics
from ncu_mcp.api.instances import label_instances, named_or_all, why_no_instances
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export import frames
from ncu_mcp.export.choice import MetricChoice
from ncu_mcp.export.chunks import chunks
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.model import Launch
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.sass.flow import Flow
from ncu_mcp.session import Session

_Build = Callable[[Sequence[Launch], Collection[str]], pandas.DataFrame]
_PLACE_TYPES: Mapping[str, str] = {"sass": "string", "file": "string", "line": "Int64"}


def metric_table(
    session: Session, report: str, kernel: str | None = None, metric: str | None = None
) -> pandas.DataFrame:
    """A row for each launch and metric: the tidy table that `export_raw` writes.

    `kernel` is a name or part of one. `metric` is part of a name, a glob or a regex.
    """
    reader = session.reports.open(report).reader
    parts = _in_parts(reader, kernel, metric, lambda *chosen: frames.typed(frames.tidy(*chosen)))
    return pandas.concat(parts, ignore_index=True)


def launch_table(
    session: Session, report: str, kernel: str | None = None, metric: str | None = None
) -> pandas.DataFrame:
    """A row for each launch, indexed by `launch`, with a column for each matching metric.

    The filters are those of `metric_table`. A metric that wasn't measured is NaN.
    """
    reader = session.reports.open(report).reader
    return pandas.concat(_in_parts(reader, kernel, metric, frames.wide))


def instruction_table(
    session: Session, report: str, kernel: str | None = None, launch: int | None = None
) -> pandas.DataFrame:
    """A row for each instruction of one launch, with a column for each counter that it has.

    The index, `offset`, is in bytes from the kernel's start. The launch is chosen as by `diagnose`.
    """
    reader = session.reports.open(report).reader
    index = select_launch(reader.report, kernel, launch).launch.index
    code = reader.code(index)
    if not code.instructions:
        raise NcuMcpError(
            f"This file holds no instructions for launch {index}.",
            "Give a `.ncu-rep` that was captured with the section SourceCounters.",
        )
    flow = Flow(code)
    counters = sorted(reader.instance_counts(index, list(code.collected)))
    rows = [
        (
            flow.offset(position),
            flow.relative_sass(position),
            *((one.frames[0].file, one.frames[0].line) if one.frames else (None, None)),
            *(one.counters.get(name, 0) for name in counters),
        )
        for position, one in enumerate(code.instructions)
    ]
    table = pandas.DataFrame(rows, columns=["offset", *_PLACE_TYPES, *counters])
    return table.astype(_PLACE_TYPES).set_index("offset")


def instance_table(
    session: Session, report: str, metric: str, kernel: str | None = None, launch: int | None = None
) -> pandas.DataFrame:
    """A row for each instance of the matching metrics in one launch, in the report's order.

    A metric's full name selects it alone. `keyed_by` says what `key` is, such as an opcode.
    """
    reader = session.reports.open(report).reader
    found = reader.launch(select_launch(reader.report, kernel, launch).launch.index)
    choice = MetricChoice(metric)
    names = named_or_all(metric, sorted(choice.among([found])))
    choice.check()
    rows = []
    for name, instances in reader.instances(found.info.index, names).items():
        keyed_by, labelled = label_instances(reader, found.info.index, name, instances)
        heading = {"metric": name, "unit": found.metrics[name].unit, "keyed_by": keyed_by}
        rows += [heading | dict(row) for row in labelled]
    if not rows:
        raise NcuMcpError(
            "The table would be empty.", why_no_instances(metric, reader.report.format)
        )
    table = pandas.DataFrame(rows).astype(_PLACE_TYPES)
    # Beside a missing id, pandas would make doubles of the timestamps, which lose digits.
    table["correlation_id"] = pandas.Series([row["correlation_id"] for row in rows], dtype=object)
    return table


def _in_parts(
    reader: Reader, kernel: str | None, metric: str | None, build: _Build
) -> list[pandas.DataFrame]:
    """Only the chosen metrics are kept, so a narrow table of a large report stays small."""
    infos = launches_with_metrics(reader.report, kernel)
    choice = MetricChoice(metric)

    def read() -> list[pandas.DataFrame]:
        return [build(chunk, choice.among(chunk)) for chunk in chunks(reader, infos)]

    parts = read()
    choice.check()
    return read() if choice.has_narrowed else parts
