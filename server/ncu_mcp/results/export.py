"""What `export_raw` answers."""

from ncu_mcp.results.base import Result


class ExportResult(Result):
    report_id: str
    launch_count: int  # of the launches written
    metric_count: int  # of the raw CSV's metric columns
    table_rows: int | None = None
    files: dict[str, str]  # paths by kind: raw_csv, summary, details, table_csv, ...
    cut_short: str | None = None  # says so, if the report is a survey that stopped at its limit
