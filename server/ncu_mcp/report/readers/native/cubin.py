"""What a cubin tells without a disassembler: its functions, their lines and their scoreboards."""

import struct
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from msgspec import Struct

from ncu_mcp.report.model import INSTRUCTION_BYTES
from ncu_mcp.report.readers.native.line_table import Chain, LineTable

VOLTA = 70

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATIONS = {".rel": "<QII", ".rela": "<QIIq"}
_HALVES = {0x38: "lo", 0x39: "hi"}  # the kinds of relocation that fill in 32 bits of an address
_FUNCTION = 2
_SCOREBOARDS = range(6)
_DAMAGE = (struct.error, LookupError, OverflowError)


class _Symbol(Struct, frozen=True):
    name: int
    is_function: bool
    section: int
    value: int


class Unlinked(Struct, frozen=True):
    symbol: str
    addend: int
    half: str | None

    def __str__(self) -> str:
        address = f"{self.symbol}{self.addend:+#x}" if self.addend else self.symbol
        return f"32@{self.half}({address})" if self.half else address


class Function(Struct, frozen=True):
    """A function that starts a code section. `code` includes the subroutines that follow it."""

    section: int
    code: memoryview
    address: int  # older reports hold the image as it was loaded; else 0

    def scoreboards(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """For each instruction, those that it holds, and those that it waits for.

        From bit 110: one held until the result is written (3 bits), one held until the operands
        are read (3 bits; 7 is none), and a mask of those awaited (6 bits).
        """
        return (
            _scoreboards(top >> 14 & 0xFFF) for (top,) in struct.iter_unpack("<12xI", self.code)
        )


@cache
def _scoreboards(bits: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    held = tuple(board for board in (bits & 7, bits >> 3 & 7) if board in _SCOREBOARDS)
    return held, tuple(board for board in _SCOREBOARDS if bits >> (6 + board) & 1)


class Cubin:
    """Raises ValueError if `image` is not a cubin."""

    def __init__(self, image: bytes) -> None:
        if not image.startswith(_MAGIC):
            raise ValueError("not a 64-bit ELF file")
        self.image = image
        try:
            sections = _sections(image)
            self._named = dict(reversed(sections))
            self._symbols = [
                _Symbol(name, kind & 0xF == _FUNCTION, section, value)
                for name, kind, _, section, value, _ in _SYMBOL.iter_unpack(self._named[".symtab"])
            ]
            self.functions = self._functions([body for _, body in sections])
            self.architecture = _architecture(image)
            self._lines = LineTable(bytes(self._named.get(".debug_line", b"")))
        except _DAMAGE as error:
            raise ValueError("a damaged ELF file") from error
        self.source_sizes = self._lines.source_sizes
        self.has_line_table = ".debug_line" in self._named

    def chains(self, function: Function) -> dict[int, Chain]:
        """The inlining chain at each instruction's offset. Empty if the table can't be read."""
        chains: dict[int, Chain] = {}
        try:
            for position, base in self._sequences(function):
                for (start, chain), (end, _) in pairwise(self._lines.rows(position)):
                    span = range(base + start, min(base + end, len(function.code)))
                    chains.update(dict.fromkeys(span[::INSTRUCTION_BYTES], chain))
        except (ValueError, *_DAMAGE):
            return {}
        return chains

    def unlinked(self, function: str) -> dict[int, Unlinked]:
        """The addresses that the loader fills in, by the offset of the instruction."""
        names = bytes(self._named[".strtab"])
        try:
            return {
                offset: Unlinked(_string(names, symbol.name), addend or 0, _HALVES.get(kind))
                for offset, kind, symbol, addend in self._relocations(f".text.{function}")
            }
        except (ValueError, *_DAMAGE):
            return {}

    def _sequences(self, function: Function) -> Iterator[tuple[int, int]]:
        """Where the line table has an address in the function, and that address as an offset."""
        for position, _, symbol, addend in self._relocations(".debug_line"):
            if symbol.section == function.section:
                (stored,) = struct.unpack_from("<Q", self._named[".debug_line"], position)
                offset = symbol.value + (stored if addend is None else addend)
                yield position, max(stored - function.address if function.address else offset, 0)

    def _relocations(self, section: str) -> Iterator[tuple[int, int, _Symbol, int | None]]:
        """Each place in a section that the loader fills in: its kind, symbol and any addend."""
        for prefix, layout in _RELOCATIONS.items():
            table = self._named.get(prefix + section, b"")
            for position, kind, index, *addend in struct.iter_unpack(layout, table):
                yield position, kind, self._symbols[index], next(iter(addend), None)

    def _functions(self, bodies: list[memoryview]) -> dict[str, Function]:
        names = bytes(self._named[".strtab"])
        defined = {
            index: symbol
            for index, symbol in enumerate(self._symbols)
            if symbol.is_function and 0 < symbol.section < len(bodies)
        }
        inner = {i for i, s in defined.items() if 0 < s.value < len(bodies[s.section])}
        return {
            _string(names, s.name): Function(s.section, _whole(bodies[s.section]), s.value)
            for index, s in defined.items()
            if index not in inner
        }


def _whole(code: memoryview) -> memoryview:
    return code[: len(code) - len(code) % INSTRUCTION_BYTES]


def _architecture(image: bytes) -> int:
    """Such as 86 for sm_86. Version 8 of the format moved it up one byte in the flags."""
    return image[0x31 if image[8] >= 8 else 0x30]


def _sections(image: bytes) -> list[tuple[str, memoryview]]:
    (table,) = struct.unpack_from("<Q", image, 0x28)
    count, names_index = struct.unpack_from("<HH", image, 0x3C)
    headers = [_SECTION.unpack_from(image, table + i * _SECTION.size) for i in range(count)]
    bodies = [memoryview(image)[header[4] : header[4] + header[5]] for header in headers]
    names = bytes(bodies[names_index])
    return [(_string(names, h[0]), body) for h, body in zip(headers, bodies, strict=True)]


def _string(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode("utf-8", "replace")
