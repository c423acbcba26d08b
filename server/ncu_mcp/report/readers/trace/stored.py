"""Our own file for a trace: its table of launches, without the environment that nsys keeps."""

import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import Activity, NvtxRange
from ncu_mcp.report.readers.limits import MAX_REPORT_BYTES, check_size, check_traced_launches
from ncu_mcp.report.trace import COPY, LAUNCH, Records, Trace, Variant

HEADER = "ncu-mcp-trace.json"  # the archive's first member, by which it is recognised
_VERSION = 1
_TABLES = {"launches": LAUNCH, "copies": COPY}
_DAMAGE = zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, MemoryError, RuntimeError


class _Versioned(msgspec.Struct, kw_only=True):
    version: int = _VERSION


class _Header(_Versioned, kw_only=True):
    variants: tuple[Variant, ...]
    range_sets: tuple[tuple[NvtxRange, ...], ...]
    gpus: tuple[str | None, ...]
    calls: tuple[Activity, ...]
    program: tuple[str, ...]
    duration_ns: int | None
    is_in_children: bool
    is_cut: bool
    is_windowed: bool
    lost_records: bool


_DESCRIBED = tuple(name for name in _Header.__struct_fields__ if name != "version")


def write_table(trace: Trace, file: BinaryIO) -> None:
    header = _Header(**{name: getattr(trace, name) for name in _DESCRIBED})
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(HEADER, msgspec.json.encode(header))
        for name, records in (("launches", trace.launches), ("copies", trace.copies)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, records, allow_pickle=False)


def read_table(path: Path) -> Trace:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            check_size(unpacked, MAX_REPORT_BYTES, "Unpacked, this trace")
            header = _read_header(archive.read(HEADER))
            launches, copies = (_records(archive, *its) for its in _TABLES.items())
        _check(header, launches, copies)
    except _DAMAGE:
        raise _damaged() from None
    described = {name: getattr(header, name) for name in _DESCRIBED}
    return Trace(launches=launches, copies=copies, **described)


def _read_header(text: bytes) -> _Header:
    if msgspec.json.decode(text, type=_Versioned).version != _VERSION:
        raise NcuMcpError("This trace was saved by a newer ncu-mcp.", "Update ncu-mcp.")
    return msgspec.json.decode(text, type=_Header)


def _records(archive: zipfile.ZipFile, name: str, dtype: np.dtype[np.void]) -> Records:
    with archive.open(f"{name}.npy") as member:
        records: Records = np.lib.format.read_array(member, allow_pickle=False)
    if records.dtype != dtype or records.ndim != 1:
        raise _damaged()
    check_traced_launches(len(records))
    return records


def _check(header: _Header, launches: Records, copies: Records) -> None:
    limits = {"variant": header.variants, "ranges": header.range_sets, "gpu": header.gpus}
    columns = [(launches[name], len(listed)) for name, listed in limits.items()]
    columns += [(its["stream"], len(launches) + len(copies)) for its in (launches, copies)]
    columns += [(copies["gpu"], len(header.gpus)), (launches["process"], len(launches))]
    is_outside = any(((column < 0) | (column >= limit)).any() for column, limit in columns)
    if is_outside or len(np.unique(launches["variant"])) != max(len(header.variants), 1):
        raise _damaged()


def _damaged() -> NcuMcpError:
    return NcuMcpError("This trace is cut short or damaged.", "Copy it again, or trace again.")
