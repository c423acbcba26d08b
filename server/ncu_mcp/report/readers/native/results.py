"""The messages in a report's blocks: where they lie, and the fields that several readers need."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from ncu_mcp.report.readers.native.framing import Block, Framing
from ncu_mcp.report.readers.native.wire import Message

Span = tuple[int, int]  # an offset and a size

_KERNEL_METRICS, _OTHER_METRICS = 13, 4


class Result(NamedTuple):
    fields: Message
    kind: str
    blocks: tuple[Block, ...]  # those up to its own


def metrics_field(kind: str) -> int:
    return _KERNEL_METRICS if kind == "kernel" else _OTHER_METRICS


def read_result(file: BinaryIO, framing: Framing, position: int) -> Result:
    """Raises ValueError if it is damaged."""
    for count, block in enumerate(framing.blocks, 1):
        if position < block.results:
            span = result_spans(file, block)[position]
            return Result(read_message(file, span), block.kinds[position], framing.blocks[:count])
        position -= block.results
    raise ValueError("a launch is missing")


def result_spans(file: BinaryIO, block: Block) -> list[Span]:
    found = list(islice(spans(file, block), block.sources, block.sources + block.results))
    if len(found) < block.results:
        raise ValueError("a block lacks some of its launches")
    return found


def spans(file: BinaryIO, block: Block) -> Iterator[Span]:
    """Of each length-prefixed message in a block: its modules, and then its results."""
    offset, end = block.payload_offset, block.payload_offset + block.payload_size
    while offset < end:
        file.seek(offset)
        size = int.from_bytes(file.read(4), "little")
        if offset + 4 + size > end:
            raise ValueError("a message runs past the end of its block")
        yield offset + 4, size
        offset += 4 + size


def read_span(file: BinaryIO, span: Span) -> bytes:
    file.seek(span[0])
    return file.read(span[1])


def read_message(file: BinaryIO, span: Span) -> Message:
    return Message(read_span(file, span))
