"""The answer of `collect_profile` and `capture_status`."""

from typing import Literal

from ncu_mcp.results.base import NextCapture, Result
from ncu_mcp.results.comparison import Comparison
from ncu_mcp.results.diagnosis import Limiter
from ncu_mcp.results.overview import KernelSummary
from ncu_mcp.results.program import Change, ProgramSummary

# `incomplete` is a report that lacks some of what was asked for.
Status = Literal["planned", "queued", "running", "done", "incomplete", "cancelled"]


class CapturedKernel(Result):
    name: str
    signature: str | None = None  # where another kernel in the report has the same name
    launches: int
    total_ns: float | None


class Step(Result):
    """One of the captures that `auto` made."""

    goal: str
    added_sections: list[str]
    report_id: str
    passes: int | None
    reused: bool  # an earlier report of the unchanged program; nothing was run


class Surroundings(Result):
    """What a capture will really use."""

    program: str | None  # None if it isn't found here
    cwd: str
    gpus: list[str] | None  # None if they can't be listed from here


class AimedLaunch(Result):
    """A launch that `auto` chose, and what it captured of it."""

    kernel: str
    launch: int  # in the capture's report
    program_share: float
    chosen_ns: float | None  # in the trace or the survey
    captured_ns: float | None
    limiter: Limiter


class Planned(Result):
    """One run. For `auto`, the latest."""

    goal: str
    argv: list[str]
    client_argvs: list[list[str]] = []  # MPS clients, started before `argv`
    launch_limit: int  # 0 for a trace, which has none
    expected_passes: int  # for each launch; an estimate, as is `full_passes`
    full_passes: int
    program_runs: int  # for `auto`, those of all its captures
    trade_off: str
    notes: list[str] = []
    surroundings: Surroundings


class Capture(Planned):
    status: Status

    # While it runs.
    job_id: str | None = None
    progress: str | None = None
    seconds: float | None = None

    # What it left.
    report_id: str | None = None
    report: str | None = None
    files: dict[str, str] = {}
    passes: int | None = None
    launch_count: int | None = None
    ranks: int | None = None
    kernels: list[CapturedKernel] = []  # by total time
    kernels_left_out: int = 0
    missing: list[str] = []
    warnings: list[str] = []
    program_output: str | None = None
    next_capture: NextCapture | None = None

    # After a trace or a survey.
    program: ProgramSummary | None = None
    program_kernels: list[KernelSummary] = []  # by the time that they could save
    changes: list[Change] = []
    # With a baseline.
    comparison: Comparison | None = None
    # `auto` alone, though a baseline also gives the last three.
    aimed: list[AimedLaunch] = []
    steps: list[Step] = []
    launch: int | None = None  # the one in the report that was diagnosed
    limiter: str | None = None
    hypothesis: str | None = None

    @property
    def fails_check(self) -> bool:
        return self.status in ("incomplete", "cancelled")
