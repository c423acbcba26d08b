"""Put a run's outcome into words: why it failed, and what its report lacks."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ncu_mcp.capture.checks.refusal import corrected_call
from ncu_mcp.capture.machine import probe
from ncu_mcp.capture.outcome.missed import follow_children, why_missed
from ncu_mcp.capture.outcome.permission import TRACE_NEEDS_NONE, sudo_advice
from ncu_mcp.capture.plan.commands import Plan, one_report_per_rank
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.process import Run
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import launchers
from ncu_mcp.report.model import Report
from ncu_mcp.report.ncu_log.failures import Failure, classify, no_kernels
from ncu_mcp.safe_text.privacy import redact_output
from ncu_mcp.safe_text.quoting import block, code

_OUTPUT_BYTES = 1500
_NAMES_LISTED = 20
_WARNINGS_SHOWN = 3
_ROUTINE_WARNING = re.compile(
    r"uncontrolled GPU caches|were profiled|by child processes|No source files were imported"
    # A memory section asks for the link to a Grace CPU, which most machines lack.
    r"|^Unable to access the following \d+ metrics:(?: ctc__[\w.]+,?)+$"
)
_PROGRAMS_OWN = ("program-killed", "program-failed", "helper-process-failed")


def failure(
    plan: Plan, run: Run, asked: Request, workspace: Workspace, unusable: str | None = None
) -> NcuMcpError:
    """For a run that left no report, or one that is `unusable` for that reason."""
    secrets = workspace.secrets
    found = _cause(plan, run, secrets) or _silent_failure(plan, run, unusable)
    cause = found.cause
    if found.id == "counters-busy" and (holders := probe.counter_holders()):
        cause += f" Running now: {', '.join(holders)}."
    if unusable:
        cause += f" {code(plan.report, 300)} was kept, but is of no use: {unusable}"
    parts = [*_remedy(found, asked, run.had_children), program_output(run, secrets)]
    if found.id == "counter-permission":
        parts[:0] = [
            sudo_advice(plan, workspace),
            TRACE_NEEDS_NONE if asked.goal != "auto" else None,
        ]
    if found.id == "clock-lock":
        parts.insert(1, corrected_call(replace(asked, clocks="none")))
    return NcuMcpError(f"The capture failed ({found.id}). {cause}", "\n".join(filter(None, parts)))


def timeout(plan: Plan, run: Run, asked: Request, secrets: Sequence[str]) -> NcuMcpError:
    request, started = plan.request, run.output.launches_started
    problem = (
        f"The capture timed out after {asked.timeout_s:g} s, with {started} of up to "
        f"{request.launch_limit} launches begun. The program and its children were stopped."
    )
    remedies, calls = ["Raise `timeout_s`, or ask for fewer launches or sections."], []
    if not request.kill:
        remedies.append(
            "For a long program such as a training job, kill=true ends it once its launches are "
            "captured."
        )
    if not started:
        remedies.append("If it should have got there by now, check the filter and the skip.")
        calls = follow_children(replace(asked, kill=True)) * run.had_children
    elif not run.output.is_replaying:
        idle_s = run.seconds - run.seconds_to_last_launch
        remedies.append(
            f"No matching launch came in the last {idle_s:.0f} s. If the program was waiting, as a "
            "server does for requests, give it work or lower `launch_count`."
        )
        if plan.report.exists():
            remedies.append("`import_report` reads what was kept.")
    elif request.has_ranks and not request.communicator:
        remedies.append("A kernel that waits for other ranks hangs without `communicator`.")
    elif request.replay == "kernel":
        remedies.append('A kernel that waits for the host or a peer needs replay_mode="range".')
    found = classify(run.output.log(), secrets)
    if found and not found.id.startswith(("program-", "no-kernels", "ncu-error")):
        remedies.insert(0, f"Before that: {found.cause} {found.remedy}")
    parts = [" ".join(remedies), *calls, program_output(run, secrets)]
    return NcuMcpError(" ".join([problem, *after_stop(plan, run)]), "\n".join(filter(None, parts)))


def after_stop(plan: Plan, run: Run) -> list[str]:
    kept = plan.report.exists()
    said = [
        f"What it had captured is kept in {code(plan.report, 300)}."
        if kept
        else "It left no report."
    ]
    return [*said, *_clocks_left_locked(plan, run)]


def we_ended(plan: Plan, run: Run) -> bool:
    """Whether the program's end was our doing, once its launches were captured."""
    if plan.request.kill and not run.output.launches_started:
        return plan.report.exists()  # as under application replay, whose log has no such count
    if plan.request.kill and one_report_per_rank(plan.request):
        # A launcher ends the other ranks when the first is killed.
        return run.output.launches_finished >= plan.request.launch_limit
    return run.had_captured_all and (plan.request.kill or run.ending != "finished")


def may_lack_shapes(plan: Plan, run: Run) -> bool:
    return plan.request.per_shape and run.ending in ("timeout", "cancelled")


def stopped_after_capture(plan: Plan, run: Run) -> Iterator[str]:
    if run.ending == "finished":
        return
    if may_lack_shapes(plan, run):
        yield "The program was stopped while new shapes could still have come."
    elif not plan.request.kill:
        yield (
            f"All launches were captured after {run.seconds_to_last_launch:.0f} s. The program "
            "went on, and was stopped; kill=true ends it without the wait."
        )
    yield from _clocks_left_locked(plan, run)


def unsaved(run: Run, report: Report) -> Iterator[str]:
    if run.ending != "finished" and report.launch_count < run.output.launches_finished:
        yield (
            f"ncu was stopped, and saved only {report.launch_count} of the "
            f"{run.output.launches_finished} launches that it had captured."
        )


def missing(names: Sequence[str]) -> Iterator[str]:
    if names:
        yield (
            f"At least one launch lacks {_listed(names)}, which the capture asked for. Replay may "
            'have run out of memory, so try replay_mode="application" or a small reproducer. '
            "`query_metrics` tells whether this chip has a metric."
        )


def absent_ranks(plan: Plan, report: Report) -> Iterator[str]:
    expected = launchers.rank_count(plan.request.launcher) or 0
    reported = len({info.rank for info in report.launches})
    if one_report_per_rank(plan.request) and reported < expected:
        yield f"Only {reported} of {expected} ranks wrote a report."


def left_running(run: Run) -> Iterator[str]:
    if run.left_running:
        yield f"The program ended and left these running: {_listed(run.left_running)}."


def logged(plan: Plan, run: Run, secrets: Sequence[str]) -> Iterator[str]:
    """What `ncu` complained of, although it wrote a report."""
    found = _cause(plan, run, secrets)
    if found and found.id != "no-kernels":
        yield f"{found.cause} {found.remedy}"
    warnings = [line for line in run.output.warnings() if not _ROUTINE_WARNING.search(line)]
    if plan.request.clock_control == "none":  # otherwise it means that the lock failed
        warnings = [line for line in warnings if "unmodified GPU clocks" not in line]
    for line in warnings[:_WARNINGS_SHOWN]:
        yield f"ncu warned: {code(redact_output(line, secrets), 200)}"
    if len(warnings) > _WARNINGS_SHOWN:
        yield f"Run the command by hand to see {len(warnings) - _WARNINGS_SHOWN} more warnings."


def _cause(plan: Plan, run: Run, secrets: Sequence[str]) -> Failure | None:
    """A program that we ended hasn't failed, however it or its launcher takes that."""
    found = classify(run.output.log(), secrets)
    return None if found and found.id in _PROGRAMS_OWN and we_ended(plan, run) else found


def _clocks_left_locked(plan: Plan, run: Run) -> Iterator[str]:
    if run.was_forced and plan.request.clock_control != "none":
        yield (
            "ncu was not seen to stop when asked, so the GPU's clocks may still be locked. "
            "`ncu --clock-control reset` frees them."
        )


def _silent_failure(plan: Plan, run: Run, unusable: str | None) -> Failure:
    if run.exited_cleanly and not unusable:
        return no_kernels()
    who = "The launcher or ncu" if plan.request.launcher else "ncu"
    return Failure(
        "ncu-error",
        f"{who} ended without a usable report, and ncu logged no error.",
        "Read the program's output, if any. `dry_run` gives the command, to try by hand.",
    )


def _remedy(found: Failure, asked: Request, had_children: bool) -> list[str]:
    available = found.available_kernels
    if available:
        listed = f"Available kernels: {_listed(available)}."
        if found.id == "no-kernels":
            return [listed, *why_missed(asked, available, had_children)]
        return [found.remedy, listed]
    is_in_a_child = had_children and found.id in ("no-kernels", "no-cuda-call")
    return [found.remedy, *follow_children(asked) * is_in_a_child]


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_LISTED
    listed = ", ".join(code(name, 80) for name in names[:_NAMES_LISTED])
    return listed + (f" and {more} more" if more > 0 else "")


def program_output(run: Run, secrets: Sequence[str]) -> str | None:
    tail = run.output.program_tail(_OUTPUT_BYTES, secrets)
    return f"Program output:\n{block(tail)}" if tail else None
