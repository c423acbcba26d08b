"""`export_raw`: a report's figures as files."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ncu_mcp.analysis.kernels import group_kernels
from ncu_mcp.analysis.selection import filter_launches
from ncu_mcp.api import export_files as files
from ncu_mcp.api.arguments import KernelArg, ReportArg
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.patterns import matching
from ncu_mcp.quoting import code
from ncu_mcp.render import pages
from ncu_mcp.results.export import ExportResult
from ncu_mcp.session import Session


def export_raw(
    session: Session,
    report: ReportArg,
    out_dir: Annotated[str | None, Field(description="Default: the report's folder")] = None,
    details: Annotated[bool, Field(description="Also write the section details")] = False,
    tables: Annotated[
        list[Literal["csv", "json", "parquet"]] | None,
        Field(description="Also write tidy tables for pandas"),
    ] = None,
    kernel: KernelArg = None,
    metric: Annotated[
        str | None, Field(description="Substring, glob or regex for the tidy tables' metrics")
    ] = None,
    html: Annotated[bool, Field(description="Also write a page of charts for one launch")] = False,
    launch: Annotated[int | None, Field(ge=0, description="The page's launch")] = None,
    baseline: Annotated[str | None, Field(description="Earlier report, for the page")] = None,
    baseline_launch: Annotated[int | None, Field(ge=0)] = None,
    source_root: Annotated[str | None, Field(description="For the page")] = None,
) -> ExportResult:
    """Save a report as a raw CSV in base units and a per-kernel summary. Call it when the user
    wants files, tables or an HTML report. It never overwrites.
    """
    opened = session.reports.open(report)
    reader = opened.reader
    if reader.report.from_nsight_systems:
        raise NcuMcpError(
            "A Nsight Systems summary holds no metrics to export.",
            "import_report ranks its kernels and gives the capture that collects them.",
        )
    infos = filter_launches(reader.report, kernel)
    formats = dict.fromkeys(tables or (["csv"] if metric else []))
    files.check_table_formats(formats)
    suffixes = {"raw_csv": ".raw.csv", "summary": ".summary.md"}
    suffixes |= {"details": ".details.txt"} if details else {}
    suffixes |= {f"table_{format}": f".tidy.{format}" for format in formats}
    page = None
    if html or baseline:
        from ncu_mcp.api.pictures import html_report

        page = html_report(
            session,
            opened.id,
            kernel=kernel,
            launch=launch,
            source_root=source_root,
            baseline=baseline,
            baseline_launch=baseline_launch,
        )
        suffixes["html"] = ".html"
    elif (launch, baseline_launch, source_root) != (None, None, None):
        raise NcuMcpError(
            "`launch`, `baseline_launch` and `source_root` apply only to the HTML page.",
            "Add `html`, or narrow the other files with `kernel`.",
        )
    folder, stem = _destination(opened.path, out_dir)
    launches = (reader.launch(info.index) for info in infos) if kernel else reader.launches()

    rows = None
    with files.new_files(folder, stem, suffixes) as paths, files.spooled(launches) as spool:
        names = _chosen_metrics(metric, spool) if metric else None
        files.write_raw_csv(paths["raw_csv"], spool, infos)
        summary = pages.summary(reader.report, group_kernels(infos), spool.launch)
        files.write_lines(paths["summary"], [summary])
        if page:
            files.write_lines(paths["html"], [page])
        if details:
            files.write_lines(paths["details"], (x for one in spool for x in pages.details(one)))
        for format in formats:
            rows = files.write_table(paths[f"table_{format}"], format, spool, names)
    return ExportResult(
        report_id=opened.id,
        launch_count=sum(info.invocations for info in infos),
        metric_count=len(spool.units),
        table_rows=rows,
        files={kind: str(path) for kind, path in paths.items()},
    )


def _destination(source: Path | None, out_dir: str | None) -> tuple[Path, str]:
    default = source.parent if source else Path("ncu_reports")
    folder = Path(os.path.expanduser(out_dir)) if out_dir else default
    return folder.absolute(), source.stem.removesuffix(".raw") if source else "pasted"


def _chosen_metrics(pattern: str, spool: files.Spool) -> set[str]:
    if names := set(matching(pattern, spool.units)):
        return names
    raise NcuMcpError(
        f"No metric in this report matches {code(pattern, 80)}.",
        "query_metrics lists what it holds, and says why a metric is missing.",
    )
