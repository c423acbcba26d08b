"""Which resource limits occupancy, and what reaches the next step."""

import math
from dataclasses import dataclass

from ncu_mcp import metrics as m
from ncu_mcp.model import Launch
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import Occupancy

# The same on every chip from Volta on: 64K registers in four banks, granted eight at a time.
_REGISTERS_PER_SCHEDULER, _SCHEDULERS, _REGISTER_STEP = 16_384, 4, 8
_LEAST_REGISTERS = 24
_SHARED_STEP = 256
_BLOCK_SIZES = (128, 256, 192, 384, 512, 96, 64, 768, 1024)  # the usual choices first


@dataclass(frozen=True, slots=True)
class _Shape:
    block_warps: int
    max_warps: int
    limits: dict[str, int]  # resident blocks that each resource allows

    @property
    def blocks(self) -> int:
        return min(self.limits.values())

    @property
    def binding(self) -> list[str]:
        return [resource for resource, blocks in self.limits.items() if blocks == self.blocks]


def describe_occupancy(launch: Launch) -> Occupancy | None:
    theoretical, threads = launch.read(m.THEORETICAL_OCCUPANCY), launch.value(m.BLOCK_SIZE)
    readings = {name: r for name, c in m.BLOCK_LIMITS.items() if (r := launch.read(c))}
    limits = {name: int(reading.value) for name, reading in readings.items()}
    if not (theoretical and theoretical.value > 0 and threads and limits and min(limits.values())):
        return None
    block_warps = math.ceil(threads / m.WARP_SIZE)
    resident = min(limits.values()) * block_warps
    max_warps = launch.value(m.device("max_warps_per_multiprocessor"))
    shape = _Shape(block_warps, round(max_warps or resident * 100 / theoretical.value), limits)
    full = resident >= shape.max_warps
    warps, step = (None, None) if full else _next_step(launch, shape)
    return Occupancy(
        achieved_pct=launch.value(m.ACHIEVED_OCCUPANCY),
        theoretical_pct=theoretical.value,
        limited_by=[] if full else shape.binding,
        next_pct=round(100 * warps / shape.max_warps, 1) if warps else None,
        next_step=step,
        evidence=[Evidence.of(r) for r in (theoretical, *(readings[n] for n in shape.binding))],
    )


def _next_step(launch: Launch, shape: _Shape) -> tuple[int | None, str | None]:
    if not set(shape.binding) <= {"registers", "shared memory"}:
        return _other_block_size(launch, shape)
    blocks = shape.blocks + 1
    steps = [
        _registers_for(blocks * shape.block_warps)
        if resource == "registers"
        else _shared_memory_for(launch, blocks)
        for resource in shape.binding
    ]
    if None in steps:
        return _other_block_size(launch, shape)
    return blocks * shape.block_warps, " and ".join(filter(None, steps))


def _registers_for(warps: int) -> str | None:
    per_thread = _REGISTERS_PER_SCHEDULER // math.ceil(warps / _SCHEDULERS) // m.WARP_SIZE
    granted = per_thread // _REGISTER_STEP * _REGISTER_STEP
    return f"at most {granted} registers per thread" if granted >= _LEAST_REGISTERS else None


def _shared_memory_for(launch: Launch, blocks: int) -> str | None:
    largest = launch.value(m.device("max_shared_memory_per_multiprocessor"))
    carveout = launch.value(m.SHARED_CARVEOUT)
    available = largest or carveout
    if not available:
        return None
    reserved = launch.value(m.SHARED_DRIVER) or 0
    allowed = int(available // blocks // _SHARED_STEP * _SHARED_STEP - reserved)
    used = (launch.value(m.SHARED_STATIC) or 0) + (launch.value(m.SHARED_DYNAMIC) or 0)
    if allowed >= used:
        return "a larger shared-memory carve-out"
    return f"at most {allowed:,} bytes of shared memory per block" if allowed > 0 else None


def _other_block_size(launch: Launch, shape: _Shape) -> tuple[int | None, str | None]:
    registers = launch.value(m.REGISTERS)
    if not registers:
        return None, None
    granted = math.ceil(registers / _REGISTER_STEP) * _REGISTER_STEP
    by_registers = _REGISTERS_PER_SCHEDULER // (granted * m.WARP_SIZE) * _SCHEDULERS
    fixed = [n for name, n in shape.limits.items() if name not in ("registers", "warp slots")]

    def resident(threads: int) -> int:
        warps = threads // m.WARP_SIZE
        return warps * min([min(shape.max_warps, by_registers) // warps, *fixed])

    best = max(_BLOCK_SIZES, key=resident)
    if resident(best) <= shape.blocks * shape.block_warps:
        return None, None
    return resident(best), f"blocks of {best} threads"
