"""`goal="auto"`: trace the program, and then diagnose the kernels that matter in one more run."""

import math

from msgspec.structs import replace

from ncu_mcp.capture import follow_up
from ncu_mcp.capture.ncu_run import QUIET_S, take, take_earlier
from ncu_mcp.capture.outcome.trace_failures import TracingFailed
from ncu_mcp.capture.plan import auto_steps
from ncu_mcp.capture.plan.aim import differ
from ncu_mcp.capture.plan.aim_from_trace import Aim
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.reuse_first import find_earlier, reuse_refusal
from ncu_mcp.capture.run.process import Patience
from ncu_mcp.capture.taken import Choice, Context, Outcome, Span, Taken
from ncu_mcp.capture.trace_run import take_trace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.aims import SavedAim
from ncu_mcp.safe_text.quoting import code

_FIRST_HALF, _SECOND_HALF = (0, 0.5), (0.5, 1)
_SHORTEST_QUIET_S = 5.0  # two runs of one program differ by seconds in how fast they start
_SLOWER_UNDER_NCU = 4


def run_auto(context: Context) -> Outcome:
    first = auto_steps.first_step(context.asked, context.workspace.setting)
    if first.goal == "diagnosis":
        outcome = _of_named_kernel(_take(context, first, (0, 1)))
    elif first.goal == "survey":
        why = auto_steps.why_not_traced(context.asked, context.workspace.setting)
        outcome = _after_survey(context, str(why), runs_made=0)
    else:
        outcome = _after_trace(context, first)
    last = outcome.runs[-1]
    is_all_old = all(taken.opened and not taken.run for taken in outcome.runs)
    if is_all_old and last.opened and last.plan.request.goal == "diagnosis":
        raise reuse_refusal(context.asked, str(last.opened.path))
    return outcome


def _of_named_kernel(taken: Taken) -> Outcome:
    is_one_of_several = taken.opened and differ(taken.opened.reader.report.launches)
    warning = (
        "This name covers several shapes or template instances, and only its first launches were "
        "captured. Give it as `kernel_regex`, and `auto` will find the one with the most time."
    )
    return Outcome(runs=(taken,), warnings=(warning,) if is_one_of_several else ())


def _after_trace(context: Context, request: Request) -> Outcome:
    asked = context.asked
    try:
        traced = take_trace(context, request, _FIRST_HALF)
    except TracingFailed as failure:
        if not context.workspace.setting.ncu or context.seconds_left <= 0:
            raise
        why = f"{failure.cause} `auto` therefore used a survey. {auto_steps.SURVEY_MISSES}"
        return _after_survey(context, " ".join((why, *failure.aftermath)), runs_made=1)
    if not traced.opened:
        return Outcome(runs=(traced,))
    choice = follow_up.choose(traced)
    pace, is_chosen_by_user = choice.program.pace, asked.names_kernel or asked.nvtx_range
    if pace and pace.bound not in ("kernels", None) and not is_chosen_by_user:
        return follow_up.conclude(choice, traced, asked)
    return _diagnose(context, choice, traced, runs_made=1)


def _after_survey(context: Context, why: str, runs_made: int) -> Outcome:
    surveyed = _take(context, auto_steps.survey_step(context.asked), _FIRST_HALF)
    if not surveyed.opened:
        return Outcome(runs=(surveyed,))
    outcome = _diagnose(context, follow_up.choose(surveyed), surveyed, runs_made + 1)
    return replace(outcome, warnings=(*outcome.warnings, why))


def _diagnose(context: Context, choice: Choice, first: Taken, runs_made: int) -> Outcome:
    asked = context.asked
    if not choice.ranked or follow_up.is_stuck(choice):
        return replace(follow_up.conclude(choice, first, asked), is_incomplete=True)
    if context.progress.cancelled.is_set() or context.seconds_left <= 0:
        stopped = follow_up.conclude(choice, first, asked)
        said = "The capture was stopped before any kernel was diagnosed."
        return replace(stopped, warnings=(*stopped.warnings, said))
    if obstacle := _obstacle(context, choice, runs_made):
        stopped = follow_up.conclude(choice, first, asked)
        return replace(stopped, is_incomplete=True, warnings=(*stopped.warnings, obstacle))
    aim = follow_up.aim(choice, asked)
    request = auto_steps.step(aim.request, "diagnosis")
    assert first.opened
    trace = first.opened.path if choice.program.report.trace else None
    saved = SavedAim(aim.wanted, aim.skips, trace)
    try:
        second = _take(context, request, _SECOND_HALF, _patience(first, aim), saved)
    except NcuMcpError as error:
        if first.plan.request.goal == "survey":
            kept = f" The survey's report {code(first.opened.id)} is whole."
            raise NcuMcpError(error.problem + kept, error.remedy) from None
        # The trace has answered the first question, whatever became of the second.
        failed = f"No kernel was diagnosed. {error}"
        return Outcome(runs=(first,), choice=choice, warnings=(failed,), is_incomplete=True)
    return Outcome(
        runs=(first, second),
        choice=replace(choice, aimed=aim.kernels),
        warnings=tuple(follow_up.doubts(choice)),
    )


def _obstacle(context: Context, choice: Choice, runs_made: int) -> str | None:
    asked = context.asked
    if not choice.program.subject(choice.ranked).can_be_captured:
        return "Only collectives ran, which ncu can't replay by themselves."
    if not context.workspace.setting.ncu:
        return "No ncu was found, so no kernel was diagnosed."
    if runs_made + asked.as_diagnosis().program_runs > (asked.max_runs or math.inf):
        return "`max_runs` left no run for the diagnosis."
    return None


def _patience(first: Taken, aim: Aim) -> Patience | None:
    """With `kill`, when to give up on launches that an autotuner didn't make this time."""
    if not (first.run and first.plan.request.kill):
        return None
    if aim.request.per_shape:
        # The survey met every shape within this time, so no longer a gap lies between two.
        return Patience(quiet_s=max(first.run.seconds_to_last_launch, _SHORTEST_QUIET_S))
    quiet_s = max(_SLOWER_UNDER_NCU * aim.seconds_to_reach, QUIET_S)
    return Patience(quiet_s=quiet_s if aim.request.kernel_id else math.inf, needs_all=False)


def _take(
    context: Context,
    request: Request,
    span: Span,
    patience: Patience | None = None,
    aim: SavedAim | None = None,
) -> Taken:
    if earlier := find_earlier(request, context.workspace):
        return take_earlier(context, request, earlier)
    in_time = replace(request, timeout_s=context.seconds_left)
    return take(context, in_time, span, patience, aim)
