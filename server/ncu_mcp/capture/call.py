"""A call from its checks to its outcome: check it, plan it, wait for the GPU, and run it."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.capture import follow_up
from ncu_mcp.capture.auto import run_auto
from ncu_mcp.capture.checks.call import refusals
from ncu_mcp.capture.checks.refusal import enforce
from ncu_mcp.capture.describe import describe, plan_of, with_outlook
from ncu_mcp.capture.ncu_run import take
from ncu_mcp.capture.outcome.permission import sudo_refusal, without_sudo
from ncu_mcp.capture.plan.auto_steps import first_step, survey_step
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.reuse_first import already_captured, find_earlier, reuse_refusal
from ncu_mcp.capture.run.gpu_lock import hold_gpus
from ncu_mcp.capture.run.jobs import Progress
from ncu_mcp.capture.taken import Context, Outcome, Taken
from ncu_mcp.capture.trace_run import take_trace
from ncu_mcp.capture.workspace.folders import Workspace, open_workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight.ncu import INSTALL_REMEDY, Installation
from ncu_mcp.report.store import ReportStore
from ncu_mcp.results.capture import Planned

_ELSEWHERE = "dry_run gives the command to run elsewhere."


class Call(Struct, frozen=True):
    asked: Request
    workspace: Workspace
    planned: Planned  # of its first run


def prepare(given: Request, installation: Installation) -> Call:
    """Raises the refusal of a call that breaks a rule, or that can't run here."""
    asked = without_sudo(given)
    workspace = open_workspace(asked, installation)
    if any(refusals(workspace, asked)):
        enforce(given, partial(refusals, workspace))
    setting = workspace.setting
    first = first_step(asked, setting)
    if asked is not given:
        # A trace needs no privileges, and `auto` is several runs, so one command can only survey.
        as_root = survey_step(asked) if asked.goal == "auto" and first.goal == "trace" else first
        raise sudo_refusal(plan_of(as_root, workspace), workspace, asked)
    notes = []
    if asked.dry_run and (earlier := find_earlier(asked, workspace)):
        notes.append(f"{already_captured(earlier)} This would be refused without `rerun`.")
    elif first.goal == "trace" and not (setting.nsys or asked.dry_run):
        raise NcuMcpError(f"Nothing can be traced here. {setting.nsys_problem}", _ELSEWHERE)
    elif first.goal != "trace" and not (setting.ncu or asked.dry_run):
        problem = "No ncu was found, so nothing can be captured here."
        raise NcuMcpError(problem, f"{INSTALL_REMEDY} {_ELSEWHERE}")
    plan = plan_of(first, workspace)
    planned = describe(plan, asked, workspace)
    return Call(asked, workspace, with_outlook(planned, plan, asked, workspace, *notes))


def carry_out(call: Call, reports: ReportStore, progress: Progress) -> Outcome:
    asked, workspace = call.asked, call.workspace

    def on_wait() -> None:
        progress.message = "waiting for another capture on this GPU to end"

    _refuse_if_captured(call)
    # Held for all of `auto`, so that its time is not spent in the queue.
    with hold_gpus(workspace.env, asked.timeout_s, progress.cancelled, on_wait) as is_held:
        if not is_held and progress.cancelled.is_set():
            plan = plan_of(first_step(asked, workspace.setting), workspace)
            return Outcome(runs=(Taken(plan=plan, planned=call.planned, status="cancelled"),))
        if not is_held:
            raise NcuMcpError(
                f"Timed out after {asked.timeout_s:g} s in the queue: another capture is using "
                "this GPU. Nothing was run.",
                "Wait for it, cancel it with capture_status, or raise `timeout_s`.",
            )
        _refuse_if_captured(call)  # while this one was queued
        progress.is_queued = False
        context = Context(asked, workspace, reports, progress)
        return replace(_run(context), seconds=context.seconds)


def _run(context: Context) -> Outcome:
    asked = context.asked
    if asked.goal == "auto":
        return run_auto(context)
    taken = take_trace(context, asked) if asked.goal == "trace" else take(context, asked)
    if asked.goal in ("trace", "survey") and taken.opened:
        return follow_up.conclude(follow_up.choose(taken), taken, asked)
    return Outcome(runs=(taken,))


def _refuse_if_captured(call: Call) -> None:
    if earlier := find_earlier(call.asked, call.workspace):
        raise reuse_refusal(call.asked, earlier)
