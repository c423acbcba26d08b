"""Join the traces that a job's ranks each wrote."""

from collections.abc import Sequence

import numpy as np

from ncu_mcp.report.model import NvtxRange
from ncu_mcp.report.trace import Trace, Variant


def join_ranks(traces: Sequence[Trace], starts_ns: Sequence[int]) -> Trace:
    """Each rank is taken to have GPUs of its own, since they may be on different machines."""
    variants: dict[Variant, int] = {}
    range_sets: dict[tuple[NvtxRange, ...], int] = {}
    launches, copies = [], []
    used = {"process": 0, "gpu": 0, "stream": 0}
    for trace, start_ns in zip(traces, starts_ns, strict=True):
        own, moved = trace.launches.copy(), trace.copies.copy()
        numbers = [variants.setdefault(its, len(variants)) for its in trace.variants]
        own["variant"] = np.array(numbers)[own["variant"]]
        numbers = [range_sets.setdefault(its, len(range_sets)) for its in trace.range_sets]
        own["ranges"] = np.array(numbers)[own["ranges"]]
        shifts = used | dict.fromkeys(("start", "end"), start_ns - min(starts_ns))
        for records in (own, moved):
            for name in shifts.keys() & set(records.dtype.names or ()):
                records[name] += shifts[name]
        used = {
            "process": int(own["process"].max()) + 1,
            "gpu": used["gpu"] + len(trace.gpus),
            "stream": int(max(own["stream"].max(), moved["stream"].max(initial=0))) + 1,
        }
        launches.append(own)
        copies.append(moved)
    joined = np.concatenate(launches)
    return Trace(
        launches=joined[np.argsort(joined["start"], kind="stable")],
        copies=np.concatenate(copies),
        variants=tuple(variants),
        range_sets=tuple(range_sets),
        gpus=tuple(gpu for trace in traces for gpu in trace.gpus),
        calls=traces[0].calls,
        program=traces[0].program,
        duration_ns=max(trace.duration_ns or 0 for trace in traces),
        is_in_children=any(trace.is_in_children for trace in traces),
        lost_records=any(trace.lost_records for trace in traces),
    )
