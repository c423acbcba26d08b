"""The parts that a page leaves out, each with the capture that would fill it."""

from collections.abc import Iterator
from typing import get_args

from ncu_mcp.render.charts.missing import ChartKind, why_missing
from ncu_mcp.render.html.contents import Contents
from ncu_mcp.render.html.hot_code import HotCode


def find_gaps(contents: Contents, hot: HotCode | None) -> Iterator[tuple[str, str]]:
    """The id of each part's section, and what to say instead of it."""
    diagnosis = contents.diagnosis
    for kind in get_args(ChartKind):
        if missing := why_missing(kind, diagnosis, contents.timeline):
            yield kind, str(missing)
    if not (diagnosis.regions or (hot and hot.samples and not hot.is_loop)):
        yield (
            "regions",
            "The time in each region of the code was not measured. It needs a `.ncu-rep` with the "
            'kernel\'s code and enough samples, as `goal="diagnosis"` collects.',
        )
    if not any(contents.code.mix.opcodes.values()):
        yield (
            "mix",
            'The instruction mix was not measured. Capture with `goal="diagnosis"`, and open the '
            "`.ncu-rep`.",
        )
    if not hot and contents.overview.format == "ncu-rep":
        yield "code", "This report has no machine code that can be disassembled here."
    elif not hot:
        yield "code", "This file has no machine code, which only the `.ncu-rep` holds."
