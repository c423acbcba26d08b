"""How many blocks of a kernel fit on one SM, as launched or with other resources."""

import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Concept, Launch

MAX_THREADS, MAX_REGISTERS = 1024, 255
# The same from Volta on. A warp can use only its own scheduler's quarter of the registers.
_REGISTERS_PER_LANE, _REGISTER_STEP = 512, 8
_KIB = 1024
_NO_CARVEOUT = 48 * _KIB  # no chip offers it, but 2019 versions of `ncu` report it
_PRINTED_ERROR = 5  # bytes: text pages print Kbyte to two decimals
_BARRIER_COUNT = "launch__barrier_count"


def warps_of(threads: float) -> int:
    return math.ceil(threads / m.WARP_SIZE)


class Block(Struct, frozen=True):
    threads: int
    registers: int  # per thread
    shared_bytes: int  # static and dynamic, without the driver's reserve

    @property
    def warps(self) -> int:
        return warps_of(self.threads)


class Sm(Struct, frozen=True, kw_only=True):
    """One SM as a given kernel finds it."""

    max_warps: int
    max_blocks: int
    shared_bytes: int  # the largest carve-out
    reserved_bytes: int  # what the driver adds to each block
    # The driver sizes the carve-out anew for each launch, so a changed block can count on the
    # largest. This is set only where the launch was seen to lose blocks to a smaller one.
    carveout: int | None = None
    barrier_limit: int | None = None  # in blocks, where the kernel's barriers run out first

    def limits(self, block: Block) -> dict[str, int]:
        """The blocks that each resource has room for. 0 means that the block can't launch."""
        granted = _round_up(max(block.registers, 1), _REGISTER_STEP)
        by_registers = _REGISTERS_PER_LANE // granted * m.SCHEDULERS // block.warps
        limits = {
            "warp slots": self.max_warps // block.warps if block.threads <= MAX_THREADS else 0,
            "registers": by_registers if block.registers <= MAX_REGISTERS else 0,
            "shared memory": self._shared_limit(block),
            "block slots": self.max_blocks,
        }
        return limits | ({"barriers": self.barrier_limit} if self.barrier_limit else {})

    def limits_in_use(self, block: Block) -> dict[str, int]:
        """Shared memory can't be what limits a block that takes none."""
        limits = self.limits(block)
        if not self.allocated_bytes(block):
            del limits["shared memory"]
        return limits

    def resident_blocks(self, block: Block) -> int:
        return min(self.limits(block).values())

    def resident_warps(self, block: Block) -> int:
        return self.resident_blocks(block) * block.warps

    def allocated_bytes(self, block: Block) -> int:
        """The shared memory that one block takes from the SM."""
        return _round_up(block.shared_bytes + self.reserved_bytes, self._shared_step)

    def most_shared_bytes(self, blocks: int) -> int:
        """The largest `Block.shared_bytes` at which so many blocks fit the largest carve-out."""
        each = self.shared_bytes // blocks
        return each - each % self._shared_step - self.reserved_bytes

    @property
    def _shared_step(self) -> int:
        # Ampere brought both the reserve and the finer unit.
        return 128 if self.reserved_bytes else 256

    def _shared_limit(self, block: Block) -> int:
        allocated = self.allocated_bytes(block)
        if not allocated:
            return self.max_blocks
        if self.carveout is None or allocated > self.shared_bytes:
            return self.shared_bytes // allocated
        return max(self.carveout // allocated, 1)  # a preference never stops a launch


def binding_limits(limits: dict[str, int]) -> list[str]:
    return [name for name, blocks in limits.items() if blocks == min(limits.values())]


def most_registers(warps: int) -> int:
    """The most registers per thread at which so many warps fit on an SM."""
    each = _REGISTERS_PER_LANE // math.ceil(warps / m.SCHEDULERS)
    return min(each - each % _REGISTER_STEP, MAX_REGISTERS)


class _Chip(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int
    reserved_kib: int
    barriers: int | None = None  # a limit only from Hopper on


# By compute capability, for what a report leaves out. Its own figures always come first.
_CHIPS = {
    (7, 0): _Chip(64, 32, 96, 0),
    (7, 2): _Chip(64, 32, 96, 0),
    (7, 5): _Chip(32, 16, 64, 0),
    (8, 0): _Chip(64, 32, 164, 1),
    (8, 6): _Chip(48, 16, 100, 1),
    (8, 7): _Chip(48, 16, 164, 1),
    (8, 9): _Chip(48, 24, 100, 1),
    (9, 0): _Chip(64, 32, 228, 1, 64),
    (10, 0): _Chip(64, 32, 228, 1, 64),
    (10, 3): _Chip(64, 32, 228, 1, 64),
    (11, 0): _Chip(48, 24, 228, 1, 24),
    (12, 0): _Chip(48, 24, 100, 1, 24),
    (12, 1): _Chip(48, 24, 100, 1, 24),
}


def read_sm(launch: Launch) -> Sm | None:
    """The SM that ran the launch, or None if the report doesn't tell its size."""
    sm, block = _read_hardware(launch), read_block(launch)
    return replace(sm, carveout=_held_carveout(launch, sm, block)) if sm and block else sm


def read_block(launch: Launch) -> Block | None:
    """The launch's block.

    Without the LaunchStats section, registers and shared memory are the most that their block
    limits allow, so that a prediction errs low.
    """
    threads, registers = _count(launch, m.BLOCK_SIZE), _count(launch, m.REGISTERS)
    if not threads:
        return None
    if not registers and (blocks := _count(launch, m.BLOCK_LIMITS["registers"])):
        registers = most_registers(blocks * warps_of(threads))
    shared = _shared_bytes(launch)
    return Block(threads, registers, shared) if registers and shared is not None else None


def resident_blocks(launch: Launch) -> int | None:
    """The blocks that one SM can hold."""
    sm, block = read_sm(launch), read_block(launch)
    if sm and block and sm.resident_blocks(block):
        return sm.resident_blocks(block)
    blocks, sms, waves = map(launch.value, (m.GRID_SIZE, m.SM_COUNT, m.WAVES))
    return max(round(blocks / sms / waves), 1) if blocks and sms and waves else None


def usable_share(launch: Launch) -> float:
    """Of the SMs' places for blocks. A cluster must fit in one GPC, which can leave some over."""
    clusters, size, sms = map(launch.value, (m.MOST_CLUSTERS, m.CLUSTER_SIZE, m.SM_COUNT))
    blocks = resident_blocks(launch)
    return min(clusters * size / sms / blocks, 1) if clusters and size and sms and blocks else 1


def reported_limits(launch: Launch) -> dict[str, int]:
    """The block limits as `ncu` gives them, with shared memory's at the carve-out in use."""
    limits = {name: _count(launch, concept) for name, concept in m.BLOCK_LIMITS.items()}
    return {name: blocks for name, blocks in limits.items() if blocks is not None}


def _shared_bytes(launch: Launch) -> int | None:
    parts = [_count(launch, part) for part in (m.SHARED_STATIC, m.SHARED_DYNAMIC)]
    sizes = [size for size in parts if size is not None]
    if sizes:
        return sum(map(_unround, sizes) if _is_rounded(launch) else sizes)
    sm, blocks = _read_hardware(launch), _count(launch, m.BLOCK_LIMITS["shared memory"])
    if not (sm and blocks):
        return None
    return 0 if blocks >= sm.max_blocks else max(sm.most_shared_bytes(blocks), 0)


def _is_rounded(launch: Launch) -> bool:
    return any((_count(launch, size) or 0) % _KIB for size in (m.SHARED_DRIVER, m.SHARED_CARVEOUT))


def _unround(size: int) -> int:
    """32,768 bytes print as 32.77 Kbyte, and the two extra bytes could cost a block."""
    aligned = round(size / 128) * 128
    return aligned if size >= 1000 and abs(size - aligned) <= _PRINTED_ERROR else size


def _read_hardware(launch: Launch) -> Sm | None:
    major, minor = (_count(launch, m.device(f"compute_capability_{p}")) for p in ("major", "minor"))
    known = _CHIPS.get((major or 0, minor or 0))
    limits = reported_limits(launch)
    warps = _count(launch, m.device("max_warps_per_multiprocessor"))
    warps = warps or (known.warps if known else _implied_warps(launch, limits))
    blocks = _count(launch, m.device("max_blocks_per_multiprocessor")) or limits.get("block slots")
    reserved = _whole_kib(launch, m.SHARED_DRIVER)
    if reserved is None:
        reserved = _count(launch, m.device("reserved_shared_memory_per_block"))
    shared = _count(launch, m.device("max_shared_memory_per_multiprocessor"))
    carveout = _whole_kib(launch, m.SHARED_CARVEOUT) or 0
    if chip := known or _smallest_chip(warps, blocks, reserved, shared or carveout):
        blocks, shared = blocks or chip.blocks, shared or chip.shared_kib * _KIB
        reserved = chip.reserved_kib * _KIB if reserved is None else reserved
    shared = shared or carveout
    if not (warps and blocks and shared):
        return None
    by_barriers, barriers = limits.get("barriers"), _count(launch, _BARRIER_COUNT)
    if not by_barriers and barriers and chip and chip.barriers:
        by_barriers = chip.barriers // barriers
    return Sm(
        max_warps=warps,
        max_blocks=blocks,
        shared_bytes=shared,
        reserved_bytes=reserved or 0,
        barrier_limit=by_barriers if by_barriers and by_barriers < blocks else None,
    )


def _implied_warps(launch: Launch, limits: dict[str, int]) -> int | None:
    threads, percent = _count(launch, m.BLOCK_SIZE), launch.value(m.THEORETICAL_OCCUPANCY)
    if not (threads and limits and percent and percent >= 1):
        return None
    return round(min(limits.values()) * warps_of(threads) * 100 / percent)


def _smallest_chip(
    warps: int | None, blocks: int | None, reserved: int | None, shared: int
) -> _Chip | None:
    """Older text pages name no chip. Of those that match, the smallest promises least."""
    matching = [
        chip
        for chip in _CHIPS.values()
        if (chip.warps, chip.blocks) == (warps, blocks)
        and reserved in (None, chip.reserved_kib * _KIB)
        and chip.shared_kib * _KIB >= shared
    ]
    return min(matching, key=lambda chip: chip.shared_kib, default=None)


def _held_carveout(launch: Launch, sm: Sm, block: Block) -> int | None:
    allocated, carveout = sm.allocated_bytes(block), _whole_kib(launch, m.SHARED_CARVEOUT)
    if not (allocated and carveout) or carveout == _NO_CARVEOUT:
        return None
    blocks = _count(launch, m.BLOCK_LIMITS["shared memory"]) or carveout // allocated
    return carveout if blocks < sm.resident_blocks(block) else None


def _count(launch: Launch, wanted: Concept | str) -> int | None:
    value = launch.value(wanted)
    return None if value is None or value < 0 else round(value)


def _whole_kib(launch: Launch, concept: Concept) -> int | None:
    size = _count(launch, concept)
    return None if size is None else round(size / _KIB) * _KIB


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
