"""Read the per-instruction counters."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from msgspec import Struct

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Instruction

STALL_PREFIX = "smsp__pcsamp_warps_issue_stalled_"


class Counter(Struct, frozen=True, eq=False):
    label: str
    names: tuple[str, ...]

    def of(self, instruction: Instruction) -> float:
        for name in self.names:  # a generator takes several times as long, for every instruction
            if name in instruction.counters:
                return instruction.counters[name]
        return 0

    def name_in(self, collected: Collection[str]) -> str | None:
        return next((name for name in self.names if name in collected), None)


EXECUTED = Counter("warp instructions", m.EXECUTED.names)
THREADS = Counter("thread instructions", m.THREADS_ON.names)
SAMPLES = Counter("samples", m.PC_SAMPLES.names)
SECTORS = Counter("global sectors", m.GLOBAL_SECTORS.names)
IDEAL_SECTORS = Counter("ideal sectors", m.IDEAL_SECTORS.names)
LOCAL_SECTORS = Counter("local sectors", m.LOCAL_SECTORS.names)
TAG_REQUESTS = Counter("L1 tag requests", m.TAG_REQUESTS.names)
WAVEFRONTS = Counter("shared wavefronts", m.SHARED_WAVEFRONTS.names)
IDEAL_WAVEFRONTS = Counter("ideal wavefronts", m.IDEAL_WAVEFRONTS.names)
EXCESS_SECTORS = Counter("excess sectors", m.EXCESS_SECTORS.names)
EXCESS_WAVEFRONTS = Counter("excess wavefronts", m.EXCESS_WAVEFRONTS.names)
DIVERGENT = Counter("divergent branches", m.DIVERGENT.names)

OF_ACCESSES = (
    SECTORS,
    IDEAL_SECTORS,
    EXCESS_SECTORS,
    LOCAL_SECTORS,
    TAG_REQUESTS,
    WAVEFRONTS,
    IDEAL_WAVEFRONTS,
)
# Those that can be summed over a line and that a reply shows.
SHOWN = (
    SAMPLES,
    EXECUTED,
    SECTORS,
    IDEAL_SECTORS,
    WAVEFRONTS,
    IDEAL_WAVEFRONTS,
    LOCAL_SECTORS,
    DIVERGENT,
)


def stalls(instruction: Instruction) -> dict[str, float]:
    """Samples by stall reason. They add up to the instruction's samples."""
    counted = instruction.counters.items()
    return {reason: value for name, value in counted if (reason := _stall_reason(name))}


def stalls_by_reason(instructions: Iterable[Instruction]) -> dict[str, dict[int, float]]:
    """The same for a whole kernel, with each instruction's position."""
    by_name: dict[str, dict[int, float]] = defaultdict(dict)
    for position, instruction in enumerate(instructions):
        for name, value in instruction.counters.items():
            by_name[name][position] = value
    return {reason: its for name, its in by_name.items() if (reason := _stall_reason(name))}


@lru_cache(maxsize=256)
def _stall_reason(name: str) -> str | None:
    repeats_a_part = name.endswith(("_not_issued", "_pipe_l1tex", "_pipe_mio"))  # of a plain reason
    is_reason = name.startswith(STALL_PREFIX) and not repeats_a_part
    return name.removeprefix(STALL_PREFIX) if is_reason else None
