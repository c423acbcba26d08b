from ncu_mcp.account.measures import Counted
from ncu_mcp.account.utilisation import LIMITING
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.gpu.links import remote_sectors
from ncu_mcp.perf.change import Change
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# A link this busy costs time even if another unit is busier, as each trip takes microseconds.
_LEAST_COUNTED_LOAD = 20.0
# A trip to DRAM takes about half a microsecond, and one over PCIe or NVLink three times that.
_WAITS_LEFT = 1 / 3
# No link has over a quarter of the bandwidth of its GPU's DRAM.
_FASTEST_LINK = 0.25


@rule(
    "remote-memory",
    "defect",
    Edit.PLACEMENT,
    blames=(Counted("global sectors", lambda entry: entry.sectors, ((counters.SECTORS,),)),),
    suspected_under=("link",),
)
def remote_memory(inquiry: Inquiry) -> Outcome:
    """The kernel works on memory of the host or of another GPU, over a link far slower than DRAM.

    It fires when the counted bytes fill 20% of the link, or when L2's counters for such traffic
    limit. Counters don't tell which access goes there, so its lines are all the global accesses.
    The gain leaves out the copy that would bring the data over.
    """
    account = inquiry.account
    counted = {owner: remote_sectors(account.launch, owner) for owner in m.REMOTE_SECTORS}
    sectors = {owner: one[0] for owner, one in counted.items() if one}
    load = account.loads.of_path(Path.REMOTE)
    if not load or load.percent < (_LEAST_COUNTED_LOAD if load.is_derived else LIMITING):
        return None
    is_peer = sectors.get("peer", 0) > sectors.get("host", 0)
    local, peak = account.extent.dram_bytes or 0, account.extent.dram_peak or 0
    most = _FASTEST_LINK * peak * (inquiry.profile.duration_ns or 0) / 1e9 * load.percent / 100
    remote = sum(sectors.values()) * m.SECTOR_BYTES if load.is_derived else most
    owner = "another GPU's" if is_peer else "the host's"
    unsure = "the host's or another GPU's"
    return Found(
        summary=f"{remote / 1e6:,.1f} MB go to or come from {owner} memory"
        if load.is_derived
        else f"much of the data is in {owner if 'sysmem' in load.reading.name else unsure} memory",
        evidence=inquiry.cite(Path.REMOTE, Path.DRAM),
        severity=percent("link load", load.percent / 100, "the load of the way out of the GPU"),
        fix="Keep the data on the GPU that uses it, or copy it once with `cudaMemcpyPeerAsync`."
        if is_peer
        else "Allocate it with `cudaMalloc` and copy it once, in place of mapped or pinned host "
        "memory. Move managed memory first, with `cudaMemPrefetchAsync`.",
        note="The gain leaves out the copy, so it pays only if the data is used again.",
        change=Change(
            waits=dict.fromkeys(account.of_kind("load", "store", "atomic"), _WAITS_LEFT),
            paths={Path.REMOTE: 0.0, Path.DRAM: 1 + remote / local if local else 1.0},
        ),
        is_always_shown=True,
    )
