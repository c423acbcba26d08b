from ncu_mcp import metrics as m
from ncu_mcp.analysis.loads import SATURATED
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, factor, rule
from ncu_mcp.analysis.speedup import Relief
from ncu_mcp.metrics import Path

# Two passes over the data are common and often needed; three times all of it is eviction.
_LEAST_REREADS = 3.0
# Ordering blocks so that neighbours share tiles typically leaves a third of the DRAM reads.
_LEFT = 1 / 3
# An L2 hit takes about half as long as a read from a DRAM that has no queue.
_HIT_SAVES = 0.5


@rule("cache-thrashing", "rewrite", needs=(m.DRAM_READ_BYTES,))
def cache_thrashing(profile: Profile) -> Outcome:
    """Data is evicted from L2 before its next use, so DRAM serves it many times.

    Fires when DRAM limits and the kernel reads three times more than the program has allocated on
    the device. It judges by reads, since stores count as L2 hits.
    """
    read, allocated = profile.read(m.DRAM_READ_BYTES), profile.read(m.ACCESSIBLE_BYTES)
    if not (read and allocated and allocated.value > 0):
        return None
    rereads = read.value / allocated.value
    if rereads < _LEAST_REREADS or profile.limit.limiter != "dram":
        return Absent("repeated DRAM reads don't limit", (read, allocated))
    reads = read.value / (profile.dram_bytes or read.value)
    saturated = profile.loads.peak >= SATURATED
    cache = profile.value(m.device("l2_cache_size"))
    size = f" ({cache / 2**20:.0f} MiB)" if cache else ""
    return Found(
        summary=f"DRAM serves {rereads:.0f} times the bytes that the program has allocated",
        evidence=(read, allocated, *profile.readings(m.L2_READ_HIT_RATE)),
        severity=factor("DRAM re-reads", rereads, "DRAM bytes read / device memory allocated"),
        fix=f"Keep the data of concurrent blocks within L2{size}: order blocks in square groups "
        "rather than along rows, or use larger tiles.",
        relief=Relief(
            left={Path.DRAM: 1 - reads * (1 - _LEFT)},
            left_at_best={Path.DRAM: 1 - reads * (1 - 1 / rereads)},
            stalls_removed={"long_scoreboard": (1 - _LEFT) * (1.0 if saturated else _HIT_SAVES)},
        ),
        confidence="medium",
    )
