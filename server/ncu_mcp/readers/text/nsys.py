"""Nsight Systems' summaries of kernels, copies and API calls, as text tables or CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.model import Activity, Launch, LaunchInfo, Report
from ncu_mcp.quoting import code
from ncu_mcp.readers.limits import check_launch_count
from ncu_mcp.readers.text import csv_rows
from ncu_mcp.readers.text.console_rows import by_columns, rule_spans
from ncu_mcp.readers.text.numbers import Clue, Convention, looks_numeric, settle, unreadable
from ncu_mcp.readers.text.reader import TextReader
from ncu_mcp.readers.text.sheet import dimensions
from ncu_mcp.readers.text.signatures import CUT, function_name, is_mangled
from ncu_mcp.readers.text.units import to_base

SUMMARY_COMMAND = "nsys stats --report cuda_gpu_kern_sum,cuda_gpu_mem_time_sum,cuda_api_sum"

_TOTAL = re.compile(r"Total[ _]Time", re.IGNORECASE)
_COLUMN = re.compile(r"([A-Za-z]+(?:[ _](?:Time|Calls|Name))?)[ _]?(?:\(([^)]*)\))?", re.IGNORECASE)
_SYNONYMS = {
    **dict.fromkeys(("instances", "count", "num calls", "calls", "operations"), "count"),
    **{"total time": "total", "minimum": "min", "maximum": "max", "average": "avg"},
    **{"operation": "name", "kernel name": "name"},
}
_NUMBERS = ("total", "count", "min", "max", "avg", "med", "stddev")
_CATEGORIES = {"CUDA_KERNEL": "kernel", "MEMORY_OPER": "copy", "CUDA_API": "api"}
_API_CALL = re.compile(r"cu(?:da)?[A-Z]")


@dataclass(frozen=True, slots=True)
class _Row:
    header: tuple[str, ...]
    cells: dict[str, str]
    units: dict[str, str]

    @property
    def kind(self) -> str | None:
        if "category" in self.cells:
            return _CATEGORIES.get(self.cells["category"])
        if self.cells["name"].startswith("[CUDA "):
            return "copy"
        if "instances" in self.header:
            return "kernel"
        return "api" if _API_CALL.match(self.cells["name"]) else None

    def number(self, key: str, convention: Convention) -> float | None:
        if key not in self.cells:
            return None
        base, exponent = to_base(self.units[key] or "ns")
        value = convention.parse(self.cells[key], exponent)
        if value is None or value < 0 or base != "ns":
            raise unreadable(self.cells[key], f"The {key} of {code(self.cells['name'], 60)}")
        return value


def read_nsys(lines: Sequence[str]) -> TextReader | None:
    starts = [i for i, line in enumerate(lines) if _TOTAL.search(line, 0, 300) and _columns(line)]
    if not starts:
        return None
    rows = [
        row
        for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)
        for row in _table(lines, range(start, end))
    ]
    convention = settle(
        (row.cells[key] for row in rows for key in _NUMBERS if key in row.cells),
        (Clue(text, is_whole=True) for row in rows for text in _whole_numbers(row)),
    )
    kernels = _of_kind(rows, "kernel")
    check_launch_count(len(kernels))
    if not kernels:
        raise NcuMcpError(
            "This Nsight Systems summary lists no CUDA kernels.",
            f"Run `{SUMMARY_COMMAND} REPORT.nsys-rep` and import its output. If that has none "
            "either, profile again with `nsys profile --trace=cuda`.",
        )
    infos = tuple(_info(row, index, convention) for index, row in enumerate(kernels))
    kinds: tuple[Literal["copy", "api"], ...] = ("copy", "api")
    activities = [_activity(r, kind, convention) for kind in kinds for r in _of_kind(rows, kind)]
    is_csv = _delimiter(lines[starts[0]])
    format = "nsys-csv" if is_csv else "nsys-text"
    report = Report(format=format, launches=infos, activities=tuple(activities))
    return TextReader(report, lambda index: Launch(infos[index], {}))


def _delimiter(header: str) -> str | None:
    return csv_rows.delimiter_beside(rf"{_TOTAL.pattern}[ _]?(?:\(\w+\))?", header[:300])


def _columns(line: str) -> list[tuple[str, str]]:
    """Each column's name and unit, or nothing if `line` is not a summary's header."""
    if delimiter := _delimiter(line):
        matches = [_COLUMN.match(cell) for cell in csv_rows.split(line, delimiter)]
    else:
        matches = list(_COLUMN.finditer(line[:1000]))
    found = [
        (m[1].lower().replace("_", " "), (m[2] or "").lower()) if m else ("", "") for m in matches
    ]
    keys = {_SYNONYMS.get(name, name) for name, _ in found}
    return found if {"total", "count"} <= keys and keys & {"name", "range"} else []


def _table(lines: Sequence[str], span: range) -> Iterator[_Row]:
    columns = _columns(lines[span.start])
    header = tuple(name for name, _ in columns)
    keys = [_SYNONYMS.get(name, name) for name in header]
    units = dict(zip(keys, (unit for _, unit in columns), strict=True))
    if "name" not in keys:
        return
    for cells in _cells(lines, span, len(keys)):
        named = dict(zip(keys, cells, strict=False))
        if named.get("name") and all(looks_numeric(named.get(k, "")) for k in ("total", "count")):
            yield _Row(header, named, units)


def _cells(lines: Sequence[str], span: range, count: int) -> Iterator[list[str]]:
    header = lines[span.start]
    if delimiter := _delimiter(header):
        start = re.compile(rf"(?:[^{delimiter}]*[{delimiter}]){{2}}")
        yield from (row.cells for row in csv_rows.rows(lines, span[1:], delimiter, start))
        return
    spans, in_rows = None, False
    for line in (lines[i] for i in span[1:] if lines[i].strip()):
        if found := rule_spans(line):
            spans = found if len(found) == count else None
        elif looks_numeric(line.split(maxsplit=1)[0]):
            in_rows = True
            aligned = by_columns(line, spans, open_ended=True) if spans else None
            cells = aligned or line.strip().split(maxsplit=count - 1)
            if len(cells) == count and looks_numeric(cells[-1].partition(" ")[0]):
                raise unreadable(line.strip(), "A row that has lost its alignment")
            yield cells
        elif in_rows:
            return


def _whole_numbers(row: _Row) -> Iterator[str]:
    yield row.cells["count"]
    for key in ("total", "min", "max"):
        if key in row.cells and row.units[key] in ("", "ns"):
            yield row.cells[key]


def _of_kind(rows: Sequence[_Row], kind: str) -> list[_Row]:
    """Several reports can cover the same work, so only the first kind of table counts."""
    found = [row for row in rows if row.kind == kind]
    return [row for row in found if row.header == found[0].header]


def _count(row: _Row, convention: Convention) -> int:
    count = convention.parse(row.cells["count"])
    if not isinstance(count, int) or count < 1:
        raise unreadable(row.cells["count"], f"The count of {code(row.cells['name'], 60)}")
    return count


def _info(row: _Row, index: int, convention: Convention) -> LaunchInfo:
    signature = re.sub(r"\.\.\.$", CUT, row.cells["name"])
    count = _count(row, convention)
    shortest, longest = row.number("min", convention), row.number("max", convention)
    grid, block = (",".join(row.cells.get(key, "").split()) for key in ("gridxyz", "blockxyz"))
    return LaunchInfo(
        index=index,
        kernel=function_name(signature),
        signature=signature,
        mangled=signature if is_mangled(signature) else None,
        grid=dimensions(grid),
        block=dimensions(block),
        duration_ns=(row.number("total", convention) or 0) / count,
        invocations=count,
        duration_range_ns=None if shortest is None or longest is None else (shortest, longest),
    )


def _activity(row: _Row, kind: Literal["copy", "api"], convention: Convention) -> Activity:
    total, longest = row.number("total", convention), row.number("max", convention)
    return Activity(row.cells["name"], kind, total or 0, _count(row, convention), longest)
