"""Turn the native reader's actions into the model. These functions run in the worker."""

import math
from collections.abc import Sequence
from typing import Any

from ncu_mcp.model import Dim3, Launch, LaunchInfo, Metric, NcuAdvice, NvtxRange, Timeline

Action = Any  # `ncu_report.IAction`; only the worker imports that module

_WHOLE_KERNEL_SPEEDUP = 2
_DEFAULT_DOMAIN = "<default domain>"


def launch_info(action: Action, index: int) -> LaunchInfo:
    duration = _value(action.metric_by_name("gpu__time_duration.sum"))
    gpu = _value(action.metric_by_name("device__attribute_display_name"))
    return LaunchInfo(
        index=index,
        kernel=action.name(),
        signature=action.name(action.NameBase_DEMANGLED),
        mangled=action.name(action.NameBase_MANGLED),
        gpu=gpu if isinstance(gpu, str) else None,
        grid=_dimensions(action, "grid"),
        block=_dimensions(action, "block"),
        duration_ns=duration if isinstance(duration, int | float) else None,
        nvtx=_nvtx(action),
    )


def launch(action: Action, index: int) -> Launch:
    metrics = {}
    # Merged reports list a metric named '', whose lookup raises.
    for name in filter(None, action.metric_names()):
        metric = action.metric_by_name(name)
        metrics[name] = Metric(name, _value(metric), metric.unit())
    opcodes = instances(action.metric_by_name("sass__inst_executed_per_opcode"))
    return Launch(launch_info(action, index), metrics, dict(opcodes), _advice(action))


def timelines(action: Action, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
    found = []
    for name in names:
        metric = action.metric_by_name(name)
        if samples := instances(metric):
            times, values = zip(*samples, strict=True)
            found.append(Timeline(name, metric.unit(), times, values))
    return tuple(found)


def instances(metric: Any) -> list[tuple[Any, Any]]:
    """Pair each instance with its key: an address, an opcode or a timestamp."""
    if metric is None or not metric.num_instances() or not metric.has_correlation_ids():
        return []
    keys = metric.correlation_ids()
    return [(keys.value(i), metric.value(i)) for i in range(metric.num_instances())]


def _value(metric: Any) -> int | float | str | None:
    value: int | float | str | None = None if metric is None else metric.value()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _dimensions(action: Action, kind: str) -> Dim3 | None:
    x, y, z = (_value(action.metric_by_name(f"launch__{kind}_dim_{axis}")) for axis in "xyz")
    if isinstance(x, int | float) and isinstance(y, int | float) and isinstance(z, int | float):
        return int(x), int(y), int(z)
    return None


def _nvtx(action: Action) -> tuple[NvtxRange, ...]:
    state = action.nvtx_state()
    ranges: list[NvtxRange] = []
    for domain_id in state.domains() if state is not None else ():
        domain = state.domain_by_id(domain_id)
        name = "" if domain.name() == _DEFAULT_DOMAIN else domain.name()
        ranges += [NvtxRange(text, "start_end", name) for text in domain.start_end_ranges()]
        ranges += [NvtxRange(text, "push_pop", name) for text in domain.push_pop_ranges()]
    return tuple(ranges)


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
