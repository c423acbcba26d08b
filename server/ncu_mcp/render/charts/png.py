"""One chart as an image for a tool's reply."""

from collections.abc import Sequence

from ncu_mcp.diagnose.sampling.timeline import KernelTimeline
from ncu_mcp.render.charts.bars import THRESHOLDS, Bar, absent_units, load_bars, stall_bars
from ncu_mcp.render.charts.missing import ChartKind, why_missing
from ncu_mcp.render.charts.paint import paint
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.picture import SMALL_TEXT, WIDTH, Area, Label, Line, Picture, Scale, box
from ncu_mcp.render.charts.roofline import draw_roofline, roofline_caption
from ncu_mcp.render.charts.timeline import draw_timeline, timeline_caption
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.safe_text.quoting import shorten

_ROW_HEIGHT, _BAR_HEIGHT = 42, 12


def chart_png(kind: ChartKind, diagnosis: Diagnosis, timeline: KernelTimeline | None) -> bytes:
    """Raises `NcuMcpError`, saying what to capture, if the report lacks the chart's data."""
    if error := why_missing(kind, diagnosis, timeline):
        raise error
    if kind == "roofline" and diagnosis.roofline:
        picture, caption = draw_roofline(diagnosis.roofline), roofline_caption(diagnosis.roofline)
    elif kind == "timeline" and timeline:
        picture, caption = draw_timeline(timeline), timeline_caption(timeline)
    elif kind == "loads":
        picture = _draw_bars(load_bars(diagnosis.loads), THRESHOLDS)
        caption = f"Percent of each unit's peak. {absent_units(diagnosis.loads) or ''}"
    else:
        picture = _draw_bars(stall_bars(diagnosis.stalls), ())
        caption = "Share of warp time, by what the warps wait for."
    # The bundled font has no glyph for much of Unicode.
    kernel = shorten(diagnosis.kernel.encode("unicode_escape").decode(), 32)
    return paint(picture, f"{kind.capitalize()}: {kernel}, launch {diagnosis.launch}", caption)


def _draw_bars(bars: Sequence[Bar], marks: Sequence[tuple[str, float]]) -> Picture:
    picture = Picture(_ROW_HEIGHT * len(bars) + (20 if marks else 4))
    x = Scale(0, 100, 0, WIDTH)
    for row, bar in enumerate(bars):
        bottom = _ROW_HEIGHT * (row + 1) - 4
        top = bottom - _BAR_HEIGHT
        picture.areas += [
            Area(box(0, top, WIDTH, bottom), Colour.TRACK),
            *[Area(box(0, top, x(min(bar.percent, 100)), bottom), bar.colour)] * (bar.percent > 0),
        ]
        picture.labels += [
            Label((0, top - 6), ": ".join(filter(None, (bar.name, bar.meaning)))),
            Label((WIDTH, top - 6), bar.figure, anchor="end", is_bold=True),
        ]
        picture.lines += [
            Line([(x(at), top - 2), (x(at), bottom + 2)], Colour.INK) for _, at in marks
        ]
    picture.labels += [
        Label((x(at), picture.height - 6), f"{name} {at:.0f}%", Colour.MUTED, "middle", SMALL_TEXT)
        for name, at in marks
    ]
    return picture
