from ncu_mcp.account.entry import Entry
from ncu_mcp.account.measures import Counted
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules.base import (
    NEGLIGIBLE,
    Absent,
    Found,
    Inquiry,
    Outcome,
    percent,
    rule,
    times_needed,
)
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Reading
from ncu_mcp.results.base import Confidence

# The hardware counter also counts arbitration, which reaches 20% in conflict-free kernels.
_LEAST_UNCOUNTED_WASTE = 0.25
# From here nearly every lane hits one bank, which is a walk down a column of a tile.
_COLUMN_WALK = 8
_EXCESS = Counted(
    "excess wavefronts",
    lambda entry: entry.excess_wavefronts if entry.kind != "shared atomic" else 0,
    ((counters.EXCESS_WAVEFRONTS,), (counters.WAVEFRONTS, counters.IDEAL_WAVEFRONTS)),
    space="shared",
)


@rule(
    "shared-bank-conflicts",
    "defect",
    Edit.SHARED_LAYOUT,
    blames=(_EXCESS,),
    answers=("UncoalescedSharedAccess", "SharedMemoryConflicts"),
    suspected_under=("l1", "latency"),
)
def shared_bank_conflicts(inquiry: Inquiry) -> Outcome:
    """Threads of a warp address different words of one shared-memory bank, and take turns.

    It goes by the counted wavefronts, or else by a dry run of the code. The hardware's conflict
    counter also counts arbitration, so by itself it must reach 25%, and earns low confidence.
    """
    account, profile = inquiry.account, inquiry.profile
    sizes = profile.readings(m.SHARED_STATIC, m.SHARED_DYNAMIC)
    accesses = account.where(lambda entry: entry.wavefronts and entry.kind != "shared atomic")
    conflicting = [entry for entry in accesses if entry.excess_wavefronts]
    if len(sizes) == 2 and not any(size.value for size in sizes) and not conflicting:
        return Absent("the kernel has no shared memory", sizes)
    if (excess := profile.read(m.EXCESS_WAVEFRONTS)) and not excess.value:
        return Absent("no shared access has a bank conflict", (excess,))
    total = sum(entry.wavefronts for entry in account.entries)
    waste = sum(entry.excess_wavefronts for entry in conflicting) / total if total else 0.0
    left = {e: (e.lines + e.ideal_wavefronts) / (e.lines + e.wavefronts) for e in conflicting}
    evidence = inquiry.cite(
        m.EXCESS_WAVEFRONTS, m.SHARED_WAVEFRONTS, m.IDEAL_WAVEFRONTS, Path.L1_DATA
    )[:2]
    confidence: Confidence = "high"
    if account.has_counted_wavefronts and waste < NEGLIGIBLE:
        # Without the code, the part of the excess that is the atomics' is only a guess.
        in_all = sum(entry.excess_wavefronts for entry in account.entries)
        is_clear = account.has_code or in_all <= NEGLIGIBLE * total
        return (
            Absent(f"conflicts are only {waste:.0%} of the shared traffic", evidence)
            if is_clear
            else None
        )
    if not account.has_counted_wavefronts and waste < _LEAST_UNCOUNTED_WASTE:
        if not (counted := _by_hardware_counter(profile)):
            return None
        evidence, confidence = counted, "low"
        waste = min(counted[0].value / counted[1].value, 1 - 1 / m.WARP_SIZE)
        left = dict.fromkeys(accesses, 1 - waste)
    ways = 1 / max(1 - waste, 1 / m.WARP_SIZE)
    return Found(
        summary=f"bank conflicts make shared-memory accesses take {times_needed(waste)} as many "
        "turns as they need",
        evidence=evidence,
        severity=percent("excess wavefronts", waste, "excess wavefronts / all shared wavefronts"),
        fix=_fix(profile, ways, conflicting),
        change=Change(traffic=left, waits=left),
        confidence=confidence,
    )


def _by_hardware_counter(profile: Profile) -> tuple[Reading, Reading] | None:
    for conflicts, wavefronts in (
        (m.SHARED_CONFLICTS, m.SHARED_PIPE_WAVEFRONTS),
        (m.shared_by_access("bank_conflicts", "ld"), m.shared_by_access("wavefronts", "ld")),
        (m.shared_by_access("bank_conflicts", "st"), m.shared_by_access("wavefronts", "st")),
    ):
        part, whole = profile.read(conflicts), profile.read(wavefronts)
        if part and whole and part.value >= _LEAST_UNCOUNTED_WASTE * whole.value > 0:
            return part, whole
    return None


def _fix(profile: Profile, ways: float, conflicting: list[Entry]) -> str:
    loads = sum(entry.excess_wavefronts for entry in conflicting if entry.kind == "shared load")
    stores = sum(entry.excess_wavefronts for entry in conflicting) - loads
    side = "loads" if loads > 3 * stores else "stores" if stores > 3 * loads else "accesses"
    if profile.uses_tensor_cores:
        return (
            f"The {side} conflict. Matrix loads need 16-byte rows: align the tile to 128 bytes, "
            "and XOR-swizzle its 16-byte chunks or pad each row by 16 bytes."
        )
    if ways >= _COLUMN_WALK:
        return (
            f"The {side} conflict as when a warp walks down a column of a tile with rows of "
            "32 words. Pad each row by one element (`[N][N + 1]`), or XOR the column index "
            "with the row."
        )
    return (
        f"In the shared {side}, neighbouring threads are several words apart. Give them adjacent "
        "words (interleave each thread's elements), or pad or swizzle the rows; keep vectors "
        "aligned."
    )
