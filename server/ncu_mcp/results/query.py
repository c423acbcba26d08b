"""The answer of `query_metrics`."""

from typing import Literal

from ncu_mcp.results.base import Result

Absence = Literal["misspelt", "renamed", "unsupported", "not_collected", "no_value", "unverified"]
KeyedBy = Literal[
    "opcode",
    "category",
    "pipeline",
    "offset",  # in bytes from the kernel's start, like the addresses of `inspect_kernel`
    "address",  # on the GPU, where the file doesn't hold the kernel's code
    "time_ns",  # since the metric's first sample
    "block_size",
    "cluster_size",
    "registers",
    "barriers",
    "shared_bytes",
    "pass_group",
    "id",  # a correlation id whose meaning we don't know
    "position",  # in the list, where the file has no correlation ids
]
# These are listed largest first, since a page can't hold them all and their order means little.
RANKED: tuple[KeyedBy, ...] = ("opcode", "category", "pipeline", "offset", "address")


class InstanceRow(Result):
    key: int | str | None  # what the value belongs to; the metric's `keyed_by` says how to read it
    value: int | float | str | None
    correlation_id: int | str | None  # as the report stores it
    sass: str | None = None
    file: str | None = None
    line: int | None = None


class MetricRow(Result):
    metric: str
    value: int | float | str | None
    unit: str
    label: str | None = None
    instance_count: int = 0
    # Filled only for the metrics whose instances were asked for.
    keyed_by: KeyedBy | None = None
    instances: list[InstanceRow] = []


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
    offset: int = 0  # of each metric's first listed instance
    next_offset: int | None = None  # None once no metric has more
    why_no_instances: str | None = None
    cut_short: str | None = None  # says so, if the report is a survey that stopped at its limit
