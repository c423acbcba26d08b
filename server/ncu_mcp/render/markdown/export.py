"""The reply of `export_raw`."""

from ncu_mcp.render.text import bullets, count, paragraphs
from ncu_mcp.results.export import ExportResult
from ncu_mcp.safe_text.quoting import code

_CONTENTS = {
    "raw_csv": "has a row for each launch and a column for each metric, in base units",
    "summary": "sums up each kernel's launches, times and main metrics",
    "details": "lists each launch's metrics by section",
    "html": "shows one launch as a page with charts, and needs no other file",
}


def render_export_raw(result: ExportResult) -> str:
    launches = count(result.launch_count, "launch", "launches")
    metrics = count(result.metric_count, "metric")
    table = f"has {count(result.table_rows or 0, 'row')}, one for each launch and metric"
    lines = []
    for kind, path in result.files.items():
        contents = table if kind.startswith("table_") else _CONTENTS[kind]
        lines.append(f"{code(path, 1000)} {contents}.")
    return paragraphs(
        f"Exported {launches} with {metrics} from {code(result.report_id)}.",
        bullets(lines),
        result.cut_short,
    )
