"""Figures that follow from one another. A launch that is made of two others gets them wrong."""

from collections.abc import Sequence

from ncu_mcp.report.readers.labels import LABELS
from ncu_mcp.report.readers.text.numbers import COMMA, POINT, Convention
from ncu_mcp.report.readers.text.sheet import Sheet
from ncu_mcp.report.readers.text.units import to_base

Span = tuple[float, float]  # what a rounded value can stand for

_SPEED, _MEMORY = LABELS["SpeedOfLight"], LABELS["MemoryWorkloadAnalysis"]
# The cycles are those of the fastest part of the GPU, and the frequency is the mean of all parts.
# docs/formats.md has the measured spread.
_CYCLES_PER_TICK = (0.98, 1.10)


def _cycles_fit(cycles: Span, nanoseconds: Span, hertz: Span) -> bool:
    least, most = (
        ns * hz / 1e9 * slack
        for ns, hz, slack in zip(nanoseconds, hertz, _CYCLES_PER_TICK, strict=True)
    )
    return cycles[1] >= least and cycles[0] <= most


def _is_the_higher(whole: Span, one: Span, other: Span) -> bool:
    return whole[1] >= max(one[0], other[0]) and whole[0] <= max(one[1], other[1])


_RELATIONS = (
    (
        "its cycles and frequency contradict its duration",
        _cycles_fit,
        (_SPEED["Elapsed Cycles"], _SPEED["Duration"], _SPEED["SM Frequency"]),
    ),
    (
        "two of its sections give different memory throughputs",
        _is_the_higher,
        (_SPEED["Memory Throughput"], _MEMORY["Mem Busy"], _MEMORY["Max Bandwidth"]),
    ),
)


def figures_agree(sheet: Sheet) -> dict[str, bool]:
    """Whether each relation that has its values holds, by the words for its failing."""
    verdicts = {}
    for fault, holds, names in _RELATIONS:
        # The file's decimal mark isn't known yet, so either may fit.
        if readings := [spans for c in (POINT, COMMA) if (spans := printed_spans(sheet, names, c))]:
            verdicts[fault] = any(holds(*spans) for spans in readings)
    return verdicts


def printed_spans(sheet: Sheet, names: Sequence[str], convention: Convention) -> list[Span] | None:
    spans = []
    for name in names:
        if name not in sheet.names:
            return None
        position = sheet.names.index(name)
        text, (unit, exponent) = sheet.texts[position], to_base(sheet.units[position])
        if not (unit and (value := convention.parse(text, exponent))):  # zero can mean "not run"
            return None
        half_a_digit = 10.0 ** (exponent - len(text.partition(convention.decimal)[2])) / 2
        spans.append((value - half_a_digit, value + half_a_digit))
    return spans
