"""One table of terminal output. Its rule gives every row a width, which shows a damaged one."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from ncu_mcp.report.readers.text.console_rows import (
    PrintedRow,
    Spans,
    by_cells,
    by_columns,
    is_label,
    rule_spans,
    starts_with_label,
)
from ncu_mcp.report.readers.text.numbers import looks_numeric
from ncu_mcp.safe_text.quoting import code

_PADDING = re.compile(r"\S\s\s+\S")
_DIGITS_AFTER_LABEL = re.compile(r"\s[0-9]")
_REMARK = re.compile(r"(?<=[0-9])\s++(?:<[-<=]|←|#|//|\([a-z]{2}).*")


class Broken(Exception):
    """A launch's text is not as ncu printed it. The argument says how that shows."""


class SideBySide(Broken):
    """A row has several values. Nothing says which are launches, and which ratios or targets."""


class Table(Struct):
    top: str = ""  # the rule above it; the raw page has none, and no closing rule either
    header: str = ""  # the old layout has none
    rule: str = ""  # the one above its rows
    bottom: str = ""
    lines: list[str] = []

    @property
    def columns(self) -> list[str]:
        return self.header.split()[4:] if "Minimum" in self.header else ["Value"]

    @property
    def has_rows(self) -> bool:
        return any(map(starts_with_label, self.lines))

    def add(self, line: str) -> None:
        line = line.replace("**", "").rstrip()
        line = _REMARK.sub("", line) if len(line) > len(self.rule.rstrip()) else line
        # A copy from a web page puts each cell on a line of its own.
        if not self.rule and self.lines and looks_numeric(line) and is_label(self.lines[-1]):
            self.lines[-1] += f"\t{line}"
        elif line:
            self.lines.append(line)

    def rows(self, *, ends_at_a_cut: bool = False) -> list[PrintedRow]:
        spans = rule_spans(self.rule) or []
        is_aligned = len(spans) == len(self.columns) + 2 and self._is_aligned()
        if ends_at_a_cut and self.lines and not is_aligned:
            self.lines.pop()
        while is_aligned and self.lines and self._may_go_on(self.lines[-1], spans, ends_at_a_cut):
            self.lines.pop()
        if is_aligned and any(r.split() != self.rule.split() for r in (self.top, self.bottom) if r):
            raise Broken("a table starts and ends with different columns")
        rows: list[PrintedRow] = []
        for above, line in pairwise(["", *self.lines]):
            if is_aligned and self._take_aligned(line, spans, rows):
                continue
            if not is_aligned and above[-1:].isalpha() and looks_numeric(line.strip()):
                if rows and above.endswith(rows[-1].values[-1]):  # "NVIDIA GeForce RTX", "5090"
                    rows[-1].values[-1] += f" {line.strip()}"
                continue
            found = [] if is_aligned else list(by_cells(line, len(self.columns)))
            whole = [row for row in found if len(row.values) == len(self.columns)]
            if len(whole) < len(found) and starts_with_label(line):
                has_more = any(len(row.values) > len(self.columns) for row in found)
                fault = f"{_named(line)} has more or fewer values than one launch has"
                raise SideBySide(fault) if has_more else Broken(fault)
            if not whole and self._is_part_of_a_row(line, is_aligned):
                raise Broken(f"{_named(line)} is not whole")
            rows += whole
        for row in rows:
            if row.wrapped:  # joined only now, since a list of instances runs on for pages
                cells = zip(row.values, *row.wrapped, strict=True)
                row.values = list(map(_unwrapped, cells, spans[2:]))
        is_raw_page = self.rule and not self.top and self.header
        if is_raw_page and len({(row.label, row.unit) for row in rows}) < len(rows):
            raise Broken("some of its rows come twice")
        return rows

    def _may_go_on(self, last: str, spans: Spans, ends_at_a_cut: bool) -> bool:
        """A number that reaches the right edge is whole, but text can continue in the next line."""
        if ends_at_a_cut:
            return not (self._fills(last) and last[-1].isdigit())
        return not self.bottom and self._fills(last) and last[spans[-1][0] :].isalpha()

    def _fills(self, line: str) -> bool:
        return len(line.strip()) == len(self.rule.strip())

    def _is_aligned(self) -> bool:
        """Whether the paste kept its spaces: most of the rows that have any are of full width."""
        if any("\t" in line.strip() and starts_with_label(line) for line in self.lines):
            return False
        right_edge = len(self.rule.rstrip())
        padded = [line for line in self.lines if _PADDING.search(line)]
        full = sum(self._fills(line) or len(line) == right_edge for line in padded)
        if len(self.lines) == len(padded) == 1 and self.top and not self.bottom:
            return True  # a first row that may be cut has no other to be held against
        return bool(padded) and 2 * (full + self._fills(self.header)) >= len(padded)

    def _take_aligned(self, line: str, spans: Spans, rows: list[PrintedRow]) -> bool:
        if self._fills(line):  # a paste can indent rows and rules differently
            line = line.strip().rjust(spans[-1][1])
        cells = by_columns(line, spans)
        # Values are set flush right, so a row that ends early has been moved or cut.
        if not cells or (cells[-1] and len(line) != spans[-1][1]):
            return False
        label, unit, *values = cells
        width = spans[0][1] - spans[0][0]
        is_alone = not unit and not any(values) and not re.search("__| ", label)
        is_empty_row = not looks_numeric(label) and (self.bottom or " " not in label + unit)
        if rows and (not label or (is_alone and len(rows[-1].label) % width == 0)):
            rows[-1].label += label
            rows[-1].unit += unit
            rows[-1].wrapped.append(values)
        elif values[-1] or (label and is_empty_row):
            rows.append(PrintedRow(label, unit, values, is_in_cells=True))
        else:
            return False
        return True

    def _is_part_of_a_row(self, line: str, is_aligned: bool) -> bool:
        """As opposed to other output, which can come at any time, or a row with no number."""
        is_padded = bool(_PADDING.search(line))
        if self.rule and looks_numeric(line.strip()):
            return bool(self.bottom) or line is not self.lines[-1]
        if is_aligned and self.bottom:
            return (is_padded and line[0] == " ") or starts_with_label(line)
        could_hold_a_value = (is_padded or self.bottom) and _DIGITS_AFTER_LABEL.search(line)
        return bool(self.rule and could_hold_a_value) and starts_with_label(line)


def _unwrapped(lines: Sequence[str], span: tuple[int, int]) -> str:
    """`ncu` wraps a cell at a space, or anywhere within a word that fills the column."""
    width = span[1] - span[0] - 1  # the space before a word counts towards its first line
    ended = (
        line if len(line) >= width and " " not in line else f"{line} " for line in lines if line
    )
    return "".join(ended).rstrip()


def _named(line: str) -> str:
    """Other text in the line is not ours to show."""
    label = re.split(r"\t|  | \|", line.strip(" |\t"))[0]
    return f"the row {code(label, 80)}" if is_label(label) else "a row"
