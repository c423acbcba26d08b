"""One run of `nsys`. Its files hold the whole environment, so only our own table is kept."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ncu_mcp.capture.describe import describe, plan_of, with_outlook
from ncu_mcp.capture.outcome import explain, trace_failures
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.tracing import NSYS_SUFFIX
from ncu_mcp.capture.run.process import run_trace
from ncu_mcp.capture.taken import Context, Span, Taken
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import launchers
from ncu_mcp.report.readers.trace.export import exported
from ncu_mcp.report.readers.trace.ranks import join_ranks
from ncu_mcp.report.readers.trace.sqlite import NoKernels, read_export, session_start
from ncu_mcp.report.readers.trace.stored import write_table
from ncu_mcp.report.trace import Trace

_ALL_OF_IT = 0.98  # of the seconds to trace, by nsys's own clock


def take_trace(context: Context, request: Request, span: Span = (0, 1)) -> Taken:
    workspace, progress = context.workspace, context.progress
    with workspace.reserved_stem(request) as stem:
        plan = plan_of(request, workspace, stem)
        planned = describe(plan, context.asked, workspace)
        progress.planned = with_outlook(planned, plan, context.asked, workspace)
        cancelled = Taken(plan=plan, planned=planned, status="cancelled")
        if progress.cancelled.is_set():
            return cancelled
        # Ranks on other nodes can write only to a folder that they share with us.
        parent = None if launchers.runs_here(request.launcher) else workspace.out_dir
        with tempfile.TemporaryDirectory(
            prefix=".ncu-mcp-", dir=parent, ignore_cleanup_errors=True
        ) as folder:
            progress.fraction, progress.has_enough = span[0], True
            progress.message = "tracing the program; cancelling ends it and keeps the trace so far"
            run = run_trace(
                plan.request,
                workspace.setting,
                workspace.cwd,
                workspace.env,
                Path(folder),
                progress.cancelled,
            )
            progress.fraction, progress.message = (span[0] + span[1]) / 2, "reading the trace"
            reports = sorted(Path(folder).glob(f"*{NSYS_SUFFIX}"))
            kept = tuple(_keep(reports, stem)) if request.keep_trace else ()
            try:
                trace = _read(context, reports)
            except NcuMcpError as error:
                if run.ending == "cancelled":
                    return replace(cancelled, run=run, kept_traces=kept)
                failure = error if reports else None
                raise trace_failures.failure(plan, run, workspace, failure, kept) from None
        is_at_limit = (trace.duration_ns or 0) >= _ALL_OF_IT * 1e9 * plan.request.seconds_to_trace
        is_cut = (
            run.stopped_trace or run.ending != "finished" or bool(plan.request.kill and is_at_limit)
        )
        with plan.report.open("xb") as file:
            write_table(replace(trace, is_cut=is_cut, is_windowed=request.profiler_api), file)
    absent = tuple(trace_failures.absent_ranks(request, len(reports)))
    return Taken(
        plan=plan,
        planned=planned,
        status="incomplete" if absent else "done",
        opened=context.reports.open(str(plan.report)),
        run=run,
        warnings=(*absent, *trace_failures.ending(plan, run, is_cut), *explain.left_running(run)),
        kept_traces=kept,
    )


def _read(context: Context, reports: Sequence[Path]) -> Trace:
    nsys, traces, starts = context.workspace.setting.nsys, [], []
    assert nsys
    problem: NcuMcpError = NoKernels("nsys wrote no report.", "")
    for report in reports:
        with exported(report, [nsys]) as export:
            try:
                traces.append(read_export(export, context.workspace.secrets))
                starts.append(session_start(export))
            except NoKernels as error:  # a rank may have other work
                problem = error
    if not traces:
        raise problem
    return join_ranks(traces, starts) if len(traces) > 1 else traces[0]


def _keep(reports: Sequence[Path], stem: Path) -> Iterator[Path]:
    def private(path: str, flags: int) -> int:
        return os.open(path, flags, 0o600)

    for report in reports:
        target = stem.with_name(stem.name + report.name.removeprefix("trace"))
        with report.open("rb") as source, open(target, "xb", opener=private) as copy:
            shutil.copyfileobj(source, copy)
        yield target
