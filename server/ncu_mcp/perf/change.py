"""What an edit does to the account of a launch's work."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, cached_property
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.entry import Entry
from ncu_mcp.report.metrics import Path

K = TypeVar("K", bound=Hashable)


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

    def traffic_left(self, entry: Entry) -> float:
        return self.traffic.get(entry, self.runs.get(entry, 1.0))

    def waits_left(self, entry: Entry) -> float:
        return self.waits.get(entry, self.runs.get(entry, 1.0))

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
            return _mapped(lefts, lambda left: 1 - (1 - left) * part)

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
            return _mapped(lefts, lambda left: left**power if 0 < left < 1 else left)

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
            traffic={
                entry: self.traffic_left(entry) * later.traffic_left(entry)
                for entry in {**self.traffic, **later.traffic}
            },
            waits={
                entry: self.waits_left(entry) * later.waits_left(entry)
                for entry in {**self.waits, **later.waits}
            },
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


def _mapped(lefts: Mapping[K, float], function: Callable[[float], float]) -> dict[K, float]:
    """Thousands of entries share a few fractions."""
    return dict(zip(lefts, map(cache(function), lefts.values()), strict=True))


def _product(first: Mapping[K, float], second: Mapping[K, float]) -> dict[K, float]:
    return {**first, **second} | {key: first[key] * second[key] for key in first if key in second}
