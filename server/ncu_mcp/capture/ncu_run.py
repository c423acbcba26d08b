"""One run of `ncu`, from its plan to its checked report."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ncu_mcp.capture.describe import describe, plan_of, with_outlook
from ncu_mcp.capture.outcome import explain
from ncu_mcp.capture.outcome.completeness import check_collected
from ncu_mcp.capture.outcome.shortfalls import shortfalls
from ncu_mcp.capture.plan.commands import Plan, one_report_per_rank
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.output import Output
from ncu_mcp.capture.run.process import Patience, Run, has_captured_all, run_plan
from ncu_mcp.capture.taken import Context, Span, Taken
from ncu_mcp.capture.workspace import reuse
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.aims import SavedAim, write_aim
from ncu_mcp.results.capture import Planned

# Long enough for an autotuner to compile its next candidate.
QUIET_S = 30.0


def take(
    context: Context,
    request: Request,
    span: Span = (0, 1),
    patience: Patience | None = None,
    aim: SavedAim | None = None,
) -> Taken:
    workspace, progress = context.workspace, context.progress
    with workspace.reserved_stem(request) as stem:
        plan = plan_of(request, workspace, stem)
        inputs = reuse.fingerprint(plan, workspace)
        planned = describe(plan, context.asked, workspace)
        progress.planned = with_outlook(planned, plan, context.asked, workspace)
        if progress.cancelled.is_set():
            return Taken(plan=plan, planned=planned, status="cancelled")

        def on_output(output: Output) -> None:
            share, doing = _progress(plan, output)
            progress.fraction = span[0] + share * (span[1] - span[0])
            progress.message = f"{doing} ({request.goal})"
            progress.has_enough = has_captured_all(plan, output)

        quiet_s = QUIET_S if plan.request.per_shape and plan.request.kill else math.inf
        with _report_folder(plan):
            run = run_plan(
                plan,
                workspace.cwd,
                workspace.env,
                progress.cancelled,
                on_output,
                patience or Patience(quiet_s=quiet_s),
            )
        if run.ending == "cancelled" and not run.had_captured_all:
            warnings = tuple(explain.after_stop(plan, run))
            return Taken(plan=plan, planned=planned, status="cancelled", run=run, warnings=warnings)
        progress.message = f"reading the report ({request.goal})"
        if aim and plan.report.exists():
            write_aim(plan.report, aim)
        try:
            taken = _judge(context, plan, planned, run)
        except NcuMcpError as error:
            problem = " ".join([error.problem, *explain.left_running(run)])
            raise NcuMcpError(problem, error.remedy) from None
        ended_well = run.exited_cleanly or explain.we_ended(plan, run)
        if ended_well and taken.status == "done" and not explain.may_lack_shapes(plan, run):
            reuse.remember(plan, inputs)
        return taken


def take_earlier(context: Context, request: Request, earlier: Path) -> Taken:
    plan = plan_of(request, context.workspace)
    planned = describe(plan, context.asked, context.workspace)
    return Taken(
        plan=plan, planned=planned, status="done", opened=context.reports.open(str(earlier))
    )


def _judge(context: Context, plan: Plan, planned: Planned, run: Run) -> Taken:
    """By the report, since `ncu` exits with 0 after some failures."""
    asked, workspace = context.asked, context.workspace
    if run.ending == "timeout" and not run.had_captured_all:
        raise explain.timeout(plan, run, asked, workspace.secrets)
    if not plan.report.exists():
        raise explain.failure(plan, run, asked, workspace)
    try:
        opened = context.reports.open(str(plan.report))
    except NcuMcpError as error:
        raise explain.failure(plan, run, asked, workspace, unusable=error.problem) from None
    collected = check_collected(plan.request, opened.reader.launches())
    if collected.is_empty:
        raise explain.failure(plan, run, asked, workspace, unusable="It holds no measurement.")
    gaps = [
        *explain.missing(collected.missing),
        *explain.absent_ranks(plan, opened.reader.report),
        *explain.unsaved(run, opened.reader.report),
    ]
    return Taken(
        plan=plan,
        planned=planned,
        status="incomplete" if gaps else "done",
        opened=opened,
        run=run,
        passes=collected.passes,
        missing=collected.missing,
        warnings=(
            *gaps,
            *explain.stopped_after_capture(plan, run),
            *explain.left_running(run),
            *shortfalls(plan.request, asked, opened.reader),
            *explain.logged(plan, run, workspace.secrets),
        ),
    )


@contextmanager
def _report_folder(plan: Plan) -> Iterator[None]:
    """ncu makes no folders. The ranks' folder stays only if a rank wrote to it."""
    is_folder = one_report_per_rank(plan.request)
    if is_folder:
        plan.report.mkdir()
    try:
        yield
    finally:
        if is_folder and not any(plan.report.iterdir()):
            plan.report.rmdir()


def _progress(plan: Plan, output: Output) -> tuple[float, str]:
    if output.application_pass:
        share = (output.application_pass - 1) / plan.expected_passes
        return min(share, 1), f"pass {output.application_pass} of about {plan.expected_passes}"
    if not output.launches_started:
        return 0, "the program is running, and no launch has been profiled yet"
    if plan.request.per_shape:
        return 0.5, f"profiling launch {output.launches_started}, of a new shape"
    if has_captured_all(plan, output):
        return 1, (
            f"all {output.launches_finished} launches are captured, and the program is still "
            "running; cancelling now ends it and keeps the report"
        )
    limit = max(plan.request.launch_limit, output.launches_started)
    share = output.launches_started / (limit + 1)
    return share, f"profiling launch {output.launches_started} of up to {limit}"
