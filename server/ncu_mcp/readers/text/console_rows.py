"""The rows of a table in terminal output: by the columns of its rule, or by words if mangled."""

import re
from dataclasses import dataclass
from itertools import pairwise

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.quoting import code
from ncu_mcp.readers.text.numbers import looks_numeric
from ncu_mcp.readers.text.units import is_unit

Spans = list[tuple[int, int]]

# Forums and word processors turn runs of hyphens into dashes.
_DASHES = re.compile(r"[-\u2013\u2014]+")
_RULE = re.compile(r"\s*[-\u2013\u2014][-\u2013\u2014\s]*")
_NOT_A_NUMBER = frozenset({"n/a", "nan", "-nan", "inf", "(!)"})


@dataclass(slots=True)
class PrintedRow:
    label: str
    unit: str
    values: list[str]
    is_aligned: bool


def rule_spans(line: str) -> Spans | None:
    """The columns of a line such as `----- --- ----`."""
    return [dashes.span() for dashes in _DASHES.finditer(line)] if _RULE.fullmatch(line) else None


def by_columns(line: str, spans: Spans, *, open_ended: bool = False) -> list[str] | None:
    """The cells, or None if `line` doesn't keep to the columns."""
    if line[: spans[0][0]].strip() or (not open_ended and line[spans[-1][1] :].strip()):
        return None
    if any(line[end:start].strip() for (_, end), (start, _) in pairwise(spans)):
        return None
    return [line[start:end].strip() for start, end in spans[:-1]] + [line[spans[-1][0] :].strip()]


def by_words(line: str, value_count: int) -> PrintedRow | None:
    """Read `label [unit] value...` from the right, for a paste that lost its alignment."""
    words = line.split()
    end = len(words)
    while end and (looks_numeric(words[end - 1]) or words[end - 1] in _NOT_A_NUMBER):
        end -= 1
    label, values = words[:end], words[end:]
    if not label or not values:
        return None
    has_unit = len(label) > 1 and (is_unit(label[-1]) or label[-2:] == ["SMs", "SM"])
    unit = label.pop() if has_unit else ""
    if value_count == 1:
        values = [" ".join(values)]
    return PrintedRow(" ".join(label), unit, [v for v in values if v != "(!)"], is_aligned=False)


def misaligned(label: str) -> NcuMcpError:
    return NcuMcpError(
        f"The row {code(label, 80)} has lost its alignment, so its columns can't be told apart.",
        "Paste the output with its spaces intact, or give the file.",
    )
