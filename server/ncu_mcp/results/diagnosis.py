"""The answer of `diagnose`."""

from typing import Annotated, Literal

from pydantic import Field

from ncu_mcp.account.idle import Cause
from ncu_mcp.gpu.peaks import FloorKind
from ncu_mcp.report.metrics import Unit
from ncu_mcp.results.base import Caveat, Confidence, Derived, Evidence, LineRef, NextCapture, Result

Limiter = Literal[Unit, "latency", "launch", "unknown"]
Kind = Literal["defect", "rewrite", "symptom"]


class Speedup(Result):
    """Factors. All are null where the units' loads are missing."""

    expected: float | None
    low: float | None = None  # about three edits in four gain from `low` to `high`
    high: float | None = None
    ceiling: float | None
    capped_by: str  # what would limit the kernel after the fix, or why there is no figure
    per_unit_of_work: bool = False


class Floor(Result):
    """A time that no rewrite can beat, with its bytes, its present pipes, or the tensor cores."""

    kind: FloorKind
    ns: float


class Bytes(Result):
    """Null means not measured."""

    needed: float  # each distinct byte once, at most
    dram: float | None
    l2: float | None  # between L2 and the SMs
    requested: float | None  # by the threads' global accesses and by TMA
    reread_at: LineRef | None = None


class Finding(Result):
    id: str
    kind: Kind
    change: str  # the fix in a few words
    summary: str
    evidence: Annotated[list[Evidence], Field(min_length=1)]
    derived: list[Derived]  # the first is the finding's severity, which a fix should lower
    confidence: Confidence
    speedup: Speedup
    fix: str
    lines: list[LineRef] = []


class PlanStep(Result):
    id: str
    expected: float | None  # the gain of this step and of those before it together


class RegionShare(Result):
    kind: Literal["prologue", "loop", "epilogue", "producer"]
    share: float  # of the kernel's time


class IdleShare(Result):
    """A part of the kernel's time in which the tensor cores are idle."""

    cause: Cause
    meaning: str
    share: float


class RuledOut(Result):
    id: str
    reason: str
    evidence: list[Evidence] = []


class RejectedEstimate(Result):
    """A large speedup that `ncu` predicts and the counters don't support."""

    rule: str
    speedup: float
    reason: str


class UnitLoad(Result):
    unit: Unit
    meaning: str
    percent: float
    evidence: Evidence


class Achieved(Result):
    """Null means not measured. `flops_per_s` is for the type with the most operations."""

    flops_per_s: float | None
    peak_flops_per_s: float | None
    precision: str | None
    flops_estimated: bool
    dram_bytes_per_s: float | None
    peak_dram_bytes_per_s: float | None
    evidence: list[Evidence]


class Roofline(Result):
    precision: str
    intensity: float  # operations per DRAM byte
    achieved_per_s: float
    peak_per_s: float
    dram_peak_bytes_per_s: float
    ridge: float  # the intensity at which the two roofs meet
    evidence: list[Evidence]


class Occupancy(Result):
    achieved_pct: float | None
    theoretical_pct: float
    limited_by: list[str]
    next_pct: float | None
    next_step: str | None
    evidence: list[Evidence]


class DurationGap(Result):
    """Why a duration measured elsewhere differs from `ncu`'s."""

    other_ns: float
    gap_ns: float  # `ncu`'s minus the other
    causes: list[str]
    unexplained_ns: float
    evidence: list[Evidence]


class Diagnosis(Result):
    report_id: str
    gpu: str | None
    launch: int
    kernel: str
    signature: str
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    toolchain: str
    selection: str | None
    duration_ns: float | None
    modelled_ns: float | None  # from its work alone
    floors: list[Floor]
    bytes_moved: Bytes | None
    limiter: Limiter
    hypothesis: str
    evidence: list[Evidence]
    confidence: Confidence
    uncertainty: list[str]
    loads: list[UnitLoad]
    findings: list[Finding]
    plan: list[PlanStep]
    wont_pay: list[Finding]
    ruled_out: list[RuledOut]
    rejected_estimates: list[RejectedEstimate]
    not_measured: list[str]
    stalls: dict[str, float]  # shares of warp time, largest first
    regions: list[RegionShare]
    tensor_idle: list[IdleShare]
    achieved: Achieved
    roofline: Roofline | None
    occupancy: Occupancy | None
    duration_gap: DurationGap | None
    caveats: list[Caveat]
    next_steps: list[str]
    missing_sections: list[str]
    next_capture: NextCapture | None
    chart: Annotated[bytes | None, Field(exclude=True, repr=False)] = None

    @property
    def png(self) -> bytes | None:
        return self.chart
