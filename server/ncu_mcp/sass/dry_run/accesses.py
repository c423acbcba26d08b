"""Where a block's threads reach in memory, and what that costs each warp."""

import re

import numpy as np

from ncu_mcp.report import metrics as m
from ncu_mcp.sass.dry_run.values import DATA, WORD, Lanes, Mask, Registers, Value, constant

_ADDRESS = re.compile(r"\[([^\[]*)\]$")
_SCALE = re.compile(r"\.X(\d+)")
_BANKS, _BANK_BYTES = 32, 4
_IDLE = -1
# Loaded indices are taken to be scattered over this many elements.
_DATA_RANGE = 2**16
_MIXER = 0x9E3779B1


def address_of(operand: str, registers: Registers) -> Value:
    total = constant(0)
    match = _ADDRESS.search(operand)
    for term in filter(None, match[1].split("+") if match else ()):
        value, scale = registers.read(term), _SCALE.search(term)
        lanes = value.lanes * int(scale[1]) if scale else value.lanes
        total = Value(total.lanes + lanes & WORD, total.origin | value.origin)
    return total


def loaded_from(address: Value, width: int) -> Value:
    """Threads that read one address get one value, and others get unrelated ones."""
    mixed = (address.lanes * _MIXER & WORD) ** 2 >> 24
    return Value(mixed % min(_DATA_RANGE, 256 ** min(width, 4)), address.origin | DATA)


def global_cost(addresses: Lanes, mask: Mask, width: int) -> tuple[int, int, int]:
    """The sectors touched, the fewest that would do, and the cache lines, over all warps."""
    sectors = _distinct(addresses // m.SECTOR_BYTES, mask, m.WARP_SIZE).sum(axis=1)
    needed = -(-mask.reshape(-1, m.WARP_SIZE).sum(axis=1) * width // m.SECTOR_BYTES)
    lines = _distinct(addresses // m.LINE_BYTES, mask, m.WARP_SIZE).sum()
    return int(sectors.sum()), int(np.minimum(sectors, needed).sum()), int(lines)


def shared_cost(addresses: Lanes, mask: Mask, width: int, *, is_atomic: bool) -> tuple[int, int]:
    """The wavefronts taken and the fewest that would do, over all warps.

    The banks serve 128 bytes at a time, so wide accesses go in groups of fewer lanes.
    """
    step = max(width, _BANK_BYTES)
    group = max(_BANKS * _BANK_BYTES // step, 1)
    words = np.sort(np.where(mask, addresses // step, _IDLE).reshape(-1, group), axis=1)
    # Reads of one word are a broadcast, but atomics on it take turns.
    counted = words != _IDLE if is_atomic else _first_of_equals(words)
    slots = np.arange(len(words))[:, None] * group + words % group
    wavefronts = np.bincount(slots[counted], minlength=words.size).reshape(-1, group).max(axis=1)
    return int(wavefronts.sum()), int(np.count_nonzero(wavefronts))


def _distinct(keys: Lanes, mask: Mask, group: int) -> Mask:
    return _first_of_equals(np.sort(np.where(mask, keys, _IDLE).reshape(-1, group), axis=1))


def _first_of_equals(rows: Lanes) -> Mask:
    first: Mask = rows != _IDLE
    first[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return first
