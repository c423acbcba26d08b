"""The answer of `query_metrics`."""

from typing import Literal

from ncu_mcp.results.base import Result

Absence = Literal["misspelt", "renamed", "unsupported", "not_collected", "no_value", "unverified"]


class MetricRow(Result):
    metric: str
    value: int | float | str | None
    unit: str
    label: str | None = None


class Missing(Result):
    """Why a name has no value."""

    status: Absence
    message: str
    use_instead: list[str] = []


class MetricList(Result):
    report_id: str | None
    launch: int | None
    kernel: str | None
    chip: str | None
    match_count: int
    metrics: list[MetricRow]
    missing: Missing | None
