"""Look up metrics in a report, or on a chip."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, LaunchArg
from ncu_mcp.api.instances import label_instances, named_or_all, why_no_instances
from ncu_mcp.capture.machine.chips import chip_metrics, has_metric
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.limit import cut_short
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.model import Launch
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.report.readers.labels import label_of
from ncu_mcp.results.query import RANKED, MetricList, MetricRow, Missing
from ncu_mcp.safe_text.patterns import matching
from ncu_mcp.session import Session
from ncu_mcp.views.metric_names import (
    ChipFacts,
    base_name,
    chip_of,
    explain_absence,
    is_hardware_metric,
)

# Between them these have nearly every counter, so a name that none has is a misspelling.
_CHIP_FAMILIES = ("gb100", "gh100", "gb202", "ga100")
_FULL_NAME = re.compile(r"[a-z0-9]+_\w+(?:\.\w+)*")
_INSTANCES_PER_PAGE = 500  # about 100 KB of JSON, with SASS and paths


def query_metrics(
    session: Session,
    pattern: Annotated[
        str, Field(min_length=1, description="Part of a name or label, glob or regex")
    ],
    report: Annotated[str | None, Field(description="Report path or id")] = None,
    launch: LaunchArg = None,
    chip: Annotated[str | None, Field(description="Such as gh100")] = None,
    kernel: KernelArg = None,
    limit: Annotated[int, Field(ge=1, le=2000, description="Most metrics to list")] = 40,
    instances: Annotated[bool, Field(description="List values by opcode, address, time")] = False,
    offset: Annotated[int, Field(ge=0, description="Instances to skip")] = 0,
) -> MetricList:
    """Look up a report's metrics, or a chip's metric names. Call it for a figure that `diagnose`
    lacks, or to learn why a metric is missing or n/a.
    """
    instances = instances or offset > 0
    if report is None:
        if chip is None:
            raise NcuMcpError("There is nothing to search.", "Give `report`, `chip` or both.")
        if instances:
            raise NcuMcpError("Only a report holds a metric's instances.", "Give `report` too.")
        rows, missing = _on_chip(pattern, chip.lower())
        return MetricList(
            report_id=None,
            launch=None,
            kernel=None,
            chip=chip.lower(),
            match_count=len(rows),
            metrics=rows[:limit],
            missing=missing,
        )
    opened = session.reports.open(report)
    found = opened.reader.launch(select_launch(opened.reader.report, kernel, launch).launch.index)
    rows = _in_launch(pattern, found, opened.reader)
    if instances:
        rows.sort(key=lambda row: _instances_first(row, pattern))
    is_empty = all(row.value is None and not row.instance_count for row in rows)
    unanswered = is_empty and _FULL_NAME.fullmatch(pattern)
    result = MetricList(
        report_id=opened.id,
        launch=found.info.index,
        kernel=found.info.kernel,
        chip=chip or chip_of(found),
        match_count=len(rows),
        metrics=rows[:limit],
        missing=_why_missing(pattern, found, chip) if unanswered else None,
        cut_short=cut_short(opened.reader.report),
    )
    if not instances:
        return result
    return _with_instances(result, opened.reader, found.info.index, pattern, offset)


def _in_launch(pattern: str, launch: Launch, reader: Reader) -> list[MetricRow]:
    labels = {name: entry[1] for name in launch.metrics if (entry := label_of(name))}
    by_label = set(matching(pattern, labels.values()))
    as_name = re.sub(r"(?<=\w) (?=\w)", "_", pattern)  # "bank conflict"
    names = {*matching(as_name, launch.metrics), *(n for n in labels if labels[n] in by_label)}
    # The exact name first, then what `ncu` itself shows, then measured before empty.
    order = sorted(
        names, key=lambda n: (n != pattern, n not in labels, launch.metrics[n].value is None, n)
    )
    counts = reader.instance_counts(launch.info.index, order)
    return [
        MetricRow(
            metric=metric.name,
            value=metric.value,
            unit=metric.unit,
            label=labels.get(metric.name),
            instance_count=counts.get(metric.name, 0),
        )
        for metric in map(launch.metrics.__getitem__, order)
    ]


def _instances_first(row: MetricRow, pattern: str) -> tuple[bool, int, float]:
    """A lone instance mostly repeats the total, so longer lists come before it."""
    return row.metric != pattern, -min(row.instance_count, 2), -_size(row.value)


def _with_instances(
    result: MetricList, reader: Reader, index: int, pattern: str, offset: int
) -> MetricList:
    """The metrics share one page."""
    names = named_or_all(pattern, [row.metric for row in result.metrics])
    found = reader.instances(index, names[:_INSTANCES_PER_PAGE])
    if not found:
        why = why_no_instances(pattern, reader.report.format)
        return result.model_copy(update={"why_no_instances": why})
    end = offset + _INSTANCES_PER_PAGE // len(found)

    def with_page(row: MetricRow) -> MetricRow:
        keyed_by, rows = label_instances(reader, index, row.metric, found[row.metric])
        if keyed_by in RANKED:
            rows.sort(key=lambda one: (one.value == 0, -_size(one.value)))
        return row.model_copy(update={"keyed_by": keyed_by, "instances": rows[offset:end]})

    fields = {
        "metrics": [with_page(row) if row.metric in found else row for row in result.metrics],
        "offset": offset,
        "next_offset": end if end < max(map(len, found.values())) else None,
    }
    return result.model_copy(update=fields)


def _size(value: float | str | None) -> float:
    return abs(value) if isinstance(value, int | float) else 0


def _on_chip(pattern: str, chip: str) -> tuple[list[MetricRow], Missing | None]:
    known = chip_metrics(chip)
    is_name = bool(_FULL_NAME.fullmatch(pattern))
    if is_name and base_name(pattern) != pattern:
        valid = base_name(pattern) in known and has_metric(chip, pattern)
        descriptions = {pattern: known[base_name(pattern)]} if valid else {}
    else:
        names = matching(pattern, known)
        described = () if names else set(matching(pattern, known.values()))
        descriptions = {n: known[n] for n in names or (n for n in known if known[n] in described)}
    rows = [
        MetricRow(metric=name, value=None, unit="", label=text)
        for name, text in descriptions.items()
    ]
    if rows or not (is_name and is_hardware_metric(pattern)):
        return rows, None
    return rows, explain_absence(pattern, (), _facts(pattern, chip, known))


def _why_missing(name: str, launch: Launch, asked_chip: str | None) -> Missing:
    chip, facts = asked_chip or chip_of(launch), None
    if chip and is_hardware_metric(name):
        try:
            facts = _facts(name, chip.lower(), chip_metrics(chip))
        except NcuMcpError:  # no `ncu` here, or none that knows this chip
            if asked_chip:
                raise
    return explain_absence(name, launch.metrics, facts)


def _facts(name: str, chip: str, known: Mapping[str, str]) -> ChipFacts:
    base = base_name(name)
    if base in known:
        return ChipFacts(chip, known, name == base or has_metric(chip, name), None)
    for other in _CHIP_FAMILIES:
        with suppress(NcuMcpError):  # an older `ncu` lacks the newer chips
            if other != chip and base in chip_metrics(other):
                return ChipFacts(chip, known, False, other)
    return ChipFacts(chip, known, False, None)
