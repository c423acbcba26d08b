"""Choose the files of one export, and fill them."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ncu_mcp.analysis.kernels import group_kernels
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export import files, pages
from ncu_mcp.export.drafts import Drafts
from ncu_mcp.model import LaunchInfo
from ncu_mcp.patterns import matching
from ncu_mcp.quoting import code
from ncu_mcp.results.export import ExportResult
from ncu_mcp.store import OpenReport


def write_bundle(
    drafts: Drafts,
    opened: OpenReport,
    infos: Sequence[LaunchInfo],
    out_dir: str | None,
    *,
    details: bool,
    formats: Collection[str],
    metric: str | None,
    page: str | None,
) -> ExportResult:
    """`formats` and `metric` are for the tidy tables, and `page` is finished HTML."""
    reader = opened.reader
    suffixes = {"raw_csv": ".raw.csv", "summary": ".summary.md"}
    suffixes |= {"details": ".details.txt"} if details else {}
    suffixes |= {f"table_{format}": f".tidy.{format}" for format in formats}
    suffixes |= {"html": ".html"} if page else {}
    folder, stem = _destination(opened.path, out_dir)
    is_all = len(infos) == len(reader.report.launches)
    launches = reader.launches() if is_all else (reader.launch(info.index) for info in infos)

    rows = None
    with drafts.inside(folder) as draft, files.spooled(launches) as spool:
        paths = {kind: draft / kind for kind in suffixes}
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
        paths = drafts.publish(draft, stem, suffixes)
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
