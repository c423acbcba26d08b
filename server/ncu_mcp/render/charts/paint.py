"""Paint a picture as a PNG, between a title and a caption."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise

from PIL import Image, ImageColor, ImageDraw, ImageFont

from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.picture import SMALL_TEXT, Label, Line, Picture, Point

# Pillow doesn't smooth edges, so it paints large and then shrinks.
_ZOOM, _SHRINK = 4, 3
_MARGIN, _TITLE_HEIGHT, _LINE_HEIGHT = 8, 28, 16
_CAPTION_COLUMNS = 84
_ANCHORS = {"start": "ls", "middle": "ms", "end": "rs"}


def paint(picture: Picture, title: str, caption: str) -> bytes:
    lines = textwrap.wrap(caption, _CAPTION_COLUMNS)
    height = _TITLE_HEIGHT + picture.height + _LINE_HEIGHT * len(lines) + _MARGIN
    size = (picture.width + 2 * _MARGIN) * _ZOOM, height * _ZOOM
    image = Image.new("RGB", size, Colour.CARD.light)
    draw = ImageDraw.Draw(image, "RGBA")
    for area in picture.areas:
        fill = (*ImageColor.getrgb(area.colour.light), round(255 * area.opacity))
        draw.polygon(list(map(_pixel, area.points)), fill)
    for line in picture.lines:
        for stroke in _strokes(line):
            draw.line(
                list(map(_pixel, stroke)), line.colour.light, round(line.width * _ZOOM), "curve"
            )
    for dot in picture.dots:
        draw.circle(_pixel(dot.at), dot.radius * _ZOOM, dot.colour.light)
    below = (
        Label((0, picture.height + _LINE_HEIGHT * row), text, Colour.MUTED, size=SMALL_TEXT)
        for row, text in enumerate(lines, 1)
    )
    for label in (Label((0, -_MARGIN), title, is_bold=True), *picture.labels, *below):
        font, anchor = ImageFont.load_default(label.size * _ZOOM), _ANCHORS[label.anchor]
        weight = int(label.is_bold)  # the bundled font has no bold face
        draw.text(
            _pixel(label.at), label.text, label.colour.light, font, anchor, stroke_width=weight
        )
    output = io.BytesIO()
    # A chart has few colours, and a palette makes it a third of the size.
    image.reduce(_SHRINK).quantize(128, Image.Quantize.MAXCOVERAGE).save(
        output, "png", optimize=True
    )
    return output.getvalue()


def _pixel(point: Point) -> Point:
    return (point[0] + _MARGIN) * _ZOOM, (point[1] + _TITLE_HEIGHT) * _ZOOM


def _strokes(line: Line) -> Iterator[Sequence[Point]]:
    if not line.dash:
        yield line.points
        return
    for (x, y), (to_x, to_y) in pairwise(line.points):
        parts = math.ceil(math.hypot(to_x - x, to_y - y) / line.dash) | 1
        cuts = [(x + (to_x - x) * i / parts, y + (to_y - y) * i / parts) for i in range(parts + 1)]
        yield from zip(cuts[::2], cuts[1::2], strict=True)
