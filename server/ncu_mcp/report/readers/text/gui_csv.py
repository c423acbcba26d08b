"""The GUI's CSV: the raw page transposed, with a row per metric and a column per launch."""

import re
from collections.abc import Sequence

from ncu_mcp.report.readers.labels import METRIC_NAME
from ncu_mcp.report.readers.limits import check_launch_count
from ncu_mcp.report.readers.text import csv_rows
from ncu_mcp.report.readers.text.csv_rows import DELIMITERS, Row
from ncu_mcp.report.readers.text.ncu_csv import Table
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.sheet import Sheet
from ncu_mcp.report.readers.text.values import read_sheets

_FIRST_ROW = re.compile(rf' *+"? ?ID *+"? *+([{DELIMITERS}]) *"? ?[0-9]', re.IGNORECASE)
_HEADING = re.compile(
    r"ID|(?:Function|Kernel|Demangled|Mangled|Device) Name|(?:Grid|Block) Size(?: \[.*)?",
    re.IGNORECASE,
)
# The lists of names under breakdown: and group: are no measurements.
_METRIC = re.compile(rf"(?!breakdown:|group:){METRIC_NAME.pattern}(?: \[.*\])?")


def read_gui_csv(lines: Sequence[str]) -> TextReader | None:
    starts = [(i, found[1]) for i, line in enumerate(lines) if (found := _FIRST_ROW.match(line))]
    sheets: list[Sheet] = []
    for number, (position, delimiter) in enumerate(starts, 1):
        span = range(position, starts[number][0] if number < len(starts) else len(lines))
        start = re.compile(rf' *+"? ?[A-Za-z][^{delimiter}]*[{delimiter}]')
        sheets += _transpose(list(csv_rows.rows(lines, span, delimiter, start)))
        check_launch_count(len(sheets))
    return read_sheets(sheets, "gui-csv").noting_gaps(lines[starts[0][0] :]) if sheets else None


def _transpose(rows: list[Row]) -> list[Sheet]:
    kept = [r for r in rows if _HEADING.fullmatch(r.cells[0]) or _METRIC.fullmatch(r.cells[0])]
    if not any("__" in row.cells[0] for row in kept):
        return []
    launches = [column for column, cell in enumerate(kept[0].cells) if column and cell]
    check_launch_count(len(launches))
    width = max(launches, default=0) + 1
    for row in kept:
        if len(row.cells) < width or any(row.cells[width:]):
            raise csv_rows.cut_short(row.number)
    columns = (Row(kept[0].number, [row.cells[column] for row in kept]) for column in launches)
    return [sheet for _, sheet in Table([row.cells[0] for row in kept]).launches(columns)]
