"""The sections behind each goal, and what they cost."""

from collections.abc import Collection
from types import MappingProxyType
from typing import Literal

Goal = Literal["survey", "triage", "memory", "latency", "source", "timeline", "auto", "full"]

DURATION = "gpu__time_duration.sum"
TRIAGE = ("SpeedOfLight", "LaunchStats", "Occupancy")
_MEMORY = ("MemoryWorkloadAnalysis", "MemoryWorkloadAnalysis_Tables")
_LATENCY = ("SchedulerStats", "WarpStateStats", "SourceCounters")

# `survey` asks for one metric and `full` for a set; `auto` is a series of the others.
SECTIONS = MappingProxyType(
    {
        "triage": TRIAGE,
        "timeline": (*TRIAGE, "PmSampling"),
        "memory": TRIAGE + _MEMORY,
        "latency": TRIAGE + _LATENCY,
        "source": (*TRIAGE, *_MEMORY, *_LATENCY, "InstructionStats"),
    }
)

# For planning where there is no ncu to ask.
KNOWN_SECTIONS = frozenset(
    {*SECTIONS["source"], "ComputeWorkloadAnalysis", "MemoryWorkloadAnalysis_Chart"}
    | {"PmSampling", "PmSampling_WarpStates", "WorkloadDistribution", "NumaAffinity", "C2CLink"}
    | {"Nvlink", "Nvlink_Tables", "Nvlink_Topology", "SpeedOfLight_RooflineChart", "Tile"}
    | {
        f"SpeedOfLight_Hierarchical{precision}RooflineChart"
        for precision in ("Half", "Single", "Double", "Tensor")
    }
)

# ncu gives no pass count before it runs. The totals are typical of real reports, and the
# increments are guesses that add up to them (docs/capturing.md).
FULL_PASSES = 40
_TRIAGE_PASSES = 10
_ADDED_PASSES = MappingProxyType(
    {
        "MemoryWorkloadAnalysis": 1,
        "MemoryWorkloadAnalysis_Chart": 4,
        "MemoryWorkloadAnalysis_Tables": 10,
        "SchedulerStats": 1,
        "WarpStateStats": 2,
        "SourceCounters": 3,
        "InstructionStats": 2,
        "PmSampling": 4,
    }
)
_OTHER_SECTION_PASSES = 2


def section_passes(sections: Collection[str]) -> int:
    base = _TRIAGE_PASSES if "SpeedOfLight" in sections else 1
    added = sum(_ADDED_PASSES.get(s, _OTHER_SECTION_PASSES) for s in sections if s not in TRIAGE)
    return min(base + added, FULL_PASSES)
