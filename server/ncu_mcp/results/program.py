"""A run as a whole: the part of an answer that says whether kernels are the problem."""

from typing import Literal

from ncu_mcp.results.base import LineRef, Result

Bound = Literal["kernels", "host", "copies", "launches"]


class TimeShares(Result):
    """Of the mean step on one GPU, or of its whole run if there are no steps. They add up to 1."""

    span_ns: float
    kernels: float
    copies: float  # where they overlap with kernels, the time goes to whichever takes more
    launch_gaps: float  # idle, for no longer than a launch takes
    host_gaps: float  # idle for longer

    @property
    def most_gain(self) -> float:
        """From faster kernels."""
        return 1 / max(1 - self.kernels, 0.01)


class Wait(Result):
    """The kernel before which the GPU is idle for longest."""

    kernel: str
    family: str | None
    share: float


class PhaseSummary(Result):
    steps: int
    launches: int  # in a step
    step_ns: float | None
    kernel: str  # with the most time


class Group(Result):
    """Kernels that one change would reach."""

    name: str
    is_library: bool  # else `name` is that of the user's kernels
    kernels: int
    share: float
    operator: str | None
    cure: str | None


class ProgramSummary(Result):
    """Only a trace has idle time, so the first four are null for any other report."""

    bound: Bound | None  # also null where PyTorch's operator ranges may have slowed the host
    step_ns: float | None  # a typical one of the longest phase
    gpu_busy: float | None  # the share of such a step, or of the run, in which a kernel runs
    shares: TimeShares | None
    wait: Wait | None
    phases: list[PhaseSummary]  # longest first
    groups: list[Group]
    start_up_ns: float  # the kernels' time that the ranking leaves out
    steady_ns: float  # and the time that it counts
    whole_graphs_share: float
    has_operator_ranges: bool
    is_cut_short: bool
    gpus: int
    processes: int


class Change(Result):
    """One thing to do, to a kernel or to a group of them."""

    target: str
    change: str
    saves: float  # a share of the program's time
    is_bound: bool  # there is no estimate, and `saves` is all that the target takes
    launch: int | None = None  # in the capture's report
    finding: str | None = None
    kernel_speedup: float | None = None
    line: LineRef | None = None
