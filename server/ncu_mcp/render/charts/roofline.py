"""The launch under its DRAM and arithmetic roofs."""

import math
from typing import TYPE_CHECKING

from ncu_mcp.render.charts.canvas import WIDTH_INCHES
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.results.diagnosis import Roofline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))


def roofline_caption(roofline: Roofline) -> str:
    roof = "DRAM" if roofline.intensity < roofline.ridge else roofline.precision
    share = roofline.achieved_per_s / _roof(roofline, roofline.intensity)
    operation = _operation(roofline)
    return (
        f"{_scaled(roofline.achieved_per_s)}{operation}/s at {_plain(roofline.intensity)} "
        f"{operation} per DRAM byte: {'under 1%' if share < 0.01 else f'{share:.0%}'} of the "
        f"{roof} roof."
    )


def draw_roofline(figure: "Figure", roofline: Roofline) -> None:
    figure.set_size_inches(WIDTH_INCHES, 3.5)
    axes = figure.subplots()
    x, y, ridge = roofline.intensity, roofline.achieved_per_s, roofline.ridge
    left, right = min(x / 4, ridge / 100), max(x * 4, ridge * 30)
    bottom, top = min(y / 4, _roof(roofline, left)), roofline.peak_per_s * 4
    operation = _operation(roofline)
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
    axes.set(xlabel=f"{operation} per DRAM byte", ylabel=f"{operation}/s")
    axes.xaxis.set_major_formatter(lambda value, _: _plain(value))
    axes.yaxis.set_major_formatter(lambda value, _: _scaled(value).strip())
    axes.minorticks_off()
    axes.grid(linewidth=0.6)

    corners = (left, ridge, right)
    axes.plot(corners, [_roof(roofline, at) for at in corners], color=Colour.INK.light, lw=1.8)
    axes.plot((x, x), (y, _roof(roofline, x)), color=Colour.CALM.light, linestyle=":")
    axes.plot(x, y, "o", color=Colour.CALM.light, markersize=9)

    peak = f"{roofline.precision} roof, {_scaled(roofline.peak_per_s)}{operation}/s"
    axes.annotate(
        peak, (right, roofline.peak_per_s), xytext=(0, 8), textcoords="offset points", ha="right"
    )
    midway = math.sqrt(left * ridge)
    axes.annotate(
        f"DRAM roof,\n{_scaled(roofline.dram_peak_bytes_per_s)}B/s",
        (midway, _roof(roofline, midway)),
        xytext=(0.02, 0.84),
        textcoords="axes fraction",
        arrowprops={"arrowstyle": "-", "color": Colour.EARLIER.light},
    )
    is_far_right = x * 20 > right
    axes.annotate(
        "this launch",
        (x, y),
        xytext=(-6 if is_far_right else 6, -16),
        textcoords="offset points",
        ha="right" if is_far_right else "left",
        color=Colour.CALM.light,
        weight="bold",
    )


def _roof(roofline: Roofline, intensity: float) -> float:
    return min(roofline.peak_per_s, intensity * roofline.dram_peak_bytes_per_s)


def _operation(roofline: Roofline) -> str:
    return "OP" if "INT" in roofline.precision else "FLOP"


def _scaled(value: float) -> str:
    prefix, size = next((pair for pair in _PREFIXES if value >= pair[1]), ("", 1))
    return f"{_plain(value / size)} {prefix}"


def _plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
