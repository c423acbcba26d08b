"""The time that a launch would take after a change: its waits, its busiest unit, its fixed cost.

An epilogue that nothing overlaps adds its time to that of the rest.

Times are fractions of the measured duration, so the unchanged launch takes exactly 1.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.extent import LAUNCH_NS, LEAST_LAUNCH_NS
from ncu_mcp.account.utilisation import LIMITING, atomics_on_one_slice, may_hide_hot_slice
from ncu_mcp.account.waits.latency import HIT_SHARE, overlap, waiting_beside
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Refresh, bank conflicts and turning the bus round cost DRAM about 8%; no unit does much better.
PRACTICAL_ROOF = 0.92
# Even the shortest kernel spends some of its time running.
_MOST_FIXED = 0.9
_LEAST_TIME = 1e-4
_ARITHMETIC_PATHS = (Path.ISSUE, Path.FMA, Path.ALU, Path.XU, Path.FP64, Path.TENSOR)
_FOR_RESULTS = ("long_scoreboard", "short_scoreboard", "drain", "gmma")
_FOR_ROOM = ("lg_throttle", "mio_throttle", "tex_throttle", "math_pipe_throttle")
# These warps wait for other warps, so their time shrinks along with everything else.
_FOR_OTHERS = ("barrier", "not_selected")


@dataclass(frozen=True, slots=True)
class Prediction:
    gain: float
    busiest: Path | None  # None for a unit that the file doesn't name
    longest_wait: str | None  # the stall reason, if the waits take longer than that unit
    is_mostly_fixed: bool


class WhatIf:
    def __init__(self, account: Account, exposed: Mapping[Entry, float]) -> None:
        self._account = account
        self._duration = account.launch.value(m.DURATION)
        self._fixed = min(LAUNCH_NS / self._duration, _MOST_FIXED) if self._duration else 0.0
        self._pressures: dict[Path | None, float] = dict(account.pressures.items())
        loads = account.loads
        unnamed = max((t.value for t in (loads.untraced, loads.unnamed_compute) if t), default=0)
        # Even a full breakdown leaves a few percent to counters that `ncu` calls internal.
        if unnamed >= (LIMITING if loads.of_path(Path.MIO) else 1):
            self._pressures[None] = unnamed / 100
        hidden = may_hide_hot_slice(account.launch, loads) and atomics_on_one_slice(account.launch)
        if hidden:
            self._pressures.setdefault(Path.HOT_SLICE, hidden.pressure / 100)
        self._stalls = {
            entry: _scaled(stalls, account.times.get(entry))
            for entry, stalls in account.stalls.items()
            if entry not in account.bystanders
        }
        self._epilogue = list(exposed)
        self._rest = [entry for entry in self._stalls if entry not in exposed]
        self._exposed = (
            min(sum(exposed.values()) / account.extent.busy, _MOST_FIXED) if exposed else 0
        )
        self._unit_times = {
            path: self._while_at_work(path, p) for path, p in self._pressures.items()
        }
        self._roof = max(PRACTICAL_ROOF, *self._unit_times.values(), 0)
        busy = self._busy_beside_epilogue(self._unit_times)
        self._waiting = waiting_beside(busy)
        self._unqueued = {entry: self._least_waits(entry) for entry in self._rest}
        self._all_waits = sum(self._waits(Change(), self._rest).values())
        self._epilogue_waits = sum(self._waits(Change(), self._epilogue).values())
        self._body = overlap(self._waiting_time(Change(), self._all_waits), busy) or 1.0

    def predict(self, change: Change) -> Prediction:
        left = {path: self.path_left(path, change) for path in self._pressures}
        times = {
            path: time * left[path] / (1 if path in m.SHARED_BY_SMS else change.spread)
            for path, time in self._unit_times.items()
        }
        busiest = max(times, key=times.__getitem__, default=None)
        by_reason = self._waits(change, self._rest)
        busy = self._busy_beside_epilogue(times)
        waiting = self._waiting_time(change, sum(by_reason.values()))
        rest = (1 - self._exposed) * overlap(waiting, busy) / self._body
        least = times.get(busiest, 0) / self._roof
        body = (1 - self._fixed) * max(rest + self._epilogue_time(change), least)
        fixed = self._fixed / (change.warps * change.spread if change.per_unit_of_work else 1)
        waits = {r: share for r, share in by_reason.items() if r not in _FOR_OTHERS}
        return Prediction(
            gain=1 / max(fixed + body, _LEAST_TIME),
            busiest=busiest,
            longest_wait=max(waits, key=waits.__getitem__) if waits and waiting > busy else None,
            is_mostly_fixed=fixed > body,
        )

    def path_left(self, path: Path | None, change: Change) -> float:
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
        total = sum(demand.cycles for demand in demands.values()) if saved else 0
        return max(1 - saved / total if total else 1, 0) * change.paths.get(path, 1.0)

    def ceiling(self, change: Change) -> float:
        """The gain if only the necessary work were left, with its unit at the chip's peak."""
        if change.per_unit_of_work:
            return min(change.warps * change.spread, 1 / max(self._necessary(change), _LEAST_TIME))
        fixed = min(LEAST_LAUNCH_NS / self._duration, 1) if self._duration else 0.0
        return 1 / max(min(fixed + self._necessary(change), 1), _LEAST_TIME)

    def share_at_stake(self, change: Change) -> float:
        """The most of the time that a change could save: that of all the work that it touches."""
        touched = change.entries
        reasons = sum(self._account.share_of_time(self._stalls, r) for r in change.stalls)
        waited = self._account.share_of_time(touched) + reasons
        following = self._account.share_of_time(self._stalls, *_FOR_OTHERS)
        top = max(self._pressures.values(), default=0) or 1
        loads = (
            p / top * (1 - self.path_left(path, change)) for path, p in self._pressures.items()
        )
        filled = 1 - 1 / (change.warps * change.spread)
        sectors = sum(entry.traffic for entry in self._account.entries)
        removed = sum(entry.traffic * max(1 - left, 0) for entry, left in change.runs.items())
        return max(
            waited / max(1 - following, _LEAST_TIME),
            self._exposed * (1 - change.epilogue),
            filled,
            removed / (sectors or 1),
            *loads,
        )

    def _necessary(self, change: Change) -> float:
        account, launch = self._account, self._account.launch
        # An integrated GPU has no DRAM counters, but its L2 carries all of that traffic.
        memory = Path.DRAM if Path.DRAM in self._pressures else Path.L2
        is_measured = memory is Path.DRAM or launch.value(m.device("integrated"))
        touched = sum(entry.traffic for entry in account.entries) * m.SECTOR_BYTES
        moved = account.dram_bytes if memory is Path.DRAM else touched
        bounds = (
            launch.value(m.ACCESSIBLE_BYTES),
            sum(e.bytes for e in account.entries if e.traffic),
        )
        once = min((bound / moved for bound in bounds if bound and moved), default=1.0)
        least = [
            self._pressures.get(memory, 0) * min(self.path_left(memory, change), once)
            if is_measured
            else 0
        ]
        for path in _ARITHMETIC_PATHS:
            demands = account.demands.get(path, {})
            needed = sum(
                demand.cycles * min(_lanes_used(entry), change.runs.get(entry, 1.0))
                for entry, demand in demands.items()
                if entry.role == "arithmetic"
            )
            share = needed / sum(demand.cycles for demand in demands.values()) if needed else 0
            least.append(self._pressures.get(path, 0) * share * change.paths.get(path, 1.0))
        return min(max(least), 1.0)

    def _while_at_work(self, path: Path | None, pressure: float) -> float:
        """Loads are averaged over the launch and over idle SMs too."""
        at_work = 1 - self._fixed if path in m.SHARED_BY_SMS else self._account.extent.busy
        return min(pressure / max(at_work, _LEAST_TIME), 1.0)

    def _busy_beside_epilogue(self, times: Mapping[Path | None, float]) -> float:
        """The tensor cores do all their work outside it. SMs are out of step, so DRAM doesn't."""
        tensor = min(times.get(Path.TENSOR, 0) / (1 - self._exposed), self._roof)
        return max(tensor, *times.values(), 0) / self._roof

    def _epilogue_time(self, change: Change) -> float:
        if not self._epilogue_waits:
            return self._exposed
        left = sum(self._waits(change, self._epilogue).values()) / self._epilogue_waits
        return self._exposed * left * change.epilogue / (change.warps * change.spread)

    def _waits(self, change: Change, entries: Iterable[Entry]) -> dict[str, float]:
        """The warps' time that is left, by stall reason."""
        left: dict[str, float] = defaultdict(float)
        present = barriers = 0.0
        for entry in entries:
            runs = change.runs.get(entry, 1.0)
            for reason, share in self._stalls[entry].items():
                kept = change.stalls.get(reason, 1.0)
                if reason == "barrier":
                    barriers += share * kept * change.waits_left(entry)
                elif reason != "not_selected":
                    present += share
                    if reason in _FOR_ROOM:
                        kept *= min(runs, change.traffic_left(entry))
                    elif reason in _FOR_RESULTS or entry.role == "waiting":
                        kept *= change.waits_left(entry)
                    else:
                        kept *= runs
                    left[reason] += share * kept
        left["barrier"] = barriers * sum(left.values()) / present if present else barriers
        return left

    def _waiting_time(self, change: Change, waits_left: float) -> float:
        """The time that the warps would take if no unit were ever full."""
        left = waits_left / self._all_waits if self._all_waits else 1.0
        # Behind a saturated unit nearly every wait is queueing, but latency itself remains.
        unqueued = sum(
            own * change.runs.get(entry, 1.0) + caused * change.waits_left(entry)
            for entry, (own, caused) in self._unqueued.items()
        )
        return max(self._waiting * left, unqueued) / (change.warps * change.spread)

    def _least_waits(self, entry: Entry) -> tuple[float, float]:
        """The shares of the warps' time that its own issue and its result take with no queue."""
        account = self._account
        cycles, delay, stalls = (
            account.extent.warp_cycles,
            account.delays[entry],
            self._stalls[entry],
        )
        if not cycles:
            return 0.0, 0.0
        caused = sum(stalls.get(reason, 0) for reason in _FOR_RESULTS)
        own = (
            sum(stalls.values())
            - caused
            - sum(stalls.get(r, 0) for r in (*_FOR_ROOM, *_FOR_OTHERS))
        )
        latency = max(account.miss_rate, HIT_SHARE) if entry.kind == "load" else 1.0
        return (
            min(own, entry.runs * delay.own / cycles),
            min(caused, entry.runs * delay.caused * latency / cycles),
        )


def _scaled(stalls: dict[str, float], time: float | None) -> dict[str, float]:
    """Warps with other jobs have no time of their own, so their shares stay as sampled."""
    total = sum(stalls.values())
    return {r: share * time / total for r, share in stalls.items()} if time and total else stalls


def _lanes_used(entry: Entry) -> float:
    return 1.0 if entry.kind == "tensor instruction" else entry.lanes / m.WARP_SIZE
