"""The registers of a block's threads, and where their values came from."""

import re
from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ncu_mcp.gpu.residency import warps_of
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Dim3

Lanes = NDArray[np.int64]  # a value for each thread, or one for all
Mask = NDArray[np.bool_]

# An origin is a set of these bits. Each argument has one more of its own, from `_ARGUMENTS` up.
# STRIDE marks a product of an argument and something that differs between threads.
THREAD, BLOCK_X, BLOCK_Y, BLOCK_Z, ARGUMENT, DATA, STRIDE = (1 << bit for bit in range(7))
BLOCKS = (BLOCK_X, BLOCK_Y, BLOCK_Z)
INDEX = THREAD | BLOCK_X | BLOCK_Y | BLOCK_Z
ASSUMED = ARGUMENT | DATA
_ARGUMENTS = 7

WORD = 0xFFFFFFFF
# Warps take turns at a branch on unknown data, so a small block is run in several copies.
_LEAST_WARPS = 8
# Constant bank 0 starts with the block's and the grid's sizes. Blackwell moved them.
_SHAPE_OFFSETS = (0x0, 0x360)
_FIRST_ARGUMENT = 0x160
_CONSTANT = re.compile(r"c\[(0x\w+)\]\[(U?R\w+)?\+?(-?0x\w+)?\]")
_NUMBER = re.compile(r"-?0x[0-9a-f]+$")
_REGISTER = re.compile(r"U?[RP](?:\d+|Z|T)")


class Value(Struct, frozen=True):
    lanes: Lanes
    origin: int = 0


@lru_cache(maxsize=2**12)
def constant(number: int, origin: int = 0) -> Value:
    return Value(np.array([number & WORD], np.int64), origin)


def signed(lanes: Lanes) -> Lanes:
    return (lanes ^ 0x80000000) - 0x80000000


UNKNOWN = constant(0, DATA)
_PRESET = constant(1, ARGUMENT)  # a register that the driver set


class Registers:
    def __init__(self, grid: Dim3, block: Dim3, *, is_blackwell: bool) -> None:
        threads = block[0] * block[1] * block[2]
        warps = warps_of(threads)
        self.copies = -(-_LEAST_WARPS // warps)
        thread = np.tile(np.arange(warps * m.WARP_SIZE, dtype=np.int64), self.copies)
        self.launched: Mask = thread < threads
        self._first_argument = _SHAPE_OFFSETS[1] + 0x20 if is_blackwell else _FIRST_ARGUMENT
        self._shape = {
            _SHAPE_OFFSETS[is_blackwell] + 4 * i: size for i, size in enumerate((*block, *grid))
        }
        indices = (thread % block[0], thread // block[0] % block[1], thread // block[0] // block[1])
        self._values = {
            **dict.fromkeys(("RZ", "URZ", "SRZ", "SR_CgaCtaId"), constant(0)),
            **dict.fromkeys(("PT", "UPT"), constant(1)),
            "SR_LANEID": Value(thread % m.WARP_SIZE, THREAD),
        }
        for axis, index, size, bit in zip("XYZ", indices, grid, BLOCKS, strict=True):
            self._values[f"SR_TID.{axis}"] = Value(index, THREAD)
            # The second block is not on the edge, where bounds tests would fail.
            self._values[f"SR_CTAID.{axis}"] = constant(int(size > 2), bit)

    def read(self, operand: str, word: int = 0) -> Value:
        """`word` counts on from the register or constant named, for a wide operand."""
        if name := _register(operand, word):
            return self._values.get(name, _PRESET)
        if _NUMBER.match(operand):
            return constant(int(operand, 16) >> 32 * word)
        if operand[0] in "-~!":
            value = self.read(operand[1:], word)
            changed = {"-": -value.lanes, "~": ~value.lanes, "!": value.lanes ^ 1}[operand[0]]
            return Value(changed & WORD, value.origin)
        if match := _CONSTANT.match(operand):
            index = self.read(match[2] or "RZ")
            offset = int(index.lanes[0]) + int(match[3] or "0", 16) + 4 * word
            is_table = index.origin & (THREAD | DATA)
            return UNKNOWN if is_table else self._constant(int(match[1], 16), offset & 0xFFFF)
        return self._values.get(operand, UNKNOWN)  # a special register

    def write(self, operand: str, value: Value, mask: Mask | None, word: int = 0) -> None:
        """`mask` is None if every thread that is still running writes."""
        name = _register(operand, word)
        if not name or name[-1] in "ZT":
            return
        if mask is not None and (old := self._values.get(name)):
            value = Value(np.where(mask, value.lanes, old.lanes), value.origin | old.origin)
        self._values[name] = value

    def _constant(self, bank: int, offset: int) -> Value:
        if bank == 0 and offset in self._shape:
            return constant(self._shape[offset])
        if bank or offset < self._first_argument:
            return constant(0, ARGUMENT)
        # One stand-in serves for a pointer and for a size: aligned, and large. Earlier ones are
        # larger, so that a size less a filter's size stays positive.
        index = (offset - self._first_argument) // 4
        return constant(m.LINE_BYTES * (72 - 2 * (index % 32)), ARGUMENT | 1 << _ARGUMENTS + index)


def arguments_in(origin: int) -> int:
    return origin >> _ARGUMENTS


@lru_cache(maxsize=2**12)
def _register(operand: str, step: int) -> str | None:
    """The one that the operand names, or one of those after it."""
    match = _REGISTER.match(operand.lstrip("|"))
    if not (match and step) or match[0][-1] in "ZT":
        return match and match[0]
    bank = match[0].rstrip("0123456789")
    return f"{bank}{int(match[0][len(bank) :]) + step}"
