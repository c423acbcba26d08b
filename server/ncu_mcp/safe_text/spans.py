"""Parts of a text to hide. All are found in the whole text, so hiding one can't mask another."""

import re
from collections.abc import Iterable, Iterator

HIDDEN = "<hidden>"

Span = tuple[int, int]


def spans_of(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    """Of the group called `it`, if the pattern has one."""
    group = pattern.groupindex.get("it", 0)
    return (found.span(group) for found in pattern.finditer(text))


def hide(text: str, *spans: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in sorted(span for some in spans for span in some):
        if start > position or not parts:
            parts += text[position:start], HIDDEN
        position = max(position, end)
    return "".join(parts) + text[position:]
