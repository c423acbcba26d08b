from ncu_mcp import metrics as m
from ncu_mcp.analysis.loads import LIMITING, may_hide_hot_slice
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import Relief
from ncu_mcp.metrics import Path
from ncu_mcp.model import Reading
from ncu_mcp.results.base import Confidence

_ATOMIC_UNIT = "lts__d_atomic_input_cycles_active"
# An update and its acknowledgement take two turns, so one address saturates at about half load.
_BUSY_SLICE = 40.0
# Shared atomics that take this much of the L1 data path are retried or serialised.
_BUSY_SHARED = 20.0
# Combining within a block leaves one update for dozens of threads.
_LEFT = 0.1


@rule(
    "atomic-contention",
    "defect",
    needs=(m.ATOMIC_LOAD,),
    sharpened_by=(m.SHARED_ATOMIC_LOAD, m.CYCLES_PER_ISSUE),
    suspected_under=("l2",),
)
def atomic_contention(profile: Profile) -> Outcome:
    """Atomics on a few addresses take turns at one L2 slice or one shared-memory bank.

    Fires when the busiest slice's atomic unit is 40% busy (the mean over slices hides it), or
    when shared atomics take 20% of the L1 data path. Where the report has only the mean, it fires
    at low confidence if that load would saturate a single slice and no unit is otherwise busy.
    """
    mean, busiest = profile.read(m.ATOMIC_LOAD), profile.read(_ATOMIC_UNIT + m.BUSIEST)
    if busiest and busiest.value >= _BUSY_SLICE:
        summary = f"atomics keep the busiest L2 slice {busiest.value:.0f}% busy"
        return _global(summary, (busiest, *profile.readings(m.ATOMIC_LOAD)), busiest.value, "high")
    if mean and mean.value >= _BUSY_SLICE:
        return _global(f"atomics keep L2 {mean.value:.0f}% busy", (mean,), mean.value, "high")
    slices = profile.read(m.device("l2s_count"))
    idle = profile.loads.complete and may_hide_hot_slice(profile.launch, profile.loads)
    if mean and slices and idle and not busiest:
        if_one_slice = min(100.0, mean.value * slices.value)
        if if_one_slice >= LIMITING:
            summary = "there are enough atomics to saturate one L2 slice, if they share addresses"
            return _global(summary, (mean, slices), if_one_slice, "low")
    shared = profile.read(m.SHARED_ATOMIC_LOAD)
    if shared and shared.value >= _BUSY_SHARED:
        return _shared(profile, shared)
    seen = busiest or mean
    return Absent(f"L2's atomic unit is {seen.value:.0f}% busy", (seen,)) if seen else None


def _global(
    summary: str, evidence: tuple[Reading, ...], load: float, confidence: Confidence
) -> Found:
    paths = (Path.HOT_SLICE, Path.L2_ATOMIC, Path.L2, Path.L1_TO_L2)
    return Found(
        summary=summary,
        evidence=evidence,
        severity=percent("atomic load", load / 100, "the busiest slice's load"),
        fix="Combine before going to global memory: reduce within the warp (`__shfl_down_sync`) or "
        "keep per-block copies in shared memory, then issue one atomic per block and address.",
        relief=Relief(
            left=dict.fromkeys(paths, _LEFT),
            left_at_best=dict.fromkeys((*paths, Path.L1_DATA), 0.0),
            time_left=1 - min(load / 100, 1.0) * (1 - _LEFT),
        ),
        confidence=confidence,
    )


def _shared(profile: Profile, load: Reading) -> Found:
    of_l1 = min(1.0, load.value / (profile.loads.percent(Path.L1_DATA) or load.value))
    return Found(
        summary=f"shared-memory atomics take {load.value:.0f}% of the L1 data path's peak",
        evidence=(load, *profile.readings(m.SHARED_ATOMICS)),
        severity=percent("atomic load", load.value / 100, "shared atomics' share of the L1 peak"),
        fix="Reduce within the warp first (`__shfl_down_sync`, `__reduce_add_sync`), or give each "
        "warp its own copy. Floating-point shared atomics are retry loops.",
        relief=Relief(
            left={Path.L1_DATA: 1 - of_l1 * (1 - _LEFT)},
            left_at_best=dict.fromkeys(
                (Path.L1_DATA, Path.L1_REQUESTS, Path.MIO, Path.ISSUE), _LEFT
            ),
            stalls_removed=dict.fromkeys(("short_scoreboard", "mio_throttle"), of_l1 * (1 - _LEFT)),
        ),
        confidence="medium",
    )
