"""Launches as DataFrames, for the Python API and for the files of an export."""

from collections.abc import Collection, Iterable, Mapping
from math import nan

import pandas

from ncu_mcp.export.cells import measured
from ncu_mcp.report.model import Launch

TIDY_VERSION = 1
TIDY_TYPES: Mapping[str, str] = {
    "launch": "int64",
    "kernel": "string",
    "signature": "string",
    "invocations": "int64",
    "metric": "string",
    "value": "float64",
    "text": "string",  # the value of a metric that is no number
    "unit": "string",
    "table_version": "int64",
}

_LAUNCH_TYPES: Mapping[str, str] = {
    "kernel": "string",
    "signature": "string",
    "grid": "object",
    "block": "object",
    "duration_ns": "float64",
    "invocations": "int64",
    "rank": "Int64",
}


def tidy(launches: Iterable[Launch], names: Collection[str]) -> pandas.DataFrame:
    """A row for each launch and metric. Cells are Python objects, so 64-bit counters stay exact."""
    rows = []
    for launch in launches:
        info = launch.info
        heading = (info.index, info.kernel, info.signature, info.invocations)
        for m in measured(launch):
            if m.name in names:
                value, text = (None, m.value) if isinstance(m.value, str) else (m.value, None)
                rows.append((*heading, m.name, value, text, m.unit, TIDY_VERSION))
    return pandas.DataFrame(rows, columns=list(TIDY_TYPES), dtype=object)


def typed(table: pandas.DataFrame) -> pandas.DataFrame:
    """Give a `tidy` table its columns' documented types."""
    return table.astype(TIDY_TYPES)


def wide(launches: Iterable[Launch], names: Collection[str]) -> pandas.DataFrame:
    """A row for each launch, and a column for each metric."""
    rows = []
    for launch in launches:
        info = launch.info
        row = {"launch": info.index} | {field: getattr(info, field) for field in _LAUNCH_TYPES}
        row["nvtx"] = tuple(one.name for one in info.nvtx)
        for m in measured(launch):
            if m.name in names:
                row.setdefault(m.name, nan if m.value is None else m.value)
        rows.append(row)
    return pandas.DataFrame(rows).astype(_LAUNCH_TYPES).set_index("launch")
