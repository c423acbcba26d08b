"""`export_raw`: a report's figures as files."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Annotated, Literal

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, ReportArg
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export.bundle import write_bundle
from ncu_mcp.export.drafts import Drafts
from ncu_mcp.program.filters import filter_launches
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.export import ExportResult
from ncu_mcp.session import Session
from ncu_mcp.watcher import Watcher


def export_raw(
    session: Session,
    report: ReportArg,
    out_dir: Annotated[str | None, Field(description="Default: beside the report")] = None,
    details: Annotated[bool, Field(description="Also write section details")] = False,
    tables: Annotated[
        list[Literal["csv", "json", "parquet"]] | None,
        Field(description="Also write tidy tables"),
    ] = None,
    kernel: KernelArg = None,
    metric: Annotated[str | None, Field(description="Pattern that filters the tables")] = None,
    html: Annotated[bool, Field(description="Also write a page for one launch")] = False,
    launch: Annotated[int | None, Field(ge=0, description="The page's launch")] = None,
    baseline: Annotated[str | None, Field(description="The page's earlier report")] = None,
    baseline_launch: Annotated[int | None, Field(ge=0)] = None,
    source_root: Annotated[str | None, Field(description="For the page")] = None,
    *,
    watcher: Watcher | None = None,
) -> ExportResult:
    """Save a report as CSV and a summary. Call it for files, tables or an HTML page. It never
    overwrites.
    """
    watcher = watcher or Watcher()
    opened = session.reports.open(report)
    watcher.stop_if_cancelled()
    infos = launches_with_metrics(opened.reader.report, kernel)
    formats = dict.fromkeys(tables or (["csv"] if metric else []))
    if "parquet" in formats and not find_spec("pyarrow"):
        raise NcuMcpError(
            "Writing Parquet needs pyarrow, which is not installed.",
            "Run `pip install pyarrow` in this package's environment, or ask for csv or json.",
        )
    page = None
    if html or baseline:
        from ncu_mcp.api.html_report import gather
        from ncu_mcp.render.html.page import render_page

        contents = gather(
            session,
            opened.id,
            kernel=kernel,
            launch=launch,
            source_root=source_root,
            baseline=baseline,
            baseline_launch=baseline_launch,
        )
        page = render_page(contents)
    elif (launch, baseline_launch, source_root) != (None, None, None):
        raise NcuMcpError(
            "`launch`, `baseline_launch` and `source_root` apply only to the HTML page.",
            "Add `html`, or narrow the other files with `kernel`.",
        )
    drafts = session.service(Drafts)
    return write_bundle(
        drafts,
        opened,
        infos,
        out_dir,
        details=details,
        formats=formats,
        metric=metric,
        page=page,
        watcher=watcher,
    )


def launches_with_metrics(report: Report, kernel: str | None) -> Sequence[LaunchInfo]:
    if report.from_nsight_systems:
        raise NcuMcpError(
            "A Nsight Systems trace or summary holds no metrics to export.",
            "import_report ranks its kernels and gives the capture that collects them.",
        )
    return filter_launches(report, kernel)
