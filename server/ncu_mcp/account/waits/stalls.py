"""Each entry's share of the warps' time, by stall reason, from the best evidence at hand."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.waits.blame import Transfer
from ncu_mcp.account.waits.latency import HIT_SHARE, Delay
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Reading
from ncu_mcp.sass.operation import GLOBAL, MEMORY, Kind

Stalls = dict[Entry, dict[str, float]]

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


def from_samples(entries: Sequence[Entry], transfers: Sequence[Transfer]) -> Stalls:
    by_position = {entry.position: entry for entry in entries}
    stalls: Stalls = defaultdict(lambda: defaultdict(float))
    for transfer in transfers:
        reason, samples = _SAMPLED_NAMES.get(transfer.reason, transfer.reason), transfer.samples
        for cause, fraction in transfer.causes.items():
            if cause in by_position:
                stalls[by_position[cause]][reason] += samples * fraction
    return normalised(stalls)


def from_totals(launch: Launch, delays: Mapping[Entry, Delay]) -> Stalls:
    """Share each reason's total among the instructions that can cause it."""
    stalls: Stalls = defaultdict(dict)
    for reason in REASONS:
        stall = read_stall(launch, reason)
        if not (stall and stall.share):
            continue
        weight = _WEIGHTS.get(reason, _own)
        weights = {entry: weight(entry, delay) for entry, delay in delays.items()}
        if not any(weights.values()):
            weights = {entry: _own(entry, delay) for entry, delay in delays.items()}
        total = sum(weights.values())
        for entry, part in weights.items():
            if part:
                stalls[entry][reason] = stall.share * part / total
    return normalised(stalls)


def from_delays(delays: Mapping[Entry, Delay], warp_cycles: float) -> Stalls:
    """Whether loads hit or miss is unknown, so they get the time that the rest leaves."""
    loads = sum(_long(entry, delay) for entry, delay in delays.items())
    rest = sum(_own(entry, delay) + _short(entry, delay) for entry, delay in delays.items())
    scale = (warp_cycles - rest) / loads if loads else 1.0
    scale = min(max(scale, HIT_SHARE), _SLOWEST_LOADS) if warp_cycles else 1.0
    return normalised(
        {
            entry: {
                "wait": _own(entry, delay),
                "short_scoreboard": _short(entry, delay),
                "long_scoreboard": _long(entry, delay) * scale,
            }
            for entry, delay in delays.items()
        }
    )


def normalised(stalls: Stalls) -> Stalls:
    total = sum(sum(its.values()) for its in stalls.values())
    return {entry: {r: n / total for r, n in its.items() if n} for entry, its in stalls.items()}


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
