"""The per-instruction counters, under the names that versions of `ncu` have given them."""

from collections.abc import Collection
from dataclasses import dataclass

from ncu_mcp.model import Instruction

STALL_PREFIX = "smsp__pcsamp_warps_issue_stalled_"


@dataclass(frozen=True, slots=True)
class Counter:
    label: str
    names: tuple[str, ...]

    def of(self, instruction: Instruction) -> float:
        return next((instruction.counters[n] for n in self.names if n in instruction.counters), 0)

    def name_in(self, collected: Collection[str]) -> str | None:
        return next((name for name in self.names if name in collected), None)


EXECUTED = Counter("warp instructions", ("inst_executed",))
THREADS = Counter("thread instructions", ("thread_inst_executed_true",))
SAMPLES = Counter("samples", ("smsp__pcsamp_sample_count",))
SECTORS = Counter(
    "global sectors",
    (
        "memory_l2_theoretical_sectors_global",
        "memory_l2_sectors_global",
        "memory_l2_transactions_global",
    ),
)
IDEAL_SECTORS = Counter(
    "ideal sectors",
    ("memory_l2_theoretical_sectors_global_ideal", "memory_l2_sectors_global_ideal"),
)
LOCAL_SECTORS = Counter(
    "local sectors",
    (
        "memory_l2_theoretical_sectors_local",
        "memory_l2_sectors_local",
        "memory_l2_transactions_local",
    ),
)
TAG_REQUESTS = Counter("L1 tag requests", ("memory_l1_tag_requests_global",))
WAVEFRONTS = Counter(
    "shared wavefronts",
    ("memory_l1_wavefronts_shared", "memory_l1_sectors_shared", "memory_shared_transactions"),
)
IDEAL_WAVEFRONTS = Counter(
    "ideal wavefronts", ("memory_l1_wavefronts_shared_ideal", "memory_l1_sectors_shared_ideal")
)
EXCESS_SECTORS = Counter(
    "excess sectors",
    (
        "derived__memory_l2_theoretical_sectors_global_excessive",
        "derived__memory_l2_sectors_global_excessive",
    ),
)
EXCESS_WAVEFRONTS = Counter(
    "excess wavefronts",
    (
        "derived__memory_l1_wavefronts_shared_excessive",
        "derived__memory_l1_sectors_shared_excessive",
    ),
)
DIVERGENT = Counter("divergent branches", ("smsp__branch_targets_threads_divergent",))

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
