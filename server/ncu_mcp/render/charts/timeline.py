"""Each sampled unit's load over time, with the kernel's extent shaded."""

import math
from typing import TYPE_CHECKING

from ncu_mcp.diagnose.sampling.timeline import KernelTimeline, Series
from ncu_mcp.render import text
from ncu_mcp.render.charts.canvas import WIDTH_INCHES
from ncu_mcp.render.charts.palette import Colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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


def draw_timeline(figure: "Figure", timeline: KernelTimeline) -> None:
    shown = _shown(timeline)
    figure.set_size_inches(WIDTH_INCHES, 0.6 + 0.9 * len(shown))
    rows = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    first = min(0, *(series.edges_ns[0] for series in shown))
    last = max(max(s.edges_ns[-1], s.extent.length_ns if s.extent else 0) for s in shown)
    unit, size = ("ms", 1e6) if last >= 2e6 else ("us", 1e3)
    for axes, series in zip(rows, shown, strict=True):
        _draw_series(axes, series, size)
    margin = (last - first) / 100
    origin = "the kernel's start" if any(s.extent for s in shown) else "the first sample"
    rows[-1].set(xlim=((first - margin) / size, (last + margin) / size))
    rows[-1].set(xlabel=f"{unit} from {origin}")


def _shown(timeline: KernelTimeline) -> list[Series]:
    used = [s for s in timeline.series if s.label != "Tensor" or _peak(s) >= 1]
    return used or list(timeline.series)


def _peak(series: Series) -> float:
    return max(filter(None, series.percents), default=0)


def _draw_series(axes: "Axes", series: Series, size: float) -> None:
    edges = [edge / size for edge in series.edges_ns]
    percents = [math.nan if percent is None else percent for percent in series.percents]
    if extent := series.extent:
        axes.axvspan(0, extent.length_ns / size, color=Colour.TRACK.light, linewidth=0, zorder=0)
        dashes = "-" if extent.basis == "recorded" else (0, (3, 2))
        for edge in (0, extent.length_ns / size):
            axes.axvline(edge, color=Colour.MUTED.light, linewidth=1, linestyle=dashes)
    axes.stairs(percents, edges, fill=True, color=Colour.CALM.light, alpha=0.3, linewidth=0)
    axes.stairs(percents, edges, baseline=None, color=Colour.CALM.light, linewidth=1.2)
    axes.set(ylim=(0, 108), yticks=(0, 100), yticklabels=("0", "100%"))
    axes.grid(axis="y", linewidth=0.6)
    axes.set_title(series.label, loc="left", fontsize="medium", weight="bold", pad=4)
    remark, is_warning = _remark(series)
    colour = Colour.SATURATED if is_warning else Colour.MUTED
    axes.set_title(remark, loc="right", fontsize=10, color=colour.light, pad=4)


def _remark(series: Series) -> tuple[str, bool]:
    if not (extent := series.extent):
        return "extent unknown, not aligned", True
    is_recorded = extent.basis == "recorded"
    if (covered := series.edges_ns[-1] / extent.length_ns) < _COMPLETE:
        return f"samples stop at {covered:.0%} of the {'kernel' if is_recorded else 'extent'}", True
    return f"kernel: {text.duration(extent.length_ns)}" if is_recorded else "inferred extent", False
