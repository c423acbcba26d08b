"""Find a kernel again in a file that has changed, when the report has no copy to diff."""

from msgspec import Struct

from ncu_mcp.report.model import KernelCode
from ncu_mcp.source.checkout import language_of
from ncu_mcp.source.definition import defining_lines, without_comments


class Anchor(Struct, frozen=True):
    """The recorded lines that can be found again, and how far they have moved."""

    lines: range
    shift: int


def find_anchor(
    code: KernelCode, kernel: str, recorded: str, current: tuple[str, ...]
) -> Anchor | None:
    """A kernel's first instruction is filed under its name, and its last line is its end.

    A definition of that name and that length is very likely the same code.
    """
    outermost = [instruction.frames[-1] for instruction in code.instructions if instruction.frames]
    if not outermost or outermost[0].file != recorded:
        return None
    first = outermost[0].line
    last = max(frame.line for frame in outermost if frame.file == recorded)
    language = language_of(recorded)
    text = "\n".join(current)
    measure = _indented_length if language == "python" else _braced_length
    lines = (text if language == "python" else without_comments(text)).split("\n")
    starts = [
        start
        for start in defining_lines(text, language, kernel)
        if measure(lines[start - 1 :]) == last - first
    ]
    if first in starts:
        return Anchor(range(1, last + 1), 0)  # so whatever comes before it hasn't moved either
    return Anchor(range(first, last + 1), starts[0] - first) if len(starts) == 1 else None


def _braced_length(lines: list[str]) -> int | None:
    depth = 0
    for offset, line in enumerate(lines):
        depth += line.count("{") - line.count("}")
        if not depth and "}" in line:
            return offset
    return None


def _indented_length(lines: list[str]) -> int:
    margin = len(lines[0]) - len(lines[0].lstrip())
    length = 0
    for offset, line in enumerate(lines[1:], 1):
        if not (statement := line.strip()) or statement.startswith("#"):
            continue
        if len(line) - len(line.lstrip()) <= margin and not statement.startswith(")"):
            break
        length = offset
    return length
