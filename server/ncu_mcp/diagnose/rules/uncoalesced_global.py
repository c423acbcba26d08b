from collections import Counter, defaultdict

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.evidence.totals import has_shared_memory
from ncu_mcp.account.measures import Counted
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules.base import (
    MEMORY_OR_LATENCY,
    NEGLIGIBLE,
    Absent,
    Found,
    Inquiry,
    Outcome,
    percent,
    rule,
    times_needed,
)
from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Access, Path
from ncu_mcp.report.model import Reading
from ncu_mcp.results.base import Confidence

# Bytes per sector also falls for broadcasts, and a dry run can't know how arrays are aligned.
_LEAST_UNCOUNTED_WASTE = 0.25
# A warp of 16-byte accesses needs 16 sectors in 4 lines; more than that is scattered for certain.
_WIDEST_REQUEST, _WIDEST_LINES = 16, 4
# A run that starts off a sector boundary touches one more sector: at most a third of the total.
_MISALIGNMENT_WASTE = 0.34
# DRAM is read 64 bytes at a time, so an excess sector can cost two.
_DRAM_SECTORS_PER_EXCESS = 2
_WORD, _WIDEST_ACCESS = 4, 16  # bytes
_ACCESSES: tuple[Access, ...] = ("ld", "st")
_EXCESS = Counted(
    "excess sectors",
    lambda entry: entry.excess_sectors if entry.kind != "atomic" else 0,
    ((counters.EXCESS_SECTORS,), (counters.SECTORS, counters.IDEAL_SECTORS)),
    space="global",
)


class _Traffic(Struct, frozen=True):
    sectors: float
    excess: float
    evidence: tuple[Reading, ...]
    formula: str = "excess sectors / all sectors"
    is_lower_bound: bool = False

    @property
    def waste(self) -> float:
        return self.excess / self.sectors if self.sectors else 0.0


@rule(
    "uncoalesced-global",
    "defect",
    Edit.ACCESS_ORDER,
    blames=(_EXCESS,),
    answers=("UncoalescedGlobalAccess", "MemoryCacheAccessPattern"),
    suspected_under=MEMORY_OR_LATENCY,
)
def uncoalesced_global(inquiry: Inquiry) -> Outcome:
    """A warp's global loads or stores touch more 32-byte sectors than their bytes need.

    It goes by the counted sectors, or else by a dry run of the code, or else by the bytes used in
    each sector. Excess that the caches absorb never reaches DRAM, so on a DRAM-bound kernel the
    fix often doesn't pay.
    """
    account, profile = inquiry.account, inquiry.profile
    accesses = account.of_kind("load", "store")
    scattered = [entry for entry in accesses if entry.excess_sectors]
    traffic = _Traffic(
        sum(entry.sectors for entry in accesses),
        sum(entry.excess_sectors for entry in scattered),
        inquiry.cite(m.EXCESS_SECTORS, m.GLOBAL_SECTORS, m.IDEAL_SECTORS, Path.L1_DATA)[:2],
    )
    confidence: Confidence = "high"
    if account.has_counted_sectors and traffic.waste < NEGLIGIBLE:
        # Without the code, the part of the excess that is the atomics' is only a guess.
        in_all = sum(entry.excess_sectors for entry in account.entries)
        if not account.has_code and in_all > NEGLIGIBLE * traffic.sectors:
            return None
        return Absent(
            f"global accesses waste {traffic.waste:.0%} of their sectors", traffic.evidence
        )
    if not account.has_counted_sectors:
        at_l1 = _at_l1(profile) or _by_wavefronts(account, traffic.sectors)
        if at_l1 and not at_l1.is_lower_bound and at_l1.waste < _LEAST_UNCOUNTED_WASTE:
            return None
        if traffic.waste < _LEAST_UNCOUNTED_WASTE:
            if not at_l1 or at_l1.waste < _LEAST_UNCOUNTED_WASTE:
                return None
            traffic, scattered, confidence = at_l1, [], "low"
    gathered = sum(entry.excess_sectors for entry in scattered if entry in account.gathers)
    is_gather = gathered > traffic.excess / 2
    is_guess = not account.loads.complete and any(entry.is_assumed for entry in scattered)
    if is_gather or is_guess or (scattered and traffic.waste <= _MISALIGNMENT_WASTE):
        confidence = "medium"
    change = _change(account, traffic, scattered, inquiry.sizes.coalesced_wait)
    has_tma = any(entry.bulk_bytes for entry in accesses)
    return Found(
        summary=f"global accesses{' other than TMA copies' * has_tma} touch "
        f"{'at least ' * traffic.is_lower_bound}{times_needed(traffic.waste)} as many 32-byte "
        "sectors as they need",
        evidence=traffic.evidence,
        severity=percent("excess sectors", traffic.waste, traffic.formula),
        fix=_fix(profile, traffic.waste, scattered, is_gather),
        change=change.partly(inquiry.sizes.gathers_cured) if is_gather else change,
        confidence=confidence,
    )


def _at_l1(profile: Profile) -> _Traffic | None:
    """These counters can suggest the defect, but can't clear it."""
    sectors, excess, by_width = 0.0, 0.0, False
    evidence: list[Reading] = []
    for access in _ACCESSES:
        count = profile.read(m.l1_traffic("sectors", "global", access))
        used = profile.read(m.bytes_per_sector(access))
        requests = profile.read(m.l1_traffic("requests", "global", access))
        if count is None:
            continue
        sectors += count.value
        if used and used.value > 0:
            excess += count.value * max(1 - used.value / m.SECTOR_BYTES, 0)
            evidence += [used, count]
        elif requests:
            excess += max(count.value - _WIDEST_REQUEST * requests.value, 0)
            evidence += [count, requests]
            by_width = True
    formula = "unused bytes / bytes in all sectors"
    return _Traffic(sectors, excess, tuple(evidence), formula, by_width) if evidence else None


def _by_wavefronts(account: Account, ideal: float) -> _Traffic | None:
    """Without shared memory, L1 takes a turn for each line, and no coalesced access has five."""
    per_access = account.wavefronts_per_access
    if not per_access or account.has_code or has_shared_memory(account.launch):
        return None
    sectors = ideal * max(per_access / _WIDEST_LINES, 1)
    evidence = filter(None, map(account.launch.read, (m.L1_WAVEFRONT_LOAD, m.LOAD_STORE_LOAD)))
    return _Traffic(
        sectors, sectors - ideal, tuple(evidence), "1 - 4 / wavefronts per access", True
    )


def _change(account: Account, traffic: _Traffic, scattered: list[Entry], wait: float) -> Change:
    copied = sum(entry.bulk_bytes for entry in account.entries) / m.SECTOR_BYTES
    local = sum(entry.sectors for entry in account.of_kind("local access"))
    ideal = traffic.sectors - traffic.excess + copied + local

    def left(moved: float | None, most_saved: float) -> float:
        # A level that moves no more than the ideal has already absorbed the excess.
        if not moved:
            return ideal / (ideal + traffic.excess)
        return 1 - min(max(moved - ideal, 0), most_saved) / moved

    l2 = left(account.launch.value(m.L2_SECTORS_FROM_L1), traffic.excess)
    dram_sectors = account.dram_bytes and account.dram_bytes / m.SECTOR_BYTES
    dram = left(dram_sectors, _DRAM_SECTORS_PER_EXCESS * traffic.excess)
    alike = dict.fromkeys(account.of_kind("load", "store"), 1 - traffic.waste)
    sectors = {entry: entry.ideal_sectors / entry.sectors for entry in scattered} or alike
    lines = {
        e: (e.ideal_lines + e.wavefronts) / (e.lines + e.wavefronts) for e in scattered if e.lines
    }
    return Change(
        traffic=lines or alike,
        waits={
            entry: kept + (1 - kept) * wait * (entry.kind == "load")
            for entry, kept in sectors.items()
        },
        paths={Path.L1_TO_L2: l2, Path.L2: l2, Path.DRAM: dram},
    )


def _fix(profile: Profile, waste: float, scattered: list[Entry], is_gather: bool) -> str:
    block = profile.launch.info.block
    if is_gather:
        return (
            "The addresses come from loaded indices. Let a whole warp share each row or list, or "
            "sort the items so that neighbouring threads get neighbouring indices." + REORDERS_SUMS
        )
    if (fields := _adjacent_fields(scattered)) > 1:
        return (
            f"Each thread reaches {fields} adjacent values with separate instructions, as in an "
            "array of structs. Move them with one aligned access (`float2`, `float4`), or lay "
            "them out so that neighbouring threads touch neighbouring addresses."
        )
    if waste <= _MISALIGNMENT_WASTE:
        return (
            "Mild waste like this usually comes from runs that start off a 32-byte boundary or "
            "from one minor strided access: align the base and row pitch, or fix that access."
        )
    fix = f"Make neighbouring threads touch neighbouring addresses in {_worse_side(scattered)}"
    width = max(scattered, key=lambda entry: entry.excess_sectors).width if scattered else _WORD
    is_narrow = block and block[0] * min(width, _WORD) < m.SECTOR_BYTES and block[1] > 1
    if block and is_narrow and block[0] * block[1] > m.WARP_SIZE // 4:
        return (
            f"{fix}: with blockDim.x = {block[0]}, a warp takes less than a sector from each of "
            "several rows, so widen the block."
        )
    accesses = profile.account.of_kind("load", "store")
    in_order = sum(e.ideal_sectors for e in accesses if not e.excess_sectors and e.sectors > e.runs)
    if in_order >= sum(entry.ideal_sectors for entry in scattered) / 2 > 0:
        return (
            f"{fix}. The other accesses are in order, so swapping the indices would only move the "
            "stride: pass this side through a tile in shared memory, or change its array's layout."
        )
    return (
        f"{fix}: put threadIdx.x on the contiguous index, split structs into arrays, or stage "
        "the strided side through shared memory."
    )


def _adjacent_fields(scattered: list[Entry]) -> int:
    """How many accesses share an address but for a small offset, where most of the excess is."""
    groups: dict[tuple[object, ...], list[Entry]] = defaultdict(list)
    for entry in scattered:
        # From a sector apart, threads walk rows, which no vector access cures.
        is_near = entry.sectors * entry.width < entry.ideal_sectors * m.SECTOR_BYTES
        if is_near and not entry.is_assumed:
            base, offset = entry.operation.address
            groups[entry.kind, entry.loop, base, offset // _WIDEST_ACCESS].append(entry)
    excess: Counter[int] = Counter()
    for group in groups.values():
        fields = len({entry.operation.address for entry in group})
        excess[fields] += round(sum(entry.excess_sectors for entry in group))
    fields, most = next(iter(excess.most_common(1)), (1, 0))
    return fields if most > sum(entry.excess_sectors for entry in scattered) / 2 else 1


def _worse_side(scattered: list[Entry]) -> str:
    loads, stores = (
        sum(entry.excess_sectors for entry in scattered if entry.kind == kind)
        for kind in ("load", "store")
    )
    if loads > 2 * stores:
        return "the loads"
    return "the stores" if stores > 2 * loads else "the loads and stores"
