"""A cubin's DWARF line table, which NVIDIA's compilers extend with inlining chains.

`nvdisasm -gi` reads the same table, but prints a chain only when the innermost line changes. It
therefore files `atomicAdd` on two consecutive lines under the first.
"""

import posixpath
import struct
from collections.abc import Iterator

from msgspec import Struct

from ncu_mcp.report.model import Frame

Chain = tuple[Frame, ...]

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONSTANT_ADVANCE, _FIXED_ADVANCE = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_INLINED_AT = 0x90  # NVIDIA's own: the caller's row in this sequence, from 1; 0 for none
_DEEPEST_CHAIN = 64
_HEADER = struct.Struct("<IH4xBxbBB")


def plain_path(recorded: str) -> str:
    """One spelling for a path, since the line table and `ncu` each have their own."""
    path = recorded.replace("\\", "/")
    plain = posixpath.normpath(path)
    return "//" + plain.lstrip("/") if path.startswith("//") else plain


class _Cursor:
    def __init__(self, data: bytes, position: int) -> None:
        self.data, self.position = data, position

    def byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def number(self, *, signed: bool = False) -> int:
        """LEB128."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise ValueError("an unterminated number")

    def text(self) -> str:
        start, self.position = self.position, self.data.index(0, self.position) + 1
        return self.data[start : self.position - 1].decode("utf-8", "replace")


class _Unit(Struct, frozen=True):
    span: range
    step: int
    line_base: int
    line_range: int
    operand_counts: bytes  # of the standard opcodes, from 1
    files: list[tuple[str, int]]  # with their sizes; 0 where that was not recorded


class LineTable:
    """Its methods raise ValueError, LookupError or struct.error if the table is damaged."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._units = list(self._read_units())

    @property
    def source_sizes(self) -> dict[str, int]:
        return {path: size for unit in self._units for path, size in unit.files if size}

    def rows(self, position: int) -> Iterator[tuple[int, Chain]]:
        """Run the sequence whose address stands at `position`. Yields offsets from that address.

        Of several rows at one offset, the last is the innermost. The end has an empty chain.
        """
        unit = next((unit for unit in self._units if position in unit.span), None)
        if unit is None:
            return
        cursor = _Cursor(self._data, position + 8)
        first_special = len(unit.operand_counts) + 1
        offset, file, line = 0, 1, 1
        callers: Chain = ()
        chains: list[Chain] = [()]
        while cursor.position < unit.span.stop:
            opcode = cursor.byte()
            if opcode >= first_special:
                steps, lines = divmod(opcode - first_special, unit.line_range)
                offset += steps * unit.step
                line += unit.line_base + lines
            elif opcode == _EXTENDED:
                end = cursor.number() + cursor.position
                extended = cursor.byte()
                if extended in (_END_SEQUENCE, _SET_ADDRESS):
                    break
                if extended == _INLINED_AT:
                    callers = chains[cursor.number()][-_DEEPEST_CHAIN:]
                cursor.position = max(end, cursor.position)
            elif opcode == _ADVANCE_PC:
                offset += cursor.number() * unit.step
            elif opcode == _ADVANCE_LINE:
                line += cursor.number(signed=True)
            elif opcode == _SET_FILE:
                file = cursor.number()
            elif opcode == _CONSTANT_ADVANCE:
                offset += (255 - first_special) // unit.line_range * unit.step
            elif opcode == _FIXED_ADVANCE:
                offset += cursor.byte() | cursor.byte() << 8
            else:
                for _ in range(unit.operand_counts[opcode - 1]):
                    cursor.number()
            if opcode == _COPY or opcode >= first_special:
                chains.append((Frame(unit.files[file - 1][0], line), *callers))
                yield offset, chains[-1]
        yield offset, ()

    def _read_units(self) -> Iterator[_Unit]:
        start = 0
        while start + _HEADER.size <= len(self._data):
            length, version, step, base, span, opcodes = _HEADER.unpack_from(self._data, start)
            cursor = _Cursor(self._data, start + _HEADER.size + opcodes - 1)
            if version in (2, 3) and span:
                counts = self._data[start + _HEADER.size : cursor.position]
                folders = ["", *iter(cursor.text, "")]
                files = []
                for name in iter(cursor.text, ""):
                    folder, _, size = folders[cursor.number()], cursor.number(), cursor.number()
                    path = name if name[1:2] == ":" else posixpath.join(folder, name)
                    files.append((plain_path(path), size))
                yield _Unit(range(start, start + 4 + length), step, base, span, counts, files)
            start = max(start + 4 + length, cursor.position)
