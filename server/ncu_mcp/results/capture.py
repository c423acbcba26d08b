"""The answer of `collect_profile` and `capture_status`."""

from typing import Literal

from ncu_mcp.results.base import NextCapture, Result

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


class Capture(Result):
    status: Status
    goal: str

    # The plan. For `auto`, that of its latest run.
    argv: list[str]
    client_argvs: list[list[str]] = []  # MPS clients, started before `argv`
    launch_limit: int
    expected_passes: int  # for each launch; an estimate, as is `full_passes`
    full_passes: int
    program_runs: int  # for `auto`, those of both its captures
    trade_off: str
    notes: list[str] = []
    surroundings: Surroundings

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

    # `auto` alone.
    steps: list[Step] = []
    launch: int | None = None  # the one in the report that was diagnosed
    limiter: str | None = None
    hypothesis: str | None = None

    @property
    def fails_check(self) -> bool:
        return self.status in ("incomplete", "cancelled")
