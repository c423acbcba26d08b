"""What every language's parser gives."""

from dataclasses import dataclass
from typing import Literal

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
    expression: str | None = None  # the access, or the double literal
    index: tuple[Excerpt, ...] = ()  # where the variables of its index get their values
    declaration: Excerpt | None = None  # of what it accesses


def one_line(text: str) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= _LONGEST_EXCERPT else flat[: _LONGEST_EXCERPT - 1] + "…"
