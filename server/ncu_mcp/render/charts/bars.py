"""Shares of a whole as rows of bars. The page lays them out in HTML, which wraps; a PNG can't."""

from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec import Struct

from ncu_mcp.account.utilisation import LIMITING, SATURATED
from ncu_mcp.account.waits.stalls import REASONS
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.text import duration, number
from ncu_mcp.report.metrics import Unit
from ncu_mcp.results import phrases
from ncu_mcp.results.diagnosis import Floor, IdleShare, RegionShare, UnitLoad
from ncu_mcp.results.program import TimeShares

THRESHOLDS = (("limiting", LIMITING), ("saturated", SATURATED))
ROLES = {role: name.capitalize() for role, name in phrases.ROLES.items()}
_REGIONS = {
    "prologue": "before the main loop",
    "loop": "the main loop",
    "epilogue": "after the main loop",
    "producer": "warps that only fetch tiles",
}
_MOST_STALLS = 7
_MOST_COUNTS = 12


class Bar(Struct, frozen=True):
    name: str
    meaning: str
    percent: float
    colour: Colour
    said: str | None = None  # in place of the percentage

    @property
    def figure(self) -> str:
        if self.said is not None:
            return self.said
        return "<1%" if 0 < self.percent <= 0.5 else f"{self.percent:.0f}%"


def load_bars(loads: Sequence[UnitLoad]) -> list[Bar]:
    return [
        Bar(load.unit, _meaning(load), load.percent, level_colour(load.percent)) for load in loads
    ]


def absent_units(loads: Sequence[UnitLoad]) -> str | None:
    known = {"tmem", *(load.unit for load in loads)}  # most GPUs have no tensor memory to measure
    absent = [unit for unit in get_args(Unit) if unit not in known]
    return f"Not measured: {', '.join(absent)}." if absent else None


def stall_bars(stalls: dict[str, float]) -> list[Bar]:
    bars = [_stall(reason, share) for reason, share in list(stalls.items())[:_MOST_STALLS]]
    if (rest := 100 - sum(bar.percent for bar in bars)) >= 1:
        bars.append(Bar("other", "", rest, Colour.EARLIER))
    return bars


def region_bars(regions: Sequence[RegionShare]) -> list[Bar]:
    return [Bar(one.kind, _REGIONS[one.kind], 100 * one.share, Colour.CALM) for one in regions]


def idle_bars(shares: Sequence[IdleShare]) -> list[Bar]:
    return [Bar("", one.meaning, 100 * one.share, Colour.LIMITING) for one in shares]


def floor_bars(floors: Sequence[Floor], duration_ns: float) -> list[Bar]:
    """The kernel's own time, and then its floors, longest first."""
    bars = [Bar(duration(duration_ns), "now", 100, Colour.EARLIER, said="")]
    memory_ns = max((floor.ns for floor in floors if floor.kind == "memory"), default=0)
    maths_ns = min((floor.ns for floor in floors if floor.kind != "memory"), default=0)
    for floor in sorted(floors, key=lambda floor: -floor.ns):
        can_be_reached = floor.ns >= max(memory_ns, maths_ns) and floor.ns > 0
        bars.append(
            Bar(
                phrases.duration(floor.ns),
                f"for {phrases.FLOORS[floor.kind]}",
                100 * floor.ns / duration_ns,
                Colour.GOOD if can_be_reached else Colour.EARLIER,
                said=phrases.factor(duration_ns / floor.ns) if can_be_reached else "",
            )
        )
    return bars


def time_bars(shares: TimeShares) -> list[Bar]:
    parts = (
        ("kernels", shares.kernels, Colour.CALM),
        ("copies", shares.copies, Colour.LIMITING),
        ("short gaps between launches", shares.launch_gaps, Colour.LIMITING),
        ("waiting for the host", shares.host_gaps, Colour.LIMITING),
    )
    return [Bar("", meaning, 100 * share, colour) for meaning, share, colour in parts if share]


def count_bars(counts: Mapping[str, int], total: int) -> list[Bar]:
    """`counts` come largest first."""
    shown = [(ROLES.get(name, name), runs) for name, runs in counts.items()]
    if len(rest := shown[_MOST_COUNTS - 1 :]) > 1:
        shown[_MOST_COUNTS - 1 :] = [(f"{len(rest)} others", sum(runs for _, runs in rest))]
    return [Bar(name, amount(runs), 100 * runs / total, Colour.CALM) for name, runs in shown]


def amount(count: float) -> str:
    """Short enough to take in at a glance."""
    for size, word in ((1e9, "billion"), (1e6, "million")):
        if count >= size:
            return f"{number(float(f'{count / size:.3g}'))} {word}"
    return number(count)


def _meaning(load: UnitLoad) -> str:
    if load.percent > 1.5 * load.evidence.value + 1:
        return f"{load.meaning}: {load.evidence.value:.0f}% of a probable 50% roof"
    return load.meaning


def level_colour(percent: float) -> Colour:
    if percent >= SATURATED:
        return Colour.SATURATED
    return Colour.LIMITING if percent >= LIMITING else Colour.CALM


def _stall(reason: str, share: float) -> Bar:
    if reason == "selected":
        return Bar(reason, "issuing, not a stall", 100 * share, Colour.GOOD)
    return Bar(reason, REASONS[reason], 100 * share, Colour.CALM)
