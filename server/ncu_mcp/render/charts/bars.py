"""Loads and stalls as rows of bars. The page lays them out in HTML, which wraps; a PNG can't."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from ncu_mcp.account.loads import LIMITING, SATURATED
from ncu_mcp.account.stalls import REASONS
from ncu_mcp.metrics import Unit
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.results.diagnosis import UnitLoad

THRESHOLDS = (("limiting", LIMITING), ("saturated", SATURATED))
_MOST_STALLS = 7


@dataclass(frozen=True, slots=True)
class Bar:
    name: str
    meaning: str
    percent: float
    colour: Colour

    @property
    def figure(self) -> str:
        return "<1%" if 0 < self.percent < 0.5 else f"{self.percent:.0f}%"


def load_bars(loads: Sequence[UnitLoad]) -> list[Bar]:
    return [Bar(load.unit, _meaning(load), load.percent, _level(load.percent)) for load in loads]


def absent_units(loads: Sequence[UnitLoad]) -> str | None:
    absent = [unit for unit in get_args(Unit) if all(load.unit != unit for load in loads)]
    return f"Not measured: {', '.join(absent)}." if absent else None


def stall_bars(stalls: dict[str, float]) -> list[Bar]:
    bars = [_stall(reason, share) for reason, share in list(stalls.items())[:_MOST_STALLS]]
    if (rest := 100 - sum(bar.percent for bar in bars)) >= 1:
        bars.append(Bar("other", "", rest, Colour.EARLIER))
    return bars


def _meaning(load: UnitLoad) -> str:
    if load.percent > 1.5 * load.evidence.value + 1:
        return f"{load.meaning}: {load.evidence.value:.0f}% of a probable 50% roof"
    return load.meaning


def _level(percent: float) -> Colour:
    if percent >= SATURATED:
        return Colour.SATURATED
    return Colour.LIMITING if percent >= LIMITING else Colour.CALM


def _stall(reason: str, share: float) -> Bar:
    if reason == "selected":
        return Bar(reason, "issuing, not a stall", 100 * share, Colour.GOOD)
    return Bar(reason, REASONS[reason], 100 * share, Colour.CALM)
