"""Gather the answers that the page for one launch shows."""

from contextlib import suppress

from ncu_mcp.api.diagnosis import diagnose, load_timeline
from ncu_mcp.api.inspection import inspect_kernel
from ncu_mcp.api.overview import import_report
from ncu_mcp.api.source import map_to_source
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.kernels import is_same_kernel
from ncu_mcp.render.html.contents import Changes, Code, Contents
from ncu_mcp.render.html.source_diff import KernelText, diff_sources, kernel_text
from ncu_mcp.report.aims import read_aim
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.comparison import Comparison, Run
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.results.overview import KernelSummary, Overview
from ncu_mcp.session import Session
from ncu_mcp.source.inlining import Owner, home_of, owner_of

_RANKED_LINES = 200
_CONTEXT_LINES = 2
_INSTRUCTIONS_READ = 20_000
_KERNELS_LISTED, _TRACED_KERNELS_LISTED = 12, 6


def gather(
    session: Session,
    report: str,
    *,
    kernel: str | None = None,
    launch: int | None = None,
    source_root: str | None = None,
    baseline: str | None = None,
    baseline_launch: int | None = None,
) -> Contents:
    """`baseline` is an earlier report to compare this one with."""
    diagnosis = diagnose(session, report, kernel, launch, source_root=source_root)
    report, index = diagnosis.report_id, diagnosis.launch
    comparison = None
    if baseline is not None:
        is_default = kernel is None and launch is None
        try:
            comparison = _compare(session, baseline, baseline_launch, diagnosis, is_default)
        except NcuMcpError as error:  # its remedy names the arguments of `compare_reports`
            remedy = error.remedy.replace("before_launch", "baseline_launch")
            raise NcuMcpError(error.problem, remedy.replace("after_launch", "launch")) from error
    opened = session.reports.open(report)
    traced, traced_kernel = _traced(session, opened, index)
    return Contents(
        diagnosis=diagnosis,
        # One ranking, and so one search for the files. The findings bring their own lines.
        source=map_to_source(
            session,
            report,
            launch=index,
            source_root=source_root,
            top=_RANKED_LINES,
            context=_CONTEXT_LINES,
        ),
        code=_code(session, report, index),
        memory=inspect_kernel(session, report, launch=index, view="memory"),
        timeline=load_timeline(opened, index),
        traced=traced,
        traced_kernel=traced_kernel,
        comparison=comparison,
        changes=_changes(session, comparison) if comparison else None,
        overview=import_report(session, report, top=_KERNELS_LISTED),
    )


def _traced(
    session: Session, opened: OpenReport, launch: int
) -> tuple[Overview | None, KernelSummary | None]:
    path = read_aim(opened.path).trace if opened.path else None
    with suppress(NcuMcpError):  # the trace may have been removed since
        if path and (trace := session.reports.open(str(path))).reader.report.trace:
            traced = import_report(session, trace.id, top=_TRACED_KERNELS_LISTED)
            info, rows = opened.reader.report.launches[launch], trace.reader.report.launches
            same = (k for k in traced.kernels if is_same_kernel(info, rows[k.typical_launch]))
            return traced, next(same, None)
    return None, None


def _code(session: Session, report: str, launch: int) -> Code:
    return Code(
        sass=inspect_kernel(session, report, launch=launch, limit=_INSTRUCTIONS_READ),
        mix=inspect_kernel(session, report, launch=launch, view="instructions"),
    )


def _compare(
    session: Session, baseline: str, launch: int | None, diagnosis: Diagnosis, is_default: bool
) -> Comparison:
    """Its `after` is always the diagnosed launch."""
    from ncu_mcp.api.comparison import compare_reports  # most pages need none of its imports

    after = diagnosis.report_id
    if is_default and launch is None:
        # With no launch named, it compares medians, as `compare_reports` does by default.
        typical = compare_reports(session, baseline, after)
        if typical.after.launch == diagnosis.launch:
            return typical
    return compare_reports(session, baseline, after, launch, diagnosis.launch)


def _changes(session: Session, comparison: Comparison) -> Changes | None:
    """None if the earlier kernel is gone: the later one then does another job."""
    before = comparison.before
    gone = [(c.kernel, c.grid, c.block) for c in comparison.configurations if c.status == "gone"]
    if (before.kernel, before.grid, before.block) in gone:
        return None
    return Changes(
        earlier=_code(session, before.report_id, before.launch),
        source=diff_sources(_text(session, before), _text(session, comparison.after)),
    )


def _text(session: Session, run: Run) -> KernelText | None:
    reader = session.reports.open(run.report_id).reader
    if reader.report.format != "ncu-rep":
        return None  # an export of the source page has only the lines that became instructions
    code = reader.code(run.launch)
    home = home_of(code)
    return kernel_text(run.kernel, code, lambda file: owner_of(file, home) is Owner.USER)
