"""Read the native reader's actions. These functions run in the worker.

They return plain rows, which cross the pipe several times faster than the model's objects, and
spare the worker its import.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ncu_mcp.report.readers import opcodes

Action = Any  # `ncu_report.IAction`; only the worker imports that module

Advice = tuple[str, float, bool]  # the fields of `NcuAdvice`
Samples = tuple[str, str, tuple[int, ...], tuple[float, ...]]  # those of `Timeline`

_WHOLE_KERNEL_SPEEDUP = 2


class Counters(NamedTuple):
    name: str | None
    metrics: list[tuple[str, int | float | str | None, str]]
    opcodes: dict[str, int]
    advice: list[Advice]


def counters(action: Action, index: int) -> Counters:
    metrics = []
    # Merged reports list a metric named '', whose lookup raises.
    for name in filter(None, action.metric_names()):
        metric = action.metric_by_name(name)
        metrics.append((name, _value(metric), plain_text(metric.unit() or "")))
    detailed, plain = map(action.metric_by_name, (opcodes.WITH_MODIFIERS, opcodes.PLAIN))
    mix = opcodes.opcode_mix(dict(instances(detailed) or instances(plain)))
    return Counters(action.name(), metrics, mix, _advice(action))


def source_files(action: Action, index: int) -> dict[str, str]:
    return {
        plain_text(path): plain_text(text) for path, text in action.source_files().items() if text
    }


def source_lines(action: Action, index: int, pcs: Sequence[int]) -> dict[int, tuple[str, int]]:
    places = zip(pcs, map(action.source_info, pcs), strict=True)
    return {pc: (plain_text(its.file_name()), its.line()) for pc, its in places if its}


def sass(action: Action, index: int, pcs: Sequence[int]) -> dict[int, str]:
    """NVIDIA's reader has a disassembler of its own, for older GPUs too."""
    texts = {pc: " ".join(action.sass_by_pc(pc).split()) for pc in pcs}
    return {pc: text for pc, text in texts.items() if text not in opcodes.NO_SASS}


def timelines(action: Action, index: int, names: Sequence[str]) -> list[Samples]:
    found = []
    for name in filter(None, names):
        metric = action.metric_by_name(name)
        samples = [
            (time, value)
            for time, value in instances(metric)
            if isinstance(time, int) and isinstance(value, int | float) and math.isfinite(value)
            if time  # some drivers leave a pass's first sample without a timestamp
        ]
        if samples:
            times, values = zip(*samples, strict=True)
            found.append((name, metric.unit(), times, values))
    return found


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


def _advice(action: Action) -> list[Advice]:
    return [
        (result["rule_identifier"], estimate["speedup"], estimate["type"] == _WHOLE_KERNEL_SPEEDUP)
        for result in action.rule_results_as_dicts()
        if (estimate := result.get("speedup_estimation"))
    ]
