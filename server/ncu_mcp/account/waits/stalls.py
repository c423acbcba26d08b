"""Each entry's share of the warps' time, by stall reason, from the best evidence at hand."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat, starmap

import numpy as np
from msgspec import Struct

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Amounts
from ncu_mcp.account.waits.blame import Blame
from ncu_mcp.account.waits.latency import HIT_SHARE, Delay
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Reading
from ncu_mcp.sass.operation import GLOBAL, MEMORY, Kind

REASONS = {
    "long_scoreboard": "global or local loads",
    "short_scoreboard": "shared memory or special functions",
    "wait": "the previous instruction's result",
    "barrier": "barriers",
    "membar": "memory fences",
    "lg_throttle": "room in the global-access queue",
    "mio_throttle": "room in the shared-memory queue",
    "tex_throttle": "room in the texture and FP64 queue",
    "math_pipe_throttle": "a busy arithmetic pipe",
    "drain": "their last stores",
    "no_instruction": "instruction fetches",
    "imc_miss": "constants",
    "branch_resolving": "branches",
    "dispatch_stall": "dispatch",
    "sleeping": "a sleep or a yield",
    "gmma": "warpgroup matrix operations",
    "not_selected": "their turn",
    "selected": "nothing",
}
_SAMPLED_NAMES = {"no_instructions": "no_instruction", "warpgroup_arrive": "gmma"}
# A trip through full queues takes up to three times an unhindered one to DRAM.
_SLOWEST_LOADS = 3.0
_THROUGH_L1: tuple[Kind, ...] = (*GLOBAL, "local access")


class Stall(Struct, frozen=True):
    reading: Reading
    share: float  # of all warp cycles


class Stalls:
    """Each reason has a share for each of the account's entries, and all of them add up to 1."""

    def __init__(self, amounts: Mapping[str, Amounts], entries: int) -> None:
        total = sum(its.sum() for its in amounts.values())
        self.by_reason = {reason: its / total for reason, its in amounts.items() if its.any()}
        self.totals: Amounts = sum(self.by_reason.values(), np.zeros(entries))

    def at(self, place: int) -> dict[str, float]:
        return {reason: float(its[place]) for reason, its in self.by_reason.items() if its[place]}


def read_stall(launch: Launch, reason: str) -> Stall | None:
    """For the whole kernel: from the hardware counters, or else from the PC samples."""
    for part, whole in (
        (m.stall(reason), m.CYCLES_PER_ISSUE),
        (m.sampled_stall(reason), m.PC_SAMPLES),
    ):
        reading, total = launch.read(part), launch.value(whole)
        if reading and total:
            return Stall(reading, min(1.0, max(0.0, reading.value / total)))
    return None


def from_samples(entries: Sequence[Entry], blame: Blame) -> Stalls:
    positions = [entry.position or 0 for entry in entries]
    amounts: dict[str, Amounts] = defaultdict(lambda: np.zeros(len(entries)))
    for name, caused in blame.caused.items():
        samples = map(caused.get, positions, repeat(0.0))
        amounts[_SAMPLED_NAMES.get(name, name)] += np.fromiter(samples, float, len(entries))
    return Stalls(amounts, len(entries))


def from_totals(launch: Launch, delays: Mapping[Entry, Delay]) -> Stalls:
    """Share each reason's total among the instructions that can cause it."""
    amounts, own = {}, _weigh(_own, delays)
    for reason in REASONS:
        if (stall := read_stall(launch, reason)) and stall.share:
            weights = _weigh(_WEIGHTS[reason], delays) if reason in _WEIGHTS else own
            weights = weights if weights.any() else own
            amounts[reason] = stall.share * weights / (weights.sum() or 1)
    return Stalls(amounts, len(delays))


def from_delays(delays: Mapping[Entry, Delay], warp_cycles: float) -> Stalls:
    """Whether loads hit or miss is unknown, so they get the time that the rest leaves."""
    own, short, long = (_weigh(weight, delays) for weight in (_own, _short, _long))
    scale = (warp_cycles - own.sum() - short.sum()) / long.sum() if long.any() else 1.0
    scale = min(max(scale, HIT_SHARE), _SLOWEST_LOADS) if warp_cycles else 1.0
    amounts = {"wait": own, "short_scoreboard": short, "long_scoreboard": long * scale}
    return Stalls(amounts, len(delays))


def _weigh(weight: Callable[[Entry, Delay], float], delays: Mapping[Entry, Delay]) -> Amounts:
    return np.fromiter(starmap(weight, delays.items()), float, len(delays))


def _own(entry: Entry, delay: Delay) -> float:
    return entry.runs * delay.own


def _long(entry: Entry, delay: Delay) -> float:
    return entry.runs * delay.caused if entry.kind in _THROUGH_L1 else 0


def _short(entry: Entry, delay: Delay) -> float:
    return entry.runs * delay.caused if entry.kind not in _THROUGH_L1 else 0


def _filling(*kinds: Kind) -> Callable[[Entry, Delay], float]:
    return lambda e, _: max(e.lines + e.wavefronts, e.runs) if e.kind in kinds else 0


_WEIGHTS: Mapping[str, Callable[[Entry, Delay], float]] = {
    "long_scoreboard": _long,
    "short_scoreboard": _short,
    "lg_throttle": _filling(*_THROUGH_L1),
    "mio_throttle": _filling(*MEMORY, "warp exchange"),
    "tex_throttle": _filling("FP64 instruction"),
    "drain": _filling("store", "atomic"),
    "barrier": _filling("barrier"),
    "membar": _filling("fence"),
    "gmma": _filling("tensor instruction"),
}
