"""The reply of `export_raw`."""

from ncu_mcp.quoting import code
from ncu_mcp.render.text import bullets, count, paragraphs
from ncu_mcp.results.export import ExportResult

_CONTENTS = {
    "raw_csv": "ncu's raw page, in base units",
    "summary": "a summary of each kernel",
    "details": "each launch's sections",
    "html": "a self-contained page of charts",
}


def render_export_raw(result: ExportResult) -> str:
    launches = count(result.launch_count, "launch", "launches")
    table = f"a tidy table of {result.table_rows or 0:,} rows"
    lines = []
    for kind, path in result.files.items():
        contents = table if kind.startswith("table_") else _CONTENTS.get(kind, kind)
        lines.append(f"{code(path, 1000)}: {contents}")
    return paragraphs(
        f"Exported {launches} with {result.metric_count:,} metrics from {code(result.report_id)}.",
        bullets(lines),
    )
