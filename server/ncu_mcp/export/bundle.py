"""Choose the files of one export, and fill them."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ncu_mcp.capture.workspace.git_ignore import DEFAULT_OUT_DIR, make_ignored
from ncu_mcp.export import files, pages
from ncu_mcp.export.choice import MetricChoice
from ncu_mcp.export.chunks import chunks
from ncu_mcp.export.drafts import Drafts
from ncu_mcp.export.raw_csv import raw_csv
from ncu_mcp.program.kernels import group_kernels
from ncu_mcp.program.limit import cut_short
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.report.readers.text.exported_settings import settings_note
from ncu_mcp.report.store import OpenReport
from ncu_mcp.report.suffixes import RAW_CSV_SUFFIX
from ncu_mcp.results.export import ExportResult
from ncu_mcp.watcher import Watcher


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
    watcher: Watcher,
) -> ExportResult:
    """`formats` and `metric` are for the tidy tables, and `page` is finished HTML."""
    suffixes = {"raw_csv": RAW_CSV_SUFFIX, "summary": ".summary.md"}
    suffixes |= {"details": ".details.txt"} if details else {}
    suffixes |= {f"table_{format}": f".tidy.{format}" for format in formats}
    suffixes |= {"html": ".html"} if page else {}
    folder, stem = _destination(opened.path, out_dir)
    choice = MetricChoice(metric)
    watcher.stop_if_cancelled()
    with drafts.inside(folder) as draft:
        paths = {kind: draft / kind for kind in suffixes}
        metric_count, rows = _fill(paths, opened.reader, infos, choice, watcher)
        choice.check()
        if choice.has_narrowed:
            metric_count, rows = _fill(paths, opened.reader, infos, choice, watcher)
        if page:
            _write_page(paths["html"], page)
        watcher.stop_if_cancelled()
        paths = drafts.publish(draft, stem, suffixes)
    return ExportResult(
        report_id=opened.id,
        launch_count=sum(info.invocations for info in infos),
        metric_count=metric_count,
        table_rows=rows if formats else None,
        files={kind: str(path) for kind, path in paths.items()},
        cut_short=cut_short(opened.reader.report),
    )


def _fill(
    paths: Mapping[str, Path],
    reader: Reader,
    infos: Sequence[LaunchInfo],
    choice: MetricChoice,
    watcher: Watcher,
) -> tuple[int, int]:
    """Decode each launch once for all the files. Return the counts of metrics and of tidy rows."""
    groups = group_kernels(infos)
    figures = {group.typical.index: "" for group in groups}
    rows, note = 0, settings_note(reader.report, infos)
    with ExitStack() as stack:
        raw = stack.enter_context(raw_csv(paths["raw_csv"], infos, note))
        details = "details" in paths and stack.enter_context(files.open_text(paths["details"]))
        add_to_tables = None
        if tables := {k.removeprefix("table_"): p for k, p in paths.items() if "table_" in k}:
            from ncu_mcp.export.tidy import tidy_tables  # pandas is slow to load

            add_to_tables = stack.enter_context(tidy_tables(tables))
        for chunk in chunks(reader, infos):
            watcher.stop_if_cancelled()
            raw.add(chunk)
            figures |= {x.info.index: pages.headlines(x) for x in chunk if x.info.index in figures}
            if details:
                details.writelines(f"{line}\n" for x in chunk for line in pages.details(x, note))
            if add_to_tables:
                rows += add_to_tables(chunk, choice.among(chunk))
    _write_page(paths["summary"], pages.summary(reader.report, groups, figures))
    return len(raw.units), rows


def _write_page(path: Path, text: str) -> None:
    with files.open_text(path) as file:
        file.write(f"{text}\n")


def _destination(source: Path | None, out_dir: str | None) -> tuple[Path, str]:
    default = source.parent if source else Path(DEFAULT_OUT_DIR)
    if not (source or out_dir):  # later captures will find this folder there
        make_ignored(default)
    folder = Path(os.path.expanduser(out_dir)) if out_dir else default
    return folder.absolute(), source.stem.removesuffix(".raw") if source else "pasted"
