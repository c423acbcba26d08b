"""Gather the answers that the page for one launch shows."""

from ncu_mcp.api.comparison import compare_reports
from ncu_mcp.api.diagnosis import diagnose, load_timeline
from ncu_mcp.api.source import map_to_source
from ncu_mcp.render.html.page import render_page
from ncu_mcp.results.comparison import Comparison
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.session import Session

_RANKED_LINES = 200
_CONTEXT_LINES = 2


def html_report(
    session: Session,
    report: str,
    *,
    kernel: str | None = None,
    launch: int | None = None,
    source_root: str | None = None,
    baseline: str | None = None,
    baseline_launch: int | None = None,
) -> str:
    """Return a self-contained page. `baseline` is an earlier report to compare this one with."""
    diagnosis = diagnose(session, report, kernel, launch, source_root=source_root)
    located = [finding.id for finding in diagnosis.findings if finding.lines]
    by_time, *by_finding = (
        map_to_source(
            session,
            report,
            launch=diagnosis.launch,
            finding=finding,
            source_root=source_root,
            top=_RANKED_LINES,
            context=_CONTEXT_LINES,
        )
        for finding in (None, *located[:1])
    )
    comparison = None
    if baseline is not None:
        is_default = kernel is None and launch is None
        comparison = _compare(session, baseline, baseline_launch, diagnosis, is_default)
    timeline = load_timeline(session.reports.open(report), diagnosis.launch)
    return render_page(diagnosis, [*by_finding, by_time], timeline, comparison)


def _compare(
    session: Session, baseline: str, launch: int | None, diagnosis: Diagnosis, is_default: bool
) -> Comparison:
    """Its `after` is always the diagnosed launch."""
    after = diagnosis.report_id
    if is_default and launch is None:
        # With no launch named, it compares medians, as `compare_reports` does by default.
        typical = compare_reports(session, baseline, after)
        if typical.after.launch == diagnosis.launch:
            return typical
    return compare_reports(session, baseline, after, launch, diagnosis.launch)
