"""What a change gains: the time of the launch's work, over that of the work which it leaves.

The work is first made to agree with the measured duration. Waits that the model doesn't explain
are added to it, and a change removes those only as far as the samples blame what it touches.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.traffic import is_load
from ncu_mcp.perf.agreement import as_measured
from ncu_mcp.perf.chain import Chain, find_links, joined
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.edited import apply
from ncu_mcp.perf.floors import Floors, find_floors
from ncu_mcp.perf.time import Timing, chain_ns, time
from ncu_mcp.perf.work import NOMINAL_NS, Work, read_work, scatter
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

_MOST_EXPOSED = 0.9
_TINY = 1e-4
_ARITHMETIC_PATHS = (Path.ISSUE, Path.FMA, Path.ALU, Path.XU, Path.FP64, Path.TENSOR)
_UNTRACED = ("no_instruction", "imc_miss", "membar", "sleeping")
# These warps wait for other warps, so their time shrinks along with everything else.
_FOR_OTHERS = ("barrier", "not_selected")


@dataclass(frozen=True, slots=True)
class Prediction:
    gain: float
    busiest: Path | None  # None for a unit that the file doesn't name
    longest_wait: str | None  # the stall reason, if the waits take longer than the units
    is_mostly_fixed: bool
    is_mostly_starting: bool  # blocks


class WhatIf:
    def __init__(self, account: Account, exposed: Mapping[Entry, float]) -> None:
        self._account = account
        self._cycles = {
            p: sum(d.cycles for d in its.values()) for p, its in account.demands.items()
        }
        self._predictions: dict[Change, Prediction] = {}
        # A plan asks these again for each step, and each walks the whole code.
        self.path_left = cache(self._path_left)
        self._floors_after = cache(self._find_floors)
        self._links = find_links(account)
        self.work = read_work(account, self._chain(Change(), self._links))
        self._duration = account.launch.value(m.DURATION) or NOMINAL_NS
        self._stalls = {
            entry: _scaled(stalls, account.times.get(entry))
            for entry, stalls in account.stalls.items()
            if entry not in account.bystanders
        }
        self._epilogue = list(exposed)
        self._rest = [entry for entry in self._stalls if entry not in exposed]
        self._exposed = min(sum(exposed.values()) / account.extent.busy, _MOST_EXPOSED)
        self._all_waits = sum(self._waits(Change(), self._rest).values())
        self._epilogue_waits = sum(self._waits(Change(), self._epilogue).values())
        self._links = {entry: link for entry, link in self._links.items() if entry not in exposed}
        self._present = as_measured(
            replace(self.work, chain=self._chain(Change(), self._links)),
            self._duration,
            self._exposed,
            account.share_of_time(self._rest, *_UNTRACED),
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
        times = [
            (link.alone, link.issue / self.work.ghz + chain_ns(link.result, self.work.ghz))
            for link in self._links.values()
        ]
        return sum(alone * ns for alone, ns in times) / (sum(ns for _, ns in times) or 1)

    def predict(self, change: Change) -> Prediction:
        if change not in self._predictions:
            self._predictions[change] = self._predict(change)
        return self._predictions[change]

    def _predict(self, change: Change) -> Prediction:
        waits = self._waits(change, self._rest)
        after = time(self._apply(change, sum(waits.values())))
        waits = {reason: share for reason, share in waits.items() if reason not in _FOR_OTHERS}
        is_waiting = waits and after.waiting > after.busy
        return Prediction(
            gain=self._present_ns / after.total,
            busiest=max(after.units, key=after.units.__getitem__, default=None),
            longest_wait=max(waits, key=waits.__getitem__) if is_waiting else None,
            is_mostly_fixed=after.fixed > after.total / 2,
            is_mostly_starting=after.fixed + after.starting >= after.total,
        )

    def account_after(self, change: Change) -> Account:
        gain = self.predict(change).gain
        return apply(change, self._account, lambda path: self.path_left(path, change), gain)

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
        demands = self._account.demands.get(path, {})
        saved = sum(
            demands[entry].per_instruction * (1 - change.runs.get(entry, 1.0))
            + demands[entry].per_data * (1 - change.traffic_left(entry))
            for entry in change.entries
            if entry in demands
        )
        total = self._cycles[path] if saved else 0
        return max(1 - saved / total if total else 1, 0) * change.paths.get(path, 1.0)

    def share_at_stake(self, change: Change) -> float:
        """The most of the time that a change could save: that of all the work that it touches."""
        touched, units = change.entries, self.work.unit_ns
        reasons = sum(self._account.share_of_time(self._stalls, r) for r in change.stalls)
        waited = self._account.share_of_time(touched) + reasons
        following = self._account.share_of_time(self._stalls, *_FOR_OTHERS)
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

    def _apply(self, change: Change, waits_left: float) -> Work:
        work, account = self._present, self._account
        sampled = waits_left / self._all_waits if self._all_waits else 1.0
        more = change.warps * change.spread
        units = {path: ns * self.path_left(path, change) for path, ns in work.unit_ns.items()}
        for path, ns in change.added_ns.items():
            units[path] = units.get(path, 0) + ns
        is_traced = not (change.stalls or any(entry.role == "waiting" for entry in change.waits))
        if account.has_code and is_traced:
            chain = self._with_misses_left(self._chain(change, self._links), change)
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

    def _chain(self, change: Change, entries: Iterable[Entry]) -> Chain:
        issue, results = 0.0, []
        for entry in entries:
            link = self._links[entry]
            kept = 1 - link.alone * (1 - change.alone)
            issue += link.issue * kept * change.runs.get(entry, 1.0)
            if any(link.result):
                results.append(link.result.times(kept * change.waits_left(entry)))
        return joined((Chain(cycles=issue), *results))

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
        waits = sum(self._waits(change, self._epilogue).values())
        return change.epilogue * (waits / self._epilogue_waits if self._epilogue_waits else 1)

    def _waits(self, change: Change, entries: Iterable[Entry]) -> dict[str, float]:
        """The warps' time that is left, by stall reason."""
        left: dict[str, float] = defaultdict(float)
        present = barriers = 0.0
        for entry in entries:
            for reason, share in self._stalls[entry].items():
                if reason == "barrier":
                    barriers += share * change.stall_left(entry, reason)
                elif reason != "not_selected":
                    present += share
                    left[reason] += share * change.stall_left(entry, reason)
        left["barrier"] = barriers * sum(left.values()) / present if present else barriers
        return left


def _scaled(stalls: dict[str, float], time: float | None) -> dict[str, float]:
    """Warps with other jobs have no time of their own, so their shares stay as sampled."""
    total = sum(stalls.values())
    return {r: share * time / total for r, share in stalls.items()} if time and total else stalls
