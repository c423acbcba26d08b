"""The sections and metrics behind each goal."""

from types import MappingProxyType
from typing import Literal

from ncu_mcp.report import metrics as m

Goal = Literal[
    "trace",
    "survey",
    "triage",
    "diagnosis",
    "memory",
    "latency",
    "source",
    "timeline",
    "auto",
    "full",
]

DURATION = "gpu__time_duration.sum"
TRIAGE = ("SpeedOfLight", "LaunchStats", "Occupancy")
_MEMORY = ("MemoryWorkloadAnalysis", "MemoryWorkloadAnalysis_Tables")
_LATENCY = ("SchedulerStats", "WarpStateStats", "SourceCounters")

# `trace` runs nsys, `survey` asks for one metric and `full` for a set; `auto` is several runs.
SECTIONS = MappingProxyType(
    {
        "triage": TRIAGE,
        "diagnosis": (*TRIAGE, "SourceCounters"),
        "timeline": (*TRIAGE, "PmSampling"),
        "memory": TRIAGE + _MEMORY,
        "latency": TRIAGE + _LATENCY,
        "source": (*TRIAGE, *_MEMORY, *_LATENCY, "InstructionStats"),
    }
)

# What the rules read beyond those sections. One name that a chip lacks would fail the capture, so
# these are on every chip. DRAM's bytes are not, and follow from its load.
DIAGNOSIS_METRICS = tuple(
    concept.names[0]
    for concept in (
        m.ISSUE_RATE,
        m.L1_HIT_RATE,
        m.L2_SECTORS_FROM_L1,
        m.BYTES_FROM_L2,
        m.l1_traffic("sectors", "local", "st"),
        m.LOCAL_MISSES,
        # Newer versions of `ncu` add these three by themselves.
        m.BUSIEST_SM_CYCLES,
        m.BUSIEST_SLICE,
        m.BUSIEST_ATOMIC_LOAD,
    )
)
METRICS = MappingProxyType({"survey": (DURATION,), "diagnosis": DIAGNOSIS_METRICS})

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
