from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import Counted, executed
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules.base import (
    MEMORY_OR_LATENCY,
    Absent,
    Found,
    Inquiry,
    Outcome,
    percent,
    rule,
)
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.gpu.residency import MAX_REGISTERS
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.sizes import Sizes
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# A call frame or a spill outside the loop stays below this share of the traffic.
_LEAST_SHARE = 0.02
_STACK_POINTER = "R1"


def _local(account: Account) -> list[Entry]:
    return account.of_kind("local access")


@rule(
    "local-memory",
    "defect",
    Edit.FEWER_LIVE_VALUES,
    blames=(
        Counted(
            "local sectors",
            lambda entry: entry.sectors if entry.kind == "local access" else 0,
            ((counters.LOCAL_SECTORS,),),
            space="local",
        ),
        executed("local loads and stores", _local, "local"),
    ),
    answers=("LocalMemoryUsage", "MemoryCacheAccessPattern"),
    suspected_under=MEMORY_OR_LATENCY,
)
def local_memory(inquiry: Inquiry) -> Outcome:
    """Per-thread data lives in memory: spilled registers, or an array indexed at run time.

    It fires when local accesses are 2% or more of the local and global sectors. Local stores go
    through to L2 and can reach DRAM, and the accesses share their queue with shared memory.
    """
    account = inquiry.account
    local = _local(account)
    sectors = sum(entry.sectors for entry in local)
    share = sectors / sum(entry.traffic for entry in account.entries) if sectors else 0.0
    # Beside the bytes that TMA moves, few accesses can still hold up the warps that make them.
    by_threads = sectors / sum(entry.sectors for entry in account.entries) if sectors else 0.0
    at_l1 = (m.l1_traffic("sectors", "local", "ld"), m.l1_traffic("sectors", "local", "st"))
    profile = inquiry.profile
    counted = profile.readings(m.LOCAL_SECTORS) or profile.readings(*at_l1)
    if by_threads < _LEAST_SHARE:
        is_whole = len(counted) == len(at_l1) or profile.read(m.LOCAL_SECTORS)
        is_clear = account.has_counted_sectors or not any(reading.value for reading in counted)
        return (
            Absent(f"{share:.0%} of the traffic is to local memory", counted)
            if is_whole and is_clear
            else None
        )
    return Found(
        summary=f"{share:.0%} of the traffic through L1 is to local memory"
        if by_threads < 2 * share
        else f"{by_threads:.0%} of the traffic other than TMA copies is to local memory",
        evidence=inquiry.cite(m.LOCAL_SECTORS, *at_l1, m.SPILLS, m.REGISTERS),
        severity=percent("local traffic", by_threads, "local / (local + global)"),
        fix=_fix(inquiry.profile, local),
        change=_change(account, local, share, inquiry.sizes),
    )


def _change(account: Account, local: list[Entry], share: float, sizes: Sizes) -> Change:
    launch = account.launch
    to_l2, missed = launch.value(m.L2_SECTORS_FROM_L1), launch.value(m.LOCAL_MISSES)
    stored = launch.value(m.l1_traffic("sectors", "local", "st"))
    if to_l2 and stored is not None and missed is not None:
        share = min(1.0, (stored + missed) / to_l2)
    # A loop that indexes the array has to be unrolled, which also does away with its control.
    unrolled = {entry.loop for entry in _indexed(local)} - {None}
    control = account.where(lambda entry: entry.role == "overhead" and entry.loop in unrolled)
    return Change(
        runs=dict.fromkeys(control, sizes.loop_overhead) | dict.fromkeys(local, 0.0),
        paths=dict.fromkeys((Path.L1_TO_L2, Path.L2, Path.DRAM), 1 - share),
    )


def _fix(profile: Profile, local: list[Entry]) -> str:
    if granted := _granted_registers(profile.account):
        return (
            f"`setmaxnreg` gives a warp at most {granted} registers, whatever the launch's "
            "average. If these are spills, move registers to the warps that make them, or shrink "
            "their tile. If they are arrays, index them with constants."
        )
    if profile.value(m.REGISTERS) == MAX_REGISTERS:
        return (
            "All 255 registers are in use and the rest spill: shrink the per-thread tile or "
            "unroll less."
        )
    spills = (
        "let the kernel have more registers, by asking `__launch_bounds__` for fewer threads or "
        "fewer blocks per SM, or with a higher `-maxrregcount`; or keep fewer values live."
    )
    array = (
        "index per-thread arrays with compile-time constants (`#pragma unroll`, no early exit), "
        "and don't pass their address to code that isn't inlined."
    )
    if (spilled := profile.value(m.SPILLS)) is not None:
        is_spill = spilled >= total_runs(local) / 2
        return (
            f"Registers spill because their number is capped: {spills}"
            if is_spill
            else f"These are not spills, so {array}"
        )
    if _indexed(local):
        return f"An array is indexed at run time: {array}"
    return f"`-Xptxas -v` tells spills from arrays. For spills, {spills} For arrays, {array}"


def _indexed(local: list[Entry]) -> list[Entry]:
    """A spill always has a fixed place on the stack."""
    return [entry for entry in local if entry.operation.address_registers - {_STACK_POINTER}]


def _granted_registers(account: Account) -> int | None:
    requests = account.where(lambda entry: entry.operation.opcode == "USETMAXREG")
    counts = (operand for e in requests for operand in e.operation.operands if operand[:2] == "0x")
    return max((int(count, 16) for count in counts), default=None)
