"""One chart as an image for a tool's reply."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ncu_mcp.diagnose.sampling.timeline import KernelTimeline
from ncu_mcp.render.charts.bars import THRESHOLDS, Bar, absent_units, load_bars, stall_bars
from ncu_mcp.render.charts.canvas import WIDTH_INCHES, Draw, as_png
from ncu_mcp.render.charts.missing import ChartKind, why_missing
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.roofline import draw_roofline, roofline_caption
from ncu_mcp.render.charts.timeline import draw_timeline, timeline_caption
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.safe_text.quoting import shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CAPTION_COLUMNS = 76
_LINE_INCHES = 0.17


def chart_png(kind: ChartKind, diagnosis: Diagnosis, timeline: KernelTimeline | None) -> bytes:
    """Raises `NcuMcpError`, saying what to capture, if the report lacks the chart's data."""
    if error := why_missing(kind, diagnosis, timeline):
        raise error
    draw: Draw
    if kind == "roofline" and diagnosis.roofline:
        draw = partial(draw_roofline, roofline=diagnosis.roofline)
        caption = roofline_caption(diagnosis.roofline)
    elif kind == "timeline" and timeline:
        draw, caption = partial(draw_timeline, timeline=timeline), timeline_caption(timeline)
    elif kind == "loads":
        draw = partial(_draw_bars, bars=load_bars(diagnosis.loads), marks=THRESHOLDS)
        caption = f"Percent of each unit's peak. {absent_units(diagnosis.loads) or ''}"
    else:
        draw = partial(_draw_bars, bars=stall_bars(diagnosis.stalls), marks=())
        caption = "Share of warp time, by what the warps wait for."
    # The bundled font has no glyph for much of Unicode.
    kernel = shorten(diagnosis.kernel.encode("unicode_escape").decode(), 32)
    title = f"{kind.capitalize()}: {kernel}, launch {diagnosis.launch}"

    def draw_with_labels(figure: "Figure") -> None:
        draw(figure)
        lines = textwrap.wrap(caption, _CAPTION_COLUMNS)
        figure.set_figheight(figure.get_figheight() + _LINE_INCHES * (len(lines) + 2))
        figure.suptitle(title, x=0.01, ha="left", fontsize="medium", weight="bold")
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=9, color=Colour.MUTED.light)

    return as_png(draw_with_labels)


def _draw_bars(figure: "Figure", bars: Sequence[Bar], marks: Sequence[tuple[str, float]]) -> None:
    figure.set_size_inches(WIDTH_INCHES, 0.4 + 0.45 * len(bars))
    axes = figure.subplots()
    for row, bar in enumerate(bars):
        axes.barh(row, 100, height=0.3, color=Colour.TRACK.light)
        axes.barh(row, bar.percent, height=0.3, color=bar.colour.light)
        axes.text(0, row - 0.25, ": ".join(filter(None, (bar.name, bar.meaning))), fontsize=10)
        axes.text(100, row - 0.25, bar.figure, ha="right", fontsize=10, weight="bold")
        for _, percent in marks:
            axes.vlines(percent, row - 0.2, row + 0.2, color=Colour.INK.light, linewidth=1)
    axes.set(xlim=(0, 100), ylim=(len(bars) - 0.7, -0.7), yticks=(), frame_on=False)
    axes.set_xticks([at for _, at in marks], [f"{name} {at:.0f}%" for name, at in marks], size=9)
