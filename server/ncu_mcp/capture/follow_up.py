"""From a trace or a survey to the kernels that matter, and the capture that diagnoses them."""

from collections.abc import Iterator

from msgspec.structs import replace

from ncu_mcp.capture.plan.aim import aim_at, describe_shape
from ncu_mcp.capture.plan.aim_from_trace import Aim, aim_from_trace
from ncu_mcp.capture.plan.options import as_recorded, kernel_filter
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.suggest import as_next_capture
from ncu_mcp.capture.taken import Choice, Outcome, Taken
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.limit import cut_short
from ncu_mcp.program.program import Program
from ncu_mcp.program.steady import makes_tensors
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.results.base import NextCapture
from ncu_mcp.safe_text import ncu_regex
from ncu_mcp.safe_text.quoting import code

_LONGER = 4


def choose(taken: Taken) -> Choice:
    assert taken.opened
    request, report = taken.plan.request, taken.opened.reader.report
    if not report.trace:  # `ncu` has applied the filters itself
        settings = replace(report.settings, options=as_recorded(request))
        program = Program(replace(report, settings=settings))
        return Choice(program=program, ranked=program.rank())
    program = Program.of(report)
    try:
        among = program.within(None, request.nvtx_range)
    except NcuMcpError as error:
        return Choice(program=program, ranked=[], missed=str(error))
    if request.names_kernel:
        among &= program.among(_named(request, report.launches))
    missed = "No kernel in the trace matches the filter. `import_report` lists those that ran."
    return Choice(
        program=program, ranked=program.rank(among), missed=None if among.any() else missed
    )


def aim(choice: Choice, asked: Request) -> Aim:
    program = choice.program
    if program.report.trace:
        return aim_from_trace(program, choice.ranked, asked)
    subject = program.subject(choice.ranked)
    filters = aim_at(subject.launch, program.report, only_by_count=asked.only_by_count)
    return Aim(replace(asked.as_diagnosis(), **filters), (subject,), 0)


def is_stuck(choice: Choice) -> bool:
    """Whether the program went on after it, and was not yet at its steady work."""
    program = choice.program
    if not program.is_cut or "kernel-name" in program.report.settings.options:
        return bool(program.is_cut and program.tuning.unsettled)
    if not program.steady.phases:
        return len(program.table.kernels) > 1 or bool(program.tuning.unsettled)
    return makes_tensors(program.table, program.steady.phases[0]) and not program.report.trace


def doubts(choice: Choice) -> Iterator[str]:
    program = choice.program
    if choice.missed:
        yield choice.missed
        return
    if is_stuck(choice):
        yield (
            f"The {'trace' if program.report.trace else 'survey'} never left start-up: no step was "
            "repeating when it ended, so these kernels say little of where the time goes."
        )
    if cut := cut_short(program.report):
        yield cut
    subject = program.subject(choice.ranked)
    if subject.number in program.tuning.fastest.keys() - program.tuning.unsettled:
        last = subject.group.launches[-1]
        yield (
            f"The autotuner of {code(last.kernel, 80)} chose {describe_shape(last)}, but "
            "profiling disturbs its timings. In a normal run it would probably choose the "
            f"faster {describe_shape(subject.launch)}, so that is the shape to diagnose."
        )


def conclude(choice: Choice, taken: Taken, asked: Request) -> Outcome:
    """For a trace or a survey that no other run follows."""
    return Outcome(
        runs=(taken,),
        choice=choice,
        warnings=tuple(doubts(choice)),
        next_capture=_next_capture(choice, taken, asked),
    )


def _next_capture(choice: Choice, taken: Taken, asked: Request) -> NextCapture | None:
    request, program = taken.plan.request, choice.program
    # Only suggested: the program didn't end by itself.
    is_endless = taken.run is not None and taken.run.ending != "finished"
    asked = replace(asked, name=None, kill=True if is_endless else asked.kill)
    if request.replays_ranges or request.whole_graphs or not choice.ranked:
        return None
    if is_stuck(choice) and program.report.trace:
        longer = replace(asked, trace_s=_LONGER * request.seconds_to_trace)
        return as_next_capture(longer, "A longer trace may get past start-up.")
    if is_stuck(choice):
        # An autotuner that isn't profiled makes far more launches, so no skip can pass it.
        seen = (request.launch_skip or 0) + request.launch_limit * (not program.tuning.unsettled)
        longer = replace(
            asked, launch_skip=seen or None, launch_count=_LONGER * request.launch_limit
        )
        return as_next_capture(longer, "A longer survey may get past start-up.")
    if not program.subject(choice.ranked).can_be_captured:
        return None
    aimed = aim(choice, asked)
    first = aimed.kernels[0].launch
    reason = f"The kernel to diagnose next is {code(first.kernel, 80)}."
    if program.pace and program.pace.bound not in ("kernels", None):
        reason = f"This would diagnose {code(first.kernel, 80)} all the same."
    return as_next_capture(aimed.request, reason, first)


def _named(request: Request, rows: tuple[LaunchInfo, ...]) -> list[LaunchInfo]:
    pattern, base = kernel_filter(request)
    names = [
        {"function": info.kernel, "demangled": info.signature}.get(base) or info.mangled or ""
        for info in rows
    ]
    found = set(ncu_regex.passes(pattern, set(names))) if pattern else set()
    return [info for info, name in zip(rows, names, strict=True) if name in found]
