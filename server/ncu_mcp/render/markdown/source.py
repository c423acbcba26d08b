"""`map_to_source` as Markdown."""

import textwrap
from collections.abc import Iterator

from ncu_mcp.account import measures
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.report import counters
from ncu_mcp.results.phrases import listed, percent
from ncu_mcp.results.source import (
    BlamedLine,
    Excerpt,
    MappedFile,
    Outline,
    Position,
    SassLine,
    SourceMap,
    Waiter,
)
from ncu_mcp.safe_text.quoting import block, code, shorten

# A line with less gets one row, unless it is the first.
_LEAST_DETAILED_SHARE = 0.05
_MOST_FILES = 5
_MOST_HOT_SASS = 40
_LEAST_UNPLACED = 0.01
_WASTEFUL = 1.1  # times the ideal
_OTHER_STALLS = {
    "no_instructions": "instructions to be fetched",
    "imc_miss": "a constant to be fetched",
    "wait": "an earlier instruction's result",
    "branch_resolving": "a branch",
    "not_selected": "their turn",
}
_QUEUES = ("lg_throttle", "mio_throttle", "tex_throttle", "math_pipe_throttle")
_WAITS = ("long_scoreboard", "short_scoreboard", "barrier", "membar", "gmma", "warpgroup_arrive")


def render_map_to_source(result: SourceMap) -> str:
    shown = len(result.lines)
    detailed = sum(
        not place or line.share >= _LEAST_DETAILED_SHARE or bool(line.sass)
        for place, line in enumerate(result.lines)
    )
    is_cut = False
    while True:
        reply = _reply(result, detailed, shown, is_cut)
        if len(reply.encode()) <= text.REPLY_BUDGET or not shown:
            return reply
        is_cut = True
        if detailed > 1 or (detailed and shown <= 10):
            detailed -= 1
        else:
            shown -= 1


def _reply(result: SourceMap, detailed: int, shown: int, is_cut: bool) -> str:
    rows = [f"{place}. {_headline(line)}" for place, line in enumerate(result.lines[:shown], 1)]
    left_out = result.lines_left_out + len(result.lines) - shown
    share_left_out = result.share_left_out + sum(line.share for line in result.lines[shown:])
    more = (
        f"The remaining {percent(share_left_out)} is on {text.count(left_out, 'more line')}."
        + " Raise `top` to list more." * (not is_cut)
    )
    definitions = [f"{_place(d.file, d.line)} {code(d.text)}" for d in result.definitions]
    return paragraphs(
        f"# {_title(result)}",
        " ".join(filter(None, (result.selection, *_summary(result)))),
        bullets(caveat.message for caveat in result.caveats),
        *(f"## {rows[i]}\n{_details(result.lines[i])}".rstrip() for i in range(detailed)),
        "\n".join(rows[detailed:]),
        more if left_out else None,
        'This reply was cut to fit. `format="json"` has every line in full.' if is_cut else None,
        _hot_sass(result.hot_sass),
        f"A kernel of this name is defined at:\n{bullets(definitions)}" if definitions else None,
        _files(result),
        text.next_capture(result.next_capture) if result.next_capture else None,
    )


def _title(result: SourceMap) -> str:
    subject = f"{code(result.kernel, 80)} (launch {result.launch})"
    if result.ranked_by and not result.total:
        return f"There is nothing to rank in {subject}"
    if not result.lines:
        return f"No source line can be named for {subject}"
    top = result.lines[0]
    return f"{_place(top.file, top.line)} ranks first in {subject}"


def _summary(result: SourceMap) -> Iterator[str]:
    if result.ranked_by is None:
        return
    by_time = result.ranked_by in (measures.TIME.label, measures.WORKING_TIME.label)
    what = "samples" if by_time else result.ranked_by
    is_estimated = result.formula == measures.ESTIMATED
    basis = f"({result.formula if is_estimated else code(result.formula)})"
    if not result.total:
        yield f"The kernel has no {what} {basis}."
    elif by_time:
        yield (
            f"Percentages are shares of the warps' time, from {result.total:,} samples. "
            "A wait is charged to the code that causes it."
        )
    else:
        yield f"Percentages are shares of the kernel's {result.total:,} {what} {basis}."
    if result.ranked_by == measures.WORKING_TIME.label:
        yield "Warps that wait by design, such as those that only copy tiles, are left out."
    if result.lines and (result.samples_without_line or 0) >= _LEAST_UNPLACED:
        yield f"{percent(result.samples_without_line or 0)} of the samples belong to no line."


def _headline(line: BlamedLine) -> str:
    shown = f": {code(line.text)}" if line.text else ""
    edited = ", since edited" if line.edited else ""
    return f"{_place(line.file, line.line)} ({percent(line.share)}{edited}){shown}"


def _details(line: BlamedLine) -> str:
    facts = [*_origin(line), *_waste(line), *_waits(line)]
    facts += _structure(line.structure) if line.structure else ()
    more_sass = f"{line.sass_left_out} instructions with smaller shares are left out."
    parts = [
        bullets(facts),
        _context(line) if line.context else None,
        _sass(line.sass) if line.sass else None,
        more_sass if line.sass_left_out else None,
    ]
    return "\n".join(filter(None, parts))


def _origin(line: BlamedLine) -> Iterator[str]:
    recorded = line.recorded_line or line.line
    if line.edited:
        yield (
            "This line has been edited or removed since the capture. What follows shows it as it "
            f"was profiled, at line {recorded}."
        )
    elif line.recorded_line:
        yield f"It was line {recorded} when it was profiled."
    if line.inlined_from:
        yield f"It includes code inlined from {_at(line.inlined_from, line)}."
    for site in line.call_sites:
        path = ", which is called from ".join(_at(position, line) for position in site.path)
        is_all = site.share >= 0.995
        lead = (
            "It is called from" if is_all else f"{percent(site.share)} of it comes from a call at"
        )
        yield f"{lead} {path}."


def _waste(line: BlamedLine) -> Iterator[str]:
    """Those of the line's own counters that show something to remove."""

    def own(counter: counters.Counter) -> int:
        return line.counters.get(counter.name_in(line.counters) or "", 0)

    moved, ideal = own(counters.SECTORS), own(counters.IDEAL_SECTORS)
    if moved > _WASTEFUL * ideal > 0:
        yield f"Its global accesses move {moved:,} sectors of 32 bytes, where {ideal:,} would do."
    taken, ideal = own(counters.WAVEFRONTS), own(counters.IDEAL_WAVEFRONTS)
    if taken > _WASTEFUL * ideal > 0:
        yield (
            f"Its shared-memory accesses take {taken:,} turns (wavefronts), where {ideal:,} would "
            "do without bank conflicts."
        )
    if local := own(counters.LOCAL_SECTORS):
        yield f"It moves {local:,} sectors of local memory, 32 bytes each."
    if divergent := own(counters.DIVERGENT):
        yield f"Its branches split a warp {text.count(divergent, 'time')}."


def _waits(line: BlamedLine) -> Iterator[str]:
    alike: dict[tuple[str, str, bool], list[Waiter]] = {}
    for waiter in line.waiters:
        alike.setdefault((waiter.stall, waiter.cause, waiter.guess), []).append(waiter)
    for (stall, cause, is_guess), waiters in alike.items():
        places = listed(_waiting_place(waiter, line) for waiter in waiters)
        share = percent(sum(waiter.share for waiter in waiters))
        yield (
            f"Warps wait {places}{',' * is_guess} {'probably ' * is_guess}{_awaited(stall, cause)} "
            f"({code(stall, 30)}, {share} of all samples)."
        )


def _waiting_place(waiter: Waiter, line: BlamedLine) -> str:
    if waiter.at is None:
        return "in code that has no line"
    is_here = waiter.at == Position(file=line.file, line=line.line)
    return "here" if is_here else f"at {_at(waiter.at, line)}"


def _awaited(stall: str, cause: str) -> str:
    if stall == "drain":
        return f"for this line's {cause} to finish before they exit"
    if stall in _QUEUES:
        return f"for room in a queue that this line's {cause} fills"
    if stall in _WAITS and cause != "instruction":
        return f"for this line's {cause}"
    return f"for {_OTHER_STALLS[stall]}" if stall in _OTHER_STALLS else "because of this line"


def _structure(outline: Outline) -> Iterator[str]:
    scopes = [f"in {_excerpt(outline.function)}"] if outline.function else []
    if outline.loops:
        scopes.append(f"inside {listed(map(_excerpt, outline.loops))}")
    if scopes:
        yield f"It is {', '.join(scopes)}."
    if outline.statement:
        yield f"Its work comes from the statement {_excerpt(outline.statement)}."
    if outline.expressions:
        index = (
            f" The index comes from {listed(map(_excerpt, outline.index))}."
            if outline.index
            else ""
        )
        yield f"Look at {listed(map(code, outline.expressions), 'or')}.{index}"
    if outline.declarations:
        yield f"The data is declared as {listed(map(_excerpt, outline.declarations))}."


def _context(line: BlamedLine) -> str:
    marked = (line.recorded_line or line.line) if line.edited else line.line
    body = textwrap.dedent("\n".join(near.text.expandtabs(4) for near in line.context))
    return block(
        "\n".join(
            f"{'>' if near.line == marked else ' '}{near.line:>4} {row}".rstrip()
            for near, row in zip(line.context, body.split("\n"), strict=True)
        )
    )


def _hot_sass(lines: list[SassLine]) -> str | None:
    if not lines:
        return None
    more = len(lines) - _MOST_HOT_SASS
    cut = f'\n{more} more are in `format="json"`.' if more > 0 else ""
    listing = _sass(lines[:_MOST_HOT_SASS])
    return f"These machine instructions (SASS) have the largest shares:\n{listing}{cut}"


def _sass(lines: list[SassLine]) -> str:
    rows = (f"{percent(s.share):>4} {s.offset:>7} {shorten(s.text or '?', 90)}" for s in lines)
    return block("\n".join(rows))


def _files(result: SourceMap) -> str | None:
    """A file that is as it was profiled needs no word."""
    files = [file for file in result.files if file.state != "same" or file.revisions]
    if not files:
        return None
    root = f" (`source_root` is {code(result.source_root)})" if result.source_root else ""
    more = len(files) - _MOST_FILES
    cut = [f'{more} more are in `format="json"`.'] if more > 0 else []
    return f"About the source files{root}:\n{bullets([*map(_file, files[:_MOST_FILES]), *cut])}"


def _file(file: MappedFile) -> str:
    is_found = file.state not in ("ambiguous", "not_found") or file.revisions
    candidates = (
        f" It could be {listed(map(code, file.candidates), 'or')}." if file.candidates else ""
    )
    return f"{code(file.file if is_found else file.recorded, 160)}: {file.note}{candidates}"


def _at(position: Position, beside: BlamedLine) -> str:
    is_same_file = position.file == beside.file
    return f"line {position.line}" if is_same_file else _place(position.file, position.line)


def _place(file: str, line: int) -> str:
    return code(f"{file if len(file) < 100 else '…' + file[-99:]}:{line}")


def _excerpt(excerpt: Excerpt) -> str:
    return f"{code(excerpt.text)} (line {excerpt.line})"
