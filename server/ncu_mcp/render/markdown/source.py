"""`map_to_source` as Markdown."""

import textwrap
from collections.abc import Iterator

from ncu_mcp.account import counters
from ncu_mcp.quoting import block, code, shorten
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, number, paragraphs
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

# A line with less gets one row, unless it is the first.
_LEAST_DETAILED_SHARE = 0.05
_MOST_FILES = 5
_MOST_HOT_SASS = 40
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
    more = f"{left_out} more line{'s' * (left_out > 1)}, with {_percent(share_left_out)} in all" + (
        "." if is_cut else ": raise `top`."
    )
    definitions = [f"{_place(d.file, d.line)} {code(d.text)}" for d in result.definitions]
    return paragraphs(
        f"## Source of {code(result.kernel, 80)}, launch {result.launch}",
        result.selection,
        _summary(result),
        bullets(caveat.message for caveat in result.caveats),
        *(f"### {rows[i]}\n{_details(result.lines[i])}" for i in range(detailed)),
        "\n".join(rows[detailed:]),
        more if left_out else None,
        'Cut to fit; `format="json"` has every line in full.' if is_cut else None,
        _hot_sass(result.hot_sass),
        f"Defined, going by its name, at:\n{bullets(definitions)}" if definitions else None,
        _files(result),
        text.next_capture(result.next_capture) if result.next_capture else None,
    )


def _summary(result: SourceMap) -> str | None:
    if result.ranked_by is None:
        return None
    if not result.total:
        return f"No instruction has any {result.ranked_by} ({code(result.formula)})."
    summary = f"Ranked by {result.ranked_by} ({code(result.formula)}): {result.total:,} in all."
    if result.samples_without_line is None or not result.lines:
        return summary
    return f"{summary} {_percent(result.samples_without_line)} of the samples have no line."


def _headline(line: BlamedLine) -> str:
    shown = f" {code(line.text)}" if line.text else ""
    edited = " (since edited)" if line.edited else ""
    return f"{_place(line.file, line.line)}, {_percent(line.share)}{edited}{shown}"


def _details(line: BlamedLine) -> str:
    facts = [*_origin(line), *(_wait(waiter, line) for waiter in line.waiters)]
    facts += _structure(line.structure) if line.structure else ()
    own = [
        f"{counter.label} {number(line.counters[name])}"
        for counter in counters.SHOWN
        if (name := counter.name_in(line.counters))
    ]
    if own:
        facts.append(f"Its own counters: {', '.join(own)}.")
    more_sass = f"{line.sass_left_out} lighter instructions are left out."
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
        yield f"Edited or removed since. What follows is as it was profiled, at line {recorded}."
    elif line.recorded_line:
        yield f"Line {recorded} when profiled."
    if line.inlined_from:
        yield f"Includes code inlined from {_at(line.inlined_from, line)}."
    for site in line.call_sites:
        path = ", from ".join(_at(position, line) for position in site.path)
        part = f" ({_percent(site.share)} of it)" if site.share < 0.995 else ""
        yield f"Called from {path}{part}."


def _wait(waiter: Waiter, line: BlamedLine) -> str:
    is_here = waiter.at == Position(file=line.file, line=line.line)
    who = "it" if is_here else _at(waiter.at, line) if waiter.at else "code with no line"
    cause = f"{waiter.cause} on line {line.line}"
    if waiter.stall == "drain":
        event = f"the exit waits for the {cause} to finish"
    elif waiter.stall in _QUEUES:
        event = f"{who} waits for a queue that the {cause} fills"
    elif waiter.stall in _WAITS and waiter.cause != "instruction":
        event = f"{who} waits for " + (f"its own {waiter.cause}" if is_here else f"the {cause}")
    else:
        event = f"{who} stalls" + ("" if is_here else f" on line {line.line}")
    sentence = f"Guess: {event}" if waiter.guess else event[0].upper() + event[1:]
    return f"{sentence} ({code(waiter.stall, 30)}, {_percent(waiter.share)} of samples)."


def _structure(outline: Outline) -> Iterator[str]:
    if scopes := [*filter(None, [outline.function]), *outline.loops]:
        yield f"In {' > '.join(map(_excerpt, scopes))}."
    if outline.statement:
        yield f"From the statement {_excerpt(outline.statement)}."
    if outline.expressions:
        index = f", with {', '.join(map(_excerpt, outline.index))}" if outline.index else ""
        yield f"Look at {' or '.join(map(code, outline.expressions))}{index}."
    if outline.declarations:
        yield f"Declared as {', '.join(map(_excerpt, outline.declarations))}."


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
    return f"The instructions most to blame:\n{_sass(lines[:_MOST_HOT_SASS])}{cut}"


def _sass(lines: list[SassLine]) -> str:
    rows = (f"{_percent(s.share):>4} {s.offset:>7} {shorten(s.text or '?', 90)}" for s in lines)
    return block("\n".join(rows))


def _files(result: SourceMap) -> str | None:
    if not result.files:
        return None
    root = f" (`source_root` is {code(result.source_root)})" if result.source_root else ""
    more = len(result.files) - _MOST_FILES
    cut = [f'{more} more are in `format="json"`.'] if more > 0 else []
    return f"Files{root}:\n{bullets([*map(_file, result.files[:_MOST_FILES]), *cut])}"


def _file(file: MappedFile) -> str:
    is_found = file.state not in ("ambiguous", "not_found") or file.revisions
    candidates = f" Candidates: {', '.join(map(code, file.candidates))}." if file.candidates else ""
    return f"{code(file.file if is_found else file.recorded, 160)}: {file.note}{candidates}"


def _at(position: Position, beside: BlamedLine) -> str:
    is_same_file = position.file == beside.file
    return f"line {position.line}" if is_same_file else _place(position.file, position.line)


def _place(file: str, line: int) -> str:
    return code(f"{file if len(file) < 100 else '…' + file[-99:]}:{line}")


def _excerpt(excerpt: Excerpt) -> str:
    return f"{code(excerpt.text)} (line {excerpt.line})"


def _percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"
