"""What a cubin's ELF structure tells without a disassembler."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

INSTRUCTION_BYTES = 16  # from Volta on

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION = 2
_SCOREBOARDS = range(6)
_LEB128 = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# The number between the folder and the size is the modification time.
_FILE_ENTRY = re.compile(rb"(?P<name>[^\0]+)\0(?P<folder>%s)%s(?P<size>%s)" % ((_LEB128,) * 3))


@dataclass(frozen=True, slots=True)
class Function:
    """A function that starts a code section. `code` includes the subroutines that follow it."""

    symbol: int
    code: memoryview
    has_subroutines: bool

    def scoreboards(self, offset: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Those that the instruction at `offset` holds, and those that it waits for.

        From bit 110: one held until the result is written (3 bits), one held until the operands
        are read (3 bits; 7 is none), and a mask of those awaited (6 bits).
        """
        bits = int.from_bytes(self.code[offset : offset + INSTRUCTION_BYTES], "little") >> 110
        held = tuple(board for board in (bits & 7, bits >> 3 & 7) if board in _SCOREBOARDS)
        return held, tuple(board for board in _SCOREBOARDS if bits >> (6 + board) & 1)


@dataclass(frozen=True, slots=True)
class Cubin:
    image: bytes
    functions: dict[str, Function]
    source_sizes: dict[str, int]
    may_inline: bool


def parse_cubin(image: bytes) -> Cubin:
    """Raises ValueError if `image` is not a cubin."""
    if not image.startswith(_MAGIC):
        raise ValueError("not a 64-bit ELF file")
    try:
        sections = _sections(image)
        by_name = dict(reversed(sections))
        return Cubin(
            image,
            _functions(sections, by_name[".symtab"], bytes(by_name[".strtab"])),
            dict(_source_sizes(bytes(by_name.get(".debug_line", b"")))),
            # The line table keeps the names of inlined functions there.
            may_inline=".debug_str" in by_name,
        )
    except (struct.error, LookupError, OverflowError) as error:
        raise ValueError("a damaged ELF file") from error


def _sections(image: bytes) -> list[tuple[str, memoryview]]:
    (table,) = struct.unpack_from("<Q", image, 0x28)
    count, names_index = struct.unpack_from("<HH", image, 0x3C)
    headers = [_SECTION.unpack_from(image, table + i * _SECTION.size) for i in range(count)]
    bodies = [memoryview(image)[header[4] : header[4] + header[5]] for header in headers]
    names = bytes(bodies[names_index])
    return [(_string(names, h[0])[0], body) for h, body in zip(headers, bodies, strict=True)]


def _functions(
    sections: list[tuple[str, memoryview]], table: memoryview, names: bytes
) -> dict[str, Function]:
    symbols = [
        (index, name, section, offset)
        for index, (name, kind, _, section, offset, _) in enumerate(_SYMBOL.iter_unpack(table))
        if kind & 0xF == _FUNCTION and 0 < section < len(sections)
    ]
    with_subroutines = {section for _, _, section, offset in symbols if offset}
    return {
        _string(names, name)[0]: Function(index, sections[section][1], section in with_subroutines)
        for index, name, section, offset in symbols
        if not offset
    }


def _source_sizes(lines: bytes) -> Iterator[tuple[str, int]]:
    """Read the file list of each DWARF 2 or 3 line table. A size of 0 was not recorded."""
    start = 0
    while start < len(lines):
        length, version, opcode_base = struct.unpack_from("<IH8xB", lines, start)
        position, start = start + 14 + opcode_base, start + 4 + length
        if version not in (2, 3):
            continue
        folders = [""]
        while lines[position]:
            folder, position = _string(lines, position)
            folders.append(folder.removesuffix("/") + "/")
        position += 1
        while entry := _FILE_ENTRY.match(lines, position):
            position = entry.end()
            if size := _number(entry["size"]):
                name = entry["name"].decode("utf-8", "replace")
                yield folders[_number(entry["folder"])] + name, size
        start = max(start, position)


def _string(table: bytes, start: int) -> tuple[str, int]:
    end = table.index(0, start)
    return table[start:end].decode("utf-8", "replace"), end + 1


def _number(leb128: bytes) -> int:
    return sum((byte & 0x7F) << (7 * i) for i, byte in enumerate(leb128))
