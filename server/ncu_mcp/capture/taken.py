"""What a capture works with, and what its runs leave."""

import time
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from ncu_mcp.capture.plan.commands import Plan
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.jobs import Progress
from ncu_mcp.capture.run.process import Run
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.program.program import Program, Ranked
from ncu_mcp.report.store import OpenReport, ReportStore
from ncu_mcp.results.base import NextCapture
from ncu_mcp.results.capture import Planned

Ended = Literal["done", "incomplete", "cancelled"]
Span = tuple[float, float]  # a run's part of the job's progress


class Context(Struct, frozen=True):
    asked: Request
    workspace: Workspace
    reports: ReportStore
    progress: Progress
    started: float = field(default_factory=time.monotonic)  # once it held the GPU

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds_left(self) -> float:
        return self.asked.timeout_s - self.seconds


class Taken(Struct, frozen=True, kw_only=True):
    """One run of a profiler."""

    plan: Plan
    planned: Planned
    status: Ended
    opened: OpenReport | None = None  # None if it was cancelled before it had enough
    run: Run | None = None  # None if nothing ran, as when an earlier report serves
    passes: int | None = None
    missing: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    kept_traces: tuple[Path, ...] = ()


class Choice(Struct, frozen=True, kw_only=True):
    """The kernels that matter, going by a trace or a survey."""

    program: Program
    ranked: list[Ranked]
    missed: str | None = None  # why the filters left no kernel
    aimed: tuple[Ranked, ...] = ()  # those that the last run was after


class Outcome(Struct, frozen=True, kw_only=True):
    runs: tuple[Taken, ...]  # in order; the result is about the last
    choice: Choice | None = None
    warnings: tuple[str, ...] = ()  # beyond those of the runs
    is_incomplete: bool = False
    next_capture: NextCapture | None = None
    seconds: float = 0  # for which it held the GPU
