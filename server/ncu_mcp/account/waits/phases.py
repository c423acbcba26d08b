"""Turn shares of the samples into shares of the kernel's time, although warps have different jobs.

Each scheduler is sampled at a fixed rate. So code that all warps run at once has its true share,
and the rest of the time passes as it does for the warps that do the maths.
"""

from collections.abc import Iterable
from itertools import islice

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.structure.regions import Layout, Region
from ncu_mcp.sass.flow import Flow


def find_bystanders(layout: Layout) -> set[Entry]:
    """Where warps spend time by design: in a producer, or waiting for the maths to finish."""

    def is_bystander(entry: Entry, region: Region) -> bool:
        if region in ("producer", "loop") or (region == "prologue" and entry not in layout.nest):
            return region == "producer"
        if entry.role == "waiting":
            return entry not in layout.own
        # A warp whose one elected thread does the maths is sampled at its other threads' barrier.
        is_barrier = entry.kind == "barrier" or entry.operation.opcode == "WARPSYNC"
        return is_barrier and (entry not in layout.own or layout.has_one_maths_warp)

    return {entry for entry, region in layout.regions.items() if is_bystander(entry, region)}


def time_by_entry(
    layout: Layout, stalled: Iterable[tuple[Entry, float]], bystanders: set[Entry]
) -> dict[Entry, float]:
    """The shares add up to 1. What runs beside the maths has none."""
    beside = bystanders.union(layout.within("helper"))
    shares = {entry: share for entry, share in stalled if share and entry not in beside}
    pacing = layout.own if layout.has_one_maths_warp else layout.nest
    paced = sum(share for entry, share in shares.items() if entry in pacing)
    if not paced:
        return shares
    scale = (1 - sum(shares.values()) + paced) / paced
    return {entry: share * (scale if entry in pacing else 1) for entry, share in shares.items()}


def phase_of(layout: Layout, entry: Entry) -> Region:
    """Between two tiles, a `tcgen05` warp waits for other warps to finish their epilogue."""
    region = layout.regions[entry]
    is_between_tiles = region == "prologue" and entry in layout.nest and entry.role == "waiting"
    return "epilogue" if is_between_tiles and layout.has_one_maths_warp else region


def awaits_maths(flow: Flow, wait: Entry) -> bool:
    """Whether the warp goes on to refill a buffer or to read results, and not to use a tile."""

    def is_next_step(position: int) -> bool:
        return flow.operations[position].kind in ("tensor instruction", "shared load") or frees(
            position
        )

    def frees(position: int) -> bool:
        return flow.operations[position].is_async_load or flow.operations[position].opcode == "LDTM"

    steps = filter(is_next_step, flow.after(wait.position or 0, is_next_step))
    return any(map(frees, islice(steps, 1)))
