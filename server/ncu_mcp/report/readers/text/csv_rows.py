"""Split CSV rows that sit among other output, whose stray quotes must not swallow them."""

import csv
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.text.unwrap import touches_gap

DELIMITERS = ",;\t|"
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")
_LONGEST_CELL = 2**31 - 1  # one cell can list every instance of a metric
_MOST_LINES_IN_A_ROW = 200
# A range stands in doubled quotes, and a space follows it.
_RANGE = re.compile(r'([ "]"")(?![,"])(.{1,2000}?)("" (?= ""|",))')
_QUOTED_NUMBER = re.compile(r' *"[0-9]+"."')
_QUOTES = re.compile('""?')


class Row(Struct, frozen=True):
    number: int  # of its first line
    cells: list[str]
    wrapped: tuple[int, ...] = ()  # the positions of the cells that hold a line break


def split(line: str, delimiter: str) -> list[str]:
    return list(map(str.strip, _parse(line, delimiter)))


def _parse(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(_LONGEST_CELL)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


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
        if not start.match(line) or touches_gap(lines, position):
            continue
        line = _escape_range_names(line) if delimiter == "," else line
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
        whole = "\n".join([line, *lines[position + 1 : end]])
        # Where even a number is quoted, the last cell is too.
        if _QUOTED_NUMBER.match(whole) and not whole.rstrip(f" {delimiter}").endswith('"'):
            raise cut_short(position + 1)
        try:
            cells = _parse(whole, delimiter)
        except csv.Error:
            raise cut_short(position + 1) from None
        wrapped = (i for i, cell in enumerate(cells if end > position + 1 else ()) if "\n" in cell)
        yield Row(position + 1, list(map(str.strip, cells)), tuple(wrapped))


def _escape_range_names(line: str) -> str:
    """`ncu` leaves the quotes in an NVTX name as they are, where they would end the cell."""
    if ":none:" not in line and ":RGB:" not in line:
        return line
    return _RANGE.sub(lambda found: found[1] + _QUOTES.sub('""', found[2]) + found[3], line)


def cut_short(line_number: int) -> NcuMcpError:
    return NcuMcpError(
        f"The CSV row on line {line_number} is cut short, wrapped or mixed with other output.",
        "Delete that row, or export again from the report with `ncu --import REPORT --csv`.",
    )


def guard(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.lstrip("' ").startswith(_FORMULA_SIGNS) else text


def unguard(text: str) -> str:
    return text[1:] if text[:1] == "'" and text.lstrip("' ").startswith(_FORMULA_SIGNS) else text
