"""Whether a change made a kernel faster, and whether it fixed what it meant to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ncu_mcp import metrics as m
from ncu_mcp.analysis.assessment import Assessment, assess
from ncu_mcp.analysis.caveats import is_debug_build
from ncu_mcp.analysis.kernels import Configuration, group_kernels, group_of
from ncu_mcp.analysis.noise import TOO_NOISY, Timing, noise, verdict
from ncu_mcp.analysis.pairing import same_shape
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rates import main_arithmetic
from ncu_mcp.model import Report
from ncu_mcp.results.comparison import FindingChange, MetricChange, OtherKernel, Verdict
from ncu_mcp.results.diagnosis import Finding

_CLOCKS_DIFFER, _WORK_DIFFERS, _METRIC_MOVED = 0.03, 0.1, 0.05
# A severity that falls to this fraction has been addressed, if not removed.
_REDUCED = 0.8
_METRICS_LISTED = 7


@dataclass(frozen=True)
class Side:
    report: Report
    profile: Profile
    named: bool  # the caller chose this launch, so its own duration counts

    @cached_property
    def assessment(self) -> Assessment:
        return assess(self.profile)

    @cached_property
    def configuration(self) -> Configuration:
        info = self.profile.launch.info
        return group_of(self.report.launches, info).configuration_of(info)

    @property
    def duration_ns(self) -> float | None:
        own = self.profile.launch.info.duration_ns
        return own if self.named else self.configuration.median_ns

    @property
    def timing(self) -> Timing:
        free = self.report.settings.clock_control == "none"
        return Timing(self.configuration, self.duration_ns, free)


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


def other_kernels(before: Side, after: Side) -> list[OtherKernel]:
    """The other kernels that both reports have and whose time changed, worst first."""
    later = {group.signature: group for group in group_kernels(after.report.launches)}
    changed = []
    for group in group_kernels(before.report.launches):
        match = later.get(group.signature)
        if match is None or group.signature == before.profile.launch.info.signature:
            continue
        old = group.configuration_of(group.typical)
        new = match.configuration_of(same_shape(group.typical, match))
        if not (old.median_ns and new.median_ns):
            continue
        level, _ = noise(
            Timing(old, old.median_ns, before.timing.free_clocks),
            Timing(new, new.median_ns, after.timing.free_clocks),
        )
        ratio = old.median_ns / new.median_ns
        if verdict(ratio, min(level, TOO_NOISY)) != "no_change":
            changed.append(
                OtherKernel(
                    kernel=group.name,
                    before_launch=old.typical.index,
                    after_launch=new.typical.index,
                    speedup=round(ratio, 4),
                    noise=round(level, 4),
                )
            )
    return sorted(changed, key=lambda other: other.speedup)


def differences(before: Side, after: Side) -> list[str]:
    """Conditions besides the code that could account for a change."""
    return [*_clocks(before, after), *_settings(before, after), *_work(before, after)]


def _apart(first: float | None, second: float | None, by: float) -> bool:
    if first is None or second is None:
        return False
    return abs(first - second) > by * max(abs(first), abs(second))


def _clocks(before: Side, after: Side) -> Iterator[str]:
    ratio = speedup(before, after)
    for concept, name in ((m.CLOCK, "SM"), (m.DRAM_CLOCK, "DRAM")):
        first, second = before.profile.value(concept), after.profile.value(concept)
        if first and second and ratio and _apart(first, second, _CLOCKS_DIFFER):
            yield (
                f"The {name} clock went from {first / 1e9:.2f} to {second / 1e9:.2f} GHz. Counted "
                f"in its cycles, the speedup is {ratio * first / second:.2f}x."
            )


def _settings(before: Side, after: Side) -> Iterator[str]:
    first, second = before.report.settings, after.report.settings
    if first.cache_control and second.cache_control and first.cache_control != second.cache_control:
        warm = "before" if first.cache_control == "none" else "after"
        yield f"Cache control differs: only the run {warm} had warm caches."
    if first.replay_mode and second.replay_mode and first.replay_mode != second.replay_mode:
        yield "The replay modes differ."
    if not (before.profile.launch.info.gpu and after.profile.launch.info.gpu):
        yield "A file doesn't name its GPU: check that both ran on the same one."
    if all(side.profile.account.grade != "counters" for side in (before, after)):
        debug = [is_debug_build(side.profile) for side in (before, after)]
        if any(debug):
            which = "Both are debug builds" if all(debug) else "Only one is a debug build"
            yield f"{which} (`-G`), so this says little about optimised code."


def _work(before: Side, after: Side) -> Iterator[str]:
    """A rewrite can change any one of these measures; another problem size changes them all."""
    first, second = _amounts(before.profile), _amounts(after.profile)
    known = [name for name in first if first[name] and second[name]]
    # Threads say little once the operations or the bytes themselves are counted.
    telling = [name for name in known if name != "threads"] or known
    if telling and all(_apart(first[name], second[name], _WORK_DIFFERS) for name in telling):
        changed = "; ".join(f"{name} {first[name]:,.0f} to {second[name]:,.0f}" for name in telling)
        yield f"The amount of work may differ ({changed}): check the problem size."


def _amounts(profile: Profile) -> dict[str, float | None]:
    info, arithmetic = profile.launch.info, main_arithmetic(profile)
    seconds = (profile.duration_ns or 0) / 1e9
    return {
        "threads": math.prod(info.grid + info.block) if info.grid and info.block else None,
        "arithmetic operations": arithmetic.per_s * seconds if arithmetic else None,
        "ideal global sectors": profile.value(m.IDEAL_SECTORS),
    }


def finding_changes(before: Side, after: Side) -> list[FindingChange]:
    earlier = before.assessment.detected
    changes = [
        change
        for place, finding in enumerate(earlier.values())
        # That a lesser suggestion still stands is no news.
        if (change := _change(finding, after)).status in ("fixed", "reduced")
        or finding.kind == "defect"
        or not place
    ]
    # Only what the earlier capture could have seen counts as new.
    cleared = {entry.id for entry in before.assessment.ruled_out}
    for finding in after.assessment.findings:
        if finding.kind == "defect" and finding.id in cleared - before.assessment.severities.keys():
            new = _change(finding, after)
            changes.append(new.model_copy(update={"status": "new", "before": None}))
    return changes


def _change(finding: Finding, after: Side) -> FindingChange:
    severity = finding.derived[0]
    later = after.assessment.severities.get(finding.id)
    comparable = later is not None and later.formula == severity.formula
    change = FindingChange(
        id=finding.id,
        status="not_measured",
        measure=severity.name,
        before=severity.value,
        after=later.value if later and comparable else None,
        unit=severity.unit,
        expected=finding.speedup.expected,
    )
    if later:
        reduced = comparable and later.value <= _REDUCED * severity.value
        return change.model_copy(update={"status": "reduced" if reduced else "remains"})
    if any(entry.id == finding.id for entry in after.assessment.ruled_out):
        return change.model_copy(update={"status": "fixed"})
    # Its rule had all that it needs, and no longer fires.
    is_gone = finding.id in after.assessment.judged
    return change.model_copy(update={"status": "no_longer_applies"}) if is_gone else change


def metric_changes(before: Side, after: Side) -> list[MetricChange]:
    """The duration, each side's limiting counter and first evidence, where they moved."""
    names: list[str] = []
    for side in (before, after):
        names += [finding.evidence[0].metric for finding in side.assessment.detected.values()]
        names += [load.reading.name for load in side.profile.loads.counters[:1]]
    general = (m.WARP_INSTRUCTIONS, m.DRAM_READ_BYTES, m.ACHIEVED_OCCUPANCY, m.REGISTERS)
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


def summary(
    outcome: Verdict, level: float, before: Side, after: Side, changes: list[FindingChange]
) -> str:
    if outcome == "not_comparable":
        if different_gpus(before, after):
            return "The two ran on different GPUs. Capture both on the same one."
        return "A duration was not measured. Capture both with goal triage."
    parts = []
    if outcome == "no_change" and level > TOO_NOISY:
        parts.append("The timings are too noisy to tell: capture more launches, or a larger input.")
    fixed = " and ".join(f"`{c.id}`" for c in changes if c.status in ("fixed", "reduced"))
    if fixed and outcome == "faster":
        parts.append(f"The counters for {fixed} improved, and the kernel is faster.")
    elif fixed:
        result = "no faster" if outcome == "no_change" else "slower"
        parts.append(f"The counters for {fixed} improved, but the kernel is {result}.")
    old, new = before.profile.limit, after.profile.limit
    if new.limiter != "unknown":
        at = f" at {new.load.percent:.0f}%" if new.load else ""
        was = "" if old.limiter in (new.limiter, "unknown") else f" (it was `{old.limiter}`)"
        tense = "still" if old.limiter == new.limiter else "now"
        parts.append(f"The limiter is {tense} `{new.limiter}`{at}{was}.")
    if after.assessment.findings:
        parts.append(f"Next is `{after.assessment.findings[0].id}`: see `diagnose`.")
    return " ".join(parts) or "Only durations can be compared: the limiters were not measured."
