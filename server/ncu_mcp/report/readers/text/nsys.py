"""Nsight Systems' summaries of kernels, copies and API calls, as text tables or CSV."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import Activity, Launch, LaunchInfo, Report
from ncu_mcp.report.readers.limits import check_launch_count
from ncu_mcp.report.readers.text import csv_rows
from ncu_mcp.report.readers.text.console_rows import rule_spans
from ncu_mcp.report.readers.text.numbers import (
    COMMA,
    POINT,
    Clue,
    Convention,
    looks_numeric,
    settle,
    unreadable,
)
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.sheet import dimensions
from ncu_mcp.report.readers.text.signatures import CUT, function_name, is_mangled
from ncu_mcp.report.readers.text.units import to_base
from ncu_mcp.report.readers.text.unwrap import GAP, touches_gap
from ncu_mcp.safe_text.quoting import code

SUMMARY_COMMAND = "nsys stats --report cuda_gpu_kern_sum,cuda_gpu_mem_time_sum,cuda_api_sum"

_TOTAL = re.compile(r"Total[ _]Time", re.IGNORECASE)
_COLUMN = re.compile(
    r"(Total[ _]Time|Num[ _]Calls|Kernel[ _]Name|[A-Za-z]+)[ _]?(?:\(([^)]*)\))?", re.IGNORECASE
)
_SYNONYMS = {
    **dict.fromkeys(("instances", "count", "num calls", "calls", "operations"), "count"),
    **{"total time": "total", "minimum": "min", "maximum": "max", "average": "avg"},
    **{"operation": "name", "kernel name": "name"},
}
_NUMBERS = ("total", "count", "min", "max", "avg", "med", "stddev")
_CATEGORIES = {"CUDA_KERNEL": "kernel", "MEMORY_OPER": "copy", "CUDA_API": "api"}
# Single spaces can group digits, so they divide cells only if nothing else does.
_CELL_EDGES = (re.compile(r"\s*+[\t|]\s*+|\s{2,}+"), re.compile(r"[\s|]++"))
_SHAPE = re.compile(r"[0-9]++(?:[\s|]++[0-9]++){2}")
_ANOTHER_TABLE = re.compile(r"Executing '|\b(?:Total|Start|StdDev) \(\w+\)|\*\* .{1,80}\(\w+\):")
_WRAPPED_HEADER_LINES = 12
_STEP = re.compile(r"\[([0-9]{1,2})/([0-9]{1,2})\] Executing ")
_API_CALL = re.compile(r"cu(?:da)?[A-Z]")


class _Row(Struct, frozen=True):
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

    @property
    def adds_up(self) -> bool:
        """False if cells have shifted or lost digits, as the mean then isn't the total's share."""
        figures = [self.cells[key] for key in _NUMBERS if key in self.cells]
        first_word = self.cells["name"].partition(" ")[0]
        if not first_word or looks_numeric(first_word) or not all(map(looks_numeric, figures)):
            return False
        return "avg" not in self.cells or any(map(self._mean_agrees, (POINT, COMMA)))

    def _mean_agrees(self, convention: Convention) -> bool:
        total, count, mean = (convention.parse(self.cells[k]) for k in ("total", "count", "avg"))
        if total is None or mean is None or not count:
            return False
        # Each is rounded at its last digit.
        decimals = (len(self.cells[k].partition(convention.decimal)[2]) for k in ("total", "avg"))
        rounding = sum(10.0**-places for places in decimals)
        is_comparable = self.units["total"] == self.units["avg"]
        return not is_comparable or math.isclose(
            total / count, mean, rel_tol=0.01, abs_tol=rounding
        )

    def number(self, key: str, convention: Convention) -> float | None:
        if key not in self.cells:
            return None
        base, exponent = to_base(self.units[key] or "ns")
        value = convention.parse(self.cells[key], exponent)
        if value is None or value < 0 or base != "ns":
            raise unreadable(self.cells[key], f"The {key} of {code(self.cells['name'], 60)}")
        return value


def read_nsys(lines: Sequence[str]) -> TextReader | None:
    headers = [i for i, line in enumerate(lines) if _TOTAL.search(line, 0, 300)]
    if headers:
        _refuse_mixed(lines, headers)
    if not (starts := [i for i in headers if _columns(lines[i])]):
        return None
    spans = [range(start, end) for start, end in pairwise([*starts, len(lines)])]
    tables = [list(_table(lines, span)) for span in spans]
    rows = [row for table in tables for row in table]
    convention = settle(
        (row.cells[key] for row in rows for key in _NUMBERS if key in row.cells),
        (Clue(text, is_whole=True) for row in rows for text in _whole_numbers(row)),
    )
    kernels = _of_kind(rows, "kernel")
    check_launch_count(len(kernels))
    if not kernels and GAP in lines[starts[0] :]:
        return None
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
    reader = TextReader(report, lambda index: Launch(infos[index], {}))
    for span, table in zip(spans, tables, strict=True):
        missing = _share_missing(table, convention)
        if missing < 0:
            raise _mixed(span.start + 1)
        if missing and table[0].header == kernels[0].header:
            return reader.with_losses(f"Rows with {missing:.0f}% of the time are missing.")
    return reader.noting_gaps(lines[starts[0] :])


def _refuse_mixed(lines: Sequence[str], headers: Sequence[int]) -> None:
    for position in headers:
        below = lines[position + 1 : position + _WRAPPED_HEADER_LINES]
        is_wrapped = any(rule_spans(a) and rule_spans(b) for a, b in pairwise(below))
        if is_wrapped and "(%)" in lines[position]:
            raise _mixed(position + 1)
    # A run numbers its tables, and another can start only after the last.
    steps = [(i, step) for i, step in enumerate(map(_STEP.match, lines)) if step]
    has_last = any(step[1] == step[2] for _, step in steps)  # an excerpt need not have it
    for (start, before), (end, after) in pairwise(steps):
        starts_early = int(after[1]) <= int(before[1]) and before[1] != before[2]
        if starts_early and GAP not in lines[start:end] and has_last:
            raise _mixed(end + 1)


def _share_missing(table: Sequence[_Row], convention: Convention) -> float:
    """A table's shares of the time add up to 100, each rounded to a tenth."""
    shares = [convention.parse(row.cells.get("time", "").rstrip("%")) for row in table]
    missing = 100 - sum(filter(None, shares))
    return missing if table and None not in shares and abs(missing) > 1 + len(table) / 20 else 0


def _mixed(line_number: int) -> NcuMcpError:
    return NcuMcpError(
        "This Nsight Systems summary is cut, wrapped or mixed with other output, "
        f"near line {line_number}.",
        f"Save what `{SUMMARY_COMMAND} REPORT.nsys-rep` prints in a file, and give its path.",
    )


def _delimiter(header: str) -> str | None:
    """None for a text table. Tabs and bars often stand for its spaces, in some places or in all."""
    found = csv_rows.delimiter_beside(rf"{_TOTAL.pattern}[ _]?(?:\(\w+\))?", header[:300])
    return found if found in (",", ";") or '"' in header else None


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
    header = lines[span.start]
    columns = _columns(header)
    names = tuple(name for name, _ in columns)
    keys = [_SYNONYMS.get(name, name) for name in names]
    units = dict(zip(keys, (unit for _, unit in columns), strict=True))
    if "name" not in keys:
        return
    for position, readings in _readings(lines, span, keys):
        whole = (cells for cells in readings if len(cells) == len(keys))
        rows = (_Row(names, dict(zip(keys, cells, strict=True)), units) for cells in whole)
        if row := next((row for row in rows if row.adds_up), None):
            yield row
        elif "instances" in names and any(_looks_like_a_row(cells) for cells in readings):
            raise _mixed(position)


def _readings(
    lines: Sequence[str], span: range, keys: Sequence[str]
) -> Iterator[tuple[int, list[list[str]]]]:
    """Each line's number, and the ways in which it may divide into cells."""
    ends = (i for i in span[1:] if lines[i] == GAP or _ANOTHER_TABLE.search(lines[i], 0, 300))
    body = range(span.start + 1, next(ends, span.stop))
    if delimiter := _delimiter(lines[span.start]):
        start = re.compile(rf"[^{delimiter}]*[{delimiter}]")
        for row in csv_rows.rows(lines, body, delimiter, start):
            if row.wrapped:
                raise csv_rows.cut_short(row.number)
            yield row.number, [row.cells if any(row.cells[len(keys) :]) else row.cells[: len(keys)]]
        return
    edges = _CELL_EDGES if keys[-1] == "name" else _CELL_EDGES[:1]  # a name has spaces
    for position in body:
        if not touches_gap(lines, position):
            yield position + 1, [_split(lines[position].strip(" \t|"), e, keys) for e in edges]


def _split(line: str, edge: re.Pattern[str], keys: Sequence[str]) -> list[str]:
    cells = []
    for key in keys[:-1]:
        shape = _SHAPE.match(line) if key.endswith("xyz") else None
        if not (found := edge.search(line, shape.end() if shape else 0)):
            break
        cells.append(line[: found.start()])
        line = line[found.end() :]
    return [*cells, line]


def _looks_like_a_row(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(map(looks_numeric, cells[:3])) and not cells[0].isdigit()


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
    grid, block = (
        ",".join(re.findall("[0-9]+", row.cells.get(key, ""))) for key in ("gridxyz", "blockxyz")
    )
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
