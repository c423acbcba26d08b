from ncu_mcp import metrics as m
from ncu_mcp.analysis.loads import LIMITING
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, factor, rule
from ncu_mcp.analysis.speedup import Relief
from ncu_mcp.metrics import Path

# Below this DRAM load, a busy L1 or L2 must be serving the same data repeatedly.
_DRAM_IDLE = 35.0
# With less arithmetic than this, the kernel moves data rather than computes on it.
_LEAST_ARITHMETIC = 5.0
# Tiled kernels keep their arithmetic pipe at least half as busy as their loads.
_LEAST_IMBALANCE = 2.0
# A first step of register tiling, such as four outputs per thread, leaves 40% of the loads.
_LEFT = 0.4
# Hand-tiled kernels hold their arithmetic pipe at about this load; libraries go further.
_TILED_ARITHMETIC = 50.0
_CACHE_PATHS = (Path.L1_DATA, Path.L1_REQUESTS, Path.MIO, Path.L1_TO_L2, Path.L2)


@rule("low-reuse", "rewrite", needs=(m.MEMORY_TOTAL,))
def low_reuse(profile: Profile) -> Outcome:
    """Each operand is loaded again for every use, so L1 or L2 limits while the arithmetic idles.

    Fires when a cache path limits even without its excess accesses, at twice the load of the
    arithmetic pipe, while DRAM is under 35%. The counters can't show that the algorithm allows
    tiling, so confidence is at most medium.
    """
    loads, cache = profile.loads, profile.limit.load
    dram = loads.of_path(Path.DRAM)
    pipes = list(filter(None, map(loads.of_path, (Path.FMA, Path.FP64, Path.TENSOR))))
    if not (dram and pipes):
        return None
    pipe = max(pipes, key=lambda load: load.percent)
    if cache is None or cache.path not in _CACHE_PATHS or dram.percent >= _DRAM_IDLE:
        return Absent("no cache path limits by repeated loads", (dram.reading,))
    needed = cache.percent * _useful_share(profile, cache.path)
    if needed < LIMITING or not _LEAST_ARITHMETIC <= pipe.percent <= needed / _LEAST_IMBALANCE:
        return Absent("needed loads don't outweigh the arithmetic", (cache.reading, pipe.reading))
    tiled = profile.value(m.SHARED_STATIC) or profile.value(m.SHARED_DYNAMIC)
    issue_left = 1 - (profile.load_store_share or 0) * (1 - _LEFT)
    return Found(
        summary=f"repeated loads hold {cache.meaning} at {cache.percent:.0f}% while arithmetic "
        f"is at {pipe.percent:.0f}% and DRAM at {dram.percent:.0f}%",
        evidence=(cache.reading, pipe.reading, dram.reading),
        severity=factor(
            "loads over arithmetic", cache.percent / pipe.percent, "cache load / pipe load"
        ),
        fix="Compute several outputs per thread (4 to 8, then a 2D tile), so that each value read "
        "from shared memory is used from registers more than once."
        if tiled
        else "Reuse what neighbouring outputs share: stage tiles in shared memory, and compute "
        "several outputs per thread from registers.",
        relief=Relief(
            left={**dict.fromkeys(_CACHE_PATHS, _LEFT), Path.ISSUE: issue_left},
            left_at_best=dict.fromkeys(
                (*_CACHE_PATHS, Path.DRAM, Path.ISSUE, Path.OTHER_PIPE), 0.1
            ),
            time_left=min(1.0, max(_LEFT, pipe.percent / _TILED_ARITHMETIC)),
        ),
        confidence="medium" if profile.read(m.IDEAL_SECTORS) else "low",
    )


def _useful_share(profile: Profile, path: Path) -> float:
    """The fraction of a path's work that isn't conflicts, scattered sectors or local memory."""

    def share(ideal: float | None, total: float | None) -> float:
        return min(1.0, ideal / total) if ideal is not None and total else 1.0

    sectors = profile.value(m.GLOBAL_SECTORS)
    moved = sectors and sectors + (profile.value(m.LOCAL_SECTORS) or 0)
    # Excess sectors and wavefronts cost no extra instructions; local accesses do.
    if path in (Path.L1_REQUESTS, Path.MIO):
        return 1.0 if profile.shared_share_of_l1 else share(sectors, moved)
    in_global = share(profile.value(m.IDEAL_SECTORS), moved)
    shared = (profile.shared_share_of_l1 or 0.0) if path is Path.L1_DATA else 0.0
    in_shared = share(profile.value(m.IDEAL_WAVEFRONTS), profile.value(m.SHARED_WAVEFRONTS))
    return shared * in_shared + (1 - shared) * in_global
