from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.measures import Counted, executed
from ncu_mcp.account.utilisation import SATURATED
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, factor, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Two passes over the data are common and often needed; three times all of it is eviction.
_LEAST_REREADS = 3.0
# Against a read from a DRAM that has no queue, a hit takes half the time and half of L2's turns.
_HIT_SAVES = 0.5


def _copies_with_most_bytes(account: Account) -> list[Entry]:
    loads = account.of_kind("load")
    by_tma = sum(entry.bulk_bytes for entry in loads) / m.SECTOR_BYTES
    is_most = by_tma > sum(entry.sectors for entry in loads)
    return [entry for entry in loads if entry.bulk_bytes and is_most]


@rule(
    "cache-thrashing",
    "rewrite",
    Edit.BLOCK_ORDER,
    blames=(
        executed("TMA loads", _copies_with_most_bytes),
        Counted(
            "global load sectors",
            lambda entry: entry.sectors,
            ((counters.SECTORS,),),
            lambda account: account.of_kind("load"),
        ),
    ),
)
def cache_thrashing(inquiry: Inquiry) -> Outcome:
    """Data is evicted from L2 before its next use, so DRAM serves it many times.

    It fires when the kernel reads three times more from DRAM than the program has allocated on the
    device. It judges by reads, since stores count as L2 hits. It is shown even where it won't pay.
    """
    account, profile = inquiry.account, inquiry.profile
    allocated, moved = profile.read(m.ACCESSIBLE_BYTES), account.extent.dram_bytes
    if not (moved and allocated and allocated.value > 0):
        return None
    stored = (
        sum(entry.traffic for entry in account.of_kind("store", "local access")) * m.SECTOR_BYTES
    )
    read = profile.value(m.DRAM_READ_BYTES) or max(moved - stored, 0)
    rereads = read / allocated.value
    if rereads < _LEAST_REREADS:
        return None
    cache = profile.value(m.device("l2_cache_size"))
    size = f" ({cache / 2**20:.0f} MiB)" if cache else ""
    loads = account.of_kind("load")
    gathered = sum(entry.traffic for entry in loads if entry in account.gathers)
    is_gather = gathered > sum(entry.traffic for entry in loads) / 2
    saved = (1 - inquiry.sizes.rereads) * (inquiry.sizes.gathers_cured if is_gather else 1)
    hits_left = 1 - account.miss_rate * saved * _HIT_SAVES
    return Found(
        summary=f"the kernel reads the program's data from DRAM at least {rereads:.0f} times over",
        evidence=inquiry.cite(m.DRAM_READ_BYTES, m.ACCESSIBLE_BYTES, Path.DRAM),
        severity=factor("DRAM re-reads", rereads, "DRAM bytes read / device memory allocated"),
        fix=f"The addresses come from the data. Shrink the table, or sort the items into batches "
        f"whose part of it fits in L2{size}."
        if is_gather
        else f"Keep the data of concurrent blocks within L2{size}: order blocks in square groups "
        "rather than along rows, or use larger tiles."
        + " A cluster can also share each TMA load by multicast."
        * bool(_copies_with_most_bytes(account)),
        headline="Keep the table's lookups within L2" if is_gather else None,
        change=Change(
            waits=dict.fromkeys(account.awaiting_data, hits_left),
            paths={Path.DRAM: 1 - min(read / moved, 1) * saved, Path.L2: hits_left},
        ),
        confidence="medium" if account.pressures.get(Path.DRAM, 0) >= SATURATED / 100 else "low",
        is_always_shown=True,
    )
