"""A chart as a few shapes, which the page writes as SVG and `png.py` paints.

Places are in CSS pixels from the top left. A plotting library takes longer to load than the rest
of a page takes to make.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from ncu_mcp.render.charts.palette import Colour

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]

WIDTH = 540  # narrow enough for its text to stay legible on a phone
TEXT, SMALL_TEXT = 14, 12


class Line(NamedTuple):
    points: Sequence[Point]
    colour: Colour
    width: float = 1
    dash: int = 0  # the length of each dash and each gap


class Area(NamedTuple):
    points: Sequence[Point]
    colour: Colour
    opacity: float = 1


class Dot(NamedTuple):
    at: Point
    colour: Colour
    radius: float


class Label(NamedTuple):
    at: Point  # on its baseline
    text: str
    colour: Colour = Colour.INK
    anchor: Anchor = "start"
    size: int = TEXT
    is_bold: bool = False


class Picture(Struct):
    """Drawn in the order of its fields."""

    height: int
    areas: list[Area] = []
    lines: list[Line] = []
    dots: list[Dot] = []
    labels: list[Label] = []
    width: int = WIDTH


class Scale(NamedTuple):
    """Takes the values from `low` to `high` to the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)


def box(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]
