"""A private, plain copy of a report that the native reader can't take where it lies."""

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.limits import MAX_REPORT_BYTES, check_size
from ncu_mcp.report.readers.native.framing import MAGIC

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_CHUNK_BYTES = 2**20


def plain_report(path: Path, owner: object) -> Path:
    """`path` itself, or else a copy that is removed with `owner`."""
    name, is_compressed = str(path), _is_compressed(path)
    # The native reader goes by the extension, and takes only names that are valid UTF-8.
    is_utf8 = name.encode(errors="replace").decode() == name
    if is_utf8 and not is_compressed and not name.lower().endswith(".ncu-repz"):
        return path
    import shutil

    return private_copy(owner, partial(_decompress if is_compressed else shutil.copyfile, path))


def private_copy(owner: object, write: Callable[[Path], object]) -> Path:
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="ncu-mcp-")
    remove = weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, "report.ncu-rep")
    try:
        write(copy)
    except BaseException:
        remove()
        raise
    return copy


def _decompress(path: Path, target: Path) -> None:
    # Measure first, so that a file past the limit never fills the disk.
    size = 0
    for chunk in _decompressed(path):
        if not size and not chunk.startswith(MAGIC):
            raise NcuMcpError(
                "This is a zstd archive, but what it holds is not a Nsight Compute report.",
                "Unpack it, and import the report inside.",
            )
        size += len(chunk)
        check_size(size, MAX_REPORT_BYTES, "Once decompressed, the report")
    with target.open("wb") as file:
        file.writelines(_decompressed(path))


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(ZSTD_MAGIC)) == ZSTD_MAGIC


def _decompressed(path: Path) -> Iterator[bytes]:
    import zstandard

    try:
        with path.open("rb") as file:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
    except zstandard.ZstdError as error:
        raise NcuMcpError(
            "The compressed report is cut short or damaged.",
            "Copy it again in binary mode, or capture it again.",
        ) from error
