"""List a report's launches straight from its blocks.

The native reader decodes all of a launch to give even its name, which is several times slower.
"""

import math
import re
import struct
import sys
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from ncu_mcp.report.model import Dim3, LaunchInfo, NvtxRange
from ncu_mcp.report.readers.grids import BLOCK_COUNT, grid_in_blocks
from ncu_mcp.report.readers.native.framing import Framing
from ncu_mcp.report.readers.native.results import metrics_field, read_span, result_spans
from ncu_mcp.report.readers.native.wire import Message, encode_varint
from ncu_mcp.safe_text.privacy import redact_name

_DURATION, _GPU = "gpu__time_duration.sum", "device__attribute_display_name"
_DEFAULT_DOMAIN = "<default domain>"

# Field numbers, from the schema files in Nsight Compute's extras/FileFormat.
_MANGLED, _FUNCTION, _DEMANGLED, _GRID, _BLOCK, _RENAMED = 5, 6, 7, 10, 11, 31
_KERNEL_NVTX, _OTHER_NVTX = 21, 10
_NAME_ID, _VALUE = 1, 2
_STRING, _DOUBLE, _UINT64 = 1, 3, 5
_DOMAINS, _THREADS, _START_END_DOMAINS = 1, 2, 3
_PUSH_POP_DOMAINS = 2
_DOMAIN_ID, _DOMAIN_NAME, _RANGES = 1, 2, 3
_PUSH_POP_NAME, _START_END_NAME = 1, 2


def file_positions(framing: Framing) -> list[int]:
    """Where each launch lies among the results. `ncu` numbers them by host, then by process."""
    first = next((block.process for block in framing.blocks if block.process), ("", 0))
    owners = [block.process or first for block in framing.blocks for _ in block.kinds]
    return sorted(range(len(owners)), key=owners.__getitem__)


def list_launches(path: Path, framing: Framing, hosts: Collection[str]) -> tuple[LaunchInfo, ...]:
    """Raises ValueError if a result is damaged."""
    lister = _Lister(framing, hosts)
    indexes = {position: index for index, position in enumerate(file_positions(framing))}
    infos = (lister.info(indexes[i], *result) for i, result in enumerate(_results(path, framing)))
    return tuple(sorted(infos, key=lambda info: info.index))


def _results(path: Path, framing: Framing) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as file:
        for block in (block for block in framing.blocks if block.kinds):
            for kind, span in zip(block.kinds, result_spans(file, block), strict=True):
                yield kind, read_span(file, span)


class _Lister:
    def __init__(self, framing: Framing, hosts: Collection[str]) -> None:
        self._hosts = hosts
        names = (_DURATION, _GPU, BLOCK_COUNT)
        self._wanted = {i: s for i, s in enumerate(framing.strings) if s in names}
        # A metric starts with its name's id.
        self._starts = tuple(bytes([_NAME_ID << 3]) + encode_varint(i) for i in self._wanted)

    def info(self, index: int, kind: str, data: bytes) -> LaunchInfo:
        is_kernel = kind == "kernel"
        result = Message(data, _unwanted_metrics(metrics_field(kind), self._starts))
        values = {}
        for blob in result.blobs(metrics_field(kind)):
            if bytes(blob[:12]).startswith(self._starts):
                metric = Message(blob)
                values[self._wanted[metric.integer(_NAME_ID)]] = metric.message(_VALUE)
        name = (result.text(_FUNCTION) or result.text(_MANGLED)) if is_kernel else kind
        signature = (result.text(_RENAMED) or result.text(_DEMANGLED)) if is_kernel else None
        gpu = values[_GPU].text(_STRING) if _GPU in values else ""
        if not name:
            raise ValueError(f"launch {index} has no name")
        grid = _dimensions(result.message(_GRID)) if is_kernel else None
        block = _dimensions(result.message(_BLOCK)) if is_kernel else None
        block_count = _number(values[BLOCK_COUNT]) if BLOCK_COUNT in values else None
        return LaunchInfo(
            index=index,
            kernel=sys.intern(name),
            signature=sys.intern(signature or name),
            mangled=sys.intern(result.text(_MANGLED)) if is_kernel else None,
            gpu=sys.intern(gpu) or None,
            grid=grid_in_blocks(grid, block, block_count),
            block=block,
            duration_ns=_number(values[_DURATION]) if _DURATION in values else None,
            nvtx=tuple(self._ranges(result.message(_KERNEL_NVTX if is_kernel else _OTHER_NVTX))),
        )

    def _ranges(self, state: Message) -> Iterator[NvtxRange]:
        names = {d.integer(_DOMAIN_ID): d.text(_DOMAIN_NAME) for d in state.messages(_DOMAINS)}
        stacks = [d for t in state.messages(_THREADS) for d in t.messages(_PUSH_POP_DOMAINS)]
        open_ranges = state.messages(_START_END_DOMAINS)
        for domain, is_stack in [(d, False) for d in open_ranges] + [(d, True) for d in stacks]:
            name = names.get(domain.integer(_DOMAIN_ID), "")
            for entry in domain.messages(_RANGES):
                text = entry.text(_PUSH_POP_NAME if is_stack else _START_END_NAME)
                yield NvtxRange(
                    sys.intern(redact_name(text, self._hosts)),
                    "push_pop" if is_stack else "start_end",
                    "" if name == _DEFAULT_DOMAIN else redact_name(name, self._hosts),
                )


@lru_cache(maxsize=16)
def _unwanted_metrics(field: int, wanted_starts: tuple[bytes, ...]) -> re.Pattern[bytes]:
    """Matches a run of short metrics: the field's tag, a length, and that many bytes."""
    wanted = b"|".join(map(re.escape, wanted_starts)) or b"(?!)"
    bodies = b"|".join(b"\\x%02x.{%d}" % (size, size) for size in range(16, 7, -1))
    return re.compile(b"(?:\\x%02x(?!.(?:%b))(?:%b))+" % (field << 3 | 2, wanted, bodies), re.S)


def _dimensions(size: Message) -> Dim3 | None:
    x, y, z = map(size.integer, (1, 2, 3))
    return (x, y, z) if x and y and z else None


def _number(value: Message) -> float | None:
    for raw in value.blobs(_DOUBLE):
        number: float = struct.unpack("<d", raw)[0] if len(raw) == 8 else math.nan
        return number if math.isfinite(number) and number >= 0 else None
    return value.integer(_UINT64) or None
