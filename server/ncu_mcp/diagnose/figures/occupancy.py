"""Which resource limits occupancy, and what reaches the next step."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.gpu.residency import (
    MAX_THREADS,
    Block,
    Sm,
    binding_limits,
    most_registers,
    read_block,
    read_sm,
    reported_limits,
)
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import Occupancy
from ncu_mcp.results.phrases import listed

# What the user can change about a block.
Freedom = Literal["any", "powers of two", "shared memory"]

_BLOCK_SIZES = range(m.WARP_SIZE, MAX_THREADS + 1, m.WARP_SIZE)
_USUAL_SIZES = (128, 256, 512)
# A kernel that keeps less than this share of its registers is sure to spill. With a free choice
# of block size, no step needs a deeper cut than 255 to 168.
_LEAST_REGISTERS_KEPT = 0.6
_PRINTED_ERROR = 0.01  # of a percentage on a text page


class Step(Struct, frozen=True):
    """A change that fits more warps on an SM."""

    block: Block
    warps: int  # resident after the change, which includes the carve-out if `text` names one
    text: str
    # Shared arrays often grow with the block, and then fewer warps would fit.
    needs_same_shared: bool = False

    @property
    def condition(self) -> str:
        return ", if the shared memory per block doesn't have to grow" * self.needs_same_shared


def describe_occupancy(launch: Launch, freedom: Freedom | None = "any") -> Occupancy | None:
    """With no `freedom`, it names no step."""
    theoretical = launch.read(m.THEORETICAL_OCCUPANCY)
    next_pct = step = None
    if modelled := _read_model(launch):
        sm, block = modelled
        percent, limits = _percent(sm, block), sm.limits_in_use(block)
        if step := _find_step(sm, block, freedom) if freedom else None:
            next_pct = round(100 * step.warps / sm.max_warps, 1)
    else:
        percent, limits = 0.0, reported_limits(launch)
    percent = theoretical.value if theoretical else percent
    if not (percent > 0 and limits and min(limits.values())):
        return None
    binding = binding_limits(limits)
    cited = (
        (m.THEORETICAL_OCCUPANCY, *(m.BLOCK_LIMITS[name] for name in binding))
        if theoretical
        else (m.BLOCK_SIZE, m.REGISTERS, m.SHARED_STATIC, m.SHARED_DYNAMIC)
    )
    return Occupancy(
        achieved_pct=launch.value(m.ACHIEVED_OCCUPANCY),
        theoretical_pct=percent,
        limited_by=binding if percent < 100 else [],
        next_pct=next_pct,
        next_step=step.text + step.condition if step else None,
        evidence=[Evidence.of(reading) for reading in map(launch.read, cited) if reading],
    )


def next_step(launch: Launch, freedom: Freedom = "any") -> Step | None:
    """The easiest change that raises occupancy. None if it is full, or the report can't tell."""
    modelled = _read_model(launch)
    return _find_step(*modelled, freedom) if modelled else None


def resize_step(launch: Launch, freedom: Freedom = "any") -> Step | None:
    """The block size that fits most warps, if that is more than now."""
    if not (modelled := _read_model(launch)):
        return None
    sm, block = modelled
    step = _step(sm, block, sm, _resized(sm, block, _sizes(freedom)))
    return step if step.warps > sm.resident_warps(block) else None


def _read_model(launch: Launch) -> tuple[Sm, Block] | None:
    """A model that can't reproduce the report's occupancy isn't trusted to predict another."""
    sm, block = read_sm(launch), read_block(launch)
    if not (sm and block and sm.resident_blocks(block)):
        return None
    reported = launch.value(m.THEORETICAL_OCCUPANCY)
    if reported is not None and abs(reported - _percent(sm, block)) > _PRINTED_ERROR:
        return None
    return sm, block


def _percent(sm: Sm, block: Block) -> float:
    return 100 * sm.resident_warps(block) / sm.max_warps


def _sizes(freedom: Freedom) -> list[int]:
    is_free = freedom == "any"
    return [
        n for n in _BLOCK_SIZES if is_free or (freedom == "powers of two" and n.bit_count() == 1)
    ]


def _find_step(sm: Sm, block: Block, freedom: Freedom) -> Step | None:
    widest, now, sizes = replace(sm, carveout=None), sm.resident_warps(block), _sizes(freedom)
    # From easiest to hardest: `max` keeps the first of equals.
    options = [
        (sm, _resized(sm, block, sizes)),
        (widest, block),
        (widest, _resized(widest, block, sizes)),
    ]
    trimmed = _trimmed(widest, block, now)
    if trimmed and (freedom != "shared memory" or trimmed.registers == block.registers):
        options.append((widest, trimmed))
    best = max((_step(sm, block, *option) for option in options), key=lambda step: step.warps)
    if best.warps > now:
        return best
    # What is left takes both a cut and another block size.
    cuts = (_trimmed(widest, replace(block, threads=size), now) for size in sizes)
    least = min(filter(None, cuts), key=lambda cut: _share_cut(block, cut), default=None)
    if least is None:
        return None
    return _step(sm, block, widest, _resized(widest, replace(least, threads=block.threads), sizes))


def _resized(sm: Sm, block: Block, sizes: list[int]) -> Block:
    """The block size that fits most warps; of equals, the present one, then a usual, near one."""

    def merit(threads: int) -> tuple[int, bool, bool, bool, float]:
        return (
            sm.resident_warps(replace(block, threads=threads)),
            threads == block.threads,
            threads in _USUAL_SIZES,
            threads.bit_count() == 1,
            -abs(math.log(threads / block.threads)),
        )

    return replace(block, threads=max((block.threads, *sizes), key=merit))


def _trimmed(sm: Sm, block: Block, warps: int) -> Block | None:
    """The block with the least cut to registers and shared memory that fits more than `warps`."""
    blocks = warps // block.warps + 1
    registers = min(block.registers, most_registers(blocks * block.warps))
    shared = min(block.shared_bytes, sm.most_shared_bytes(blocks))
    if registers < _LEAST_REGISTERS_KEPT * block.registers or shared < 0:
        return None
    trimmed = Block(block.threads, registers, shared)
    return trimmed if sm.resident_blocks(trimmed) >= blocks else None


def _share_cut(old: Block, new: Block) -> float:
    shared = 1 - new.shared_bytes / old.shared_bytes if old.shared_bytes else 0
    return shared + 1 - new.registers / old.registers


def _step(old_sm: Sm, old: Block, sm: Sm, block: Block) -> Step:
    blocks, changes = sm.resident_blocks(block), []
    if block.threads != old.threads:
        changes.append(f"blocks of {block.threads} threads")
    if block.registers != old.registers:
        changes.append(f"at most {block.registers} registers per thread")
    if block.shared_bytes != old.shared_bytes:
        changes.append(f"at most {block.shared_bytes:,} bytes of shared memory per block")
    if old_sm.resident_blocks(block) < blocks:
        needed = blocks * sm.allocated_bytes(block)
        changes.append(f"a shared-memory carve-out of at least {needed:,} bytes")
    grown = replace(block, shared_bytes=block.shared_bytes * block.threads // old.threads)
    text = listed(changes) if changes else ""
    return Step(block, blocks * block.warps, text, sm.resident_blocks(grown) < blocks)
