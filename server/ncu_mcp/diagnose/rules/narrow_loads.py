from collections import defaultdict

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, factor, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.phrases import listed
from ncu_mcp.sass.flow import Loop

# Eight elements for each thread is as far as registers and remainders usually allow.
_LEAST_LEFT = 1 / 8
# A run of adjacent elements touches about its own bytes: a broadcast far fewer, a stride far more.
_ADJACENT = (0.75, 1.6)
_WORD = 4
_MOSTLY_HITS = 50.0
_WAVEFRONTS_OF_8_BYTES = 2


def _of_few_bytes(account: Account) -> list[Entry]:
    return [
        entry
        for entry in account.of_kind("load", "store")
        if entry.sectors
        and not entry.operation.is_bulk_copy
        and 1 <= round(entry.width) <= m.WIDEST_ACCESS / 2
        and entry.lanes >= m.WARP_SIZE / 2
    ]


def _narrow(account: Account) -> list[Entry]:
    """The accesses that stream adjacent elements, a few bytes for each thread."""
    # What a product reads again, or L1 serves again, needs reuse first.
    is_product = account.multiplies_matrices or account.of_kind("tensor instruction")
    hits = account.launch.value(m.L1_HIT_RATE)
    is_stream = account.has_code and not is_product and hits is not None and hits < _MOSTLY_HITS
    reread = [entry for entry in account.reuse.reread if not (is_stream and entry.loop)]
    others = {*reread, *(e for tree in account.trees for e in tree.entries)}
    pieces = _pieces(account)
    return [
        entry
        for entry in _of_few_bytes(account)
        if entry in pieces
        or (
            _ADJACENT[0] <= entry.sectors * m.SECTOR_BYTES / entry.bytes <= _ADJACENT[1]
            and entry not in others
        )
    ]


def _pieces(account: Account) -> set[Entry]:
    """Where each thread has a vector's worth of adjacent elements, and moves them one by one."""
    groups: dict[tuple[int, object], list[Entry]] = defaultdict(list)
    for entry in _of_few_bytes(account) if account.grade == "counted" else ():
        apart = round(entry.sectors / (entry.ideal_sectors or entry.sectors))
        is_vector = m.WIDEST_ACCESS <= apart * entry.width <= m.SECTOR_BYTES
        if is_vector and apart >= m.WIDEST_ACCESS / _WORD:
            groups[apart, (entry.kind, entry.loop, account.arrays[entry])].append(entry)
    return {entry for (apart, _), its in groups.items() if len(its) >= apart for entry in its}


@rule(
    "narrow-loads",
    "rewrite",
    Edit.ACCESS_WIDTH,
    blames=(executed("narrow global accesses", _narrow, "global"),),
    suspected_under=("latency",),
    # Accesses that merely became scattered are as narrow as before.
    tallies=(executed("narrow global accesses", _of_few_bytes),),
)
def narrow_loads(inquiry: Inquiry) -> Outcome:
    """Threads load, store or copy adjacent elements a few bytes at a time.

    A 16-byte access keeps four times the bytes in flight that a 4-byte one does, and needs a
    quarter of the instructions, addressing included. It covers `cp.async` too.
    """
    account, profile = inquiry.account, inquiry.profile
    requests = m.l1_traffic("requests", "global", "ld")
    narrow = _narrow(account)
    is_guess = account.grade == "counters" and not profile.read(requests)
    if not narrow or (is_guess and not _seems_narrow(account)):
        return None
    by_tma = sum(entry.bulk_bytes for entry in account.entries)
    if not account.has_code and by_tma > sum(entry.bytes for entry in narrow):
        return None  # the waits are more likely TMA's, and only the code could tell
    width = sum(entry.bytes for entry in narrow) / sum(entry.threads for entry in narrow)
    left = {entry: max(entry.width / m.WIDEST_ACCESS, _LEAST_LEFT) for entry in narrow}
    pieces = _pieces(account)
    is_once = account.has_code and not any(entry.loop for entry in narrow)
    is_copy = (
        total_runs(e for e in narrow if e.operation.opcode == "LDGSTS") > total_runs(narrow) / 2
    )
    kinds = sorted({entry.kind for entry in narrow})
    access: m.Access = "ld" if "load" in kinds else "st"
    counts = (m.l1_traffic(count, "global", access) for count in ("sectors", "requests"))
    return Found(
        summary="the load on L1 suggests that threads access only about 4 bytes at a time"
        if is_guess
        else f"threads {'copy' if is_copy else listed(kinds)} adjacent elements only "
        f"{width:.0f} byte{'s' * (round(width) != 1)} at a time",
        evidence=inquiry.cite(*counts, Path.DRAM, Path.L1_REQUESTS)[:3],
        severity=factor("room to widen", m.WIDEST_ACCESS / width, "16 / bytes for each thread"),
        fix="Copy 16 bytes with each `cp.async`, and tell the compiler that they are aligned "
        "(`cuda::aligned_size_t<16>`)."
        if is_copy
        else "Let each thread load and store 16 aligned bytes at once (`float4`, `uint4`), and "
        "handle any leftover elements separately.",
        change=Change(
            runs=_amortised(account, left) | left,
            # A warp's words already fill a wavefront, but pieces all touch the same sectors.
            traffic={e: left[e] if e in pieces else min(e.width / _WORD, 1.0) for e in narrow},
            blocks=max(left.values()) if is_once else 1,
            paths=_left_of_l2(account, {entry: left[entry] for entry in pieces}),
        ),
        confidence="low" if is_guess else "high" if is_copy or width < _WORD * 0.75 else "medium",
    )


def _left_of_l2(account: Account, pieces: dict[Entry, float]) -> dict[Path, float]:
    """L1 keeps a loaded sector for the next piece, but passes each stored one on."""
    saved = sum(e.sectors * (1 - left) for e, left in pieces.items() if e.kind == "store")
    sectors = account.launch.value(m.L2_SECTORS_FROM_L1) or sum(e.traffic for e in account.entries)
    return dict.fromkeys((Path.L1_TO_L2, Path.L2), max(1 - saved / (sectors or 1), _LEAST_LEFT))


def _seems_narrow(account: Account) -> bool:
    per_access = account.wavefronts_per_access
    return per_access is not None and per_access < _WAVEFRONTS_OF_8_BYTES


def _amortised(account: Account, left: dict[Entry, float]) -> dict[Entry, float]:
    """A loop's addressing and tests fall along with its global accesses."""
    before: dict[Loop | None, float] = defaultdict(float)
    after: dict[Loop | None, float] = defaultdict(float)
    for entry in account.entries:
        if entry.role in ("memory", "atomic") and entry.threads and entry.kind != "shared store":
            before[entry.loop] += entry.runs
            after[entry.loop] += entry.runs * left.get(entry, 1.0)
    return {
        entry: after[entry.loop] / before[entry.loop]
        for entry in account.entries
        if after[entry.loop] < before[entry.loop]
        and (
            entry.role == "overhead"
            or entry.function == "integer division or modulo"
            or not entry.threads
        )
    }
