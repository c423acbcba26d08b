"""Each sampled unit's load over time, with the kernel's extent shaded."""

import math
from itertools import groupby

from ncu_mcp.diagnose.sampling.timeline import KernelTimeline, Series
from ncu_mcp.render import text
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.picture import SMALL_TEXT, WIDTH, Area, Label, Line, Picture, Scale, box

_LEFT, _RIGHT = 46, WIDTH - 16
_ROW_HEIGHT, _TITLE_HEIGHT, _AXIS_HEIGHT = 84, 28, 46
_HIGHEST_PERCENT = 108
_MOST_TICKS = 7
# Samples that end within this fraction of the kernel's end have missed nothing that would show.
_COMPLETE = 0.98


def timeline_caption(timeline: KernelTimeline) -> str:
    shown = _shown(timeline)
    bases = dict.fromkeys(series.extent.basis for series in shown if series.extent)
    inferred = [basis for basis in bases if basis != "recorded"]
    sentences = ["Percent of each unit's peak."]
    if bases:
        sentences.append("The shaded band is the kernel, in that row's own replay pass.")
    if inferred:
        sentences.append(
            f"Dashed edges mark an extent inferred from the {' or the '.join(inferred)}."
        )
    if not all(series.extent for series in shown):
        sentences.append(
            "Where the extent is unknown, time starts at the row's first sample, and the load may "
            "be other work on the GPU."
        )
    if len(shown) < len(timeline.series):
        sentences.append("Tensor samples, all under 1%, are left out.")
    if timeline.runs_differ:
        sentences.append("The kernel's length differs between passes, as when clocks are free.")
    return " ".join(sentences)


def draw_timeline(timeline: KernelTimeline) -> Picture:
    shown = _shown(timeline)
    bottom = _ROW_HEIGHT * len(shown)
    picture = Picture(bottom + _AXIS_HEIGHT)
    first = min(0, *(series.edges_ns[0] for series in shown))
    last = max(max(s.edges_ns[-1], s.extent.length_ns if s.extent else 0) for s in shown)
    margin = (last - first) / 100 or 1
    x = Scale(first - margin, last + margin, _LEFT, _RIGHT)
    for row, series in enumerate(shown):
        top = _ROW_HEIGHT * row
        _draw_series(
            picture, series, x, Scale(0, _HIGHEST_PERCENT, top + _ROW_HEIGHT, top + _TITLE_HEIGHT)
        )
    unit, size = ("ms", 1e6) if last - first >= 2e6 else ("us", 1e3)
    for time in _ticks(x):
        picture.lines.append(Line([(x(time), bottom), (x(time), bottom + 4)], Colour.EARLIER))
        picture.labels.append(
            Label((x(time), bottom + 18), f"{time / size:,g}", Colour.MUTED, "middle")
        )
    origin = "the kernel's start" if any(s.extent for s in shown) else "the first sample"
    middle = ((_LEFT + _RIGHT) / 2, picture.height - 8)
    picture.labels.append(Label(middle, f"{unit} from {origin}", Colour.MUTED, "middle"))
    return picture


def _ticks(scale: Scale) -> list[float]:
    """Round values."""
    least = (scale.high - scale.low) / _MOST_TICKS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [n * step for n in range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)]


def _shown(timeline: KernelTimeline) -> list[Series]:
    used = [s for s in timeline.series if s.label != "Tensor" or _peak(s) >= 1]
    return used or list(timeline.series)


def _peak(series: Series) -> float:
    return max(filter(None, series.percents), default=0)


def _draw_series(picture: Picture, series: Series, x: Scale, y: Scale) -> None:
    for percent, name in ((0, "0"), (100, "100%")):
        picture.lines.append(Line([(_LEFT, y(percent)), (_RIGHT, y(percent))], Colour.RULE))
        picture.labels.append(
            Label((_LEFT - 6, y(percent) + 4), name, Colour.MUTED, "end", SMALL_TEXT)
        )
    if extent := series.extent:
        edges, dash = (x(0), x(extent.length_ns)), 0 if extent.basis == "recorded" else 4
        picture.areas.append(Area(box(edges[0], y.end, edges[1], y.start), Colour.TRACK))
        picture.lines += [
            Line([(at, y.start), (at, y.end)], Colour.MUTED, dash=dash) for at in edges
        ]
    steps = zip(series.percents, series.edges_ns, series.edges_ns[1:], strict=False)
    for _, run in groupby(steps, lambda step: step[0] is None):
        points = [
            (x(time), y(min(max(percent, 0), _HIGHEST_PERCENT)))
            for percent, *ends in run
            if percent is not None
            for time in ends
        ]
        if points:
            under = [(points[0][0], y.start), *points, (points[-1][0], y.start)]
            picture.areas.append(Area(under, Colour.CALM, opacity=0.3))
            picture.lines.append(Line(points, Colour.CALM, 1.5))
    remark, is_warning = _remark(series)
    colour = Colour.SATURATED if is_warning else Colour.MUTED
    picture.labels += [
        Label((_LEFT, y.end - 6), series.label, is_bold=True),
        Label((_RIGHT, y.end - 6), remark, colour, "end", SMALL_TEXT),
    ]


def _remark(series: Series) -> tuple[str, bool]:
    if not (extent := series.extent):
        return "extent unknown, not aligned", True
    is_recorded = extent.basis == "recorded"
    if (covered := series.edges_ns[-1] / extent.length_ns) < _COMPLETE:
        return f"samples stop at {covered:.0%} of the {'kernel' if is_recorded else 'extent'}", True
    return f"kernel: {text.duration(extent.length_ns)}" if is_recorded else "inferred extent", False
