"""How long one warp would wait at each instruction if it had the SM to itself."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ncu_mcp.account.entry import Entry
from ncu_mcp.gpu.chip import Chip
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.operation import Kind

# Cycles until a result can be used. They differ little from Volta to Blackwell.
_DRAM_CYCLES = 500
_L1_CYCLES = 30
HIT_SHARE = _L1_CYCLES / _DRAM_CYCLES
_ARITHMETIC_CYCLES = 4
_BRANCH_CYCLES = 12
_BARRIER_CYCLES = 20
_SLOW_FP64_CYCLES, _FAST_FP64_CYCLES = 45, 8
_CYCLES: Mapping[Kind, float] = {
    **dict.fromkeys(("load", "atomic"), _DRAM_CYCLES),
    **dict.fromkeys(("local access", "shared load", "shared atomic", "constant load"), _L1_CYCLES),
    **dict.fromkeys(("warp exchange", "special-register read", "tensor instruction"), 25),
    "special function": 18,
}
# Without the code, take it that two independent instructions share each wait.
_OVERLAPPING = 2
# The warps of an SM queue for a unit like customers for a server. Sixteen of them hold it 80% busy
# where their waits and its work take equal time, and so does a sum of cubes: 2 ** (-1 / 3) = 0.79.
_KNEE = 3


@dataclass(frozen=True, slots=True)
class Delay:
    """Cycles for each run of an instruction."""

    own: float  # to issue it and to get its operands from fixed-latency instructions
    caused: float  # that later instructions wait for its result


def overlap(waiting: float, busy: float) -> float:
    """The time that results from the time of the waits and that of the busiest unit."""
    return float((waiting**_KNEE + busy**_KNEE) ** (1 / _KNEE))


def waiting_beside(busy: float) -> float:
    """The time of the waits, as a fraction of the whole, given the busiest unit's."""
    return float(max(1 - busy**_KNEE, 0) ** (1 / _KNEE))


def trace_delays(entries: Sequence[Entry], data: Dataflow, chip: Chip) -> list[Delay]:
    """Issue the instructions in address order. Loads that are in flight together share a wait."""
    by_position = {entry.position: entry for entry in entries}
    ready: dict[Entry, float] = {}
    in_flight: dict[Kind, list[Entry]] = defaultdict(list)
    own: dict[Entry, float] = {}
    caused: dict[Entry, float] = defaultdict(float)
    clock = 0.0
    for entry in entries:
        assert entry.position is not None
        sources = (by_position[i] for i in data.sources[entry.position])
        last = max((s for s in sources if s in ready), key=ready.__getitem__, default=None)
        wait = max(ready[last] - clock, 0) if last else 0
        own[entry] = _issue_cycles(entry)
        if last and wait and last.kind == "instruction":
            own[entry] += wait
        elif last and wait:
            batch = [other for other in in_flight.pop(last.kind, ()) if ready[other] > clock]
            for other in batch or [last]:
                caused[other] += wait / max(len(batch), 1) * min(entry.runs / other.runs, 1)
        clock += wait + _issue_cycles(entry)
        if entry.threads and entry.operation.writes:
            ready[entry] = clock + _result_cycles(entry, chip) - 1
            in_flight[entry.kind] += [entry] * (entry.kind != "instruction")
    return [Delay(own[entry], caused[entry]) for entry in entries]


def typical_delays(entries: Sequence[Entry], chip: Chip) -> list[Delay]:
    own = _ARITHMETIC_CYCLES / _OVERLAPPING
    return [
        Delay(
            max(own, _issue_cycles(entry)),
            _result_cycles(entry, chip) / _OVERLAPPING if _is_awaited(entry) else 0,
        )
        for entry in entries
    ]


def _is_awaited(entry: Entry) -> bool:
    is_slow = entry.kind in _CYCLES or entry.kind == "FP64 instruction"
    return is_slow and not entry.operation.opcode.startswith(("RED", "ST"))


def _issue_cycles(entry: Entry) -> float:
    return {"branch": _BRANCH_CYCLES, "barrier": _BARRIER_CYCLES}.get(entry.kind, 1)


def _result_cycles(entry: Entry, chip: Chip) -> float:
    if entry.kind == "FP64 instruction":
        return _FAST_FP64_CYCLES if chip.has_fast_fp64 else _SLOW_FP64_CYCLES
    # Each further line or wavefront of one access is served a cycle later.
    wavefronts = (entry.lines + entry.wavefronts) / entry.runs
    return _CYCLES.get(entry.kind, _ARITHMETIC_CYCLES) + wavefronts
