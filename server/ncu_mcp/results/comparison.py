"""The answer of `compare_reports`."""

from typing import Literal

from ncu_mcp.results.base import NextCapture, Result
from ncu_mcp.results.diagnosis import Limiter, UnitLoad

Verdict = Literal["faster", "slower", "no_change", "not_comparable"]
CHANGED = ("faster", "slower")
FindingStatus = Literal["fixed", "reduced", "remains", "new", "no_longer_applies", "not_measured"]


class Run(Result):
    """The launch whose counters are compared, on one side or at one step of a series."""

    report_id: str
    gpu: str | None
    kernel: str
    launch: int
    launches: int  # behind the spread
    duration_ns: float | None  # their median, or a named launch's own
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    occupancy_pct: float | None
    limiter: Limiter
    loads: list[UnitLoad]
    first_finding: str | None
    speedup: float | None  # over the first run


class Total(Result):
    """The times behind the verdict: those of a launch, or of the run if it has several parts."""

    before_ns: float
    after_ns: float
    is_per_launch: bool
    is_per_step: bool = False  # of two traces
    is_too_noisy: bool  # to tell whether the time changed


class ConfigurationChange(Result):
    """One kernel with one grid and block, named as in the later run if it is there."""

    kernel: str
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    status: Literal[Verdict, "new", "gone"]
    before_launch: int | None  # a typical one
    after_launch: int | None
    before_launches: int
    after_launches: int
    before_ns: float  # of all its launches
    after_ns: float  # for as much of the program as the earlier capture saw
    speedup: float | None
    noise: float | None
    regression: bool


class Amount(Result):
    name: str
    before: float
    after: float


class LaunchChange(Result):
    name: str
    before: str
    after: str


class OpcodeChange(Result):
    opcode: str
    before: int  # warp instructions
    after: int


class FindingChange(Result):
    """What happened to a finding's own counter, whatever happened to the time."""

    id: str
    status: FindingStatus
    measure: str
    before: float | None
    after: float | None
    unit: str
    amount: Amount | None  # of the work that it blames, where `before` and `after` are shares
    expected: float | None
    share_of_gain: float  # that it can explain; shares overlap, and 0 stands for little or none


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
    verdict: Verdict  # for the whole run, or for the kernel or launches that were named
    speedup: float | None
    total: Total | None
    readings: list[float]  # the two speedups, if the launch counts can be read in two ways
    summary: str
    noise: float | None  # the relative change below which the verdict is no_change
    noise_basis: str | None
    pairing: str
    before: Run
    after: Run
    differences: list[str]  # conditions, besides the code, that differ
    configurations: list[ConfigurationChange]
    launch_changes: list[LaunchChange]
    opcode_changes: list[OpcodeChange]
    findings: list[FindingChange]
    metrics: list[MetricChange]
    series: list[Run]
    other_kernels: list[OtherKernel]  # in both runs, whose time also changed
    regression: bool
    next_capture: NextCapture | None = None  # of the later code, if a finding is `not_measured`

    @property
    def fails_check(self) -> bool:
        return self.regression
