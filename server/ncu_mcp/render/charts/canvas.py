"""Turn a drawing function into PNG or SVG. matplotlib is slow to import, so that waits till now."""

import io
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ncu_mcp.render.charts.palette import Colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[["Figure"], None]

# Narrow enough for its text to stay legible on a phone.
WIDTH_INCHES = 5.6
_PNG_DPI = 130
# matplotlib's settings are global, and a user's own (LaTeX, a dark style) must not apply.
_SETTINGS_LOCK = threading.Lock()


def as_png(draw: Draw) -> bytes:
    from PIL import Image

    full = Image.open(io.BytesIO(_render(draw, format="png", dpi=_PNG_DPI)))
    small = io.BytesIO()
    # A chart has few colours, and a palette makes it a third of the size.
    full.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(small, "png", optimize=True)
    return small.getvalue()


def as_inline_svg(draw: Draw, name: str) -> str:
    """An element that takes its font and colours from the page. `name` keeps its ids unique."""
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    document = _render(draw, format="svg", transparent=True, metadata=no_metadata).decode()
    svg = document[document.index("<svg") :]
    svg = re.sub(r'<style.*?</style>| xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg, flags=re.S)
    svg = re.sub(r"(?<= id=\")|(?<=href=\"#)|(?<=url\(#)", f"{name}-", svg)
    svg = re.sub(r"font-family: [^;\"]*;? ?", "", svg).replace("xlink:href", "href")
    for colour in Colour:
        svg = svg.replace(colour.light, f"var({colour.variable})")
    return " ".join(svg.split())


def _render(draw: Draw, **options: Any) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    settings: dict[str, Any] = {
        "font.size": 11,
        "text.parse_math": False,
        "text.color": Colour.INK.light,
        "axes.edgecolor": Colour.RULE.light,
        "axes.labelcolor": Colour.MUTED.light,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": Colour.RULE.light,
        "xtick.color": Colour.RULE.light,
        "ytick.color": Colour.RULE.light,
        "xtick.labelcolor": Colour.MUTED.light,
        "ytick.labelcolor": Colour.MUTED.light,
        "svg.fonttype": "none",
        "svg.hashsalt": "ncu-mcp",
    }
    output = io.BytesIO()
    with _SETTINGS_LOCK, style.context(["default", settings]):
        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(output, **options)
    return output.getvalue()
