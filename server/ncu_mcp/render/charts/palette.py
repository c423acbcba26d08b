"""The colours that the charts and the page share."""

from enum import Enum


class Colour(Enum):
    """Light, then dark. A PNG is light, and the page uses a CSS variable for each."""

    PAGE = ("#f4f5f7", "#111418")
    CARD = ("#ffffff", "#1a1e24")
    INK = ("#1c2330", "#e6e9ee")
    MUTED = ("#5a6475", "#a0aab8")
    RULE = ("#dde1e7", "#333a45")
    TRACK = ("#eceff3", "#262c35")
    CALM = ("#2f6fc4", "#6ea8f2")
    LIMITING = ("#c77700", "#eeb04a")
    SATURATED = ("#c8372d", "#f47f74")
    GOOD = ("#1c7c46", "#5fcf8f")
    EARLIER = ("#9aa3b1", "#6b7584")

    @property
    def light(self) -> str:
        return self.value[0]

    @property
    def dark(self) -> str:
        return self.value[1]

    @property
    def variable(self) -> str:
        return f"--{self.name.lower()}"
