"""Markdown building blocks. Whatever comes from a report or a user goes through `code`."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence

from ncu_mcp.results.base import Evidence, NextCapture

REPLY_BUDGET = 8000  # bytes; editors move a longer reply to a file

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


def block(text: str, language: str = "") -> str:
    """A fenced block that no content can break out of."""
    clean = _INVISIBLE.sub(" ", text.replace("\r\n", "\n"))
    fence = _fence(clean, 3)
    return f"{fence}{language}\n{clean}\n{fence}"


def command(argv: Sequence[str]) -> str:
    return block(shlex.join(argv), "sh")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def number(value: float) -> str:
    """Whole numbers in full, others to four significant digits."""
    if value == int(value) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "not measured"
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= size:
            return f"{number(nanoseconds / size)} {unit}"
    return f"{number(nanoseconds)} ns"


def quantity(value: float, unit: str) -> str:
    if unit == "ns":
        return duration(value)
    plain_unit = re.sub(r"[^\w/%]", "", unit)
    return number(value) + (plain_unit if plain_unit in ("", "%") else f" {plain_unit}")


def cite(evidence: Evidence) -> str:
    return f"{code(evidence.metric)} = {quantity(evidence.value, evidence.unit)}"


def next_capture(capture: NextCapture) -> str:
    arguments = {name: value for name, value in capture.arguments.items() if name != "command"}
    return (
        f"{capture.reason} Call `collect_profile` with your command and "
        f"{code(json.dumps(arguments), 400)}, or run:\n{command(capture.argv)}"
    )


def _fence(text: str, shortest: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest + 1)
