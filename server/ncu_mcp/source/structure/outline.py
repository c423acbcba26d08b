"""What every language's parser shares."""

from typing import Literal

from msgspec import Struct

MOST_EXPRESSIONS = 4
MOST_INDEX_LINES = 4
_LONGEST_EXCERPT = 120

Subject = Literal["global", "shared", "local", "double"]


class Focus(Struct, frozen=True):
    """What to look for on a line: a kind of memory or of number, and a load or a store."""

    subject: Subject | None = None
    is_store: bool = False


def one_line(text: str) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= _LONGEST_EXCERPT else flat[: _LONGEST_EXCERPT - 1] + "…"
