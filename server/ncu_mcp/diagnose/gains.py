"""A change's gain as a reply states it, and whether anything bounds it."""

from ncu_mcp.account.utilisation import SATURATED
from ncu_mcp.account.waits.stalls import REASONS
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.what_if import Prediction
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.diagnosis import Speedup

# A smaller gain is within the noise of a measurement, and of the model.
WORTHWHILE = 1.05
# The work that fills these paths survives any rewrite that keeps the data and the precision.
_ROOFS = (Path.DRAM, Path.TENSOR, Path.FP64)
_NOT_WAITS = {
    "selected": "the number of instructions that each warp runs",
    "wait": "chains of instructions that depend on each other",
}


def has_figures(profile: Profile) -> bool:
    """Whether the loads that a gain rests on were measured."""
    loads = profile.loads
    is_hidden = profile.limit.limiter == "unknown" and loads.peak < SATURATED
    return loads.complete and bool(loads.counters) and not is_hidden


def state_gain(profile: Profile, change: Change | None) -> Speedup:
    if change is None:
        return Speedup(expected=None, ceiling=None, capped_by="it would be another kernel")
    if not has_figures(profile):
        return Speedup(expected=None, ceiling=None, capped_by="the limiting unit was not measured")
    prediction, ceiling = profile.what_if.predict(change), profile.what_if.ceiling(change)
    return Speedup(
        expected=round(min(max(prediction.gain, 1.0), ceiling), 3),
        ceiling=round(ceiling, 3),
        capped_by=_cap(profile, prediction),
        per_unit_of_work=change.per_unit_of_work,
    )


def is_bounded(profile: Profile, change: Change) -> bool:
    """Whether measurements, and not only the model, keep the gain from being worthwhile."""
    account, what_if, load = profile.account, profile.what_if, profile.limit.load
    if not (account.has_counted_sectors and has_figures(profile)):
        return False
    is_at_roof = load and load.percent >= SATURATED and load.path in _ROOFS
    if load and is_at_roof and what_if.path_left(load.path, change) > 1 / WORTHWHILE:
        return True
    return account.has_measured_stalls and what_if.share_at_stake(change) < 1 - 1 / WORTHWHILE


def relieves_limiter(profile: Profile, change: Change | None) -> bool:
    load = profile.limit.load
    if not (load and change):
        return True
    return profile.what_if.path_left(load.path, change) < 1 / WORTHWHILE


def _cap(profile: Profile, prediction: Prediction) -> str:
    if prediction.is_mostly_fixed:
        return "the fixed cost of a launch"
    if reason := prediction.longest_wait:
        waits = f"the time spent waiting for {REASONS.get(reason, 'other things')}"
        return _NOT_WAITS.get(reason, waits) + ", probably" * (
            not profile.account.has_measured_stalls
        )
    load = prediction.busiest and profile.loads.of_path(prediction.busiest)
    return load.meaning if load else "a unit that this file doesn't name"
