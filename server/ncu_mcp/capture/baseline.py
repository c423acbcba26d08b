"""Capture an earlier report's launch again in the same way, so that the two can be compared."""

import math
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.aim import by_position, with_count, with_name
from ncu_mcp.capture.plan.options import kernel_filter
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.suggest import request_for
from ncu_mcp.compare.pairing import most_similar
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.kernels import find_again
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.aims import read_aim
from ncu_mcp.report.metrics import SOURCE_COUNTERS
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.report.store import OpenReport, ReportStore
from ncu_mcp.report.suffixes import RAW_CSV_SUFFIX, REPORT_SUFFIX
from ncu_mcp.report.trace import Trace, is_operator
from ncu_mcp.safe_text import ncu_regex
from ncu_mcp.safe_text.quoting import code

_REPEATS = 5  # enough to show their spread
_NAMES = ("kernel", "kernel_regex", "name_base")


class Baseline(Struct, frozen=True):
    opened: OpenReport
    launch: LaunchInfo | None  # None for a trace, which is compared as a whole
    request: Request


def like_baseline(given: Request, reports: ReportStore, reference: str) -> Baseline:
    """What the caller gave overrules what the baseline says."""
    opened = _original(reports, reports.open(reference))
    report = opened.reader.report
    if report.trace:
        return Baseline(opened, None, _like_trace(given, report.trace))
    if report.from_nsight_systems or given.goal == "trace":
        raise NcuMcpError(
            "A capture can only be compared with a baseline of the same kind.",
            "Give a report of ncu as `baseline` to compare a kernel, or a trace to compare steps.",
        )
    launch = select_launch(report, _earlier_name(given, report)).launch
    same = _like_launch(given, opened, launch)
    own: dict[str, Any] = given.arguments() | {"env": given.env, "rerun": True}
    for name in ("sections", *(() if given.goal == "full" else ("goal",))):
        own.pop(name, None)
    if given.kernel_id:
        same = replace(same, kernel=None, kernel_regex=None, name_base=None, launch_skip=None)
    else:
        same = same if given.launch_skip is None else with_count(same, given.launch_skip)
        is_same_name = given.kernel in (launch.kernel, launch.signature)
        same = with_name(same, given) if given.names_kernel and not is_same_name else same
        own = {name: value for name, value in own.items() if name not in _NAMES}
    return Baseline(opened, launch, replace(same, **own))


def _original(reports: ReportStore, opened: OpenReport) -> OpenReport:
    """An export lacks the code and the aim, which the report beside it has."""

    def times(its: OpenReport) -> list[float | None]:
        return [info.duration_ns for info in its.reader.report.launches]

    if str(opened.path).endswith(RAW_CSV_SUFFIX):
        with suppress(NcuMcpError):
            beside = reports.open(str(opened.path).removesuffix(RAW_CSV_SUFFIX) + REPORT_SUFFIX)
            return beside if times(beside) == times(opened) else opened
    return opened


def _like_trace(given: Request, trace: Trace) -> Request:
    has_operators = any(is_operator(r) for ranges in trace.range_sets for r in ranges)
    seconds = math.ceil(trace.duration_ns / 1e9) if trace.is_cut and trace.duration_ns else None
    return replace(
        given,
        goal="trace",
        operators=given.operators or has_operators,
        profiler_api=given.profiler_api or trace.is_windowed,
        trace_s=given.trace_s or seconds,
    )


def _earlier_name(given: Request, report: Report) -> str | None:
    """The baseline's kernel that the caller means, whose name may since have changed."""
    wanted, base = kernel_filter(given) if given.names_kernel else (None, "function")
    if not wanted:
        return None
    field = {"function": "kernel", "demangled": "signature", "mangled": "mangled"}[base]
    signatures = {getattr(info, field) or "": info.signature for info in report.launches}
    if passed := set(ncu_regex.passes(wanted, signatures)):
        among = [info for info in report.launches if getattr(info, field) in passed]
        is_all = len(among) == len(report.launches)
        chosen = select_launch(replace(report, launches=tuple(among))).launch
        return None if is_all else chosen.signature
    names = list(dict.fromkeys(info.kernel for info in report.launches))
    if len(names) == 1:
        return None
    if similar := most_similar(given.kernel or given.kernel_regex or "", names):
        return similar
    raise NcuMcpError(
        f"The baseline has {len(names)} kernels, and it isn't clear which of them "
        f"{code(given.kernel or given.kernel_regex, 80)} replaces.",
        'Give both names, as in kernel_regex="^(old_name|new_name)$".',
    )


def _like_launch(given: Request, opened: OpenReport, launch: LaunchInfo) -> Request:
    report = opened.reader.report
    settings = report.settings
    has_graphs = settings.options.get("graph-profiling") == "graph"
    # A diagnosis, since the reply gives the next change. A whole graph can't have one.
    sections = [*goals.SECTIONS.get(given.goal, ()), *[SOURCE_COUNTERS] * (not has_graphs)]
    sections += given.sections
    is_realistic = given.measure == "realistic" or (
        settings.cache_control == "none" and settings.replay_mode == "application"
    )
    same = request_for(report, launch, sections, realistic=is_realistic, launch_count=_REPEATS)
    # An id counts each shape's launches, so an edit of the shape could send it elsewhere.
    saved = read_aim(opened.path) if opened.path else None
    for wanted, skip in zip(saved.launches, saved.skips, strict=False) if saved else ():
        if skip is not None and find_again(wanted, report.launches) == launch:
            same = replace(with_count(same, skip), launch_count=_REPEATS)
    if has_graphs:  # they have no name to go by
        same = replace(same, **by_position(launch, report), whole_graphs=True)
    # Only the program for which it was asked is ended without a chance to save its work.
    commands = (given.command, settings.program)
    is_same_program = len({(PurePath(*its[:1]).name, *its[1:]) for its in commands}) == 1
    return same if is_same_program else replace(same, kill=None)
