"""What a change gains: the time of the launch's work, over that of the work which it leaves.

The work is first made to agree with the measured duration. A change removes the waits which that
adds only as far as the samples blame what it touches.
"""

from collections.abc import Collection, Mapping
from functools import cache, cached_property, lru_cache, partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Amounts
from ncu_mcp.account.traffic import is_load
from ncu_mcp.perf.agreement import as_measured
from ncu_mcp.perf.chain import Chain, find_links
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.floors import Floors, find_floors
from ncu_mcp.perf.remainder import Lefts, PathCycles, Waits, chain_left
from ncu_mcp.perf.time import Timing, chain_ns, time
from ncu_mcp.perf.work import NOMINAL_NS, Work, read_work, scatter
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

_MOST_EXPOSED = 0.9
_TINY = 1e-4
_CHANGES_KEPT = 4
_ARITHMETIC_PATHS = (Path.ISSUE, Path.FMA, Path.ALU, Path.XU, Path.FP64, Path.TENSOR)
_UNTRACED = ("no_instruction", "imc_miss", "membar", "sleeping")
# These warps wait for other warps, so their time shrinks along with everything else.
_FOR_OTHERS = ("barrier", "not_selected")


class Prediction(Struct, frozen=True):
    gain: float
    busiest: Path | None  # None for a unit that the file doesn't name
    longest_wait: str | None  # the stall reason, if the waits take longer than the units
    is_mostly_fixed: bool
    is_mostly_starting: bool  # blocks


class WhatIf:
    def __init__(self, account: Account, exposed: Mapping[Entry, float]) -> None:
        self._account = account
        self._cycles = {path: PathCycles(its, account) for path, its in account.demands.items()}
        self._predictions: dict[Change, Prediction] = {}
        # A plan asks these again for each step, and each walks the whole code.
        self.path_left = cache(self._path_left)
        self._floors_after = cache(self._find_floors)
        self._lefts = lru_cache(_CHANGES_KEPT)(partial(Lefts, ledger=account))
        links, unchanged = find_links(account), Lefts(Change(), account)
        self.work = read_work(account, chain_left(links, unchanged))
        self._duration = account.launch.value(m.DURATION) or NOMINAL_NS
        self._working = account.amounts(dict.fromkeys(account.bystanders, 0), 1.0)
        rest = account.amounts(dict.fromkeys(exposed, 0), 1.0)
        self._links = links.only(rest)
        timed = self._working * _time_per_share(account)
        self._waits, self._epilogue = (
            Waits({reason: its * timed * part for reason, its in account.stalls.by_reason.items()})
            for part in (rest, 1 - rest)
        )
        self._exposed = min(sum(exposed.values()) / account.extent.busy, _MOST_EXPOSED)
        self._present = as_measured(
            replace(self.work, chain=chain_left(self._links, unchanged)),
            self._duration,
            self._exposed,
            self._stalled(_UNTRACED, rest),
        )
        self._present_ns = time(self._present).total

    @cached_property
    def modelled(self) -> Timing:
        return time(self.work)

    @cached_property
    def floors(self) -> Floors:
        return self._floors_after(frozenset(), False)

    def _find_floors(self, spared: frozenset[Entry], as_floats: bool) -> Floors:
        return find_floors(self._account, self.work, spared, as_floats=as_floats)

    @cached_property
    def share_alone(self) -> float:
        """Of a block's chain of waits, the part in which most of its warps have nothing to do."""
        whole, shared = (
            chain_ns(chain_left(self._links, self._lefts(Change(alone=part))), self.work.ghz)
            for part in (1, 0)
        )
        return 1 - shared / whole if whole else 0.0

    def predict(self, change: Change) -> Prediction:
        if change not in self._predictions:
            self._predictions[change] = self._predict(change)
        return self._predictions[change]

    def _predict(self, change: Change) -> Prediction:
        waits = self._waits.left(self._lefts(change))
        after = time(self._apply(change, self._waits.fraction(waits)))
        waits = {reason: share for reason, share in waits.items() if reason not in _FOR_OTHERS}
        is_waiting = waits and after.waiting > after.busy
        return Prediction(
            gain=self._present_ns / after.total,
            busiest=max(after.units, key=after.units.__getitem__, default=None),
            longest_wait=max(waits, key=waits.__getitem__) if is_waiting else None,
            is_mostly_fixed=after.fixed > after.total / 2,
            is_mostly_starting=after.fixed + after.starting >= after.total,
        )

    def ceiling(self, change: Change) -> float:
        """The gain down to the lowest floor, once the change has been made."""
        floors = self._floors_after(change.spares, change.narrows)
        if change.per_unit_of_work:
            most = self._duration / max(floors.running_ns, _TINY)
            return max(min(change.warps * change.spread, most), 1)
        return max(self._duration / floors.lowest, 1)

    def _path_left(self, path: Path | None, change: Change) -> float:
        """The fraction of a path's work that a change leaves."""
        if path is None:  # it may be whichever pipe gains least
            is_compute = self._account.loads.unnamed_compute
            named = (p for p in self._account.demands if p in _ARITHMETIC_PATHS)
            return max((self.path_left(p, change) for p in named), default=1) if is_compute else 1
        left = (
            self._cycles[path].fraction_left(self._lefts(change)) if path in self._cycles else 1.0
        )
        return left * max(change.paths.get(path, 1.0), 0)

    def share_at_stake(self, change: Change) -> float:
        """The most of the time that a change could save: that of all the work that it touches."""
        touched, units = change.entries, self.work.unit_ns
        waited = self._account.share_of_time(touched) + self._stalled(change.stalls)
        following = self._stalled(_FOR_OTHERS)
        top = max(units.values(), default=0) or 1
        loads = (ns / top * (1 - self.path_left(path, change)) for path, ns in units.items())
        filled = 1 - 1 / (change.warps * change.spread)
        sectors = sum(entry.traffic for entry in self._account.entries)
        removed = sum(entry.traffic * max(1 - left, 0) for entry, left in change.runs.items())
        return max(
            waited / max(1 - following, _TINY),
            self._exposed * (1 - change.epilogue),
            filled,
            1 - change.blocks,
            (1 - change.alone) * self.share_alone,
            removed / (sectors or 1),
            *loads,
        )

    def _stalled(self, reasons: Collection[str], part: Amounts | float = 1.0) -> float:
        """The share of the warps' time that the working ones spend so, in this part of the code."""
        named = (its for reason, its in self._account.stalls.by_reason.items() if reason in reasons)
        return float(sum((its * self._working * part).sum() for its in named))

    def _apply(self, change: Change, sampled: float) -> Work:
        work, account = self._present, self._account
        more = change.warps * change.spread
        units = {path: ns * self.path_left(path, change) for path, ns in work.unit_ns.items()}
        for path, ns in change.added_ns.items():
            units[path] = units.get(path, 0) + ns
        is_traced = not (change.stalls or any(entry.role == "waiting" for entry in change.waits))
        if account.has_code and is_traced:
            chain = self._with_misses_left(chain_left(self._links, self._lefts(change)), change)
        else:  # only the stall counters place a kind of stall, or a wait for TMA
            chain = work.chain.times(sampled)
        evened = self._evened(units)
        # Fewer blocks still take one round.
        rounds_left = max(change.blocks * evened, 1 / self.work.rounds)
        return replace(
            work,
            unit_ns=units,
            chain=chain.times(1 / change.blocks),
            rounds=work.rounds * rounds_left / more,
            imbalance=max(work.imbalance * evened / change.spread, 1),
            blocks=work.blocks * change.blocks,
            own_l1_share=work.own_l1_share / change.blocks,
            scatter=scatter(account, lambda entry: change.traffic_left(entry) >= 1),
            launches=1 / more if change.per_unit_of_work else 1,
            unexplained_ns=work.unexplained_ns * sampled / more,
            exposed_ns=work.exposed_ns * self._epilogue_left(change) / more,
        )

    def _evened(self, units: Mapping[Path | None, float]) -> float:
        """The part of the imbalance that is left beside these units.

        Where no SM idles, some did more only because a full L2 or link served them faster.
        """
        before, after = (
            max(its.get(path, 0) for path in m.SHARED_BY_SMS)
            for its in (self._present.unit_ns, units)
        )
        lasting = min(1 / self._account.extent.busy / self.work.imbalance, 1)
        return lasting + (1 - lasting) * min(after / before, 1) if before else 1

    def _with_misses_left(self, chain: Chain, change: Change) -> Chain:
        """Where loads go away, the others miss as often as the traffic that is left says."""
        gone = sum(e.traffic for e, left in change.runs.items() if not left and is_load(e))
        if not gone:
            return chain
        loads = max(1 - gone / self._account.traffic.loaded_sectors, _TINY)
        trips = chain.to_l1 + chain.to_l2
        l2 = min(chain.to_l2 * change.paths.get(Path.L2, 1.0) / loads, trips)
        dram = min(chain.to_dram * change.paths.get(Path.DRAM, 1.0) / loads, l2)
        return chain._replace(to_l1=trips - l2, to_l2=l2, to_dram=dram)

    def _epilogue_left(self, change: Change) -> float:
        return change.epilogue * self._epilogue.fraction(self._epilogue.left(self._lefts(change)))


def _time_per_share(account: Account) -> Amounts:
    """Warps with other jobs have no time of their own, so their shares stay as sampled."""
    times, shares = account.amounts(account.times), account.stalls.totals
    return np.divide(times, shares, out=np.ones(len(shares)), where=times != 0)
