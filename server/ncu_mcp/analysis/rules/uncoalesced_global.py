from dataclasses import dataclass

from ncu_mcp import metrics as m
from ncu_mcp.analysis.loads import SATURATED
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import MEMORY_OR_LATENCY, Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import Relief, queueing_removed
from ncu_mcp.metrics import Access, Path
from ncu_mcp.model import Reading
from ncu_mcp.results.base import Confidence

# Array edges and halos waste a few percent in any kernel.
_LEAST_WASTE = 0.05
# Bytes per sector also falls for broadcasts, so by itself it must show a larger waste.
_LEAST_WASTE_BY_PROXY = 0.25
# A warp of 16-byte accesses needs 16 sectors; more than that is scattered for certain.
_WIDEST_REQUEST = 16
# A run that starts off a sector boundary touches one more sector: at most a third of the total.
_MISALIGNMENT_WASTE = 0.34
# A coalesced load still waits for its first sector, which is about half of its latency.
_LATENCY_SAVED = 0.5
# DRAM is read 64 bytes at a time, so an excess sector can cost two.
_DRAM_SECTORS_PER_EXCESS = 2
_ACCESSES: tuple[Access, ...] = ("ld", "st")


@dataclass(frozen=True, slots=True)
class _Traffic:
    sectors: float
    excess: float
    evidence: tuple[Reading, ...]
    formula: str
    confidence: Confidence
    is_lower_bound: bool = False


@rule(
    "uncoalesced-global",
    "defect",
    needs=(m.IDEAL_SECTORS,),
    sharpened_by=(m.DRAM_RATE, m.L2_SECTORS_FROM_L1, m.CYCLES_PER_ISSUE),
    suspected_under=MEMORY_OR_LATENCY,
)
def uncoalesced_global(profile: Profile) -> Outcome:
    """A warp's global accesses touch more 32-byte sectors than their bytes need.

    Fires when 5% or more of the sectors are excess. Without SourceCounters it goes by bytes used
    per sector, or by more than 16 sectors per request, at lower confidence. Excess that the caches
    absorb never reaches DRAM, so on a DRAM-bound kernel the fix often doesn't pay.
    """
    traffic = _measured(profile) or _by_proxy(profile)
    if traffic is None:
        return None
    waste = traffic.excess / traffic.sectors if traffic.sectors else 0.0
    if waste < _LEAST_WASTE:
        return Absent(f"{waste:.0%} of global sectors are excess", traffic.evidence)
    return Found(
        summary=(
            f"{'at least ' * traffic.is_lower_bound}{waste:.0%} of the sectors that global "
            "accesses touch are excess"
        ),
        evidence=traffic.evidence,
        severity=percent("excess sectors", waste, traffic.formula),
        fix=_fix(profile, waste),
        relief=_relief(profile, traffic, waste),
        confidence=traffic.confidence,
    )


def _measured(profile: Profile) -> _Traffic | None:
    total = profile.read(m.GLOBAL_SECTORS)
    other = profile.read(m.EXCESS_SECTORS) or profile.read(m.IDEAL_SECTORS)
    if not (total and other):
        return None
    excess = other.value if other.name in m.EXCESS_SECTORS.names else total.value - other.value
    excess = min(max(excess, 0), total.value)
    return _Traffic(total.value, excess, (other, total), "excess sectors / all sectors", "high")


def _by_proxy(profile: Profile) -> _Traffic | None:
    sectors, excess, by_width = 0.0, 0.0, False
    evidence: list[Reading] = []
    for access in _ACCESSES:
        count = profile.read(m.l1_traffic("sectors", "global", access))
        used = profile.read(m.bytes_per_sector(access))
        requests = profile.read(m.l1_traffic("requests", "global", access))
        if count is None:
            continue
        sectors += count.value
        if used and 0 < used.value < m.SECTOR_BYTES:
            excess += count.value * (1 - used.value / m.SECTOR_BYTES)
            evidence += [used, count]
        elif requests and count.value > _WIDEST_REQUEST * requests.value:
            excess += count.value - _WIDEST_REQUEST * requests.value
            evidence += [count, requests]
            by_width = True
    if not sectors or excess / sectors < _LEAST_WASTE_BY_PROXY:
        return None  # these counters can suggest the defect, but can't clear it
    return _Traffic(
        sectors, excess, tuple(evidence), "unused bytes / bytes in all sectors", "low", by_width
    )


def _relief(profile: Profile, traffic: _Traffic, waste: float) -> Relief:
    ideal = traffic.sectors - traffic.excess

    def left(moved: float | None, most_saved: float) -> float:
        # A level that moves no more than the ideal has already absorbed the excess.
        return 1 - min(max(moved - ideal, 0), most_saved) / moved if moved else 1 - waste

    l2 = left(profile.value(m.L2_SECTORS_FROM_L1), traffic.excess)
    dram_bytes = profile.dram_bytes
    dram = left(
        dram_bytes and dram_bytes / m.SECTOR_BYTES, _DRAM_SECTORS_PER_EXCESS * traffic.excess
    )
    share = traffic.excess / (traffic.sectors + (profile.value(m.LOCAL_SECTORS) or 0))
    l1 = 1 - share * (1 - (profile.shared_share_of_l1 or 0))
    queued = queueing_removed(share)
    paths = {Path.L1_DATA: l1, Path.L1_TO_L2: l2, Path.L2: l2, Path.DRAM: dram}
    load_waits = share * _LATENCY_SAVED
    if (limiting := profile.limit.load) and limiting.percent >= SATURATED:
        # Behind a saturated unit a load's latency is mostly queueing, which goes with the excess.
        load_waits = max(load_waits, 1 - paths.get(limiting.path, 1.0))
    return Relief(
        left=paths,
        left_at_best={Path.L1_TO_L2: min(l2, 1 - waste), Path.L2: min(l2, 1 - waste)},
        stalls_removed={
            "long_scoreboard": load_waits,
            "lg_throttle": queued,
            "drain": queued,
            "mio_throttle": 1 - l1,
        },
    )


def _fix(profile: Profile, waste: float) -> str:
    block = profile.launch.info.block
    if waste <= _MISALIGNMENT_WASTE:
        return (
            "Mild waste like this usually comes from runs that start off a 32-byte boundary or "
            "from one minor strided access: align the base and row pitch, or fix that access."
        )
    fix = f"Make neighbouring threads touch neighbouring addresses in {_worse_side(profile)}"
    if block and block[0] < m.WARP_SIZE // 4 < block[0] * block[1]:
        return f"{fix}: with blockDim.x = {block[0]}, a warp spans many rows, so widen the block."
    return (
        f"{fix}: put threadIdx.x on the contiguous index, split structs into arrays, or stage "
        "the strided side through shared memory."
    )


def _worse_side(profile: Profile) -> str:
    widths = []
    for access in _ACCESSES:
        sectors = profile.value(m.l1_traffic("sectors", "global", access))
        requests = profile.value(m.l1_traffic("requests", "global", access))
        if not (sectors and requests):
            return "global memory"
        widths.append((sectors, sectors / requests))
    (loads, per_load), (stores, per_store) = widths
    if per_store > 2 * per_load and stores > loads:
        return f"the stores ({per_store:.0f} sectors per request)"
    if loads > 2 * stores:
        return f"the loads ({per_load:.0f} sectors per request)"
    return "the loads and stores"
