"""A copy of a report without its long kernels' per-instruction lists, for NVIDIA's reader.

That reader decodes all of a launch to give any of it, and holds some 12 KB for each instruction.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ncu_mcp.report.readers.native.framing import PAYLOAD_SIZE, Block, Framing
from ncu_mcp.report.readers.native.per_instruction import metric_name, split_metric
from ncu_mcp.report.readers.native.results import metrics_field, read_span, result_spans, spans
from ncu_mcp.report.readers.native.unpack import private_copy
from ncu_mcp.report.readers.native.wire import encode_field, fields

_LONG_BYTES = 4 * 2**20  # the result of a kernel with about 5,000 instructions
# Those with an item for every instruction. Their totals are stored, and stay.
_LISTED = (
    "inst_executed",
    "thread_inst_",
    "smsp__pcsamp_",
    "derived__avg_thread_",
    "derived__derivative_avg_thread_",
    "derived__memory_",
)


def slim_report(path: Path, framing: Framing, owner: object) -> Path:
    """A copy that is removed with `owner`; or `path`, if none is needed or there is no room."""
    with suppress(OSError), path.open("rb") as file:
        if any(_has_long_result(file, block) for block in framing.blocks):
            return private_copy(owner, lambda copy: _write(file, framing, copy))
    return path


def _has_long_result(file: BinaryIO, block: Block) -> bool:
    if block.payload_size <= _LONG_BYTES:
        return False
    return any(size > _LONG_BYTES for _, size in result_spans(file, block))


def _write(file: BinaryIO, framing: Framing, copy: Path) -> None:
    with copy.open("wb") as target:
        target.write(read_span(file, (0, framing.blocks[0].header_offset - 4)))
        for block in framing.blocks:
            messages = [read_span(file, span) for span in spans(file, block)]
            for n, kind in enumerate(block.kinds[: len(messages) - block.sources], block.sources):
                if len(messages[n]) > _LONG_BYTES:
                    messages[n] = _slim_result(messages[n], kind, framing.strings)
            payload = b"".join(map(_prefixed, messages))
            span = block.header_offset, block.payload_offset - block.header_offset
            # Of a field that repeats, the last counts.
            header = read_span(file, span) + encode_field(PAYLOAD_SIZE, len(payload))
            target.writelines((_prefixed(header), payload))


def _slim_result(result: bytes, kind: str, strings: Sequence[str]) -> bytes:
    view = memoryview(result)
    parts: list[bytes | memoryview] = []
    for number, value, start, end in fields(view):
        if (
            number == metrics_field(kind)
            and not isinstance(value, int)
            and metric_name(value, strings).startswith(_LISTED)
        ):
            parts.append(encode_field(number, bytes(split_metric(value)[0])))
        else:
            parts.append(view[start:end])
    return b"".join(parts)


def _prefixed(message: bytes) -> bytes:
    return len(message).to_bytes(4, "little") + message
