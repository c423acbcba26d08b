"""What a step's time goes to, and so whether kernels are the problem."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from ncu_mcp.program.kernels import UNEVEN
from ncu_mcp.program.overlap import cover
from ncu_mcp.program.steps import Phase
from ncu_mcp.program.table import Floats, Table

if TYPE_CHECKING:  # a launch is chosen before pydantic is imported
    from ncu_mcp.results.program import Bound

# A launch from Python takes up to this long. In a longer gap the host has other work.
_LAUNCH_GAP_NS = 50_000
# An empty kernel takes about half of this, so these can only be merged, not made faster.
_TINY_NS = 4_000
_CLEARLY_BUSY = 0.7


class Pace(Struct, frozen=True):
    """Of the steps on one GPU, or of its whole run if there are none. Shares add up to 1."""

    bound: "Bound | None"  # None where PyTorch's operator ranges may be what keeps the GPU idle
    span_ns: float  # of the mean step
    typical_busy: float
    kernels: float  # less what copies hide, if they take longer
    copies: float
    launch_gaps: float
    host_gaps: float
    waiting_launch: int | None  # the position of one that comes after the most of the host's gaps
    waiting_share: float


def find_pace(table: Table, phase: Phase | None) -> Pace:
    gpu = phase.gpu if phase else np.bincount(table.gpu, table.time).argmax()
    launches, copies = table.gpu == gpu, table.copies["gpu"] == gpu
    kernels, working = cover(table, launches), cover(table, launches, copies)
    if phase:
        start, end = phase.start[phase.usual], phase.end[phase.usual]
    else:
        start, end = working.start[:1], np.maximum(working.end[-1:], working.start[:1] + 1)
    walls = end - start
    bridged = cover(table, launches, copies, _LAUNCH_GAP_NS)
    tiny = cover(table, launches & (table.duration < _TINY_NS))
    copying = cover(table, np.zeros_like(launches), copies)
    busy, active, issuing, in_tiny, in_copies = (
        float(its.within(start, end).sum() / walls.sum())
        for its in (kernels, working, bridged, tiny, copying)
    )
    if in_copies > busy:  # then it is the kernels that are hidden where the two overlap
        busy = active - in_copies
    step_ns = phase.step_ns if phase else walls[0]
    is_typical = (walls <= UNEVEN * step_ns) & (walls * UNEVEN >= step_ns)
    is_inside = launches & (table.start > start[0]) & (table.start <= end[-1])
    if phase:  # the gap before an anchor belongs to the step that it ends
        is_inside &= Phase(start, end, walls, 0, 0).holds(table.start - 1)
    waiting, waited = _longest_wait(table, bridged.idle_before(table.start) * is_inside)
    bound = _bound(busy, min(in_tiny, busy), active - busy, issuing - active, 1 - issuing)
    return Pace(
        bound=None if table.has_operator_ranges and bound in ("host", "launches") else bound,
        span_ns=float(walls.mean()),
        typical_busy=float(kernels.within(start, end)[is_typical].sum() / walls[is_typical].sum()),
        kernels=busy,
        copies=active - busy,
        launch_gaps=issuing - active,
        host_gaps=1 - issuing,
        waiting_launch=waiting,
        waiting_share=min(waited / walls.sum(), 1 - issuing),
    )


def _bound(busy: float, tiny: float, copies: float, launch_gaps: float, host: float) -> "Bound":
    launching = launch_gaps + tiny
    if busy >= _CLEARLY_BUSY or busy - tiny >= max(copies, launching + host):
        return "kernels"
    if copies >= launching + host:
        return "copies"
    return "launches" if launching > host else "host"


def _longest_wait(table: Table, gaps: Floats) -> tuple[int | None, float]:
    waits = table.by_kernel(gaps)
    kernel = waits.argmax()
    position = int(np.argmax(gaps * (table.kernel == kernel)))
    return position if waits[kernel] else None, float(waits[kernel])
