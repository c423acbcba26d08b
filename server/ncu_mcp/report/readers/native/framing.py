"""Walk a report's blocks. The native reader loads a damaged file as empty, without an error."""

from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.limits import MAX_LAUNCHES, check_launch_count
from ncu_mcp.report.readers.native.wire import Message

MAGIC = b"NVR\0"

# Field numbers in a block's header and its parts.
_SOURCE_COUNT, _SESSION, _STRING_TABLE, PAYLOAD_SIZE, _PROCESS = 1, 3, 4, 5, 6
_RESULT_COUNTS = {"kernel": 2, "range": 7, "cmdlist": 8, "graph": 9}
_STRINGS = 1
_PROCESS_ID, _HOST_NAME = 1, 2

# Real reports have a few blocks for each launch, and headers of some 100 KB.
_MOST_BLOCKS = 10 * MAX_LAUNCHES
_LARGEST_HEADER = 16 * 2**20
_SAMPLE_BYTES = 2**16


class Block(Struct, frozen=True):
    """The payload holds `sources` length-prefixed modules, then a result for each of `kinds`."""

    header_offset: int
    payload_offset: int
    payload_size: int
    sources: int
    kinds: tuple[str, ...]
    process: tuple[str, int] | None  # its host's name and its id

    @property
    def results(self) -> int:
        return len(self.kinds)


class Framing(Struct, frozen=True):
    blocks: tuple[Block, ...]
    sessions: tuple[Message, ...]
    strings: tuple[str, ...]  # a result names its metrics by their positions here


def read_framing(path: Path) -> Framing:
    """Check that the blocks end exactly where the file does."""
    with path.open("rb") as file:
        try:
            return _walk(file, path.stat().st_size)
        except ValueError as error:
            file.seek(0)
            raise _explain(error, file.read(_SAMPLE_BYTES)) from error


def damaged(detail: object) -> NcuMcpError:
    return NcuMcpError(
        f"The report is cut short or damaged: {detail}.",
        "Copy it again in binary mode. If ncu is still running or was killed, capture again.",
    )


def _next_message(file: BinaryIO, end: int) -> bytes:
    length = int.from_bytes(prefix := file.read(4), "little")
    if len(prefix) < 4 or file.tell() + length > end:
        raise ValueError("a record runs past its end")
    return file.read(length)


def _walk(file: BinaryIO, size: int) -> Framing:
    blocks: list[Block] = []
    sessions: list[Message] = []
    strings: list[str] = []
    launches = 0
    file.seek(len(MAGIC))
    _next_header(file, size)
    while file.tell() < size:
        header_offset, header = file.tell() + 4, _next_header(file, size)
        counts = {kind: header.integer(number) for kind, number in _RESULT_COUNTS.items()}
        sources, payload_size = header.integer(_SOURCE_COUNT), header.integer(PAYLOAD_SIZE)
        if file.tell() + payload_size > size:
            raise ValueError("a block runs past the end of the file")
        if 4 * (sources + sum(counts.values())) > payload_size or len(blocks) > _MOST_BLOCKS:
            raise ValueError("its blocks don't hold what their headers say")
        launches += sum(counts.values())
        check_launch_count(launches)
        kinds = tuple(kind for kind, count in counts.items() for _ in range(count))
        processes = [
            (p.text(_HOST_NAME), p.integer(_PROCESS_ID)) for p in header.messages(_PROCESS)
        ]
        process = next(iter(processes), None)
        blocks.append(Block(header_offset, file.tell(), payload_size, sources, kinds, process))
        file.seek(payload_size, 1)
        sessions += header.messages(_SESSION)
        for table in header.messages(_STRING_TABLE):
            strings += (str(text, "utf-8", "replace") for text in table.blobs(_STRINGS))
    return Framing(tuple(blocks), tuple(sessions), tuple(strings))


def _next_header(file: BinaryIO, size: int) -> Message:
    data = _next_message(file, min(size, file.tell() + _LARGEST_HEADER))
    if not data:
        raise ValueError("it holds zeros where a block should start")
    return Message(data)


def _explain(error: ValueError, start: bytes) -> NcuMcpError:
    # A report is full of bare line feeds, since 0x0A starts every message's first field.
    if b"\r" in start and start.count(b"\n") <= start.count(b"\r\n"):
        cause = "its line endings were converted"
    elif start.count("\ufffd".encode()) > 2:
        cause = "it was saved as text"
    else:
        return damaged(error)
    return NcuMcpError(
        f"The report is damaged: {cause}.",
        "Copy it again in binary mode. In Git, add `*.ncu-rep binary` to .gitattributes and "
        "commit the original again.",
    )
