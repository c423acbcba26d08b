"""Every launch and copy of a run, in columns, since there can be millions."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ncu_mcp.report.model import Activity, Dim3, NvtxRange

# Times are in nanoseconds. Processes, GPUs and streams are numbered from 0 within a trace.
COPY = np.dtype([("start", "i8"), ("end", "i8"), ("gpu", "i4"), ("stream", "i4")])
LAUNCH = np.dtype(
    [
        *COPY.descr,
        ("process", "i4"),
        ("variant", "i4"),
        ("ranges", "i4"),
        ("node", "i4"),  # of a CUDA graph; 0 outside one
    ]
)
Records = NDArray[np.void]
OPERATORS = "PyTorch"  # the domain that we give to the ranges around its operators


class Variant(NamedTuple):
    """One build of a kernel with one shape, which is what `ncu` counts launches of."""

    kernel: str
    signature: str
    mangled: str | None = None
    grid: Dim3 | None = None
    block: Dim3 | None = None
    registers: int = 0
    shared_bytes: int = 0
    is_graph: bool = False


class Trace(Struct, frozen=True, kw_only=True, eq=False):
    launches: Records  # of LAUNCH, by their starts
    copies: Records  # of COPY, with fills
    variants: tuple[Variant, ...]
    range_sets: tuple[tuple[NvtxRange, ...], ...]  # outermost first; set 0 is empty
    gpus: tuple[str | None, ...]
    calls: tuple[Activity, ...] = ()  # the host's calls of over a millisecond, by function
    program: tuple[str, ...] = ()  # redacted, and only ever shown
    duration_ns: int | None = None  # of the tracing
    is_in_children: bool = False  # of the process that was started
    is_cut: bool = False  # the program went on after the trace
    is_windowed: bool = False  # only between cudaProfilerStart and cudaProfilerStop
    lost_records: bool = False  # nsys warned of that, or some have no times


def is_operator(nvtx: NvtxRange) -> bool:
    """Whether PyTorch made this range for one of its operators, which slows the host."""
    return nvtx.domain == OPERATORS
