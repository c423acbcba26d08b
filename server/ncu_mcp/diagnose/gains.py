"""A change's gain as a reply states it, and whether anything bounds it."""

from ncu_mcp.account.utilisation import SATURATED
from ncu_mcp.account.waits.stalls import REASONS
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.residency import resident_blocks
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.sizes import SIZES, Sizes
from ncu_mcp.perf.what_if import Prediction
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.diagnosis import Speedup

# A smaller gain is within the noise of a measurement, and of the model.
WORTHWHILE = 1.05
# The model is closer than this to 19 in 20 of the measured launches.
POOR_FIT = 1.35
_LEAST_SHOWN = 0.01  # counters that disagree can give a figure that would round to nothing
_WIDEST = 3  # the factor by which a range can reach beyond its figure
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


def modelled_ns(profile: Profile) -> float | None:
    """None unless the report has the counts, the launch's shape and the chip."""
    extent = profile.account.extent
    is_known = extent.sms and extent.clock_hz and profile.duration_ns and profile.loads.complete
    if not (is_known and profile.loads.counters and resident_blocks(profile.launch)):
        return None
    return profile.what_if.modelled.total


def misfit(profile: Profile) -> float:
    """The factor between the modelled and the measured time."""
    modelled, measured = modelled_ns(profile), profile.duration_ns
    return max(modelled / measured, measured / modelled) if modelled and measured else POOR_FIT


def expected_gain(profile: Profile, change: Change) -> float:
    """Under 1 for an edit that would lose. A floor is surer than the model, so it bounds this."""
    gain, ceiling = profile.what_if.predict(change).gain, profile.what_if.ceiling(change)
    if change.over_floor and has_figures(profile):
        gain = max(gain, ceiling / change.over_floor)
    return min(max(gain, _LEAST_SHOWN), ceiling)


def state_gain(profile: Profile, change: Change) -> Speedup:
    if not has_figures(profile):
        return Speedup(expected=None, ceiling=None, capped_by="the limiting unit was not measured")
    prediction, ceiling = profile.what_if.predict(change), profile.what_if.ceiling(change)
    expected = expected_gain(profile, change)
    low, high = gain_range(profile, change)
    return Speedup(
        expected=round(expected, 3),
        low=round(low, 3),
        high=round(high, 3),
        ceiling=round(ceiling, 3),
        capped_by="that of the library's other kernel"
        if change.over_floor
        else _cap(profile, prediction),
        per_unit_of_work=change.per_unit_of_work,
    )


def gain_range(profile: Profile, change: Change, sizes: Sizes = SIZES) -> tuple[float, float]:
    """From a slighter and a more thorough edit, and wider where the model fits poorly."""
    edits = (change, change.to_the(sizes.low_power), change.to_the(sizes.high_power))
    expected, *others = (expected_gain(profile, edit) for edit in edits)
    slack = sizes.slack * min(misfit(profile), 2) ** (1 / 4)
    # An edit that loses is undone, so the range stops at no gain.
    low = max(min(expected, *others) / slack, expected / _WIDEST, min(expected, 1))
    high = min(max(expected, *others) * slack, expected * _WIDEST)
    return low, min(high, profile.what_if.ceiling(change))


def is_bounded(profile: Profile, change: Change) -> bool:
    """Whether measurements, and not only the model, keep the gain from being worthwhile."""
    account, what_if, load = profile.account, profile.what_if, profile.limit.load
    if not (account.has_counted_sectors and has_figures(profile)):
        return False
    is_at_roof = load and load.percent >= SATURATED and load.path in _ROOFS
    if load and is_at_roof and what_if.path_left(load.path, change) > 1 / WORTHWHILE:
        return True
    return account.has_measured_stalls and what_if.share_at_stake(change) < 1 - 1 / WORTHWHILE


def relieves_limiter(profile: Profile, change: Change) -> bool:
    load = profile.limit.load
    if not load:
        return True
    return profile.what_if.path_left(load.path, change) < 1 / WORTHWHILE


def _cap(profile: Profile, prediction: Prediction) -> str:
    if prediction.is_mostly_fixed:
        return "the fixed cost of a launch"
    if prediction.is_mostly_starting:
        return "the rate at which blocks start"
    if reason := prediction.longest_wait:
        waits = f"the time spent waiting for {REASONS.get(reason, 'other things')}"
        return _NOT_WAITS.get(reason, waits) + ", probably" * (
            not profile.account.has_measured_stalls
        )
    load = prediction.busiest and profile.loads.of_path(prediction.busiest)
    return load.meaning if load else "a unit that this file doesn't name"
