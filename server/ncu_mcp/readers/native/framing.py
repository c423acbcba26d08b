"""Walk a report's blocks. The native reader loads a damaged file as empty, without an error."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.readers.native.wire import Message

MAGIC = b"NVR\0"

_SOURCE_COUNT = 1
_SESSION = 3
_PAYLOAD_SIZE = 5
_RESULT_COUNTS = (2, 7, 8, 9)  # kernels, ranges, command lists, graphs


@dataclass(frozen=True, slots=True)
class Block:
    """The payload holds `sources` length-prefixed modules, then `results` results."""

    payload_offset: int
    payload_size: int
    sources: int
    results: int


@dataclass(frozen=True, slots=True)
class Framing:
    blocks: tuple[Block, ...]
    sessions: tuple[Message, ...]


def read_framing(path: Path) -> Framing:
    """Check that the blocks end exactly where the file does."""
    size = path.stat().st_size
    blocks: list[Block] = []
    sessions: list[Message] = []
    with path.open("rb") as file:
        file.seek(len(MAGIC))
        try:
            _next_message(file, size)
            while file.tell() < size:
                header = _next_message(file, size)
                block = Block(
                    file.tell(),
                    header.integer(_PAYLOAD_SIZE),
                    header.integer(_SOURCE_COUNT),
                    sum(map(header.integer, _RESULT_COUNTS)),
                )
                if file.seek(block.payload_size, 1) > size:
                    raise ValueError("a block runs past the end of the file")
                blocks.append(block)
                sessions += header.messages(_SESSION)
        except ValueError as error:
            raise NcuMcpError(
                f"The report is cut short or damaged: {error}.",
                "Copy it again in binary mode, or capture it again.",
            ) from error
    return Framing(tuple(blocks), tuple(sessions))


def _next_message(file: BinaryIO, size: int) -> Message:
    length = int.from_bytes(prefix := file.read(4), "little")
    if len(prefix) < 4 or file.tell() + length > size:
        raise ValueError("a header runs past the end of the file")
    return Message(file.read(length))
