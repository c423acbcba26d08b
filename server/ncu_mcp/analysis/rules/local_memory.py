from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import MEMORY_OR_LATENCY, Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import Relief, queueing_removed
from ncu_mcp.metrics import Path, Space
from ncu_mcp.model import Reading

# A call frame or a spill outside the loop stays below this share of the traffic.
_LEAST_SHARE = 0.02
_MOST_REGISTERS = 255


@rule(
    "local-memory",
    "defect",
    needs=(m.LOCAL_SECTORS,),
    sharpened_by=(m.SPILLS, m.l1_traffic("sectors", "local", "ld"), m.CYCLES_PER_ISSUE),
    suspected_under=MEMORY_OR_LATENCY,
)
def local_memory(profile: Profile) -> Outcome:
    """Per-thread data lives in memory: spilled registers, or an array indexed at run time.

    Fires when local accesses are 2% or more of the local and global sectors. Local stores go
    through to L2 and can reach DRAM, and the accesses share their queue with shared memory.
    """
    local, others = _counts(profile, "sectors", "local"), _counts(profile, "sectors", "global")
    if not (local and others):
        local, others = profile.readings(m.LOCAL_SECTORS), profile.readings(m.GLOBAL_SECTORS)
    if not (local and others):
        local, others = (
            _counts(profile, "requests", "local"),
            _counts(profile, "requests", "global"),
        )
    if not (local and others):
        return None
    share = _share(local, others)
    if share < _LEAST_SHARE:
        return Absent(f"{share:.0%} of the traffic is local", local)
    return Found(
        summary=f"{share:.0%} of the traffic through L1 is to local memory",
        evidence=(*local, *profile.readings(m.SPILLS, m.REGISTERS)),
        severity=percent("local traffic", share, "local / (local + global)"),
        fix=_fix(profile),
        relief=_relief(profile, share),
    )


def _counts(profile: Profile, what: m.Quantity, space: Space) -> tuple[Reading, ...]:
    both = profile.readings(m.l1_traffic(what, space, "ld"), m.l1_traffic(what, space, "st"))
    return both if len(both) == 2 else ()


def _total(readings: tuple[Reading, ...]) -> float:
    return sum(reading.value for reading in readings)


def _share(part: tuple[Reading, ...], rest: tuple[Reading, ...]) -> float:
    return _total(part) / (_total(part) + _total(rest)) if _total(part) > 0 else 0.0


def _relief(profile: Profile, share: float) -> Relief:
    requests = _counts(profile, "requests", "local")
    # A warp waits once for each request, however many sectors it has.
    waits = _share(requests, _counts(profile, "requests", "global")) if requests else share
    instructions = profile.value(m.WARP_INSTRUCTIONS)
    issued = min(_total(requests) / instructions, 0.5) if instructions else 0.0
    load_store = profile.load_store_share
    l2_sectors = profile.value(m.L2_SECTORS_FROM_L1)
    stored = profile.value(m.l1_traffic("sectors", "local", "st"))
    missed = profile.value("l1tex__t_sectors_pipe_lsu_mem_local_op_ld_lookup_miss.sum")
    beyond_l1 = share
    if l2_sectors and stored is not None and missed is not None:
        beyond_l1 = min(1.0, (stored + missed) / l2_sectors)
    memory_instructions = 1 - min(1.0, issued / load_store) if load_store else 1.0
    return Relief(
        left={
            **dict.fromkeys((Path.L1_TO_L2, Path.L2, Path.DRAM), 1 - beyond_l1),
            **dict.fromkeys((Path.L1_REQUESTS, Path.MIO), memory_instructions),
            Path.L1_DATA: 1 - share * (1 - (profile.shared_share_of_l1 or 0)),
            Path.ISSUE: 1 - issued,
        },
        stalls_removed={
            "long_scoreboard": waits,
            "short_scoreboard": waits,
            "lg_throttle": queueing_removed(waits),
            "mio_throttle": queueing_removed(waits),
        },
    )


def _fix(profile: Profile) -> str:
    spills, registers = profile.value(m.SPILLS), profile.value(m.REGISTERS)
    local_requests = _total(_counts(profile, "requests", "local"))
    if registers == _MOST_REGISTERS:
        return (
            "All 255 registers are in use and the rest spill: shrink the per-thread tile or "
            "unroll less."
        )
    if spills and spills >= local_requests / 2:
        return (
            "Registers spill under a cap: raise `__launch_bounds__` or `-maxrregcount`, or keep "
            "fewer values live."
        )
    array = (
        "index per-thread arrays with compile-time constants (`#pragma unroll`, no early exit), "
        "and don't pass their address to code that isn't inlined."
    )
    if spills is not None:
        return f"These are not spills, so {array}"
    return (
        "`-Xptxas -v` tells spills from a stack frame. For spills, raise the register cap; "
        f"else {array}"
    )
