"""Say what each instance of a metric belongs to, for `query_metrics` and `instance_table`."""

import re
from collections.abc import Sequence

from ncu_mcp.report.model import Instance, KernelCode
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.results.query import InstanceRow, KeyedBy
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.sass.flow import Flow

# A report doesn't say what its correlation ids stand for. NVIDIA's metric reference does.
_KEYED_BY: dict[KeyedBy, str] = {
    "time_ns": r"(?:pm|warp)sampling:|.*Triage|profiler__(?:pmsampler_ctxsw|timestamp)_",
    "pass_group": r"profiler__pm(?:sampler|warpsampling)_",
    "category": r"sass__\w+_per_opcode_category",
    "pipeline": r"sass__\w+_per_opcode_pipeline",
    "opcode": r"sass__\w+_per_opcode",
    "block_size": r"\w+_occupancy_per_block_size",
    "cluster_size": r"\w+_occupancy_per_cluster_size",
    "registers": r"\w+_occupancy_per_register_count",
    "barriers": r"\w+_occupancy_per_barrier_count",
    "shared_bytes": r"\w+_occupancy_per_shared_mem_size",
    # With a suffix such as `.sum`, it is a hardware counter, whose ids number the chip's units.
    "address": r"(?!.*\.)(?:(?:thread_)?inst_executed|memory_"
    r"|derived__(?:memory|(?:derivative_)?avg_thread)_"
    r"|smsp__(?:pcsamp|branch_targets|(?:sass_)?inst_executed)_)",
}


def named_or_all(pattern: str, matches: Sequence[str]) -> Sequence[str]:
    """A full name means that metric alone: `inst_executed` is also part of a hundred others."""
    return [pattern] if pattern in matches else matches


def label_instances(
    reader: Reader, index: int, name: str, instances: Sequence[Instance]
) -> tuple[KeyedBy, list[InstanceRow]]:
    """The rows keep the report's order."""
    ids = [instance.correlation_id for instance in instances]
    if all(found is None for found in ids):
        return "position", [_row(one, position) for position, one in enumerate(instances)]
    kinds = [kind for kind, start in _KEYED_BY.items() if re.match(start, name)]
    keyed_by: KeyedBy = kinds[0] if kinds else "id"
    if keyed_by == "time_ns":
        # A sample whose timestamp was lost has 0 for it.
        times = [time if isinstance(time, int) else 0 for time in ids]
        first = min(filter(None, times), default=0)
        keys = [time - first if time else None for time in times]
        return keyed_by, list(map(_row, instances, keys))
    if keyed_by == "address" and (listing := reader.code(index)).instructions:
        return "offset", _in_code(instances, listing)
    return keyed_by, list(map(_row, instances, ids))


def why_no_instances(pattern: str, format: str) -> str:
    if format == "ncu-rep":
        return (
            f"This launch has no instances for {code(pattern, 160)}. Most metrics have only a "
            "total. Those with instances come from the sections SourceCounters (`inst_executed`, "
            "`smsp__pcsamp_*`), InstructionStats (`*_per_opcode`), Occupancy "
            "(`launch__occupancy_per_*`) and PmSampling."
        )
    return (
        f"This file doesn't list the instances of {code(pattern, 160)}. If there are any, they are "
        "in the `.ncu-rep`, and in the output of "
        "`ncu --import REPORT --page raw --csv --print-metric-instances details`."
    )


def _in_code(instances: Sequence[Instance], listing: KernelCode) -> list[InstanceRow]:
    flow = Flow(listing)
    positions = {instruction.pc: i for i, instruction in enumerate(listing.instructions)}
    rows = []
    for instance in instances:
        pc = instance.correlation_id
        position = positions.get(pc) if isinstance(pc, int) else None
        if position is None:
            rows.append(_row(instance, None))
            continue
        frame = next(iter(listing.instructions[position].frames), None)
        rows.append(
            InstanceRow(
                key=flow.offset(position),
                value=instance.value,
                correlation_id=pc,
                sass=flow.relative_sass(position),
                file=frame.file if frame else None,
                line=frame.line if frame else None,
            )
        )
    return rows


def _row(instance: Instance, key: int | str | None) -> InstanceRow:
    return InstanceRow(key=key, value=instance.value, correlation_id=instance.correlation_id)
