"""What follows a survey: the capture of its top kernel, or a longer survey."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ncu_mcp.capture.plan.aim import aim_at, describe_shape
from ncu_mcp.capture.plan.options import as_recorded
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.suggest import as_next_capture
from ncu_mcp.program.kernels import Configuration, KernelGroup, group_kernels, main_kernel
from ncu_mcp.program.start_up import Phase, start_up_phase
from ncu_mcp.program.timing_loops import chosen_candidate, launch_to_capture
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.base import NextCapture
from ncu_mcp.results.capture import Capture
from ncu_mcp.safe_text.quoting import code

_LONGER = 4  # a survey takes one pass for each launch, so a longer one is still cheap
_CLEARLY_FASTER = 1.15  # locked clocks repeat to a few percent


def choose(asked: Request, survey: Request, report: Report) -> tuple[LaunchInfo, Request]:
    """The top kernel's launch in the report of `survey`, and the request that diagnoses it."""
    launch = launch_to_capture(main_kernel(group_kernels(report.launches)), report.launches)
    aim = aim_at(launch, report.launches, as_recorded(survey), only_by_count=asked.only_by_count)
    return launch, replace(replace(asked.as_diagnosis(), launch_count=1), **aim)


def stuck_in(survey: Request, report: Report) -> Phase | None:
    """The part of start-up in which the survey reached its limit."""
    launches = [info for info in report.launches if info.rank == report.launches[0].rank]
    phase = start_up_phase(launches) if len(launches) >= survey.launch_limit else None
    # With a filter on names, a fill or a copy is what was asked for.
    return None if phase == "initialisation" and survey.names_kernel else phase


def follow_up(surveyed: Capture, asked: Request, survey: Request, report: Report) -> Capture:
    """Add what the survey can't show, and the capture to make next."""
    warnings = [*_shortfalls(survey, report), *surveyed.warnings]
    is_of_kernels = not (survey.replays_ranges or survey.whole_graphs)
    capture = _next_capture(asked, survey, report) if is_of_kernels else None
    return surveyed.model_copy(update={"warnings": warnings, "next_capture": capture})


def _next_capture(asked: Request, survey: Request, report: Report) -> NextCapture:
    asked = replace(asked, name=None)
    if phase := stuck_in(survey, report):
        # An autotuner that isn't profiled makes far more launches, so no skip can pass it.
        seen = (survey.launch_skip or 0) + survey.launch_limit * (phase == "initialisation")
        count = _LONGER * survey.launch_limit
        longer = replace(asked, goal="survey", launch_skip=seen or None, launch_count=count)
        capture = as_next_capture(longer, "A longer survey may get past start-up.")
        return capture.model_copy(update={"arguments": capture.arguments | {"goal": asked.goal}})
    launch, aimed = choose(asked, survey, report)
    reason = f"The kernel to diagnose next is {code(launch.kernel, 80)}."
    return as_next_capture(aimed, reason, launch)


def _shortfalls(survey: Request, report: Report) -> Iterator[str]:
    limit, main = survey.launch_limit, main_kernel(group_kernels(report.launches))
    if phase := stuck_in(survey, report):
        yield (
            f"The survey never left start-up: at its limit of {limit} launches the program was "
            f"still in {phase}, so these kernels say little of where its time goes. The surest way "
            "past it is an NVTX range around the steady work, as `nvtx_range`."
        )
    elif report.launch_count >= limit:
        yield (
            f"The survey stopped at its limit of {limit} launches, so it missed any later "
            "kernels. Use `launch_skip` or `nvtx_range` to reach the steady state."
        )
    elif main.is_setup and not survey.names_kernel:
        yield (
            "The survey never left start-up: it saw only fills and random numbers before the "
            'program ended. If child processes do the work, give processes="children".'
        )
    if faster := main.overlooked:
        yield (
            f"The autotuner of {code(main.name, 80)} chose {describe_shape(main.launches[-1])}, "
            "but profiling disturbs its timings. In a normal run it would probably choose the "
            f"faster {describe_shape(faster.typical)}, so that is the shape to diagnose."
        )
    elif not main.is_autotuned and (rival := _possible_winner(main, survey, report)):
        aimed = launch_to_capture(main, report.launches)
        yield (
            f"{code(main.name, 80)} ran in one shape after another, and the one picked for "
            f"diagnosis has {describe_shape(aimed)}. If an autotuner was trying them, it would "
            f"normally choose the faster {describe_shape(rival.typical)}. To be sure, put an NVTX "
            "range around the work that follows the warm-up, and give it as `nvtx_range`."
        )


def _possible_winner(main: KernelGroup, survey: Request, report: Report) -> Configuration | None:
    """A faster shape than the one aimed at, where the launches can't tell tuning from phases."""
    aimed = main.configuration_of(launch_to_capture(main, report.launches))
    fastest = min(main.configurations, key=lambda its: its.median_ns or math.inf)
    if (fastest.median_ns or math.inf) * _CLEARLY_FASTER > (aimed.median_ns or 0):
        return None
    if chosen_candidate(main, report.launches):
        return fastest
    start = main.launches.index(aimed.launches[0])
    ran_in_a_row = main.launches[start : start + len(aimed.launches)] == aimed.launches
    gave_way = (
        ran_in_a_row and aimed.launch_count > 1 and main.launches[-2:] == fastest.launches[-2:]
    )
    # A filter on names hides the timing loops, which alone show candidates with one block size.
    return fastest if gave_way and (aimed.block != fastest.block or survey.names_kernel) else None
