"""Markdown building blocks. Whatever comes from a report or a user goes through `quoting`."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from ncu_mcp.results import phrases
from ncu_mcp.results.base import Caveat, Evidence, NextCapture
from ncu_mcp.results.phrases import factor as factor
from ncu_mcp.safe_text.quoting import block, code
from ncu_mcp.safe_text.quoting import file_name as file_name

REPLY_BUDGET = 8000  # bytes; editors move a longer reply to a file

_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))
_COUNTED = ("sector", "request", "byte", "cycle", "block", "warp", "thread", "SM")
_LONGEST_COMMAND = 1500
# `ncu` labels some sector counts "byte", wavefronts "sectors" and samples "branches". It gives
# stall ratios, which are warps for each instruction, as "inst".
_MISLABELLED = ("memory_l", "derived__memory_l", "smsp__pcsamp_warps_")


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


def first_that_fits(versions: Iterable[str], budget: int = REPLY_BUDGET) -> str:
    """Take the first of ever shorter versions that is within `budget` bytes, or the last."""
    markdown = ""
    for markdown in versions:
        if len(markdown.encode()) <= budget:
            break
    return markdown


def fewer(rows: int) -> Iterator[int]:
    """Row counts to try, from all of them down to none."""
    yield rows
    while rows:
        rows = rows * 3 // 4
        yield rows


def count(amount: int, singular: str, plural: str | None = None) -> str:
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"


def number(value: float) -> str:
    """Whole numbers in full, others to four significant digits."""
    if value == int(value) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def with_prefix(value: float, unit: str) -> str:
    size, prefix = next((pair for pair in _PREFIXES if value >= pair[0]), _PREFIXES[-1])
    return f"{number(float(f'{value / size:.3g}'))} {prefix}{unit}"


def duration(nanoseconds: float | None) -> str:
    """A measured one, which has a digit more than an estimate."""
    return "not measured" if nanoseconds is None else phrases.duration(nanoseconds, digits=4)


def shape(dimensions: Sequence[int]) -> str:
    """Such as 16x16, without trailing ones."""
    return "x".join(map(str, dimensions)).removesuffix("x1").removesuffix("x1")


def launch_shape(grid: Sequence[int] | None, block: Sequence[int] | None) -> str:
    return f"{shape(grid)} / {shape(block)}" if grid and block else "-"


def quantity(value: float, unit: str) -> str:
    if unit == "ns":
        return duration(value)
    plain_unit = re.sub(r"[^\w/%]", "", unit)
    plain_unit += "s" * (plain_unit in _COUNTED and value != 1)
    return number(value) + (plain_unit if plain_unit in ("", "%", "x") else f" {plain_unit}")


def metric_value(metric: str, value: float, unit: str) -> str:
    is_mislabelled = metric.startswith(_MISLABELLED) or metric.endswith("_per_issue_active.ratio")
    return quantity(value, "" if is_mislabelled else unit)


def cite(evidence: Evidence) -> str:
    value = metric_value(evidence.metric, evidence.value, evidence.unit)
    return f"{code(evidence.metric, 160)} = {value}"


def caveat(note: Caveat) -> str:
    return f"`{note.id}`: {note.message}"


def next_capture(capture: NextCapture) -> str:
    if len(shlex.join(capture.argv).encode()) > _LONGEST_COMMAND:
        return f'{capture.reason} The command is too long to show: see `format="json"`.'
    arguments = {name: value for name, value in capture.arguments.items() if name != "command"}
    return (
        f"{capture.reason} Call `collect_profile` with your command and "
        f"{code(json.dumps(arguments), _LONGEST_COMMAND)}, or run:\n{command(capture.argv)}"
    )


def kernel_title(kernel: str, functor: str | None, limit: int = 80) -> str:
    return f"{code(functor, limit)} in {code(kernel, limit)}" if functor else code(kernel, limit)
