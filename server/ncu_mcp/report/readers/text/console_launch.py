"""One launch of terminal output: its sections, tables, advice and NVTX ranges, in ncu's order."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from ncu_mcp.report.model import UNNAMED_KERNEL, NcuAdvice, NvtxRange
from ncu_mcp.report.readers.labels import LABELS, section_id
from ncu_mcp.report.readers.text.console_page import Stretch
from ncu_mcp.report.readers.text.console_rows import (
    PrintedRow,
    is_label,
    rule_spans,
    starts_with_label,
)
from ncu_mcp.report.readers.text.console_table import Broken, Table
from ncu_mcp.report.readers.text.sheet import DEFAULT_DOMAIN, Sheet, unmapped_name
from ncu_mcp.report.readers.text.values import DURATION
from ncu_mcp.safe_text.quoting import code

_MESSAGE = re.compile(r"(?:OPT|WRN|INF|ERR|OK)(?: |$)")
_ESTIMATE = re.compile(r"Est\. (Local )?Speedup: ([0-9]{1,3}(?:\.[0-9]+)?(?:e-[0-9]+)?)%")
# The terminal doesn't print a rule's id, so those that a diagnosis quotes are told by their text.
# That is searched without its spaces, since it may be wrapped anywhere.
_RULES_BY_PHRASE = {
    "uncoalescedglobal": "UncoalescedGlobalAccess",
    "uncoalescedshared": "UncoalescedSharedAccess",
    "bankconflict": "SharedMemoryConflicts",
}
_ON_SOURCE_COUNTERS = re.compile(r"[0-9]excessive(?:sectors|wavefronts)")
_BEFORE_SOURCE_COUNTERS = LABELS.keys() - {"SourceCounters"}
_HEADER = re.compile(r"Metric Name Metric Unit (?:Metric Value|Minimum Maximum Average)")
_RANGE = re.compile(r"<(?:[0-9]+,( ?))?(.*)>")
_RANGE_ATTRIBUTE = re.compile(r"\w+: .*")
_DEEPEST_NVTX = 100
_NARROWEST_WINDOW = 10


class PrintedLaunch:
    """Reads a stretch into `sheet`. Other output passes by; a break in the order raises Broken."""

    def __init__(self, stretch: Stretch, *, tables_close: bool) -> None:
        self.sheet = stretch.heading or Sheet(signature=UNNAMED_KERNEL)
        self.is_cut_short = False
        self.has_frames = False  # its rows stand under a rule or a header
        self._is_summary = False
        self._sections: set[str] = set()
        self._stretch, self._tables_close = stretch, tables_close
        self._section = self._title = ""
        self._table: Table | None = None
        self._message: list[str] = []
        self._expects_rows = True
        self._preamble: list[str] = []

    @property
    def format(self) -> str:
        if self._is_summary:
            return "summary-text"
        return "details-text" if self._sections else "raw-text"

    def read(self) -> None:
        lines = self._stretch.lines
        if self._stretch.starts_at_gap and lines and not lines[0].lstrip().startswith("Section: "):
            lines = lines[1:]
        for above, line in pairwise(["", *lines]):
            self._feed(line, above)
        self._end_message()
        self._end_table(is_last=True)
        self.sheet.host = self._stretch.host
        self.sheet.nvtx = [*_ranges(self._stretch.state), *_ranges(self._preamble)][:_DEEPEST_NVTX]
        if self.sheet.disagrees_with_heading():
            raise Broken("its grid or block size differs from that in its heading")

    def _feed(self, line: str, above: str) -> None:
        table, words = self._table, " ".join(line.split())
        if words.startswith("Section: "):
            self._start_section(words.removeprefix("Section: "))
        elif (spans := rule_spans(line)) is not None:
            if self._expects_rows and not (table and table.lines) and _wraps(above, line):
                raise Broken("the lines of a table are wrapped")
            if len(spans) > 2:
                self._rule(line)
        elif _HEADER.fullmatch(words):
            top = table.top if table and not (table.header or table.has_rows) else ""
            self._table = None if top else table
            self._end_part()
            self._table = Table(top=top, header=line)
        elif words.startswith("Metric Name ") and table and table.top and not table.header:
            if not self._message:
                raise Broken("a table's header is cut or wrapped")
            self._table = Table(header=line)  # advice can bring a table, which holds no results
        elif words.startswith("Table Name : "):
            self._end_part()
            self._title = words.removeprefix("Table Name : ")
        elif _MESSAGE.match(words) and self._section:
            self._end_part()
            self._message, self._expects_rows = [words], False
        elif table:
            table.add(line)
        elif self._message:
            self._message.append(words)
        elif self._expects_rows and self._starts_bare_rows(line):
            self._table = Table()
            self._table.add(line)
        elif self._expects_rows and not self._section:
            self._preamble.append(words)

    def _starts_bare_rows(self, line: str) -> bool:
        """Rows with no rule or header above. A program or an NVTX domain can use a label too."""
        if self._stretch.run and self._tables_close and not re.search(r"\S(?:\t|  )\s*\S", line):
            return False
        return starts_with_label(line) and not (self._stretch.heading and is_label(line.strip()))

    def _start_section(self, title: str) -> None:
        self._end_part()
        # Only rooflines share a title within a launch.
        if title in self._sections and "Roofline" not in title:
            raise Broken(f"the section {code(title, 60)} comes twice")
        self._sections.add(title)
        self._section, self._title, self._expects_rows = title, "", True

    def _rule(self, line: str) -> None:
        table = self._table
        if table and table.header and not (table.rule or table.has_rows):
            table.rule = line
        elif table and table.top and not table.header and _is_a_header(table.lines):
            self._table = Table(table.top, table.lines[0], line)  # of NVLink or NUMA, say
        elif table and table.rule and not table.top and line.split() != table.rule.split():
            self._end_table()  # the raw page's table ends where another program's starts
            self._table = Table(top=line, rule=line)
        elif table and (table.lines or table.header):
            if not table.top and self._stretch.run:
                raise Broken("a table has lost its start")
            table.bottom = line
            self._end_table()
        elif table and line != table.top:
            raise Broken("a table has no rows")
        else:
            self._table = Table(top=line, rule=line)

    def _end_part(self) -> None:
        self._end_message()
        self._end_table()

    def _end_table(self, *, is_last: bool = False) -> None:
        table, self._table = self._table, None
        if not table or (table.header and not _HEADER.fullmatch(" ".join(table.header.split()))):
            return
        is_open = bool(table.top and not table.bottom)
        if is_open and self._tables_close and not is_last:
            raise Broken("a table has lost its end")
        if not (table.header or self._expects_rows or table.has_rows):
            return  # another program's table
        is_cut = self._stretch.ends_at_gap or bool(self._stretch.ends_in_line and table.rule)
        count = len(table.lines)
        for row in table.rows(ends_at_a_cut=is_last and is_cut):
            self._keep_row(row, table)
        self.is_cut_short |= (is_open and self._tables_close) or len(table.lines) < count
        self._expects_rows = not table.bottom

    def _keep_row(self, row: PrintedRow, table: Table) -> None:
        name = self.sheet.metric_name(row.label, row.unit, self._section, self._title)
        is_framed = bool(table.rule or table.header)
        self.has_frames |= is_framed
        is_row = is_framed or row.is_in_cells or row.unit == "%" or is_label(row.label)
        if not (name and is_row):
            if not (row.is_in_cells and row.label and is_framed):
                return
            name = unmapped_name(self._section, row.label)
        elif "pct_of_peak" in name and row.unit != "%" and not is_framed:
            return  # a rate or a fraction under the label of a percentage
        elif table.top and not table.header:
            self._check_section(row.label)
        self._is_summary |= len(row.values) > 1
        if len(row.values) > 1 and name == DURATION and not self.sheet.duration_range:
            self.sheet.duration_range = row.values[0], row.values[1]
        self.sheet.add(name, row.unit, row.values[-1])

    def _check_section(self, label: str) -> None:
        """The old layout's tables all look alike, so only the labels show where one ends."""
        own = LABELS.get(section_id(self._section))
        is_anothers = own and label not in own and any(label in s for s in LABELS.values())
        if is_anothers and self._stretch.run:
            raise Broken(f"the row {code(label, 60)} is in the wrong section")

    def _end_message(self) -> None:
        message, self._message = " ".join(self._message), []
        unspaced = message.replace(" ", "")
        # Source Counters comes last, so its advice under another section follows a cut.
        is_elsewhere = self._stretch.run and section_id(self._section) in _BEFORE_SOURCE_COUNTERS
        if is_elsewhere and _ON_SOURCE_COUNTERS.search(unspaced):
            self.is_cut_short = True
            return
        self.sheet.add_message(message)
        if estimate := _ESTIMATE.search(message):
            named = (rule for phrase, rule in _RULES_BY_PHRASE.items() if phrase in unspaced)
            rule = next(named, section_id(self._section))
            self.sheet.advice.append(NcuAdvice(rule, float(estimate[2]), not estimate[1]))


def _wraps(above: str, rule: str) -> bool:
    """Whether `rule` is the rest of a rule in the line above."""
    return len(above) >= _NARROWEST_WINDOW and rule_spans(above) is not None and above != rule


def _is_a_header(lines: Sequence[str]) -> bool:
    """As opposed to the rows of the old layout, which also stand between two rules."""
    return bool(lines) and not (lines[0][-1].isdigit() or any(map(starts_with_label, lines)))


def _ranges(lines: Sequence[str]) -> Iterator[NvtxRange]:
    kind: Literal["push_pop", "start_end"] | None = None
    domain = ""
    for words in (" ".join(line.split()) for line in lines):
        if words.startswith(("NVTX Push/Pop", "NVTX Start/End", "== NVTX")):
            kind = "start_end" if "Start/End" in words else "push_pop"
        elif kind and (found := _RANGE.fullmatch(words)) and words != DEFAULT_DOMAIN:
            # A summary lists both kinds together, and puts a space after a start/end range's id.
            yield NvtxRange(found[2], "start_end" if found[1] else kind, domain)
        elif kind and not _RANGE_ATTRIBUTE.fullmatch(words):
            domain = "" if words == DEFAULT_DOMAIN else words
