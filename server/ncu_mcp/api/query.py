"""Look up metrics in a report, or on a chip."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from ncu_mcp.analysis.metric_names import (
    ChipFacts,
    base_name,
    chip_of,
    explain_absence,
    is_hardware_metric,
)
from ncu_mcp.analysis.selection import select_launch
from ncu_mcp.api.arguments import KernelArg, LaunchArg
from ncu_mcp.capture.chips import chip_metrics, has_metric
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.model import Launch
from ncu_mcp.patterns import matching
from ncu_mcp.readers.labels import label_of
from ncu_mcp.results.query import MetricList, MetricRow, Missing
from ncu_mcp.session import Session

# Between them these have nearly every counter, so a name that none has is a misspelling.
_CHIP_FAMILIES = ("gb100", "gh100", "gb202", "ga100")
_FULL_NAME = re.compile(r"[a-z0-9]+_\w+(?:\.\w+)*")


def query_metrics(
    session: Session,
    pattern: Annotated[
        str, Field(min_length=1, description="Part of a name or label, a glob or a regex")
    ],
    report: Annotated[str | None, Field(description="Report path or id")] = None,
    launch: LaunchArg = None,
    chip: Annotated[str | None, Field(description="Such as gh100; default: the report's")] = None,
    kernel: KernelArg = None,
    limit: Annotated[int, Field(ge=1, le=2000, description="Most metrics to return")] = 40,
) -> MetricList:
    """Look up metric values in a report, or metric names on a chip. Call it for a figure that
    `diagnose` didn't give, or to learn whether a missing or n/a metric is misspelt, renamed,
    unsupported or not collected.
    """
    if report is None:
        if chip is None:
            raise NcuMcpError("There is nothing to search.", "Give `report`, `chip` or both.")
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
    rows = _in_launch(pattern, found)
    unanswered = all(row.value is None for row in rows) and _FULL_NAME.fullmatch(pattern)
    return MetricList(
        report_id=opened.id,
        launch=found.info.index,
        kernel=found.info.kernel,
        chip=chip or chip_of(found),
        match_count=len(rows),
        metrics=rows[:limit],
        missing=_why_missing(pattern, found, chip) if unanswered else None,
    )


def _in_launch(pattern: str, launch: Launch) -> list[MetricRow]:
    labels = {name: entry[1] for name in launch.metrics if (entry := label_of(name))}
    by_label = set(matching(pattern, labels.values()))
    as_name = re.sub(r"(?<=\w) (?=\w)", "_", pattern)  # "bank conflict"
    names = {*matching(as_name, launch.metrics), *(n for n in labels if labels[n] in by_label)}
    # The exact name first, then what `ncu` itself shows, then measured before empty.
    order = sorted(
        names, key=lambda n: (n != pattern, n not in labels, launch.metrics[n].value is None, n)
    )
    return [
        MetricRow(
            metric=metric.name, value=metric.value, unit=metric.unit, label=labels.get(metric.name)
        )
        for metric in map(launch.metrics.__getitem__, order)
    ]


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
