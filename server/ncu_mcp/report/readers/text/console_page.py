"""Divide terminal output into the stretches of text that belong to one launch each."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, takewhile

from msgspec import Struct

from ncu_mcp.report.model import UNNAMED_KERNEL
from ncu_mcp.report.readers.text.console_rows import rule_spans
from ncu_mcp.report.readers.text.sheet import Sheet, capability, dimensions
from ncu_mcp.report.readers.text.unwrap import GAP

_ATTRIBUTE = re.compile(
    r"(Context|Green Context|Stream|Device|CC|Invocations|Block Size|Grid Size) "
    r"(\S(?:[^,]|,[0-9]){0,80})"
    r"|([0-9][0-9., ]{0,14}) invocations?|[0-9]{4}-\w{2,4}-[0-9]{2} [0-9:]{8}"
)
_SHAPE = re.compile(r" ?(\([0-9, ]{5,40}\))x(\([0-9, ]{5,40}\))$")
_PROCESS = re.compile(r"\[[0-9]+\] [^@]*@(\S*)")
_DEVICE = re.compile(r"Device [0-9]+(?:, CC \S+)?")
_BODY_START = re.compile(r"\s*+(?:Section: |Metric Name\s|NVTX |\w+ Call Stack|-{70} |\0)")
_OPENS_A_TABLE = re.compile(r"Section: |Metric Name\s|, Context ")
_NO_NAME = re.compile(r"\s*+(?:[,(*&0-9]|x\(|(?:Context|Stream|Device|CC) )(?!anonymous)")
_ENDS_WITH_CAPABILITY = re.compile(r", CC [0-9]+\.[0-9]\s*$")
# Not the dots of C++ (`Ts...>`), nor those that end a name that someone shortened.
_DOTS_IN_TEXT = re.compile(r"\S\s*+(?:\.{3}|…)(?![.)>,])\s*+\S")
_DOTS_IN_NAME = re.compile(r"(?:\.{3}|…)\w")
_PART_OF_A_HEADING = re.compile(r"[0-9]\)x\([0-9]|, Context [0-9]|, [0-9]{4}-\w{3}-[0-9]{2} ")
_NVTX_STATE = "== NVTX State =="
_MOST_HEADING_LINES = 200
_MOST_STATE_LINES = 500


class Stretch(Struct, kw_only=True):
    heading: Sheet | None = None
    run: int = 0  # how many process lines precede it. With none, someone chose what to paste
    host: str = ""
    state: Sequence[str] = ()  # the NVTX ranges that a summary lists before its kernels
    lines: list[str] = []
    starts_at_gap: bool = False
    ends_at_gap: bool = False
    ends_in_line: bool = False  # nothing shows that its last line is whole


def stretches(lines: Sequence[str]) -> Iterator[Stretch]:
    own, first_section = Stretch(), None
    is_indented = any(line.startswith("  ") for line in lines)
    for line, below in pairwise(chain(_with_whole_headings(lines), [""])):
        words = " ".join(line.split())
        if not words or (words.startswith("==") and words != _NVTX_STATE):
            continue
        process, heading = _PROCESS.fullmatch(words), _heading(words)
        # A program's own output is seldom indented as deeply as ncu's tables and advice.
        is_in_page = line.startswith("    ") or (line.startswith("  ") and below.startswith("    "))
        if own.run and is_in_page and _is_spliced(words, heading, first_section):
            words, heading = GAP, None
        # Tables that were picked for pasting often come without their headings.
        starts_again = words == first_section and not own.run and "Roofline" not in words
        is_divider = words in (GAP, _NVTX_STATE) or _DEVICE.fullmatch(words)
        if not (process or heading or starts_again or is_divider):
            first_section = first_section or (words if words.startswith("Section: ") else None)
            own.lines.append(line)
            continue
        # ncu indents a heading. Right after a cut, one that isn't indented has lost its start.
        is_at_edge = not own.lines and is_indented and not line.startswith("  ")
        if is_at_edge and (own.starts_at_gap or _lacks_start(words)):
            heading = None
        state = own.lines[:_MOST_STATE_LINES] if own.lines[:1] == [_NVTX_STATE] else own.state
        own.ends_at_gap = own.ends_in_line = words == GAP
        yield own
        own = Stretch(
            heading=heading,
            run=own.run + bool(process),
            host=process[1] if process else own.host,
            state=state,
            lines=[words] if starts_again or words == _NVTX_STATE else [],
            starts_at_gap=words == GAP or (own.starts_at_gap and not (process or heading)),
        )
        first_section = words if starts_again else None
    own.ends_in_line = bool(lines[-1].strip())
    yield own


def _is_spliced(words: str, heading: Sheet | None, first_section: str | None) -> bool:
    """Whether a cut joined two lines into this one. Call stacks and ranges can hold any text."""
    if heading:
        return bool(_DOTS_IN_NAME.search(heading.signature))
    return bool(first_section and (_DOTS_IN_TEXT.search(words) or _PART_OF_A_HEADING.search(words)))


def has_a_closed_table(lines: Sequence[str]) -> bool:
    """Whether some rule follows rows, as opposed to a title or a header."""
    rules = (i for i, line in enumerate(lines) if len(rule_spans(line) or ()) > 2)
    return any(
        not any(_OPENS_A_TABLE.search(line) for line in lines[above + 1 : below])
        for above, below in pairwise(rules)
    )


def _with_whole_headings(lines: Sequence[str]) -> Iterator[str]:
    """A heading is the longest line of a page, so it is the first to be wrapped."""
    widest, done = max(map(len, lines)), 0
    for end in (i for i, line in enumerate(lines) if _BODY_START.match(line)):
        while end > done and not lines[end - 1].strip():
            end -= 1
        start = _heading_start(lines, range(max(done, end - _MOST_HEADING_LINES), end))
        whole = _rejoin(lines[start:end], widest) if end - start > 1 else None
        yield from [*lines[done:start], whole] if whole else lines[done:end]
        done = end
    yield from lines[done:]


def _heading_start(lines: Sequence[str], span: range) -> int:
    """Where a heading that ends `span` would start."""
    paragraph = list(takewhile(lambda i: _is_text(lines[i]), reversed(span)))
    # ncu indents a heading, and wrapping doesn't indent the rest.
    start = next((i for i in paragraph if lines[i].startswith("  ")), span.stop - 1)
    while start - 1 in paragraph and (
        lines[start - 1].rstrip().endswith("\\") or _lacks_start(" ".join(lines[start : span.stop]))
    ):
        start -= 1
    return start


def _is_text(line: str) -> bool:
    words = line.strip()
    return words not in ("", GAP) and not _PROCESS.fullmatch(words) and rule_spans(line) is None


def _lacks_start(heading: str) -> bool:
    return heading.count(")") > heading.count("(") or bool(_NO_NAME.match(heading))


def _rejoin(parts: Sequence[str], widest: int) -> str | None:
    """The heading that `parts` make, unless the first is one and other output follows it."""
    if _ENDS_WITH_CAPABILITY.search(parts[0]) and _heading(" ".join(parts[0].split())):
        return None
    # A terminal wraps at its edge, even within a word. Mail and editors wrap at a space.
    joints = ("", " ") if all(len(part) >= widest - 1 for part in parts[:-1]) else (" ",)
    joined = (joint.join(part.removesuffix("\\") for part in parts) for joint in joints)
    names = {
        text: sheet.signature for text in joined if (sheet := _heading(" ".join(text.split())))
    }
    # With the wrong joint, the grid or the context is taken for a part of the name.
    return min(names, key=lambda text: len(names[text]), default=None)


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
