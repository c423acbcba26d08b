"""What differs between two launches: their conditions, their shapes and their counters."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec import Struct

from ncu_mcp.diagnose.assessment import Assessment
from ncu_mcp.diagnose.caveats import is_debug_build
from ncu_mcp.diagnose.figures.arithmetic import main_arithmetic
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.program.kernels import Configuration, group_of
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, LaunchInfo, Report
from ncu_mcp.results.comparison import LaunchChange, MetricChange
from ncu_mcp.results.phrases import listed

_CLOCKS_DIFFER, _WORK_DIFFERS, _METRIC_MOVED = 0.03, 0.1, 0.05
_METRICS_LISTED = 7


class Side(Struct, frozen=True, dict=True):
    report: Report
    profile: Profile
    assessment: Assessment
    named: bool  # the caller chose this launch, so its own duration counts
    read_launch: Callable[[int], Launch]  # any of the report's, by its index

    @cached_property
    def configuration(self) -> Configuration:
        info = self.profile.launch.info
        return group_of(self.report.launches, info).configuration_of(info)

    @property
    def duration_ns(self) -> float | None:
        own = self.profile.launch.info.duration_ns
        return own if self.named else self.configuration.median_ns


def speedup(before: Side, after: Side) -> float | None:
    """None if the two can't be compared."""
    if different_gpus(before, after) or not (before.duration_ns and after.duration_ns):
        return None
    return before.duration_ns / after.duration_ns


def different_gpus(before: Side, after: Side) -> bool:
    facts = (m.SM_COUNT, m.device("compute_capability_major"), m.device("compute_capability_minor"))
    ours, theirs = (
        [side.profile.launch.info.gpu, *map(side.profile.value, facts)] for side in (before, after)
    )
    return any(None not in pair and pair[0] != pair[1] for pair in zip(ours, theirs, strict=True))


def differences(before: Side, after: Side, *, same_job: bool) -> list[str]:
    """Conditions besides the code that could account for a change."""
    clocks = _clocks(before, after, speedup(before, after) if same_job else None)
    return [*clocks, *_settings(before, after), *(_work(before, after) if same_job else ())]


def _apart(first: float | None, second: float | None, by: float) -> bool:
    if first is None or second is None:
        return False
    return abs(first - second) > by * max(abs(first), abs(second))


def clock_gains(before: Side, after: Side) -> tuple[float, ...]:
    """The logarithm of the later launch's clock over the earlier one's, for each that is known."""
    clocks = ((before.profile.value(c), after.profile.value(c)) for c in (m.CLOCK, m.DRAM_CLOCK))
    return tuple(math.log(second / first) for first, second in clocks if first and second)


def _clocks(before: Side, after: Side, ratio: float | None) -> Iterator[str]:
    for concept, name in ((m.CLOCK, "SM"), (m.DRAM_CLOCK, "DRAM")):
        first, second = before.profile.value(concept), after.profile.value(concept)
        if first and second and _apart(first, second, _CLOCKS_DIFFER):
            said = f"The {name} clock went from {first / 1e9:.2f} to {second / 1e9:.2f} GHz."
            if ratio:
                said += f" Measured in its cycles, the speedup is {ratio * first / second:.2f}x."
            yield said


def _settings(before: Side, after: Side) -> Iterator[str]:
    first, second = before.report.settings, after.report.settings
    for when, side in (("earlier", before), ("later", after)):
        if side.report.losses:
            yield f"The {when} text is incomplete, so this covers only a part of the run."
    if first.cache_control and second.cache_control and first.cache_control != second.cache_control:
        warm = "earlier" if first.cache_control == "none" else "later"
        yield f"Only the {warm} capture had warm caches: the other one flushed them."
    if first.replay_mode and second.replay_mode and first.replay_mode != second.replay_mode:
        yield "The two captures used different replay modes, which can change the times."
    if not (before.profile.launch.info.gpu and after.profile.launch.info.gpu):
        yield "At least one file doesn't name its GPU, so check that both ran on the same one."
    if all(side.profile.account.grade != "counters" for side in (before, after)):
        debug = [is_debug_build(side.profile) for side in (before, after)]
        if any(debug):
            which = "Both are debug builds" if all(debug) else "Only one is a debug build"
            yield f"{which} (`-G`), so this says little about optimised code."


def _work(before: Side, after: Side) -> Iterator[str]:
    if moved := _moved_amounts(before.profile, after.profile):
        changed = listed(
            f"{name} went from {old:,.0f} to {new:,.0f}" for name, (old, new) in moved.items()
        )
        yield f"The amount of work in a launch may differ, so check the problem size: {changed}."


def work_ratio(before: Profile, after: Profile) -> float | None:
    """The later launch's work over the earlier one's, if their counters tell."""
    counted = [pair for name, pair in _telling_amounts(before, after).items() if name != "threads"]
    if not counted:
        return None
    return counted[0][1] / counted[0][0] if _moved_amounts(before, after) else 1


def _moved_amounts(before: Profile, after: Profile) -> dict[str, tuple[float, float]]:
    """A rewrite can change any one of these measures; another problem size changes them all."""
    telling = _telling_amounts(before, after)
    return telling if all(_apart(*pair, _WORK_DIFFERS) for pair in telling.values()) else {}


def _telling_amounts(before: Profile, after: Profile) -> dict[str, tuple[float, float]]:
    first, second = _amounts(before), _amounts(after)
    known = {name: (old, new) for name in first if (old := first[name]) and (new := second[name])}
    # Threads say little once the operations or the bytes themselves are counted.
    return {name: pair for name, pair in known.items() if name != "threads"} or known


def _amounts(profile: Profile) -> dict[str, float | None]:
    info, arithmetic = profile.launch.info, main_arithmetic(profile)
    seconds = (profile.duration_ns or 0) / 1e9
    return {
        "threads": math.prod(info.grid + info.block) if info.grid and info.block else None,
        "arithmetic operations": arithmetic.per_s * seconds
        if arithmetic and not arithmetic.is_estimate
        else None,
        "global memory sectors needed": profile.value(m.IDEAL_SECTORS),
    }


def launch_changes(before: Side, after: Side) -> list[LaunchChange]:
    """What the compiler or the caller did differently. The grid and block are in each `Run`."""
    first, second = _launch_facts(before.profile), _launch_facts(after.profile)
    return [
        LaunchChange(name=name, before=old, after=new)
        for name, old in first.items()
        if old and (new := second[name]) and old != new
    ]


def _launch_facts(profile: Profile) -> dict[str, str | None]:
    def whole(amount: float | None, unit: str = "") -> str | None:
        return None if amount is None else f"{amount:,.0f}{unit}"

    shared = profile.readings(m.SHARED_STATIC, m.SHARED_DYNAMIC)
    shared_bytes = sum(part.value for part in shared) if len(shared) == 2 else None
    return {
        "Template arguments": _template_arguments(profile.launch.info),
        "Registers per thread": whole(profile.value(m.REGISTERS)),
        "Shared memory per block": whole(shared_bytes, " bytes"),
        "Theoretical occupancy": whole(profile.value(m.THEORETICAL_OCCUPANCY), "%"),
    }


def _template_arguments(launch: LaunchInfo) -> str:
    _, name, rest = launch.signature.partition(f"{launch.kernel}<")
    depth = 1
    for bracket in re.finditer("[<>]", rest):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return f"<{rest[: bracket.end()]}"
    return f"<{rest}" if name else "none"


def metric_changes(before: Side, after: Side) -> list[MetricChange]:
    """The duration, each side's limiting counter and first evidence, where they moved."""
    names: list[str] = []
    for side in (before, after):
        names += [finding.evidence[0].metric for finding in side.assessment.detected.values()]
        names += [load.reading.name for load in side.profile.loads.counters[:1]]
    general = (m.WARP_INSTRUCTIONS, m.DRAM_READ_BYTES, m.ACHIEVED_OCCUPANCY)
    names += [reading.name for reading in before.profile.readings(*general)]
    changes = []
    for name in dict.fromkeys((m.DURATION.names[0], *names)):
        first, second = before.profile.read(name), after.profile.read(name)
        if (
            first
            and second
            and (name in m.DURATION.names or _apart(first.value, second.value, _METRIC_MOVED))
        ):
            changes.append(
                MetricChange(metric=name, before=first.value, after=second.value, unit=first.unit)
            )
    return changes[:_METRICS_LISTED]
