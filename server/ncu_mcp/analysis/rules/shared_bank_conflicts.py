from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import Relief, queueing_removed
from ncu_mcp.metrics import Path
from ncu_mcp.model import Reading
from ncu_mcp.results.base import Confidence

# Less than this is a prologue or an epilogue, not the main loop.
_LEAST_WASTE = 0.05
# The hardware counter also counts arbitration, which reaches 20% in conflict-free kernels.
_LEAST_WASTE_BY_PROXY = 0.25
# From here nearly every lane hits one bank, which is a walk down a column of a tile.
_COLUMN_WALK = 8


@rule(
    "shared-bank-conflicts",
    "defect",
    needs=(m.IDEAL_WAVEFRONTS,),
    sharpened_by=(m.SHARED_PIPE_WAVEFRONTS, m.CYCLES_PER_ISSUE),
    suspected_under=("l1", "latency"),
)
def shared_bank_conflicts(profile: Profile) -> Outcome:
    """Threads of a warp address different words of one shared-memory bank, and take turns.

    Fires when 5% or more of the shared wavefronts are excess. The hardware's conflict counter also
    counts arbitration, so alone it must reach 25%, and earns low confidence and a next capture.
    """
    total = profile.read(m.SHARED_WAVEFRONTS)
    other = profile.read(m.EXCESS_WAVEFRONTS) or profile.read(m.IDEAL_WAVEFRONTS)
    if not (total and other):
        return _without_source_counters(profile, other)
    excess = other.value if other.name in m.EXCESS_WAVEFRONTS.names else total.value - other.value
    waste = min(excess / total.value, 1.0) if total.value else 0.0
    if waste < _LEAST_WASTE:
        return Absent(f"{max(waste, 0):.0%} of shared wavefronts are excess", (other, total))
    atomic = profile.read(m.shared_by_access("bank_conflicts", "atom"))
    if atomic and atomic.value > excess / 2:
        return Absent("the repeats come from atomics, which padding doesn't help", (atomic, other))
    return _found(profile, waste, (other, total), "high")


def _without_source_counters(profile: Profile, excess: Reading | None) -> Outcome:
    sizes = profile.readings(m.SHARED_STATIC, m.SHARED_DYNAMIC)
    if len(sizes) == 2 and not any(size.value for size in sizes):
        return Absent("the kernel has no shared memory", sizes)
    if excess and excess.name in m.EXCESS_WAVEFRONTS.names and excess.value == 0:
        return Absent("no shared wavefront is excess", (excess,))
    for conflicts, wavefronts in (
        (m.SHARED_CONFLICTS, m.SHARED_PIPE_WAVEFRONTS),
        (m.shared_by_access("bank_conflicts", "ld"), m.shared_by_access("wavefronts", "ld")),
        (m.shared_by_access("bank_conflicts", "st"), m.shared_by_access("wavefronts", "st")),
    ):
        part, whole = profile.read(conflicts), profile.read(wavefronts)
        if part and whole and part.value >= _LEAST_WASTE_BY_PROXY * whole.value > 0:
            return _found(profile, min(part.value / whole.value, 1.0), (part, whole), "low")
    return None


def _found(
    profile: Profile, waste: float, evidence: tuple[Reading, ...], confidence: Confidence
) -> Found:
    turns = 1 / max(1 - waste, 1 / m.WARP_SIZE)
    shared = profile.shared_share_of_l1
    saved = waste * (1.0 if shared is None else shared)
    return Found(
        summary=f"shared-memory accesses take {turns:.1f} times the wavefronts that they need",
        evidence=evidence,
        severity=percent("excess wavefronts", waste, "excess wavefronts / all shared wavefronts"),
        fix=_fix(profile, turns),
        relief=Relief(
            left={Path.L1_DATA: 1 - saved},
            stalls_removed={
                "short_scoreboard": waste,
                "mio_throttle": queueing_removed(saved),
                "lg_throttle": saved,  # global accesses queue for the same data path
            },
        ),
        confidence=confidence,
    )


def _fix(profile: Profile, turns: float) -> str:
    loads, stores = (profile.value(m.shared_by_access("bank_conflicts", a)) for a in ("ld", "st"))
    side = "accesses"
    if loads is not None and stores is not None:
        side = "loads" if loads > 3 * stores else "stores" if stores > 3 * loads else side
    if profile.uses_tensor_cores:
        return (
            f"The {side} conflict. Matrix loads need 16-byte rows: align the tile to 128 bytes, "
            "and XOR-swizzle its 16-byte chunks or pad each row by 16 bytes."
        )
    if turns >= _COLUMN_WALK:
        return (
            f"The {side} conflict as when a warp walks down a column of a tile with rows of "
            "32 words. Pad each row by one element (`[N][N + 1]`), or XOR the column index "
            "with the row."
        )
    return (
        f"In the {side}, neighbouring threads are several words apart. Give them adjacent words "
        "(interleave each thread's elements), or pad or swizzle the rows; keep vectors aligned."
    )
