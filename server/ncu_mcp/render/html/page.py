"""Fill the page's template. Everything is escaped."""

import re
import shlex
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import asdict

from ncu_mcp import __version__
from ncu_mcp.account.waits.stalls import REASONS
from ncu_mcp.diagnose.caveats import DEBUG_BUILD
from ncu_mcp.render import text
from ncu_mcp.render.charts import bars
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.roofline import draw_roofline, roofline_caption
from ncu_mcp.render.charts.timeline import draw_timeline, timeline_caption
from ncu_mcp.render.html.contents import Contents
from ncu_mcp.render.html.gaps import find_gaps
from ncu_mcp.render.html.hot_code import MOST_ROWS_BESIDE, hot_code
from ncu_mcp.render.html.listing import build_listing, locate
from ncu_mcp.render.html.memory import memory_diagram
from ncu_mcp.render.html.run import kernel_rows
from ncu_mcp.render.markdown import comparison as wording
from ncu_mcp.render.markdown import program as program_wording
from ncu_mcp.render.markdown.diagnosis import gain, rates
from ncu_mcp.results.phrases import LIMITERS, capitalised, percent
from ncu_mcp.safe_text.quoting import shorten

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)", re.S)


def render_page(contents: Contents) -> str:
    diagnosis, timeline, changes = contents.diagnosis, contents.timeline, contents.changes
    charts = {}
    if roofline := diagnosis.roofline:
        charts["roofline"] = (draw_roofline(roofline), roofline_caption(roofline))
    if timeline:
        charts["timeline"] = (draw_timeline(timeline), timeline_caption(timeline))
    is_debug = any(caveat.id == DEBUG_BUILD for caveat in diagnosis.caveats)
    loops = (changes.earlier.sass, contents.code.sass) if changes else ()
    hot = hot_code(contents.code.sass)
    template = _environment().get_template("report.html")
    page = template.render(
        asdict(contents),
        # A debug build's findings may go with the next build, so none of them leads the page.
        first=diagnosis.findings[0] if diagnosis.findings and not is_debug else None,
        kernel_rows=kernel_rows(contents.overview, diagnosis),
        charts=charts,
        gaps=dict(find_gaps(contents, hot)),
        listing=build_listing(contents.source, diagnosis.findings),
        locate=partial(locate, ranking=contents.source),
        hot=hot,
        hot_pair=[hot_code(code, MOST_ROWS_BESIDE) for code in loops],
        diagram=memory_diagram(
            contents.memory, contents.code.mix, diagnosis.loads, diagnosis.duration_ns
        ),
    )
    # No text of a report has a line break left, so only the templates' indentation goes.
    return re.sub(r"\n\s+", "\n", page.lstrip())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ncu_mcp.render.html"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
    )
    environment.filters.update(
        prose=_prose,
        sentence=_sentence,
        percent=percent,
        address="{:#06x}".format,
        command=shlex.join,
        file_name=text.file_name,
        metric=_metric,
        points=lambda points: " ".join(f"{x:.1f},{y:.1f}" for x, y in points),
    )
    environment.globals.update(
        text=text,
        shorten=shorten,
        bars=bars,
        gain=gain,
        rates=rates,
        limiters=LIMITERS,
        stall_reasons=REASONS,
        wording=wording,
        program_wording=program_wording,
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


def _sentence(words: str) -> Markup:
    """A phrase of ours, made to stand alone."""
    return _prose(capitalised(words) + "." * (not words.endswith(".")))


def _metric(name: str) -> Markup:
    """Lets a long name wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[^._])(?=[._])", str(_visible(name))))
