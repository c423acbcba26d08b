"""How long one warp would wait at each instruction if it had the SM to itself."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, takewhile

from msgspec import Struct

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.gpu.chip import Chip
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.operation import Kind

# Cycles until a result can be used. They differ little from Volta to Blackwell.
LOAD_CYCLES = 500
_L1_CYCLES = PARAMETERS.l1_cycles
HIT_SHARE = _L1_CYCLES / LOAD_CYCLES
_ARITHMETIC_CYCLES = 4
_ISSUE_CYCLES: Mapping[Kind, float] = {"branch": 12, "barrier": 20}
_SLOW_FP64_CYCLES, _FAST_FP64_CYCLES = 45, 8
_CYCLES: Mapping[Kind, float] = {
    **dict.fromkeys(("load", "atomic"), LOAD_CYCLES),
    **dict.fromkeys(("local access", "shared load", "shared atomic", "constant load"), _L1_CYCLES),
    **dict.fromkeys(("warp exchange", "special-register read", "tensor instruction"), 25),
    "special function": 18,
}
# Without the code, take it that two independent instructions share each wait.
_OVERLAPPING = 2
_COPIES_IN_FLIGHT = 32  # a pipeline has a few tiles, of about eight copies each


class Delay(Struct, frozen=True):
    """Cycles for each run of an instruction."""

    own: float  # to issue it and to get its operands from fixed-latency instructions
    caused: float  # that later instructions wait for its result
    together: float = 1  # the cache lines that are awaited along with a load's own


def waiting_beside(busy: float, whole: float = 1) -> float:
    """The time of the waits that would make up the whole, beside the busiest unit's."""
    overlap = PARAMETERS.wait_overlap
    return float(max(whole**overlap - busy**overlap, 0) ** (1 / overlap))


def trace_delays(entries: Sequence[Entry], data: Dataflow, chip: Chip) -> list[Delay]:
    """Issue the instructions in address order. Loads that are in flight together share a wait."""
    warp = _Warp(entries, data, chip)
    outer = {outer for loop in {e.loop for e in entries} if loop for outer in loop.nest[1:]}
    for loop, its in groupby(entries, key=lambda entry: entry.loop):
        body = list(its)
        if loop and loop not in outer:  # only a second round waits for the one before
            warp.issue(body)
            warp.forget(body)
        warp.issue(body)
    copies = _copy_waits(entries, warp)
    return [
        Delay(warp.own[entry], warp.caused[entry] + copies.get(entry, 0), warp.together[entry])
        for entry in entries
    ]


class _Warp:
    def __init__(self, entries: Sequence[Entry], data: Dataflow, chip: Chip) -> None:
        self._at, self._data, self._chip = {e.position: e for e in entries}, data, chip
        # By position. A result that is never made is never waited for.
        self._ready = [-math.inf] * (max(data.sources, default=0) + 1)
        self._in_flight: dict[Kind, list[Entry]] = defaultdict(list)
        self._clock = 0.0
        self.own: dict[Entry, float] = {}
        self.caused: dict[Entry, float] = defaultdict(float)
        self.together: dict[Entry, float] = defaultdict(float)

    def forget(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.caused.pop(entry, None)

    def issue(self, entries: Iterable[Entry]) -> None:
        ready, sources = self._ready, self._data.sources
        for entry in entries:
            assert entry.position is not None
            last = max(sources[entry.position], key=ready.__getitem__, default=None)
            self.own[entry] = cycles = _issue_cycles(entry)
            if last is not None and (wait := ready[last] - self._clock) > 0:
                self._wait(entry, self._at[last], wait)
            self._clock += cycles
            if entry.threads and entry.operation.writes:
                ready[entry.position] = self._clock + _result_cycles(entry, self._chip) - 1
                if entry.kind != "instruction":
                    self._in_flight[entry.kind].append(entry)

    def _wait(self, entry: Entry, last: Entry, wait: float) -> None:
        if last.kind == "instruction":
            self.own[entry] += wait
        else:
            flying = dict.fromkeys(self._in_flight.pop(last.kind, ()))
            batch = [e for e in flying if self._ready[e.position or 0] > self._clock] or [last]
            lines = sum(other.lines / other.runs for other in batch)
            for other in batch:
                self.caused[other] += wait / len(batch) * min(entry.runs / other.runs, 1)
                self.together[other] = max(lines, self.together[other])
        # A user on a rare path leaves most of the wait to the next one.
        self._clock += wait * min(entry.runs / last.runs, 1)


def _copy_waits(entries: Sequence[Entry], warp: _Warp) -> dict[Entry, float]:
    """`cp.async` has no result. `DEPBAR` waits until only so many of its groups are in flight."""
    waits: dict[Entry, float] = {}
    for loop in {entry.loop for entry in entries if entry.operation.opcode == "LDGSTS"}:
        body = [entry for entry in entries if entry.loop == loop]
        copies = [entry for entry in body if entry.operation.opcode == "LDGSTS"]
        groups = total_runs(entry for entry in body if entry.operation.opcode == "LDGDEPBAR")
        ends = [entry for entry in body if entry.operation.opcode == "DEPBAR"]
        if not (groups and ends):
            continue
        end = max(ends, key=lambda entry: entry.runs)
        left = next((int(o, 16) for o in end.operation.operands if o.startswith("0x")), 0)
        rounds = 1 + left * total_runs(ends) // groups if loop else 1
        since = takewhile(
            lambda e: e.operation.opcode != "LDGSTS", reversed(body[: body.index(end)])
        )
        cycles = {e: (warp.own[e] + warp.caused[e]) * e.runs / total_runs(ends) for e in body}
        hidden = sum(cycles[e] for e in since) + (rounds - 1) * sum(cycles.values())
        wait = max(LOAD_CYCLES - hidden, 0) / rounds * total_runs(ends) / total_runs(copies)
        waits |= dict.fromkeys(copies, wait)
        warp.together |= dict.fromkeys(copies, sum(e.lines / e.runs for e in copies))
    return waits


def typical_delays(entries: Sequence[Entry], chip: Chip) -> list[Delay]:
    own = _ARITHMETIC_CYCLES / _OVERLAPPING
    return [
        Delay(
            max(own, _issue_cycles(entry)),
            _result_cycles(entry, chip) / _sharing(entry) if _is_awaited(entry) else 0,
        )
        for entry in entries
    ]


def _sharing(entry: Entry) -> int:
    return _COPIES_IN_FLIGHT if entry.operation.is_async_load else _OVERLAPPING


def _is_awaited(entry: Entry) -> bool:
    is_slow = entry.kind in _CYCLES or entry.kind == "FP64 instruction"
    return is_slow and not entry.operation.opcode.startswith(("RED", "ST"))


def _issue_cycles(entry: Entry) -> float:
    return _ISSUE_CYCLES.get(entry.kind, 1)


def _result_cycles(entry: Entry, chip: Chip) -> float:
    if entry.kind == "FP64 instruction":
        return _FAST_FP64_CYCLES if chip.has_fast_fp64 else _SLOW_FP64_CYCLES
    # Each further line or wavefront of one access is served a cycle later.
    wavefronts = (entry.lines + entry.wavefronts) / entry.runs
    return _CYCLES.get(entry.kind, _ARITHMETIC_CYCLES) + wavefronts
