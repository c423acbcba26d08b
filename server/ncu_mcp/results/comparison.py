"""The answer of `compare_reports`."""

from typing import Literal

from ncu_mcp.results.base import Result
from ncu_mcp.results.diagnosis import Limiter, UnitLoad

Verdict = Literal["faster", "slower", "no_change", "not_comparable"]


class Run(Result):
    """One side of a comparison, or one step of a series."""

    report_id: str
    gpu: str | None
    kernel: str
    launch: int
    launches: int  # behind the spread
    duration_ns: float | None
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    occupancy_pct: float | None
    limiter: Limiter
    loads: list[UnitLoad]
    first_finding: str | None
    speedup: float | None  # over the first run


class FindingChange(Result):
    """What happened to a finding's own counter, whatever happened to the time."""

    id: str
    status: Literal["fixed", "reduced", "remains", "new", "no_longer_applies", "not_measured"]
    measure: str
    before: float | None
    after: float | None
    unit: str
    expected: float | None


class MetricChange(Result):
    metric: str
    before: float
    after: float
    unit: str


class OtherKernel(Result):
    kernel: str
    before_launch: int
    after_launch: int
    speedup: float
    noise: float


class Comparison(Result):
    verdict: Verdict
    speedup: float | None
    summary: str
    noise: float | None  # the relative change below which the verdict is no_change
    noise_basis: str | None
    pairing: str
    before: Run
    after: Run
    differences: list[str]  # conditions, besides the code, that differ
    findings: list[FindingChange]
    metrics: list[MetricChange]
    series: list[Run]
    other_kernels: list[OtherKernel]  # whose time also changed, when no kernel was named
    regression: bool

    @property
    def fails_check(self) -> bool:
        return self.regression
