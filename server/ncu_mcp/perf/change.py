"""What an edit does to the account of a launch's work."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.entry import Entry
from ncu_mcp.report.metrics import Path

K = TypeVar("K", bound=Hashable)

_FOR_RESULTS = ("long_scoreboard", "short_scoreboard", "drain", "gmma")
_FOR_ROOM = ("lg_throttle", "mio_throttle", "tex_throttle", "math_pipe_throttle")


class Change(Struct, frozen=True, kw_only=True, eq=False, dict=True):
    """The mappings give the fraction that is left. What they don't name stays as it is."""

    runs: Mapping[Entry, float] = {}
    # These two fall with the runs, unless they name the entry.
    traffic: Mapping[Entry, float] = {}  # its lines and wavefronts
    waits: Mapping[Entry, float] = {}  # for its results
    paths: Mapping[Path, float] = {}  # for loads that no entry carries
    stalls: Mapping[str, float] = {}  # by reason, wherever they are
    alone: float = 1.0  # of the time for which a few warps work and the block's others wait
    epilogue: float = 1.0  # of the time for which it keeps the tensor cores idle
    warps: float = 1.0  # on each SM, as a multiple
    spread: float = 1.0  # SMs at work, as a multiple
    blocks: float = 1.0  # that share the same work
    added_ns: Mapping[Path, float] = {}  # new work, at the path's peak
    # For the ceiling of a change that alters the maths: arithmetic that need not be done at all,
    # and whether doubles in memory become floats.
    spares: frozenset[Entry] = frozenset()
    narrows: bool = False
    over_floor: float | None = None  # the time of another kernel, which takes this one's place
    per_unit_of_work: bool = False  # the launch's fixed cost is spread over more work

    @cached_property
    def all_traffic(self) -> Mapping[Entry, float]:
        return {**self.runs, **self.traffic}

    @cached_property
    def all_waits(self) -> Mapping[Entry, float]:
        return {**self.runs, **self.waits}

    @cached_property
    def _queued(self) -> Mapping[Entry, float]:
        least = {entry: min(left, self.runs.get(entry, 1)) for entry, left in self.traffic.items()}
        return {**self.runs, **least}

    def stall_lefts(self, reason: str, *, polls: bool) -> tuple[float, Mapping[Entry, float]]:
        """The fraction left of such stalls anywhere, and that of each entry's own."""
        kept = self.stalls.get(reason, 1.0)
        if reason == "barrier":
            return kept * self.alone, self.all_waits
        if reason in _FOR_ROOM:
            return kept, self._queued
        return kept, self.all_waits if reason in _FOR_RESULTS or polls else self.runs

    @cached_property
    def entries(self) -> list[Entry]:
        return list({**self.runs, **self.traffic, **self.waits})

    def moved(self, others: Mapping[Entry, Entry]) -> "Change":
        """The same edit, of the entries that stand for its own in another account."""
        runs, traffic, waits = (
            {others[entry]: left for entry, left in lefts.items()}
            for lefts in (self.runs, self.traffic, self.waits)
        )
        spares = frozenset(others[entry] for entry in self.spares)
        return replace(self, runs=runs, traffic=traffic, waits=waits, spares=spares)

    def partly(self, part: float) -> "Change":
        """With this part of the work that it would remove."""

        def less(lefts: Mapping[K, float]) -> dict[K, float]:
            return {key: 1 - (1 - left) * part for key, left in lefts.items()}

        return replace(
            self,
            runs=less(self.runs),
            traffic=less(self.traffic),
            waits=less(self.waits),
            paths=less(self.paths),
        )

    def to_the(self, power: float) -> "Change":
        """A slighter or a more thorough edit of the same kind. Twice half is a quarter."""

        def raised(lefts: Mapping[K, float]) -> dict[K, float]:
            return {key: left**power if 0 < left < 1 else left for key, left in lefts.items()}

        return replace(
            self,
            runs=raised(self.runs),
            traffic=raised(self.traffic),
            waits=raised(self.waits),
            paths=raised(self.paths),
            stalls=raised(self.stalls),
            alone=self.alone**power,
            epilogue=self.epilogue**power,
            warps=self.warps**power if self.warps > 1 else self.warps,
            spread=self.spread ** min(power, 1),
            blocks=self.blocks**power,
            over_floor=self.over_floor and self.over_floor**power**-0.5,
        )

    def then(self, later: "Change") -> "Change":
        return Change(
            runs=_product(self.runs, later.runs),
            traffic=_product(self.all_traffic, later.all_traffic, [*self.traffic, *later.traffic]),
            waits=_product(self.all_waits, later.all_waits, [*self.waits, *later.waits]),
            paths=_product(self.paths, later.paths),
            stalls=_product(self.stalls, later.stalls),
            alone=self.alone * later.alone,
            epilogue=self.epilogue * later.epilogue,
            # Two ways to fill the same empty slots don't add up, but a loss stays.
            warps=max(self.warps, later.warps, 1) * min(self.warps, later.warps, 1),
            spread=max(self.spread, later.spread),
            blocks=min(self.blocks, later.blocks),
            added_ns={**self.added_ns, **later.added_ns},
            spares=self.spares | later.spares,
            narrows=self.narrows or later.narrows,
            per_unit_of_work=self.per_unit_of_work or later.per_unit_of_work,
        )


def _product(
    first: Mapping[K, float], second: Mapping[K, float], keys: Iterable[K] | None = None
) -> dict[K, float]:
    keys = {**first, **second} if keys is None else keys
    return {key: first.get(key, 1.0) * second.get(key, 1.0) for key in keys}
