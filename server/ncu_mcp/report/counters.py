"""Read the per-instruction counters."""

from collections.abc import Collection
from dataclasses import dataclass

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Instruction

STALL_PREFIX = "smsp__pcsamp_warps_issue_stalled_"


@dataclass(frozen=True, slots=True)
class Counter:
    label: str
    names: tuple[str, ...]

    def of(self, instruction: Instruction) -> float:
        return next((instruction.counters[n] for n in self.names if n in instruction.counters), 0)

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
    return {
        name.removeprefix(STALL_PREFIX): value
        for name, value in instruction.counters.items()
        # The others repeat a part of a plain reason.
        if name.startswith(STALL_PREFIX)
        and not name.endswith(("_not_issued", "_pipe_l1tex", "_pipe_mio"))
    }
