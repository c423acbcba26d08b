"""`ncu`'s terminal output. A launch is read as printed, up to a visible cut, or is left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import UNNAMED_KERNEL
from ncu_mcp.report.readers.limits import check_launch_count
from ncu_mcp.report.readers.text.console_launch import PrintedLaunch
from ncu_mcp.report.readers.text.console_page import Stretch, has_a_closed_table, stretches
from ncu_mcp.report.readers.text.console_rows import starts_with_label
from ncu_mcp.report.readers.text.console_table import Broken, SideBySide
from ncu_mcp.report.readers.text.figures import figures_agree
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.sheet import FROM_ADVICE, Sheet
from ncu_mcp.report.readers.text.signatures import function_name
from ncu_mcp.report.readers.text.values import read_sheets
from ncu_mcp.safe_text.quoting import code

_FRAME = re.compile(r"Section: |Metric Name\s")
# Rows with nothing around them. A program can print a duration or a block size, but hardly these.
_NCUS_OWN_ROW = re.compile(
    r"[a-z0-9]__[a-z]|Duration\W++[mun]?s(?:econd)?\W++[0-9]"
    r"|(?i:Throughput|Occupancy|Hit Rate|Busy|SOL \w+|Memory|SM)\W.{0,120}%"
)
_ANOTHER_RESULT = re.compile(r"Total Time|==(?i:ERROR)==")
_PROFILED = re.compile(r"==PROF== Profiling .*100% - [0-9]+ pass")
_FORMATS = ("raw-text", "details-text", "summary-text")  # each has all that the one before has
_LOSSES_NAMED = 3


class _Found(Struct):
    sheet: Sheet
    stretch: Stretch
    format: str = "raw-text"
    fault: str | None = None  # why none of it can be trusted
    is_cut_short: bool = False
    has_frames: bool = False

    @property
    def is_bare(self) -> bool:
        return not self.stretch.heading and self.format == "raw-text"

    @property
    def name(self) -> str:
        kernel = code(function_name(self.sheet.signature), 60)
        return f"launch of {kernel}" if self.stretch.heading else "launch with no heading"


def read_console(lines: Sequence[str]) -> TextReader | None:
    found = _without_preface(list(_launches(lines)))
    _compare_layouts(found)
    _compare_figures(found)
    kept = _own_launches([one for one in found if one.sheet.names and not one.fault])
    if all(one.is_bare for one in found) and any(map(_ANOTHER_RESULT.search, lines)):
        return None
    faulty = [one for one in found if one.fault]
    if faulty and (not kept or _is_mixed(found)):
        raise NcuMcpError(
            f"In a {faulty[0].name}, {faulty[0].fault}. The text may be cut, wrapped or mixed with "
            "other output.",
            "Give the .ncu-rep, or save ncu's output with `--log-file` and give that file's path.",
        )
    if not kept:
        return None
    format = max((one.format for one in kept), key=_FORMATS.index)
    losses = list(dict.fromkeys(_losses(found, kept)))
    reader = read_sheets([one.sheet for one in kept], format, is_cut=bool(losses))
    if not losses and format != "summary-text" and (profiled := _profiled(lines)) > len(kept):
        losses = [
            f"ncu profiled {profiled} launches, but this text has the results of {len(kept)}. If "
            "its middle was cut out, the launch at the cut may hold another's values."
        ]
    more = " More was lost further on." if len(losses) > _LOSSES_NAMED else ""
    return reader.with_losses(" ".join(losses[:_LOSSES_NAMED]) + more) if losses else reader


def _launches(lines: Sequence[str]) -> Iterator[_Found]:
    # People who trim a paste drop the closing rules, so one is missed only where others remain.
    tables_close, count = has_a_closed_table(lines), 0
    for stretch in stretches(lines):
        for one in _read(stretch, tables_close):
            check_launch_count(count := count + bool(one.sheet.names))
            yield one
        stretch.lines = []


def _read(stretch: Stretch, tables_close: bool) -> Iterator[_Found]:
    nothing = Sheet(signature=UNNAMED_KERNEL)
    if not (stretch.heading or _is_ncus(stretch.lines)):
        yield from [_Found(nothing, stretch)] if stretch.starts_at_gap else []
        return
    launch = PrintedLaunch(stretch, tables_close=tables_close)
    try:
        launch.read()
    except Broken as broken:
        if isinstance(broken, SideBySide) and not (stretch.run or stretch.starts_at_gap):
            raise NcuMcpError(
                f"This table seems to set launches side by side: {broken}.",
                "Give each column of values as a table of its own, with the names and units, or "
                "give the reports. compare_reports takes two of either.",
            ) from None
        # Text after a gap starts anywhere, so its faults say nothing of the rest.
        fault = None if stretch.starts_at_gap else str(broken)
        yield _Found(
            replace(nothing, signature=launch.sheet.signature), stretch, launch.format, fault
        )
        return
    whole = _Found(
        launch.sheet, stretch, launch.format, None, launch.is_cut_short, launch.has_frames
    )
    for sheet in _repeats(whole.sheet) if whole.is_bare else [whole.sheet]:
        yield replace(whole, sheet=sheet, fault=sheet.contradiction())


def _is_ncus(lines: Sequence[str]) -> bool:
    if any(map(_FRAME.search, lines)):
        return True
    rows = (line for line in lines if _NCUS_OWN_ROW.search(line))
    return any(map(starts_with_label, rows))


def _repeats(sheet: Sheet) -> Iterator[Sheet]:
    """Bare rows, as `grep` leaves them, start the next launch where they start over."""
    starts = [i for i, name in enumerate(sheet.names) if name == sheet.names[0]] or [0]
    for start, end in pairwise([*starts, len(sheet.names)]):
        own = slice(start, end)
        yield replace(sheet, names=sheet.names[own], units=sheet.units[own], texts=sheet.texts[own])


def _without_preface(found: list[_Found]) -> list[_Found]:
    """Before the first heading is the program's output, or the end of a launch (as from `tail`)."""
    start = next((i for i, one in enumerate(found) if one.stretch.heading), 0)
    preface = [
        replace(one, fault=None, sheet=Sheet(signature=UNNAMED_KERNEL))
        if one.fault and not one.stretch.run
        else one
        for one in found[:start]
        if one.stretch.run == found[start].stretch.run or not one.is_bare
    ]
    return preface + found[start:]


def _compare_layouts(found: Sequence[_Found]) -> None:
    """One run prints the same metrics for every launch on one kind of GPU."""
    runs = defaultdict(list)
    for one in found:
        if one.stretch.run and one.stretch.heading and one.sheet.names and not one.fault:
            runs[one.stretch.run, one.sheet.capability].append(one)
    for launches in runs.values():
        fullest = max((_layout(one.sheet) for one in launches), key=len)
        for one in launches:
            has = [kept for kept, _ in groupby(fullest, key=set(one.sheet.names).__contains__)]
            # A launch whose replay failed lacks metrics here and there on the raw page.
            if all(has) or (one.format == "raw-text" and one.has_frames and has.count(False) > 1):
                continue
            one.is_cut_short = True
            if has != [True, False] and not one.stretch.ends_at_gap:
                one.fault = "rows that the other launches have are missing from its middle"


def _compare_figures(found: Sequence[_Found]) -> None:
    """People also type examples, so a figure is faulted only where others show ncu's exactness."""
    whole = [one for one in found if not one.fault and one.format != "summary-text"]
    verdicts = [figures_agree(one.sheet) for one in whole]
    tally = Counter(verdict for own in verdicts for verdict in own.items())
    for one, own in zip(whole, verdicts, strict=True):
        repeats_a_figure = len(set(one.sheet.names)) < len(one.sheet.names)
        is_exact = repeats_a_figure or any(own.values())
        for fault, holds in own.items():
            if not holds and (is_exact or tally[fault, True] >= tally[fault, False]):
                one.fault = fault


def _profiled(lines: Sequence[str]) -> int:
    """How many launches ncu announced. If it wrote a report, it needn't have printed them."""
    own = [line for line in lines if "==PROF== " in line]
    wrote_a_report = any("==PROF== Report: " in line for line in own)
    return 0 if wrote_a_report else sum(bool(_PROFILED.search(line)) for line in own)


def _layout(sheet: Sheet) -> list[str]:
    return [name for name in dict.fromkeys(sheet.names) if name not in FROM_ADVICE]


def _own_launches(found: Sequence[_Found]) -> list[_Found]:
    """Text without a heading is a launch of its own only if it starts as the others do."""
    model = next((one for one in found if one.stretch.heading), found[0]) if found else None
    return [
        one
        for one in found
        if one is model
        or one.stretch.heading
        or (model and not one.stretch.run and one.sheet.names[0] == model.sheet.names[0])
    ]


def _is_mixed(found: Sequence[_Found]) -> bool:
    """One fault is one cut. With more, text may have moved between launches that look whole."""
    unexplained = [
        one
        for one in found
        if one.fault
        or (
            one.stretch.heading
            and not one.stretch.ends_at_gap
            and (one.is_cut_short or not one.sheet.names)
        )
    ]
    return len(unexplained) > 1 or max(one.stretch.run for one in found) > 1


def _losses(found: Sequence[_Found], kept: Sequence[_Found]) -> Iterator[str]:
    numbers = {id(one): index for index, one in enumerate(kept)}
    for one in found:
        number, stretch = numbers.get(id(one)), one.stretch
        if number is not None:
            if stretch.starts_at_gap:
                yield f"The start of launch {number} was cut out."
            if stretch.ends_at_gap:
                yield f"Launch {number} was read only up to where text was cut out."
            elif one.is_cut_short:
                yield f"Launch {number} is cut short."
        elif one.fault or stretch.heading:
            yield f"A {one.name} was left out, because {one.fault or 'it has no metrics'}."
        elif one.sheet.names or not one.is_bare:
            yield "Results without a kernel's heading were left out."
        elif stretch.starts_at_gap:
            yield "Whole launches may have been cut out."
