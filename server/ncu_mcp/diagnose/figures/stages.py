"""How a main loop fetches its tiles, and what one more pipeline stage would cost."""

import math
from collections import defaultdict
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.utilisation import blocks_per_sm
from ncu_mcp.gpu.residency import read_block, read_sm, warps_of
from ncu_mcp.report import metrics as m
from ncu_mcp.sass.operation import Operation

_KIB = 1024


class Stage(Struct, frozen=True):
    copies: list[Entry]
    way: Literal["registers", "cp.async", "TMA"]
    bytes: int | None = None  # that a block fetches in a round
    blocks: int | None = None  # on an SM
    blocks_after: int | None = None  # with one more stage
    is_shallow: bool = False  # shared memory holds one or two stages, which could be split
    has_room: bool = False  # for four times the shared memory, without costing a block

    @property
    def blocks_kept(self) -> float:
        return (
            self.blocks_after / self.blocks if self.blocks and self.blocks_after is not None else 1
        )

    @property
    def cost(self) -> str:
        if not (self.bytes and self.blocks):
            return "A stage takes more shared memory, so check that as many blocks still fit an SM."
        size = f"Another pipeline stage, of about {self.bytes / _KIB:.3g} KiB,"
        if not self.blocks_after:
            return f"{size} doesn't fit in shared memory unless the tiles shrink."
        if self.blocks_after < self.blocks:
            return (
                f"{size} would cut the blocks on an SM from {self.blocks} to {self.blocks_after}, "
                "which can lose more than it gains."
            )
        return f"{size} fits without costing a block."


def find_stage(account: Account) -> Stage | None:
    """None unless a loop stages global data in shared memory."""
    repeated = [entry for entry in account.reuse.staging if entry.loop]
    if not repeated:
        return None
    main = max(repeated, key=lambda entry: entry.bytes).operation
    way: Literal["registers", "cp.async", "TMA"]
    way = "TMA" if main.is_bulk_copy else "cp.async" if main.is_async_load else "registers"
    sm, block, rounds = read_sm(account.launch), read_block(account.launch), _rounds(account)
    is_sized = way != "TMA" or any(map(account.launch.read, (m.TMA_BYTES["load"], m.BYTES_FROM_L2)))
    if not (sm and block and rounds and is_sized and account.grade == "counted"):
        return Stage(repeated, way)
    # The last rounds switch their copies off, but a stage has room for all of them.
    fetched = sum(e.bulk_bytes or e.runs * m.WARP_SIZE * e.width for e in repeated)
    if (size := min(round(fetched / rounds), block.shared_bytes)) < _KIB:
        return None
    larger = replace(block, shared_bytes=block.shared_bytes + size)
    wanted = math.ceil(blocks_per_sm(account.launch) or sm.max_blocks)
    blocks = min(sm.resident_blocks(block), wanted)
    after = min(replace(sm, carveout=None).resident_blocks(larger), blocks)
    deep = replace(block, shared_bytes=4 * block.shared_bytes)
    has_room = replace(sm, carveout=None).resident_blocks(deep) >= blocks
    return Stage(repeated, way, size, blocks, after, block.shared_bytes < 3 * size, has_room)


def _rounds(account: Account) -> float:
    """Summed over the blocks. A round has at least one of each kind of wait that the loop uses."""
    layout = account.layout
    body = [entry for entry in layout.within("loop") if entry.loop and entry in layout.nest]
    # The tests in a polling loop repeat for as long as the wait lasts.
    polling = {e.loop for e in body} - {e.loop for e in body if e.role != "waiting"}
    signals: dict[str, list[Entry]] = defaultdict(list)
    for entry in body:
        if entry.loop not in polling and (signal := _signal(entry.operation)):
            signals[signal].append(entry)
    counts = [total_runs(entries) for entries in signals.values()]
    # One buffer needs a barrier after it is filled, and another after it is read.
    if signals.keys() == {"BAR"} and len(signals["BAR"]) % 2 == 0:
        counts = [counts[0] / 2]
    return min(counts, default=0) / _maths_warps(account)


def _signal(operation: Operation) -> str | None:
    if operation.polls_barrier:
        return "copies" if "TRYWAIT" in operation.modifiers else None
    is_one = operation.opcode in ("BAR", "UTCBAR") or "DEPBAR" in (
        operation.opcode,
        *operation.modifiers,
    )
    return operation.opcode if is_one else None


def _maths_warps(account: Account) -> float:
    """In each block."""
    launch, layout = account.launch, account.layout
    start = min((entry.position or 0 for entry in layout.nest), default=0)
    earlier = [e for e in layout.within("prologue") if not e.loop and (e.position or 0) < start]
    if layout.is_specialised and earlier and (blocks := launch.value(m.GRID_SIZE)):
        return earlier[-1].runs / blocks
    return warps_of(launch.value(m.BLOCK_SIZE) or m.WARP_SIZE)
