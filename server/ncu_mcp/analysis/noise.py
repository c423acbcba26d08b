"""Whether two timings differ by more than chance."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ncu_mcp.analysis.kernels import Configuration
from ncu_mcp.results.comparison import Verdict

# One launch says nothing of its own noise. Repeats under locked clocks agree to about 2%.
_ONE_LAUNCH_NOISE = 0.03
_FREE_CLOCK_NOISE = 0.05
# Launches of one run share their clocks and memory layout, so they understate the noise.
_LEAST_NOISE = 0.01
_TIMER_JITTER_NS = 300
_ENOUGH_REPEATS = 3
# In normal scatter 70% of the deviations are within about one standard deviation. Taking that one
# lets a few outliers pass, and a median's standard error is 1.25 of it over the root of the count.
_TYPICAL_DEVIATION, _TWO_ERRORS = 0.7, 2.5
# With more noise than this, "no change" only means that the launches can't tell.
TOO_NOISY = 0.1


@dataclass(frozen=True, slots=True)
class Timing:
    configuration: Configuration
    duration_ns: float | None
    free_clocks: bool


def noise(before: Timing, after: Timing) -> tuple[float, str]:
    """The relative change that could be chance, and where that figure comes from."""
    sides = (before, after)
    jitter = _TIMER_JITTER_NS / min(side.duration_ns or math.inf for side in sides)
    # Launches of one configuration that are compared with each other aren't repeats of one thing.
    apart = before.configuration != after.configuration
    errors = [e for side in sides if apart and (e := _error(side.configuration)) is not None]
    if len(errors) == len(sides):
        error = min(math.hypot(*errors), _paired_error(before.configuration, after.configuration))
        return max(_LEAST_NOISE, error, jitter), "the spread of repeated launches"
    floor = _FREE_CLOCK_NOISE if before.free_clocks or after.free_clocks else _ONE_LAUNCH_NOISE
    return max(
        floor, jitter, *errors
    ), f"a floor, for want of {_ENOUGH_REPEATS} repeated launches on each side"


def verdict(ratio: float | None, noise_level: float) -> Verdict:
    if ratio is None:
        return "not_comparable"
    if max(ratio, 1 / ratio) - 1 <= noise_level:
        return "no_change"
    return "faster" if ratio > 1 else "slower"


def fails_gate(ratio: float | None, noise_level: float, threshold_pct: float) -> bool:
    """A comparison that can't be made, or is too noisy to clear a slowdown, must not pass."""
    if ratio is None:
        return True
    slowdown = 1 / ratio - 1
    return slowdown > max(threshold_pct / 100, min(noise_level, TOO_NOISY))


def _error(configuration: Configuration) -> float | None:
    count, median, extremes = (
        configuration.launch_count,
        configuration.median_ns,
        configuration.range_ns,
    )
    if count < _ENOUGH_REPEATS or not (median and extremes):
        return None
    if len(configuration.launches) < count:  # a summary keeps only the extremes
        return (extremes[1] - extremes[0]) / median / math.sqrt(count)
    return _error_of_median([info.duration_ns or 0.0 for info in configuration.steady])


def _paired_error(before: Configuration, after: Configuration) -> float:
    """Launches that differ by their input differ in the same way in both runs."""
    if not _ENOUGH_REPEATS <= len(before.launches) == len(after.launches):
        return math.inf
    pairs = zip(before.launches, after.launches, strict=True)
    ratios = [a.duration_ns / b.duration_ns for a, b in pairs if a.duration_ns and b.duration_ns]
    return _error_of_median(ratios) if len(ratios) >= _ENOUGH_REPEATS else math.inf


def _error_of_median(values: Sequence[float]) -> float:
    median = statistics.median(values)
    deviation = sorted(abs(v - median) for v in values)[int(_TYPICAL_DEVIATION * len(values))]
    return _TWO_ERRORS * deviation / median / math.sqrt(len(values))
