"""Whether two timings differ by more than chance: Student's t-test on the ratio of their totals.

Noise is taken to be proportional to a launch's time, so all changes here are natural logarithms.
"""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.program.kernels import Configuration
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.results.comparison import Verdict

ENOUGH_REPEATS = 3
# With more noise than this, "no change" only means that the launches can't tell.
TOO_NOISY = 0.1
_FALSE_VERDICTS = 0.05
# These three come from `python -m tests.benchmarks.verdicts`, whose recordings had free clocks.
# They hold for locked clocks too, so a verdict never depends on whether a file says which it had.
# One launch says nothing of its own noise.
_ONE_LAUNCH_NOISE = 0.04
# Launches of one run share their clocks and memory layout, so they understate the noise.
_LEAST_NOISE = 0.015
_TIMER_JITTER_NS = 400
# Repeats of one input stay within this factor of each other.
_ALIKE = 1.25
# Chance seldom takes a launch this many median deviations from the others.
_FAR = 10
# A hiccup is rare, and seldom as long as another one.
_RARE, _SAME_CHANGE = 0.25, 0.05


class Timing(Struct, frozen=True):
    """A time before and after, and what is known of the chance in their ratio."""

    before_ns: float
    after_ns: float
    floor: float  # what the launches of a run share, and so can't average away
    error: float = 0.0  # the standard error
    freedom: float = 0.0  # the degrees of freedom behind it
    lone: float = 0.0  # the part of the slowdown, or of the gain if negative, that may be hiccups
    is_repeated: bool = False
    is_partial: bool = False  # one side's extra launches had nothing to be compared with
    clock_gains: tuple[float, ...] = ()  # how much faster each of the later capture's clocks ran

    @property
    def speedup(self) -> float:
        return self.before_ns / self.after_ns

    def noise(self, tests: int = 1) -> float:
        """The relative change that could be chance, if it is the largest of so many `tests`."""
        doubted = max(self.lone if self.speedup < 1 else -self.lone, 0)
        return math.expm1(min(self._margin(tests) + doubted, 10))

    def _margin(self, tests: int) -> float:
        z = statistics.NormalDist().inv_cdf(1 - _FALSE_VERDICTS / 2 / tests)
        # Two launches say so little of their spread that their t would excuse any change.
        freedom = max(self.freedom, 2)
        # Wallace's approximation of Student's t, within 4% of the tables.
        t = math.sqrt(
            freedom * math.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom)
        )
        return max(self.floor, t * self.error, self._by_clocks)

    @property
    def _by_clocks(self) -> float:
        gains = (gain if self.speedup > 1 else -gain for gain in self.clock_gains)
        return max([0, *gains]) + math.log1p(_LEAST_NOISE)

    @property
    def is_blurred_by_clocks(self) -> bool:
        """Whether it is a difference in the clocks that sets the margin."""
        return self._by_clocks > max(self.floor, replace(self, clock_gains=())._margin(1))

    def verdict(self, tests: int = 1) -> Verdict:
        """A large change that the noise could hide is neither found nor ruled out."""
        change = max(self.speedup, 1 / self.speedup) - 1
        if change > self.noise(tests):
            return "faster" if self.speedup > 1 else "slower"
        is_open = change > self._tolerable_noise or self._is_masked(tests)
        return "not_comparable" if is_open else "no_change"

    def is_too_noisy(self, tests: int = 1) -> bool:
        return self.noise(tests) > self._tolerable_noise or self._is_masked(tests)

    def _is_masked(self, tests: int) -> bool:
        """Whether what may be hiccups cancels a change in all the other launches."""
        return bool(self.lone) and abs(math.log(self.speedup) + self.lone) > self._margin(tests)

    def fails_gate(self, threshold_pct: float, tests: int = 1) -> bool:
        return 1 / self.speedup - 1 > threshold_pct / 100 and self.verdict(tests) != "no_change"

    @property
    def _tolerable_noise(self) -> float:
        return max(TOO_NOISY, math.expm1(self.floor))

    def times(self, before: float, after: float) -> "Timing":
        return replace(self, before_ns=self.before_ns * before, after_ns=self.after_ns * after)


class _Scatter(Struct, frozen=True):
    deviation: float  # the standard deviation, without the values that are too far out for chance
    freedom: int
    doubted: frozenset[int] = frozenset()  # the places of those that may be hiccups


def total(timings: Sequence[Timing]) -> Timing:
    before, after = sum(t.before_ns for t in timings), sum(t.after_ns for t in timings)
    shares = [(t, (t.before_ns / before + t.after_ns / after) / 2) for t in timings]
    error, freedom = _combine([(t.error * share, t.freedom) for t, share in shares])
    return Timing(
        before,
        after,
        floor=sum(t.floor * share for t, share in shares),
        error=error,
        freedom=freedom,
        lone=sum(t.lone * share for t, share in shares),
        is_repeated=sum(share for t, share in shares if t.is_repeated) > 1 / 2,
        clock_gains=max(shares, key=lambda part: part[1])[0].clock_gains,
    )


def per_launch(
    before: Sequence[LaunchInfo], after: Sequence[LaunchInfo], *, same_inputs: bool = True
) -> Timing | None:
    """Mean times. A side may be empty, but None means that a side's launches have no time."""
    old, new = ([info for info in side if info.duration_ns] for side in (before, after))
    if bool(old) != bool(before) or bool(new) != bool(after):
        return None
    if not (old and new):
        return _floored(Timing(_mean(old), _mean(new), 0), 1)
    if has_warm_up(old, new):
        old, new = (side[1:] or side for side in (old, new))
    shorter, longer = sorted((old, new), key=len)
    is_summary = any(info.invocations > 1 for info in (*old, *new))
    # Extra launches may have had other inputs, unless a side shows that there is only one input.
    are_repeats = are_alike(longer) or (len(shorter) >= ENOUGH_REPEATS and are_alike(shorter))
    if is_summary or (len(old) != len(new) and (are_repeats or not same_inputs)):
        timing = _unpaired(old, new)
    else:
        paired = _paired(old[: len(new)], new[: len(old)])
        timing = replace(paired, is_partial=len(old) != len(new))
    return _floored(timing, min(map(launch_count, (old, new))))


def of_two_launches(
    before: LaunchInfo, after: LaunchInfo, repeats: Sequence[Sequence[LaunchInfo]]
) -> Timing | None:
    """Their own times. Their `repeats` in the reports tell how much a single launch varies."""
    timing = per_launch([before], [after])
    known = [side for side in repeats if len(side) >= ENOUGH_REPEATS and are_alike(side)]
    if not (timing and known):
        return timing
    error, freedom = _combine([(statistics.stdev(_logs(side)), len(side) - 1) for side in known])
    return replace(timing, error=error, freedom=freedom)


def launch_count(launches: Sequence[LaunchInfo]) -> int:
    return sum(info.invocations for info in launches)


def are_alike(launches: Sequence[LaunchInfo]) -> bool:
    times = [info.duration_ns or 0 for info in launches]
    return max(times) <= _ALIKE * min(times)


def has_warm_up(*sides: Sequence[LaunchInfo]) -> bool:
    """Whether a slow first launch is more than a launch with a larger input."""
    slow = [
        side
        for side in sides
        if side and Configuration(tuple(side), None, None).warm_up and are_alike(side[1:])
    ]
    return len(slow) == 1 or any(len(side) > ENOUGH_REPEATS for side in slow)


def _floored(timing: Timing, repeats: int) -> Timing:
    is_repeated = repeats >= ENOUGH_REPEATS and timing.freedom > 1
    jitter = _TIMER_JITTER_NS / min(filter(None, (timing.before_ns, timing.after_ns)))
    floor = (_LEAST_NOISE if is_repeated else _ONE_LAUNCH_NOISE) + jitter
    return replace(timing, floor=math.log1p(floor), is_repeated=is_repeated)


def _paired(before: Sequence[LaunchInfo], after: Sequence[LaunchInfo]) -> Timing:
    """Launches that differ by their input differ in the same way in both runs."""
    old, new = _mean(before), _mean(after)
    scatter = _scatter([b - a for a, b in zip(_logs(before), _logs(after), strict=True)])
    shares = (
        ((a.duration_ns or 0) / old + (b.duration_ns or 0) / new) / 2 / len(before)
        for a, b in zip(before, after, strict=True)
    )
    lone = _excess(after, scatter.doubted) - _excess(before, scatter.doubted)
    return Timing(old, new, 0, scatter.deviation * math.hypot(*shares), scatter.freedom, lone)


def _unpaired(before: Sequence[LaunchInfo], after: Sequence[LaunchInfo]) -> Timing:
    """The two sides are taken to be as noisy as each other, so a lone launch has a spread too."""
    (old, old_lone), (new, new_lone) = _spread(before, after), _spread(after, before)
    freedom = old.freedom + new.freedom
    variance = sum(side.deviation**2 * side.freedom for side in (old, new)) / max(freedom, 1)
    error = math.sqrt(variance * (1 / launch_count(before) + 1 / launch_count(after)))
    return Timing(_mean(before), _mean(after), 0, error, freedom, new_lone - old_lone)


def _spread(launches: Sequence[LaunchInfo], others: Sequence[LaunchInfo]) -> tuple[_Scatter, float]:
    """The scatter of one side, and what its possible hiccups add to its mean."""
    count, mean = launch_count(launches), _mean(launches)
    if count == len(launches):
        scatter = _scatter(_logs(launches))
        return scatter, _excess(launches, scatter.doubted)
    ends, (low, high) = _extremes(launches), _extremes(others)
    far = [end for end in ends if not low / _ALIKE <= end <= high * _ALIKE]
    others_agree = launch_count(others) >= ENOUGH_REPEATS and high <= _ALIKE * low
    # If it leaves the other side's narrow range at one end only, some of its launches changed.
    if others_agree and len(far) == 1 and ends[1] > _ALIKE * ends[0]:
        rest = max((mean * count - far[0]) / (count - 1), ends[0], 1)
        return _Scatter(0, 0), math.log(mean / rest)
    # A summary keeps only the extremes, which lie about 2 sqrt(ln n) standard deviations apart.
    deviation = (ends[1] - ends[0]) / mean / (2 * math.sqrt(math.log(count)))
    return _Scatter(deviation, count - 1 if deviation else 0), 0


def _extremes(launches: Sequence[LaunchInfo]) -> tuple[float, float]:
    ends = [end for i in launches for end in i.duration_range_ns or (i.duration_ns or 0,)]
    return min(ends), max(ends)


def _scatter(values: Sequence[float]) -> _Scatter:
    centre = statistics.median(values)
    distances = [abs(value - centre) for value in values]
    reach = max(math.log(_ALIKE), _FAR * statistics.median(distances))
    near = [value for value in values if abs(value - centre) <= reach]
    # Chance throws launches out on both sides; a change to some of them, on one.
    on_both_sides = min(values) < centre - reach and max(values) > centre + reach
    if on_both_sides or not ENOUGH_REPEATS <= len(near) < len(values):
        return _Scatter(statistics.stdev(values) if values[1:] else 0.0, len(values) - 1)
    far = sorted((distance, place) for place, distance in enumerate(distances) if distance > reach)
    is_common = len(far) >= ENOUGH_REPEATS and len(far) > _RARE * len(values)
    is_a_change = is_common or far[-1][0] - far[0][0] <= _SAME_CHANGE
    doubted = frozenset(place for _, place in (far[-1:] if is_a_change else far))
    return _Scatter(statistics.stdev(near), len(near) - 1, doubted)


def _excess(launches: Sequence[LaunchInfo], places: frozenset[int]) -> float:
    """What the launches in those places add to the mean."""
    others = [info for i, info in enumerate(launches) if i not in places]
    return math.log(_mean(launches) / _mean(others))


def _combine(errors: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The standard error of a sum, and its degrees of freedom by Welch and Satterthwaite."""
    variance = sum(error**2 for error, _ in errors)
    spread = sum(error**4 / freedom for error, freedom in errors if error)
    return math.sqrt(variance), variance**2 / spread if spread else 0.0


def _mean(launches: Sequence[LaunchInfo]) -> float:
    time = sum((info.duration_ns or 0) * info.invocations for info in launches)
    return time / max(launch_count(launches), 1)


def _logs(launches: Sequence[LaunchInfo]) -> list[float]:
    return [math.log(info.duration_ns or 1) for info in launches]
