"""The launch under its DRAM and arithmetic roofs."""

import math

from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.picture import WIDTH, Dot, Label, Line, Picture, Point, Scale
from ncu_mcp.results.diagnosis import Roofline

_PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))
_HEIGHT = 330
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, WIDTH - 20, 26, _HEIGHT - 46
_MOST_TICKS = 7


def roofline_caption(roofline: Roofline) -> str:
    roof = "DRAM" if roofline.intensity < roofline.ridge else roofline.precision
    share = roofline.achieved_per_s / _roof(roofline, roofline.intensity)
    operation = _operation(roofline)
    return (
        f"{_scaled(roofline.achieved_per_s)}{operation}/s at {_plain(roofline.intensity)} "
        f"{operation} per DRAM byte: {'under 1%' if share < 0.01 else f'{share:.0%}'} of the "
        f"{roof} roof."
    )


def draw_roofline(roofline: Roofline) -> Picture:
    x, y, ridge = roofline.intensity, roofline.achieved_per_s, roofline.ridge
    left, right = min(x / 4, ridge / 100), max(x * 4, ridge * 30)
    bottom, top = min(y / 4, _roof(roofline, left)), max(roofline.peak_per_s * 4, y * 2)
    across = Scale(math.log10(left), math.log10(right), _LEFT, _RIGHT)
    up = Scale(math.log10(bottom), math.log10(top), _BOTTOM, _TOP)
    operation = _operation(roofline)
    picture = _axes(across, up, operation)

    def place(intensity: float, rate: float | None = None) -> Point:
        """On the roof, if there is no `rate`."""
        return across(math.log10(intensity)), up(math.log10(rate or _roof(roofline, intensity)))

    launch, slope = place(x, y), place(math.sqrt(left * ridge))
    picture.lines += [
        Line([place(left), place(ridge), place(right)], Colour.INK, 2.2),
        Line([launch, place(x)], Colour.CALM, 1.5, dash=3),
        Line([(_LEFT + 40, _TOP + 40), slope], Colour.EARLIER),
    ]
    picture.dots.append(Dot(launch, Colour.CALM, 6))
    peak = f"{roofline.precision} roof, {_scaled(roofline.peak_per_s)}{operation}/s"
    is_far_right = launch[0] > _RIGHT - 100
    picture.labels += [
        Label((_RIGHT, place(right)[1] - 10), peak, anchor="end"),
        Label((_LEFT + 8, _TOP + 16), "DRAM roof,"),
        Label((_LEFT + 8, _TOP + 34), f"{_scaled(roofline.dram_peak_bytes_per_s)}B/s"),
        Label(
            (launch[0] + (-8 if is_far_right else 8), min(launch[1] + 20, _BOTTOM - 4)),
            "this launch",
            Colour.CALM,
            "end" if is_far_right else "start",
            is_bold=True,
        ),
    ]
    return picture


def _axes(across: Scale, up: Scale, operation: str) -> Picture:
    """Both scales take powers of ten."""
    picture = Picture(_HEIGHT)
    picture.lines.append(Line([(_LEFT, _TOP), (_LEFT, _BOTTOM), (_RIGHT, _BOTTOM)], Colour.RULE))
    for power in _ticks(across):
        x = across(power)
        picture.lines.append(Line([(x, _TOP), (x, _BOTTOM)], Colour.RULE))
        picture.labels.append(Label((x, _BOTTOM + 18), _plain(10**power), Colour.MUTED, "middle"))
    for power in _ticks(up):
        y, text = up(power), _scaled(10**power).strip()
        picture.lines.append(Line([(_LEFT, y), (_RIGHT, y)], Colour.RULE))
        picture.labels.append(Label((_LEFT - 6, y + 5), text, Colour.MUTED, "end"))
    middle = (_LEFT + _RIGHT) / 2
    picture.labels += [
        Label((_LEFT - 6, _TOP - 12), f"{operation}/s", Colour.MUTED, "end"),
        Label((middle, _HEIGHT - 8), f"{operation} per DRAM byte", Colour.MUTED, "middle"),
    ]
    return picture


def _ticks(scale: Scale) -> range:
    powers = range(math.ceil(scale.low), math.floor(scale.high) + 1)
    return powers[:: 1 + len(powers) // (_MOST_TICKS + 1)]


def _roof(roofline: Roofline, intensity: float) -> float:
    return min(roofline.peak_per_s, intensity * roofline.dram_peak_bytes_per_s)


def _operation(roofline: Roofline) -> str:
    return "OP" if "INT" in roofline.precision else "FLOP"


def _scaled(value: float) -> str:
    prefix, size = next((pair for pair in _PREFIXES if value >= pair[1]), ("", 1))
    return f"{_plain(value / size)} {prefix}"


def _plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
