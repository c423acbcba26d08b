"""Take off what surrounds a tool's output, so that every reader gets the lines as printed."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.text.prefixes import strip_prefixes

# Stands for a line that says that text was cut out here. The lines beside it may be parts.
GAP = "\0"

_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_CUT_WORDS = ("truncat", "omit", "elid", "skip", "hidden", "snip", "clip", "remov", "cut", "more")
_CUT = r"\b(?:truncated|omitted|elided|skipped|hidden|snip(?:ped)?|clipped|removed|cut)\b"
_TEXT = r"\b(?:lines?|rows|char(?:acter)?s|tokens|bytes|output|content|response)\b"
_SAYS_CUT = re.compile(
    rf"{_TEXT}[\w ]{{1,20}}{_CUT}|{_CUT}[\w, ]{{1,20}}{_TEXT}|(?:[\[<(…]|\.\.\.) ?{_CUT}"
    rf"|[0-9] more {_TEXT}|^\W*+{_CUT}\W*$"
)
# Not the dots of ncu's progress, as in "....50%".
_ELLIPSIS = re.compile(r"\s*+[\[<(]? ?(?:\.{3,}+(?![0-9])|…|⋮)")


def unwrap(text: str) -> list[str]:
    text = text.lstrip("\ufeff")
    if re.match(r"\s*\{", text) and '"cell_type"' in text:
        text = _notebook_output(text)
    elif _is_json(text):
        raise NcuMcpError(
            "This is JSON, which ncu doesn't write, so the units of its values are unknown.",
            "Give the .ncu-rep or the CSV that it was made from.",
        )
    text = text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    text = _TERMINAL_CODE.sub("", text).replace("\0", "").replace("\r\n", "\n")
    text = text.replace("\u00a0", " ")  # web pages keep alignment with these
    # A lone CR ends a line only on old Macs. Elsewhere it is in a progress bar or a quoted cell.
    lines = text.replace("\r", " " if "\n" in text else "\n").split("\n")
    streams = strip_prefixes(lines, is_shared=_marks_a_cut)
    return [GAP if _marks_a_cut(line) else line for stream in streams for line in stream]


def touches_gap(lines: Sequence[str], position: int) -> bool:
    """Whether this line may be only a part of one. Shells put an empty line around their mark."""
    return GAP in lines[max(position - 2, 0) : position + 3] and any(
        next((line for line in side if line.strip()), "") == GAP
        for side in (
            lines[position + 1 : position + 3],
            lines[max(position - 2, 0) : position][::-1],
        )
    )


def _marks_a_cut(line: str) -> bool:
    if _ELLIPSIS.match(line):
        return True
    lowered = line.lower()
    for word in _CUT_WORDS:  # far quicker than the pattern
        if word in lowered:
            return bool(_SAYS_CUT.search(lowered))
    return False


def _is_json(text: str) -> bool:
    """As a whole, since a program can log in JSON around ncu's results."""
    try:
        return bool(_JSON_START.match(text) and json.loads(text))
    except (ValueError, RecursionError):
        return False


def _notebook_output(text: str) -> str:
    try:
        return "\n".join(part for cell in json.loads(text)["cells"] for part in _outputs(cell))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NcuMcpError(
            "This notebook is cut short or damaged.", "Save it again, or paste the cell's output."
        ) from None


def _outputs(cell: Any) -> Iterator[str]:
    """A stream is saved in pieces, which can end in the middle of a line."""
    outputs = sorted(cell.get("outputs", ()), key=lambda output: output.get("name", ""))
    for stream, pieces in groupby(outputs, key=lambda output: output.get("name")):
        texts = (
            piece.get("text") or piece.get("data", {}).get("text/plain", "") for piece in pieces
        )
        yield ("" if stream else "\n").join(map("".join, texts))
