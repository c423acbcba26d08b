"""What a fix can gain: it relieves some paths, and the busiest one left caps it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from ncu_mcp.analysis.loads import LIMITING, Load, active_share
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.metrics import Path
from ncu_mcp.results.diagnosis import Speedup

# Tuned kernels hold their busiest unit at about this load.
PRACTICAL_ROOF = 90.0
# A one-block kernel takes 2 us under `ncu`; filling and draining the GPU adds about 1 us.
LEAST_LAUNCH_NS, LAUNCH_NS = 2_000, 3_000
# Extra warps on an SM overlap their waits only in part: doubling them gives about 1.6 times.
WARP_SCALING = 0.7
# Bytes that must come from DRAM, and matrix or FP64 work, survive a rewrite. Instructions and
# cache traffic are partly addressing and repeats, which a fix can also remove.
_FIRM_PATHS = frozenset({Path.DRAM, Path.TENSOR, Path.FP64})
_SOFT_WORK_KEPT = 0.5
# These warps wait for other warps, so their time shrinks along with everything else.
_FOLLOWING_STALLS = ("not_selected", "barrier")
# With no stall counters, take the waits that a fix addresses as half of the warps' time.
_ASSUMED_STALL_SHARE = 0.5
# Some time always remains, however complete the relief.
_LEAST_LEFT = 0.01

INSTRUCTION_PATHS = (Path.ISSUE, Path.OTHER_PIPE, Path.FMA, Path.XU, Path.L1_REQUESTS, Path.MIO)
_PLAIN_NAMES = {Path.HOT_SLICE: "one L2 slice", Path.L1_DATA: "L1", Path.DRAM: "DRAM"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Relief:
    """What a fix does to the hardware's work."""

    left: Mapping[Path, float] = field(default_factory=dict)  # fraction of a path's work left
    left_at_best: Mapping[Path, float] = field(default_factory=dict)  # for the ceiling, if lower
    stalls_removed: Mapping[str, float] = field(default_factory=dict)  # fraction, by reason
    time_left: float | None = None  # replaces the stall estimate where a rule knows better
    time_left_at_best: float = 0.0
    per_unit_of_work: bool = False  # the launch cost is spread over more work


@dataclass(frozen=True, slots=True)
class Gain:
    speedup: Speedup
    uncapped: float = 1.0


def queueing_removed(waste: float) -> float:
    """Time in a full queue falls faster than the work does."""
    return 1 - (1 - waste) ** 2


def estimate_gain(profile: Profile, relief: Relief) -> Gain:
    loads = profile.loads
    hidden = profile.limit.limiter == "unknown" and loads.peak < LIMITING
    if hidden or not (loads.complete and loads.counters):
        return Gain(Speedup(expected=None, ceiling=None, capped_by="the limiter was not measured"))
    duration = 0.0 if relief.per_unit_of_work else profile.duration_ns or 0.0
    fixed = min(LAUNCH_NS / duration, 1.0) if duration else 0.0

    next_limit = max(loads.counters, key=lambda load: _after(load, relief.left))
    # A unit that the file doesn't name can't be assumed to be relieved.
    unknown = max((t.value for t in (loads.untraced, loads.unnamed_compute) if t), default=0.0)
    remaining = max(_after(next_limit, relief.left), unknown)
    roof = max(
        PRACTICAL_ROOF, loads.peak / max(active_share(profile.launch) or 1.0, PRACTICAL_ROOF / 100)
    )
    busy = remaining / min(roof, 100.0)
    waiting = _time_left(profile, relief) * (1 - fixed)
    expected = max(1.0, 1 / max(fixed + max(busy, waiting), _LEAST_LEFT))

    if busy < waiting and remaining < LIMITING:
        capped_by = "the waits that remain"
    elif unknown >= remaining:
        capped_by = f"a unit at {unknown:.0f}% that this file doesn't name"
    else:
        name = _PLAIN_NAMES.get(next_limit.path, next_limit.meaning)
        capped_by = f"{name}, whose remaining work takes {remaining:.0f}% of the present time"
    if fixed > max(busy, waiting):
        capped_by = "the fixed cost of a launch"
    speedup = Speedup(
        expected=round(expected, 3),
        ceiling=round(max(expected, _ceiling(profile, relief, duration)), 3),
        capped_by=capped_by,
        per_unit_of_work=relief.per_unit_of_work,
    )
    return Gain(speedup, 1 / max(_time_left(profile, relief), _LEAST_LEFT))


def assumes_stalls(profile: Profile, relief: Relief) -> bool:
    """Whether the gain rests on a typical share of waiting rather than a measured one."""
    return relief.time_left is None and not all(map(profile.stall, relief.stalls_removed))


def _after(load: Load, left: Mapping[Path, float]) -> float:
    return load.percent * min(1.0, max(0.0, left.get(load.path, 1.0)))


def _time_left(profile: Profile, relief: Relief) -> float:
    """The fraction of the time that would remain if no unit's throughput got in the way."""
    if relief.time_left is not None:
        return relief.time_left
    if assumes_stalls(profile, relief):
        limiting = profile.limit.load
        by_load = relief.left.get(limiting.path, 1.0) if limiting else 1.0
        return min(by_load, 1 - _ASSUMED_STALL_SHARE * fmean(relief.stalls_removed.values()))

    def share(reason: str) -> float:
        stall = profile.stall(reason)
        return stall.share if stall else 0.0

    own = max(1 - sum(map(share, _FOLLOWING_STALLS)), _LEAST_LEFT)
    removed = min(own, sum(share(reason) * part for reason, part in relief.stalls_removed.items()))
    return (1 - removed / own) * relief.left.get(Path.ISSUE, 1.0)


def _ceiling(profile: Profile, relief: Relief, duration: float) -> float:
    left = {**relief.left, **relief.left_at_best}
    kept = max(
        _after(load, left)
        * (1.0 if load.path in _FIRM_PATHS and not load.half_rate else _SOFT_WORK_KEPT)
        for load in profile.loads.counters
    )
    fixed = LEAST_LAUNCH_NS / duration if duration else 0.0
    body = max(kept / 100, relief.time_left_at_best * (1 - fixed))
    return 1 / max(fixed + body, _LEAST_LEFT / 10)
