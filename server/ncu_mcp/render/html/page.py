"""Fill the page's template. Everything is escaped except the charts, which hold no foreign text."""

import re
import shlex
from collections.abc import Sequence
from functools import cache, partial
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ncu_mcp import __version__
from ncu_mcp.analysis.timeline import KernelTimeline
from ncu_mcp.quoting import shorten
from ncu_mcp.render import text
from ncu_mcp.render.charts import bars
from ncu_mcp.render.charts.canvas import as_inline_svg
from ncu_mcp.render.charts.missing import ChartKind, why_missing
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.roofline import draw_roofline, roofline_caption
from ncu_mcp.render.charts.timeline import draw_timeline, timeline_caption
from ncu_mcp.render.html.listing import build_listing
from ncu_mcp.render.markdown import comparison as wording
from ncu_mcp.render.markdown.diagnosis import gain, plan
from ncu_mcp.results.comparison import Comparison
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.results.source import SourceMap

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)", re.S)


def render_page(
    diagnosis: Diagnosis,
    sources: Sequence[SourceMap],
    timeline: KernelTimeline | None,
    comparison: Comparison | None,
) -> str:
    """`sources` are rankings of the launch's lines. The last is by time."""
    charts = {}
    if roofline := diagnosis.roofline:
        svg = as_inline_svg(partial(draw_roofline, roofline=roofline), "roofline")
        charts["roofline"] = (Markup(svg), roofline_caption(roofline))
    if timeline:
        svg = as_inline_svg(partial(draw_timeline, timeline=timeline), "timeline")
        charts["timeline"] = (Markup(svg), timeline_caption(timeline))
    template = _environment().get_template("report.html")
    return template.render(
        diagnosis=diagnosis,
        comparison=comparison,
        timeline=timeline,
        charts=charts,
        missing={kind: why_missing(kind, diagnosis, timeline) for kind in get_args(ChartKind)},
        listing=build_listing(sources),
        sources=sources,
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ncu_mcp.render.html"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        prose=_prose, percent=_percent, command=shlex.join, file_name=text.file_name, metric=_metric
    )
    environment.globals.update(
        text=text,
        shorten=shorten,
        bars=bars,
        gain=gain,
        plan=plan,
        wording=wording,
        Colour=Colour,
        version=__version__,
    )
    return environment


def _visible(value: object) -> object:
    """Escaping leaves control characters, and those that reorder or hide text."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return "".join(character if character.isprintable() else " " for character in value)


def _prose(sentence: object) -> Markup:
    """One of our sentences, with its `code` marked up."""
    parts = _CODE_SPAN.split(str(_visible(str(sentence))))
    spans = zip(parts[2::3], parts[3::3], strict=True)
    marked = (Markup("<code>{}</code>{}").format(code.strip(), rest) for code, rest in spans)
    return Markup().join([parts[0], *marked])


def _metric(name: str) -> Markup:
    """Lets a long name wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[^._])(?=[._])", str(_visible(name))))


def _percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"
