"""Split CSV rows that sit among other output, whose stray quotes must not swallow them."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ncu_mcp.errors import NcuMcpError

DELIMITERS = ",;\t|"
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")
_LONGEST_CELL = 2**31 - 1  # one cell can list every instance of a metric
_MOST_LINES_IN_A_ROW = 200


@dataclass(frozen=True, slots=True)
class Row:
    number: int  # of its first line
    cells: list[str]


def split(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(_LONGEST_CELL)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return list(map(str.strip, cells))


def delimiter_beside(column: str, line: str) -> str | None:
    """The delimiter of `line`, if `column` (a regex) is one of its cells."""
    edge = f"[{DELIMITERS}]"
    found = re.search(
        rf'(?:^|{edge}) ?"? ?(?:{column}) *+"? *+({edge})|({edge}) ?"? ?(?:{column}) *+"? *+$',
        line,
        re.IGNORECASE,
    )
    return found and (found[1] or found[2])


def rows(
    lines: Sequence[str], span: range, delimiter: str, start: re.Pattern[str]
) -> Iterator[Row]:
    """The rows in `span` whose first line matches `start`. A quoted cell may hold line breaks."""
    for position in span:
        line = lines[position]
        if not start.match(line):
            continue
        end, is_open = position + 1, line.count('"') % 2
        while is_open and end < min(span.stop, position + _MOST_LINES_IN_A_ROW):
            if start.match(lines[end]):
                break
            is_open ^= lines[end].count('"') % 2
            end += 1
        if is_open:
            if line.count(delimiter) > 2:
                raise cut_short(position + 1)
            continue
        whole = line if end == position + 1 else " ".join(lines[position:end])
        yield Row(position + 1, split(whole, delimiter))


def cut_short(line_number: int) -> NcuMcpError:
    return NcuMcpError(
        f"The CSV row on line {line_number} is cut short, or other output broke into it.",
        "Delete that row, or export again from the report with `ncu --import REPORT --csv`.",
    )


def guard(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.lstrip("' ").startswith(_FORMULA_SIGNS) else text


def unguard(text: str) -> str:
    return text[1:] if text[:1] == "'" and text.lstrip("' ").startswith(_FORMULA_SIGNS) else text
