"""What every language's parser gives."""

from dataclasses import dataclass
from typing import Literal

MOST_EXPRESSIONS = 4
MOST_INDEX_LINES = 4
_LONGEST_EXCERPT = 120

Subject = Literal["global", "shared", "local", "double"]


@dataclass(frozen=True, slots=True)
class Focus:
    """What to look for on a line: a kind of memory or of number, and a load or a store."""

    subject: Subject | None = None
    is_store: bool = False


@dataclass(frozen=True, slots=True)
class Excerpt:
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Outline:
    function: Excerpt | None = None  # its name
    loops: tuple[Excerpt, ...] = ()  # outermost first
    statement: Excerpt | None = None  # where the work is written, if that is on an earlier line
    # Counters stop at the line, so every access on it that could be the one is listed.
    expressions: tuple[str, ...] = ()  # or its double literals
    index: tuple[Excerpt, ...] = ()  # where the variables in their indexes get their values
    declarations: tuple[Excerpt, ...] = ()  # of what they access


def one_line(text: str) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= _LONGEST_EXCERPT else flat[: _LONGEST_EXCERPT - 1] + "…"
