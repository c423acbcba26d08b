"""A run's plan, and how its caller is told of it."""

from collections.abc import Iterator
from pathlib import Path

from ncu_mcp.capture.plan import auto_steps
from ncu_mcp.capture.plan.commands import Plan, make_plan
from ncu_mcp.capture.plan.passes import FULL_PASSES
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.tracing import make_trace_plan
from ncu_mcp.capture.workspace import reuse
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.capture.workspace.surroundings import surroundings, surroundings_notes
from ncu_mcp.results.capture import Planned
from ncu_mcp.safe_text.privacy import hide_secrets_in


def plan_of(request: Request, workspace: Workspace, stem: Path | None = None) -> Plan:
    make = make_trace_plan if request.goal == "trace" else make_plan
    return make(request, workspace.setting, stem or workspace.unused_stem(request))


def describe(plan: Plan, asked: Request, workspace: Workspace) -> Planned:
    """What stays true once the run is over."""
    is_traced = plan.request.goal == "trace"
    notes = [
        *plan.notes,
        *surroundings_notes(plan.request, workspace),
        *(() if is_traced else reuse.earlier_note(plan, workspace)),
    ]
    return Planned(
        goal=asked.goal,
        argv=list(hide_secrets_in(plan.argv)),
        client_argvs=[list(hide_secrets_in(argv)) for argv in plan.companions],
        launch_limit=0 if is_traced else plan.request.launch_limit,
        expected_passes=plan.expected_passes,
        full_passes=FULL_PASSES,
        program_runs=asked.program_runs,
        trade_off=plan.trade_off,
        notes=notes,
        surroundings=surroundings(plan.request, workspace),
    )


def with_outlook(
    planned: Planned, plan: Plan, asked: Request, workspace: Workspace, *first_notes: str
) -> Planned:
    """With what is still to come, for a plan or for a run that is under way."""
    coming = _auto_notes(plan, asked, workspace) if asked.goal == "auto" else ()
    return planned.model_copy(update={"notes": [*first_notes, *coming, *planned.notes]})


def _auto_notes(plan: Plan, asked: Request, workspace: Workspace) -> Iterator[str]:
    goal, passes = plan.request.goal, asked.as_diagnosis().expected_passes
    then = f"(about {passes} passes), all within {asked.timeout_s:g} s"
    if goal == "trace":
        yield (
            "If the trace shows that kernels are the problem, `auto` runs the program again to "
            f"diagnose those that matter {then}."
        )
    if goal == "survey":
        yield f"After this survey, `auto` runs the program again to diagnose one kernel {then}."
        if why := auto_steps.why_not_traced(asked, workspace.setting):
            yield why
    if goal != "diagnosis" and not plan.request.kill:
        yield "If the program doesn't end by itself, give kill=true to end it once it is captured."
