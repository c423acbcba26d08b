"""Read the native reader's actions. These functions run in the worker."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ncu_mcp.report.model import NcuAdvice, Timeline
from ncu_mcp.report.readers import opcodes

Action = Any  # `ncu_report.IAction`; only the worker imports that module

_WHOLE_KERNEL_SPEEDUP = 2


class Counters(NamedTuple):
    """Plain rows cross the pipe several times faster than `Metric` objects."""

    name: str | None
    metrics: list[tuple[str, int | float | str | None, str]]
    opcodes: dict[str, int]
    advice: tuple[NcuAdvice, ...]


def counters(action: Action, index: int) -> Counters:
    metrics = []
    # Merged reports list a metric named '', whose lookup raises.
    for name in filter(None, action.metric_names()):
        metric = action.metric_by_name(name)
        metrics.append((name, _value(metric), plain_text(metric.unit() or "")))
    detailed, plain = map(action.metric_by_name, (opcodes.WITH_MODIFIERS, opcodes.PLAIN))
    mix = opcodes.opcode_mix(dict(instances(detailed) or instances(plain)))
    return Counters(action.name(), metrics, mix, _advice(action))


def timelines(action: Action, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
    found = []
    for name in filter(None, names):
        metric = action.metric_by_name(name)
        samples = [
            (time, value)
            for time, value in instances(metric)
            if isinstance(time, int) and isinstance(value, int | float) and math.isfinite(value)
        ]
        if samples:
            times, values = zip(*samples, strict=True)
            found.append(Timeline(name, metric.unit(), times, values))
    return tuple(found)


def instance_counts(action: Action, index: int, names: Sequence[str]) -> dict[str, int]:
    metrics = ((name, action.metric_by_name(name)) for name in names)
    return {name: count for name, metric in metrics if (count := metric.num_instances())}


def instance_lists(
    action: Action, index: int, names: Sequence[str]
) -> dict[str, list[tuple[Any, Any]]]:
    """Unlike `instances`, this also takes those that have no keys."""
    found = {}
    for name, count in instance_counts(action, index, names).items():
        metric = action.metric_by_name(name)
        keys = metric.correlation_ids() if metric.has_correlation_ids() else None
        found[name] = [(keys and _read(keys, i), _value(metric, i)) for i in range(count)]
    return found


def instances(metric: Any) -> list[tuple[Any, Any]]:
    """Pair each instance with its key: an address, an opcode or a timestamp."""
    if metric is None or not metric.num_instances() or not metric.has_correlation_ids():
        return []
    keys = metric.correlation_ids()
    return [(_read(keys, i), _read(metric, i)) for i in range(metric.num_instances())]


def counts_by_address(metric: Any) -> Iterator[tuple[int, float]]:
    """Those that aren't zero. Most are, and each call into the native reader is slow."""
    if metric.num_instances() and metric.has_correlation_ids():
        keys = metric.correlation_ids()
        for i in filter(metric.as_double, range(metric.num_instances())):
            pc, value = _read(keys, i), _read(metric, i)
            if isinstance(pc, int) and isinstance(value, int | float):
                yield pc, value


def plain_text(native: str) -> str:
    """The native reader escapes bytes that are not UTF-8, which JSON and pandas can't hold."""
    return native.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def _value(metric: Any, *instance: int) -> int | float | str | None:
    value = _read(metric, *instance)
    return None if value == "" or (isinstance(value, float) and not math.isfinite(value)) else value


def _read(metric: Any, *instance: int) -> int | float | str | None:
    """Like `IMetric.value`, which spends most of its time building a table of these methods."""
    kind = metric.kind(*instance)
    value: int | float | str | None = None
    if kind in (metric.ValueKind_DOUBLE, metric.ValueKind_FLOAT):
        value = metric.as_double(*instance)
    elif kind in (metric.ValueKind_UINT64, metric.ValueKind_UINT32):
        value = metric.as_uint64(*instance)
    elif kind == metric.ValueKind_STRING:
        value = plain_text(metric.as_string(*instance) or "")
    return value


def _advice(action: Action) -> tuple[NcuAdvice, ...]:
    return tuple(
        NcuAdvice(
            result["rule_identifier"],
            estimate["speedup"],
            estimate["type"] == _WHOLE_KERNEL_SPEEDUP,
        )
        for result in action.rule_results_as_dicts()
        if (estimate := result.get("speedup_estimation"))
    )
