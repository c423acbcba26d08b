"""`--page source --csv`: a row per instruction, alone or grouped under its source line."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import (
    UNNAMED_KERNEL,
    Frame,
    Instance,
    Instruction,
    KernelCode,
    Launch,
    LaunchInfo,
    Metric,
    Report,
)
from ncu_mcp.report.readers.labels import metric_of
from ncu_mcp.report.readers.limits import check_launch_count
from ncu_mcp.report.readers.opcodes import NO_SASS, opcode_mix
from ncu_mcp.report.readers.text import csv_rows
from ncu_mcp.report.readers.text.numbers import Clue, Convention, settle, unreadable
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.signatures import function_name
from ncu_mcp.report.readers.text.spelling import respelt, words
from ncu_mcp.report.readers.text.unwrap import GAP
from ncu_mcp.safe_text.quoting import code

_ADDRESS = re.compile(r"(?:0x)?[0-9a-fA-F]{4,16}")
_LINE_NUMBER = re.compile(r"([1-9][0-9]{0,5})(?:[.,]0+)?")
_HEADER = re.compile(r"(?i)(?=.{0,33}address).{0,54}source")
_LONGEST_FILE = 50_000  # lines
_ABSENT = ("", "-", "n/a")
_NO_CHAIN = "A source-page CSV doesn't say which lines were inlined into which."
_UNITS = {"inst_executed": "inst", "thread_inst_": "inst", "_warps_": "warp", "_sectors_": "sector"}


class _Printed(Struct):
    sass: str
    frame: Frame | None
    cells: dict[str, str]


class _Listing(Struct):
    signature: str
    instructions: dict[int, _Printed] = {}
    sources: dict[str, dict[int, str]] = {}
    collected: set[str] = set()


def read_source_csv(lines: Sequence[str]) -> TextReader | None:
    headers = (line for line in lines if _HEADER.match(line))
    delimiter = next(filter(None, (csv_rows.delimiter_beside("Address", h) for h in headers)), None)
    listings = _listings(lines, delimiter) if delimiter else []
    if not listings:
        return None
    if GAP in lines[next(i for i, line in enumerate(lines) if _HEADER.match(line)) :]:
        raise NcuMcpError(
            "Rows were cut out of this source page, so its totals would be wrong.",
            "Give the path of the report or of the saved page.",
        )
    listings, losses = _kernels(listings)
    printed = [p for listing in listings for p in listing.instructions.values()]
    convention = settle(
        {text: None for p in printed for text in p.cells.values()},
        (Clue(t, is_whole="avg" not in name) for p in printed for name, t in p.cells.items()),
    )
    codes = [_code(listing, convention) for listing in listings]
    infos = tuple(
        LaunchInfo(index=i, kernel=function_name(listing.signature), signature=listing.signature)
        for i, listing in enumerate(listings)
    )
    report = Report(format="source-csv", launches=infos, losses=losses)
    return TextReader(
        report,
        lambda index: _launch(infos[index], codes[index]),
        codes,
        lambda index, names: _instances(codes[index], names),
    )


def _kernels(listings: list[_Listing]) -> tuple[list[_Listing], str | None]:
    """A separately compiled function is listed like a launch, but it returns and never exits."""
    opcodes: dict[str, set[str]] = defaultdict(set)
    for listing in listings:
        sass = " ".join(printed.sass for printed in listing.instructions.values())
        opcodes[listing.signature].update(re.findall(r"\b(?:RET|EXIT)\b", sass))
    called = [signature for signature, its in opcodes.items() if its == {"RET"}]
    if len(called) in (0, len(opcodes)):
        return listings, None
    return [listing for listing in listings if listing.signature not in called], (
        f"Functions such as {code(called[0], 80)} were left out, because this page doesn't say "
        "which launch called them."
    )


def _listings(lines: Sequence[str], delimiter: str) -> list[_Listing]:
    listings: list[_Listing] = []
    header: list[str] = []
    names: dict[int, str] = {}
    file, frame = "", None
    for number, (line, following) in enumerate(pairwise([*lines, ""]), 1):
        # A source line keeps the CR of its file, which an editor may have made a line break.
        if line.startswith('","'):
            continue
        line += following if following.startswith('","') else ""
        cells = csv_rows.split(line, delimiter)
        if len(cells) < 2:
            continue
        keys = [words(cell[:20]) for cell in cells[:4]]
        if keys[0] in ("file path", "file name"):
            file, frame = cells[1], None
        elif keys[0] in ("kernel name", "function name"):
            # The correlated view repeats the kernel's name for each file that it has code from.
            same = listings and listings[-1].signature == cells[1]
            if not (same and file and file not in listings[-1].sources):
                listings.append(_Listing(cells[1]))
                check_launch_count(len(listings))
            listings[-1].sources.setdefault(file, {})
        elif {"address", "source"} <= set(keys) and not cells[0].isdigit():
            header, names = keys, _counter_columns(cells)
            listings = listings or [_Listing(UNNAMED_KERNEL)]
            listings[-1].collected.update(names.values())
        elif header and header[0] == "line no" and (found := _LINE_NUMBER.fullmatch(cells[0])):
            frame = Frame(file, int(found[1]))
            listings[-1].sources.setdefault(file, {})[frame.line] = _source_text(line, cells)
        elif header and len(cells) > (at := header.index("address")):
            if not _ADDRESS.fullmatch(cells[at]):
                if len(cells) > max(names, default=at) and "0x" in cells[at]:
                    raise unreadable(cells[at], f"The address on line {number}")
                continue
            if len(cells) <= max(at + 1, *names, 0) or line.count('"') % 2:
                raise csv_rows.cut_short(number)
            values = {
                name: cells[i]
                for i, name in names.items()
                if cells[i] not in _ABSENT and cells[i] != "0"
            }
            printed = _Printed(cells[at + 1], frame, values)
            # An instruction can be listed under two lines, and must count once.
            listings[-1].instructions.setdefault(int(cells[at], 16), printed)
    return [listing for listing in listings if listing.instructions]


def _source_text(line: str, cells: list[str]) -> str:
    # `ncu` doesn't escape the quotes in source text.
    verbatim = re.match(r'"[0-9]+","(.*?)","-","-"', line)
    return verbatim[1].replace('""', '"').rstrip() if verbatim else cells[1]


def _counter_columns(header: Sequence[str]) -> dict[int, str]:
    found = {i: metric_of(_label(label), "SourceCounters", "") for i, label in enumerate(header)}
    return {position: name for position, name in found.items() if name}


def _label(heading: str) -> str:
    joined = words(heading).replace(" ", "_")
    is_a_stall = joined.startswith("stall_")
    return re.sub("_not_issued$", " (Not Issued)", joined) if is_a_stall else respelt(heading)


def _code(listing: _Listing, convention: Convention) -> KernelCode:
    instructions = []
    for pc, printed in sorted(listing.instructions.items()):
        counters: dict[str, float] = {}
        for name, text in printed.cells.items():
            value = convention.parse(text)
            if value is None:
                raise unreadable(text, f"{code(name, 120)} at {pc:#x}")
            if value:
                counters[name] = value
        sass = None if printed.sass in NO_SASS else printed.sass
        frames = (printed.frame,) if printed.frame else ()
        instructions.append(Instruction(pc, counters, sass, frames))
    # The page holds only the lines that have code. Blank lines keep the numbering.
    sources = {
        file: "\n".join(lines.get(number, "") for number in range(1, max(lines) + 1))
        for file, lines in listing.sources.items()
        if any(lines.values()) and max(lines) <= _LONGEST_FILE
    }
    has_lines = any(instruction.frames for instruction in instructions)
    return KernelCode(
        tuple(instructions), frozenset(listing.collected), sources, _NO_CHAIN if has_lines else None
    )


def _instances(code: KernelCode, names: Sequence[str]) -> dict[str, list[Instance]]:
    return {n: [Instance(i.pc, i.counters.get(n, 0)) for i in code.instructions] for n in names}


def _launch(info: LaunchInfo, code: KernelCode) -> Launch:
    totals: dict[str, float] = defaultdict(int)
    opcodes: Counter[str] = Counter()
    for instruction in code.instructions:
        for name, value in instruction.counters.items():
            totals[name] += value
        if opcode := re.match(r"(?:@!?\w+ +)?([A-Z][\w.]*)", instruction.sass or ""):
            opcodes[opcode[1]] += int(instruction.counters.get("inst_executed", 0))
    metrics = {
        name: Metric(name, totals[name], next((u for p, u in _UNITS.items() if p in name), ""))
        for name in sorted(code.collected)
    }
    return Launch(info, metrics, opcode_mix(opcodes))
