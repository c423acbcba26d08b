"""How long a launch took, where an export was made without `gpu__time_duration.sum`."""

from collections.abc import Iterator

from ncu_mcp.report import metrics as m
from ncu_mcp.report.readers.text.figures import Span, printed_spans
from ncu_mcp.report.readers.text.numbers import Convention
from ncu_mcp.report.readers.text.sheet import Sheet

_RATE = ".per_second"
_PARTS = {"dram__bytes.sum": ("dram__bytes_read.sum", "dram__bytes_write.sum")}
# Scaled values have two decimals, which leaves too little of one such as 0.02 Mbyte.
_MOST_ROUNDING = 1.03
_CYCLES = (*m.ELAPSED_CYCLES.names, "sm__cycles_elapsed.max", *m.BUSIEST_SM_CYCLES.names)


def implied_duration_ns(sheet: Sheet, convention: Convention) -> float | None:
    """`ncu` gets a rate by dividing a count by the duration, so the two give it back."""
    spans = (span for span in _quotients(sheet, convention) if span[1] <= _MOST_ROUNDING * span[0])
    best = min(spans, key=lambda span: span[1] / span[0], default=None)
    return float(round(sum(best) / 2)) if best else None


def cycles(sheet: Sheet, convention: Convention) -> float | None:
    """The elapsed cycles, or else those in which the SMs were active."""
    for name in (*_CYCLES, *m.ACTIVE_CYCLES.names):
        if spans := printed_spans(sheet, [name], convention):
            return sum(spans[0]) / 2
    return None


def _quotients(sheet: Sheet, convention: Convention) -> Iterator[Span]:
    for rate in (name for name in sheet.names if name.endswith(_RATE)):
        total = rate.removesuffix(_RATE)
        parts = (total,) if total in sheet.names else _PARTS.get(total, (total,))
        counted = [part for part in parts if not _is_zero(sheet, part, convention)]
        if counted and (spans := printed_spans(sheet, [rate, *counted], convention)):
            (slow, fast), *counts = spans
            least, most = map(sum, zip(*counts, strict=True))
            yield 1e9 * least / fast, 1e9 * most / slow


def _is_zero(sheet: Sheet, name: str, convention: Convention) -> bool:
    return name in sheet.names and convention.parse(sheet.texts[sheet.names.index(name)]) == 0
