"""`ncu --csv`: the raw page (a column per metric), and the details and summary pages (a row)."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import TypeVar

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import UNNAMED_KERNEL, Dim3, NcuAdvice, NvtxRange
from ncu_mcp.report.readers.labels import metric_of
from ncu_mcp.report.readers.limits import check_launch_count
from ncu_mcp.report.readers.text import csv_rows
from ncu_mcp.report.readers.text.csv_losses import missing_ids, trim_incomplete
from ncu_mcp.report.readers.text.csv_rows import Row, unguard
from ncu_mcp.report.readers.text.numbers import (
    COMMA,
    NOT_MEASURED,
    POINT,
    looks_numeric,
    unreadable,
)
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.sheet import (
    DEFAULT_DOMAIN,
    Sheet,
    capability,
    dimensions,
    unmapped_name,
)
from ncu_mcp.report.readers.text.spelling import respelt, respelt_label, words
from ncu_mcp.report.readers.text.units import is_unit, to_base
from ncu_mcp.report.readers.text.unwrap import GAP
from ncu_mcp.report.readers.text.values import DURATION, read_sheets
from ncu_mcp.safe_text.quoting import code

_RANGE_FIELDS = "PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"
PUSH_POP_COLUMN = f"thread Domain:Push/Pop_Range:{_RANGE_FIELDS}"
START_END_COLUMN = f"Id:Domain:Start/Stop_Range:{_RANGE_FIELDS}"
_SUMMARY_RANGE_COLUMN = f"Range:{_RANGE_FIELDS}"

# The columns that say which launch a row belongs to, by `_key`.
_IDENTITY = frozenset(
    {"id", "process id", "process name", "host name", "kernel name", "kernel time", "context"}
    | {"stream", "block size", "grid size", "device", "cc", "invocations", "rank", "domain"}
    | {"function name", "demangled name", "mangled name", "device name", "capture settings"}
)
_KERNEL_COLUMN = "(?:Kernel|Function)[ _.-]?Name"
_COUNTER = re.compile(r"[a-z0-9]+__\w+(?:\.\w+)+(?: \[.*)?")
_NAME_AND_UNIT = re.compile(r"(.*?) ?[\[(]([^\[\]()]*)[\])]")
_NO_SIZE = re.compile(r"\W*0\W+0\W+0\W*")
_NEEDS_SCALE = re.compile(r"time_|bytes|per_second|shared_mem|_size_bytes")
_QUOTED = re.compile(r'"(.*?)"(?=\s|$)')
_ATTRIBUTES = re.compile(r":(?:none|U?INT(?:32|64)|DOUBLE|FLOAT|JSON\w*):[^:]*:(?:none|RGB):", re.I)
_LOSSES_NAMED = 2
_T = TypeVar("_T")


def read_csv(lines: Sequence[str]) -> TextReader | None:
    """Each header starts a run, since runs get appended to one file."""
    headers = [(i, *found) for i, line in enumerate(lines) if (found := _header(line, i + 1))]
    sheets: list[Sheet] = []
    losses: list[str] = []
    format = None
    for number, (position, delimiter, cells) in enumerate(headers, 1):
        end = headers[number][0] if number < len(headers) else len(lines)
        table = Table(cells)
        format = format or table.format
        rows = csv_rows.rows(lines, range(position + 1, end), delimiter, table.start(delimiter))
        launches = table.launches(rows)
        losses += missing_ids([number for number, _ in launches])
        losses += table.losses.values()
        if table.format == "details-csv" and GAP not in lines[position:end]:
            losses += trim_incomplete(launches)
        sheets += [sheet for _, sheet in launches]
        check_launch_count(len(sheets))
    if not (format and any(sheet.names for sheet in sheets)):
        return None
    reader = read_sheets(sheets, format, is_cut=GAP in lines[headers[0][0] :])
    reader = reader.with_losses(" ".join(losses[:_LOSSES_NAMED])) if losses else reader
    return reader.noting_gaps(lines[headers[0][0] :])


def _header(line: str, number: int) -> tuple[str, list[str]] | None:
    if re.match('"?[0-9]+"?[,;]', line) or "name" not in line.lower():
        return None
    # Output that lacks a final line break runs into the header.
    glued = re.match(r'[^"]+(?="(?:ID|Process ID)",)', line)
    line = line[glued.end() :] if glued and glued[0][-1] not in csv_rows.DELIMITERS else line
    delimiter = csv_rows.delimiter_beside(_KERNEL_COLUMN, line)
    cells = csv_rows.split(line, delimiter) if delimiter else []
    keys = set(map(_key, cells))
    is_header = keys & {"id", "metric name"} or any(map(_COUNTER.fullmatch, map(respelt, cells)))
    if '"Process ID",' in line and (line.count('"') % 2 or not delimiter):
        raise NcuMcpError(
            f"The CSV header on line {number} is cut or wrapped, or has no Kernel Name column.",
            "Keep all the columns that ncu prints, or give the .ncu-rep.",
        )
    return (delimiter, cells) if delimiter and is_header else None


def _key(column: str) -> str:
    return words(column.partition(" [")[0])


def _name_and_unit(heading: str) -> tuple[str, str]:
    found = _NAME_AND_UNIT.fullmatch(heading)
    if found and (heading.endswith("]") or is_unit(found[2])):
        return found[1], found[2]
    return heading, ""


def _metric_name(heading: str, unit: str) -> str:
    """A table that was turned to have a column for each metric can have labels as headings."""
    name = respelt(heading)
    return name if ":" in name else metric_of(name, "", to_base(unit)[0]) or name


class Table:
    """One header and the rows under it. Columns are addressed by name, as their order varies."""

    def __init__(self, header: Sequence[str]) -> None:
        self._header = header
        self._width = max(i for i, column in enumerate(header, 1) if column)
        self._at: dict[str, int] = {}
        for position, column in enumerate(header):
            self._at.setdefault(_key(column), position)
        self._identity = [
            position
            for key, position in self._at.items()
            if key in _IDENTITY or key.endswith(_key(_RANGE_FIELDS))
        ]
        self._value_column = "average" if "average" in self._at else "metric value"
        self.losses: dict[str, str] = {}  # by column

    @property
    def format(self) -> str:
        if not self._at.keys() & {"metric name", "metric unit", "metric value"}:
            return "raw-csv"
        return "summary-csv" if "invocations" in self._at else "details-csv"

    def start(self, delimiter: str) -> re.Pattern[str]:
        """What the first line of a row looks like, unlike the program's own output."""
        edge = re.escape(delimiter)
        if _key(self._header[0]) in ("id", "process id"):
            return re.compile(rf' *"?[0-9][0-9., \u202f]{{0,14}}"? *{edge}| *(?:"")?{edge}')
        return re.compile(rf"(?!==)(?:[^{edge}]*{edge}){{2}}")

    def launches(self, rows: Iterator[Row]) -> list[tuple[int, Sheet]]:
        """Each with its ID."""
        rows = (self._checked(row) for row in rows if len(row.cells) > 2 and any(row.cells))
        found = list(self._wide(rows) if self.format == "raw-csv" else self._long(rows))
        # A spreadsheet may have sorted the rows, and `launch` means the ID.
        if len({number for number, _ in found}) == len(found):
            found.sort(key=itemgetter(0))
        return found

    def _checked(self, row: Row) -> Row:
        is_wrapped = not all(self._holds_lines(i) for i in row.wrapped if i < self._width)
        if (is_wrapped or any(row.cells[self._width :])) and self._names_a_kernel(row):
            raise csv_rows.cut_short(row.number)
        return row

    def _holds_lines(self, position: int) -> bool:
        """Prose and ranges can. So can any name in a table that ncu didn't print to a terminal."""
        column = self._header[position]
        if _key(column) == "kernel name":
            return "process id" not in self._at
        return _key(column) == "rule description" or _key(_RANGE_FIELDS) in _key(column)

    def _wide(self, rows: Iterator[Row]) -> Iterator[tuple[int, Sheet]]:
        identity = set(self._identity)
        columns = [i for i, name in enumerate(self._header) if name and i not in identity]
        headings = [_name_and_unit(unguard(self._header[i])) for i in columns]
        names: list[str] = []
        units = [unit for _, unit in headings]
        last = max(*columns, *identity, 0)
        for count, row in enumerate(rows):
            cells = row.cells
            if not any(cells[i] for i in self._identity if i < len(cells)):
                printed = [unguard(cells[i]) if i < len(cells) else "" for i in columns]
                # Each run scales its own units, so a second row of them leaves the scale open.
                if any(units) and printed != units and any(map(is_unit, printed)):
                    raise csv_rows.cut_short(row.number)
                units = units if any(units) else printed
            elif self._names_a_kernel(row):
                check_launch_count(count)
                if len(cells) <= last:
                    raise csv_rows.cut_short(row.number)
                names = names or [
                    _metric_name(name, unit)
                    for (name, _), unit in zip(headings, units, strict=True)
                ]
                if not any(units):
                    _refuse_unscaled(names)
                sheet = self._sheet(row)
                sheet.names, sheet.units = names, units
                sheet.texts = [sys.intern(cells[i]) for i in columns]
                yield self._whole(row, "id") or 0, sheet

    def _long(self, rows: Iterator[Row]) -> Iterator[tuple[int, Sheet]]:
        found: dict[object, tuple[int, Sheet]] = {}
        kernels: set[str] = set()
        launches: set[tuple[str, ...]] = set()
        # The capability adds nothing, and a spreadsheet may have turned it into a date.
        identity = itemgetter(*(i for i in self._identity if i != self._at.get("cc")))
        if not self._at.keys() >= {"metric name", "metric unit", self._value_column}:
            raise NcuMcpError(
                "This CSV has a row for each metric, but lacks Metric Unit, Metric Name or Metric "
                "Value.",
                "Keep all the columns that ncu prints, or give the .ncu-rep.",
            )
        name_at, unit_at, value_at = (
            self._at[key] for key in ("metric name", "metric unit", self._value_column)
        )
        last = max(name_at, unit_at, value_at, *self._identity)
        for row in rows:
            cells = row.cells
            if len(cells) <= last:
                # `--print-details all` puts other, narrower tables in between.
                if self._cell(row, "kernel name") in kernels:
                    raise csv_rows.cut_short(row.number)
                continue
            key = identity(cells)
            if key not in found:
                if not self._names_a_kernel(row):
                    continue
                launch = tuple(
                    self._cell(row, k) for k in ("id", "process id", "host name", "rank")
                )
                if all(launch[:2]) and launch in launches:  # the row is partly another launch's
                    raise csv_rows.cut_short(row.number)
                launches.add(launch)
                kernels.add(self._cell(row, "kernel name"))
                found[key] = self._whole(row, "id") or 0, self._sheet(row)
                check_launch_count(len(found))
            sheet, label, unit = found[key][1], cells[name_at], cells[unit_at]
            if looks_numeric(label):  # its cells have shifted
                raise csv_rows.cut_short(row.number)
            if not label:
                self._add_rule(sheet, row)
                continue
            section, table = self._cell(row, "section name"), self._cell(row, "body item label")
            name = sheet.metric_name(respelt_label(label), unit, section, table)
            name = name or unmapped_name(section, label)
            sheet.add(name, unit, cells[value_at])
            if name == DURATION and self._value_column == "average" and not sheet.duration_range:
                sheet.duration_range = self._cell(row, "minimum"), self._cell(row, "maximum")
        for number, sheet in found.values():
            if contradiction := sheet.contradiction():
                raise NcuMcpError(
                    f"This CSV is cut, or mixes two runs: in launch {number}, {contradiction}.",
                    "Export each run to a file of its own, or give the .ncu-rep.",
                )
        return iter(found.values())

    def _names_a_kernel(self, row: Row) -> bool:
        """False for the program's own output, such as a row of numbers."""
        name = self._cell(row, "kernel name") or self._cell(row, "function name")
        process = self._cell(row, "process id")
        is_named = not looks_numeric(name) if name else dimensions(self._cell(row, "grid size"))
        return bool(is_named) and (not process or looks_numeric(process))

    def _sheet(self, row: Row) -> Sheet:
        function, demangled, printed, mangled = (
            unguard(self._cell(row, f"{kind} name"))
            for kind in ("function", "demangled", "kernel", "mangled")
        )
        return Sheet(
            signature=sys.intern(demangled or printed or function or UNNAMED_KERNEL),
            kernel=function or None,
            mangled=mangled or None,
            gpu=self._cell(row, "device name") or None,
            host=self._cell(row, "host name"),
            process=self._cell(row, "process id"),
            grid=self._parsed(row, "grid size", _size),
            block=self._parsed(row, "block size", _size),
            capability=self._parsed(row, "cc", capability),
            invocations=self._whole(row, "invocations") or 1,
            rank=self._whole(row, "rank"),
            nvtx=list(self._ranges(row)),
        )

    def _parsed(self, row: Row, key: str, parse: Callable[[str], _T | None]) -> _T | None:
        text = self._cell(row, key)
        value = parse(text)
        if value is None and not (NOT_MEASURED.fullmatch(text) or _NO_SIZE.fullmatch(text)):
            column = code(self._header[self._at[key]], 40)
            loss = f"{column} on line {row.number} is {code(text, 40)}, which can't be read."
            self.losses.setdefault(key, loss)
        return value

    def _ranges(self, row: Row) -> Iterator[NvtxRange]:
        for column in (START_END_COLUMN, PUSH_POP_COLUMN, _SUMMARY_RANGE_COLUMN):
            for entry in _QUOTED.findall(self._cell(row, _key(column))[:10_000]):
                name = _ATTRIBUTES.split(entry, maxsplit=1)[0]
                if column == START_END_COLUMN:
                    name = re.sub(r"^[0-9]+:", "", name)
                if column == _SUMMARY_RANGE_COLUMN:
                    domain = self._cell(row, "domain")
                else:
                    domain, _, name = name.partition(":")
                yield NvtxRange(
                    name,
                    "start_end" if column == START_END_COLUMN else "push_pop",
                    "" if domain == DEFAULT_DOMAIN else domain,
                )

    def _add_rule(self, sheet: Sheet, row: Row) -> None:
        sheet.add_message(self._cell(row, "rule description"))
        # This is below 100, and ncu prints it with a point in every locale.
        percent = POINT.parse(self._cell(row, "estimated speedup").replace(",", "."))
        if percent is not None:
            whole_kernel = self._cell(row, "estimated speedup type").lower() == "global"
            sheet.advice.append(NcuAdvice(self._cell(row, "rule name"), percent, whole_kernel))

    def _cell(self, row: Row, key: str) -> str:
        position = self._at.get(key, len(row.cells))
        return row.cells[position] if position < len(row.cells) else ""

    def _whole(self, row: Row, key: str) -> int | None:
        text = self._cell(row, key)
        if not text:
            return None
        readings = [n for c in (POINT, COMMA) if isinstance(n := c.parse(text), int) and n >= 0]
        if not readings:
            raise unreadable(text, f"The {key} on line {row.number}")
        return max(readings)  # "1.000" is a thousand: nothing prints a count to three decimals


def _size(text: str) -> Dim3 | None:
    return dimensions(f"{text}, 1, 1" if text.isdigit() else text)


def _refuse_unscaled(names: Sequence[str]) -> None:
    scaled = (n for n in names if _NEEDS_SCALE.search(n) and not n.startswith("device__"))
    if name := next((n for n in scaled if "pct" not in n), None):
        raise NcuMcpError(
            f"This raw CSV has lost its row of units, so the scale of {code(name, 80)} is unknown.",
            "Keep the row under the header, or give the .ncu-rep.",
        )
