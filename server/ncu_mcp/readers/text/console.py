"""`ncu`'s terminal output: the details page in its old and new layouts, raw and summary pages."""

import re
import sys
from collections.abc import Sequence
from typing import Literal

from ncu_mcp.model import UNNAMED_KERNEL, NcuAdvice, NvtxRange
from ncu_mcp.readers.labels import section_id
from ncu_mcp.readers.limits import check_launch_count
from ncu_mcp.readers.text.console_rows import (
    PrintedRow,
    Spans,
    by_columns,
    by_words,
    misaligned,
    rule_spans,
)
from ncu_mcp.readers.text.reader import TextReader
from ncu_mcp.readers.text.sheet import (
    DEFAULT_DOMAIN,
    Sheet,
    capability,
    dimensions,
    unmapped_name,
)
from ncu_mcp.readers.text.values import DURATION, read_sheets

_ATTRIBUTE = re.compile(
    r"(Context|Green Context|Stream|Device|CC|Invocations|Block Size|Grid Size) (\S.{0,80})"
    r"|([0-9][0-9., ]{0,14}) invocations?|[0-9]{4}-\w{2,4}-[0-9]{2} [0-9:]{8}"
)
_SHAPE = re.compile(r" ?(\([0-9, ]{5,40}\))x(\([0-9, ]{5,40}\))$")
_PROCESS = re.compile(r"\[[0-9]+\] [^@]*@(\S*)")
_DEVICE = re.compile(r"Device [0-9]+(?:, CC \S+)?")
_MESSAGE = re.compile(r"(?:OPT|WRN|INF|ERR|OK)(?: |$)")
_ESTIMATE = re.compile(r"Est\. (Local )?Speedup: ([0-9]{1,3}(?:\.[0-9]+)?(?:e-[0-9]+)?)%")
_RANGE = re.compile(r"<(?:[0-9]+,( ?))?(.*)>")
_RANGE_ATTRIBUTE = re.compile(r"\w+: .*")
_DEEPEST_NVTX = 100
_LONGEST_VALUE = 10_000  # lists of instances run on for pages
_SUMMARY_COLUMNS = ("Minimum", "Maximum", "Average")
# The terminal doesn't print a rule's id, so those that a diagnosis quotes are told by their text.
_RULES_BY_PHRASE = {
    "uncoalesced global": "UncoalescedGlobalAccess",
    "uncoalesced shared": "UncoalescedSharedAccess",
    "bank conflict": "SharedMemoryConflicts",
}


def read_console(lines: Sequence[str]) -> TextReader | None:
    page = _Page()
    for line in lines:
        if words := " ".join(line.split()):
            page.feed(line, words)
    page.close()
    if not any(sheet.names for sheet in page.sheets):
        return None
    return read_sheets(page.sheets, page.format)


def _heading(words: str) -> Sheet | None:
    """Read `name (grid)x(block), Context 1, Stream 7, ...` from the right."""
    if ", Context " not in words and "nvocation" not in words:
        return None
    attributes: dict[str, str] = {}
    parts = words.split(", ")
    while len(parts) > 1 and (found := _ATTRIBUTE.fullmatch(parts[-1])):
        attributes[found[1] or ("Invocations" if found[3] else "Time")] = found[2] or found[3]
        parts.pop()
    if not attributes.keys() & {"Context", "Invocations"}:
        return None
    name = ", ".join(parts)
    shape = _SHAPE.search(name, max(len(name) - 90, 0))
    count = re.sub("[^0-9]", "", attributes.get("Invocations", ""))
    return Sheet(
        signature=sys.intern((name[: shape.start()] if shape else name) or UNNAMED_KERNEL),
        grid=dimensions(shape[1]) if shape else None,
        block=dimensions(shape[2]) if shape else None,
        capability=capability(attributes.get("CC", "")),
        invocations=int(count or 1) or 1,
    )


class _Page:
    """Takes lines in order. Only those inside a table count, so other output passes by."""

    def __init__(self) -> None:
        self.sheets: list[Sheet] = []
        self.format = "raw-text"
        self._sheet: Sheet | None = None
        self._state: Literal["outside", "table", "message", "nvtx", "device"] = "table"
        self._host = self._section = self._table = self._domain = ""
        self._sections: set[str] = set()
        self._spans: Spans = []
        self._columns: list[str] | None = None  # the old layout has no header
        self._rows: list[PrintedRow] = []
        self._message: list[str] = []
        self._range_kind: Literal["push_pop", "start_end"] = "push_pop"
        self._summary_ranges: list[NvtxRange] = []

    def feed(self, line: str, words: str) -> None:
        if words.startswith("==") and words != "== NVTX State ==":
            return
        if sheet := _heading(words):
            self._start_launch(sheet)
        elif process := _PROCESS.fullmatch(words):
            self._leave_launch("outside")
            self._host = process[1]
        elif _DEVICE.fullmatch(words):
            self._leave_launch("device")
        elif self._state == "device":
            return
        elif words.startswith("Section: "):
            self._start_section(words.removeprefix("Section: "))
        elif (spans := rule_spans(line)) is not None:
            self._rule(spans)
        elif words.startswith("Metric Name "):
            self._header(words)
        elif words.startswith("Table Name : "):
            self._enter("outside")
            self._table = words.removeprefix("Table Name : ")
        elif _MESSAGE.match(words) and self._section:
            self._enter("message")
            self._message.append(words)
        elif words.startswith(("NVTX Push/Pop", "NVTX Start/End", "== NVTX")):
            self._start_ranges(words)
        elif self._state == "table":
            self._row(line)
        elif self._state == "message":
            self._message.append(words)
        elif self._state == "nvtx":
            self._range(words)

    def close(self) -> None:
        self._enter("outside")

    def _enter(self, state: Literal["outside", "table", "message", "nvtx", "device"]) -> None:
        for row in self._rows:
            self._keep_row(row)
        if self._message and self._sheet:
            self._keep_message(self._sheet, " ".join(self._message))
        self._rows, self._message, self._state = [], [], state

    def _leave_launch(self, state: Literal["outside", "table", "device"]) -> None:
        self._enter(state)
        self._sheet, self._columns, self._spans = None, None, []
        self._section = self._table = ""
        self._sections = set()

    def _start_launch(self, sheet: Sheet) -> None:
        self._leave_launch("table")
        sheet.host, sheet.nvtx = self._host, self._summary_ranges[:_DEEPEST_NVTX]
        self._sheet = sheet

    def _listed_sheet(self) -> Sheet:
        """A heading counts once something follows it, and a pasted table may have none."""
        sheet = self._sheet = self._sheet or Sheet(signature=UNNAMED_KERNEL)
        if not self.sheets or self.sheets[-1] is not sheet:
            self.sheets.append(sheet)
            check_launch_count(len(self.sheets))
        return sheet

    def _start_section(self, title: str) -> None:
        # Only rooflines share a title within a launch, so another heading must have been left out.
        if title in self._sections and "Roofline" not in title:
            self._leave_launch("table")
        self._enter("table")
        if self._sheet:
            self._listed_sheet()
        self._sections.add(title)
        self._section, self._table, self._columns, self._spans = title, "", None, []
        if self.format == "raw-text":
            self.format = "details-text"

    def _rule(self, spans: Spans) -> None:
        if len(spans) < 3:
            return
        if self._rows:
            self._enter("outside")
        elif self._state == "nvtx":
            self._enter("table")
        self._spans = spans

    def _header(self, words: str) -> None:
        # Advice can bring tables of its own, which have no column of units.
        if not words.startswith("Metric Name Metric Unit "):
            self._enter("outside")
            return
        self._enter("table")
        self._columns = words.split()[4:] if "Metric Value" not in words else ["Value"]
        if self._columns == list(_SUMMARY_COLUMNS):
            self.format = "summary-text"

    def _row(self, line: str) -> None:
        count = len(self._columns or ["Value"])
        cells = by_columns(line, self._spans) if len(self._spans) == count + 2 else None
        # Values are set flush right, so a row that ends early has been moved or cut.
        if cells and (not cells[-1] or len(line.rstrip()) == self._spans[-1][1]):
            label, unit, *values = cells
            if self._rows and (not label or self._continues_label(label, unit, values)):
                self._continue_row(self._rows[-1], label, unit, values)
                return
            if values[-1] or (label and " " not in label and (not unit or " " not in unit)):
                self._rows.append(PrintedRow(label, unit, values, is_aligned=True))
                return
        if row := by_words(line, count):
            self._rows.append(row)

    def _continues_label(self, label: str, unit: str, values: list[str]) -> bool:
        start, end = self._spans[0]
        previous = self._rows[-1]
        is_full = previous.is_aligned and len(previous.label) % (end - start) == 0
        return is_full and not unit and not any(values) and not re.search("__| ", label)

    def _continue_row(self, row: PrintedRow, label: str, unit: str, values: list[str]) -> None:
        """`ncu` wraps a cell at a space, or anywhere within a word that fills the column."""
        row.label += label
        row.unit += unit
        for column, (start, end) in enumerate(self._spans[2 : 2 + len(row.values)]):
            text = row.values[column]
            in_word = " " not in text[start - end :] and len(text) >= end - start
            if values[column] and len(text) < _LONGEST_VALUE:
                row.values[column] += ("" if in_word else " ") + values[column]

    def _keep_row(self, row: PrintedRow) -> None:
        sheet = self._sheet or Sheet(signature=UNNAMED_KERNEL)
        name = sheet.metric_name(row.label, row.unit, self._section, self._table)
        # With no heading, section or header, only a metric's own name shows that this is ncu's.
        is_ncus = self._sheet or self._section or self._columns
        if not (name or (row.is_aligned and row.label)) or not (is_ncus or "__" in row.label):
            return
        if len(row.values) != len(self._columns or ["Value"]):
            raise misaligned(row.label)
        sheet = self._listed_sheet()
        name = name or unmapped_name(self._section, row.label)
        if len(row.values) == len(_SUMMARY_COLUMNS) and name == DURATION:
            sheet.duration_range = sheet.duration_range or (row.values[0], row.values[1])
        sheet.add(name, row.unit, row.values[-1])

    def _keep_message(self, sheet: Sheet, message: str) -> None:
        sheet.add_message(message)
        if estimate := _ESTIMATE.search(message):
            named = (rule for phrase, rule in _RULES_BY_PHRASE.items() if phrase in message)
            rule = next(named, section_id(self._section))
            sheet.advice.append(NcuAdvice(rule, float(estimate[2]), not estimate[1]))

    def _start_ranges(self, words: str) -> None:
        if words.startswith("=="):
            self._leave_launch("outside")
            self._summary_ranges = []
        self._enter("nvtx")
        self._range_kind = "start_end" if "Start/End" in words else "push_pop"

    def _range(self, words: str) -> None:
        found = _RANGE.fullmatch(words)
        if found and words != DEFAULT_DOMAIN:
            # A summary lists both kinds together, and puts a space after a start/end range's id.
            entry = NvtxRange(found[2], "start_end" if found[1] else self._range_kind, self._domain)
            if self._sheet:
                self._sheet.nvtx.append(entry)
            else:
                self._summary_ranges.append(entry)
        elif not _RANGE_ATTRIBUTE.fullmatch(words):
            self._domain = "" if words == DEFAULT_DOMAIN else words
