"""How many times `ncu` replays a launch. `python -m tests.benchmarks.passes` makes the tables."""

import statistics
from collections.abc import Collection
from types import MappingProxyType

from ncu_mcp.capture.plan import goals

CHIPS = ("ga100", "ad102", "gh100", "gb100", "gb202")
# The passes that CUPTI's scheduler needs for each goal's hardware counters, on those chips.
HARDWARE_PASSES = MappingProxyType(
    {
        "triage": (9, 7, 9, 8, 8),
        "diagnosis": (10, 7, 9, 9, 10),
        "timeline": (9, 7, 9, 8, 8),
        "memory": (39, 34, 29, 30, 31),
        "latency": (12, 13, 17, 15, 16),
        "source": (40, 34, 29, 30, 31),
        "full": (43, 38, 33, 34, 33),
    }
)
# What a section adds to triage on the median chip. The others add nothing.
_ADDED_PASSES = MappingProxyType(
    {
        "ComputeWorkloadAnalysis": 1,
        "MemoryWorkloadAnalysis_Chart": 8,
        "MemoryWorkloadAnalysis_Tables": 23,
        "SpeedOfLight_HierarchicalTensorRooflineChart": 7,
        "WarpStateStats": 6,
    }
)
# Patching the code and sampling take passes of their own. These are from real reports.
_FOR_OCCUPANCY, _FOR_SOURCE_COUNTERS, _FOR_TIMELINE = 1, 3, 2
_METRICS_PER_PASS = 4


def expected_passes(
    goal: str, sections: Collection[str] = (), metrics: Collection[str] = ()
) -> int:
    """On the median chip, for a goal with these further sections and metrics."""
    own = goals.KNOWN_SECTIONS if goal == "full" else goals.SECTIONS.get(goal, ())
    every = {*own, *sections}
    hardware = statistics.median_low(HARDWARE_PASSES.get(goal, (1,)))
    hardware += sum(_ADDED_PASSES.get(section, 0) for section in every.difference(own))
    software = (
        _FOR_OCCUPANCY * ("Occupancy" in every)
        + _FOR_SOURCE_COUNTERS * ("SourceCounters" in every)
        + _FOR_TIMELINE * ("PmSampling" in every)
    )
    most = statistics.median_low(HARDWARE_PASSES["full"])
    return min(hardware, most) + software + len(metrics) // _METRICS_PER_PASS


FULL_PASSES = expected_passes("full")
