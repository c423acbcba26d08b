"""Keep foreign text inert in Markdown: in replies, and in errors, which clients also render."""

import re
from pathlib import PureWindowsPath

# Control characters, and those that reorder or hide text.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def code(text: object, limit: int = 120) -> str:
    """An inline code span that no content can break out of."""
    flat = shorten(" ".join(_INVISIBLE.sub(" ", str(text)).split()), limit) or " "
    fence = _fence(flat, 1)
    padding = " " if "`" in flat else ""
    return f"{fence}{padding}{flat}{padding}{fence}"


def file_name(path: str) -> str:
    return PureWindowsPath(path).name  # it splits at / and \


def place(path: str, line: int) -> str:
    return code(f"{shorten(file_name(path), 60)}:{line}")


def block(text: str, language: str = "") -> str:
    """A fenced block that no content can break out of."""
    clean = _INVISIBLE.sub(" ", text.replace("\r\n", "\n"))
    fence = _fence(clean, 3)
    return f"{fence}{language}\n{clean}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest + 1)
