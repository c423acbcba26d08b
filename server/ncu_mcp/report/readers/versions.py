"""Tell whether a file is still the one that was read."""

import os
import stat
import zlib
from pathlib import Path

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.limits import MAX_REPORT_BYTES, check_size
from ncu_mcp.safe_text.quoting import code

# Up to here, reading the whole file on every call costs a few milliseconds.
_ALWAYS_READ_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**20


class FileVersion(Struct, frozen=True):
    """Equal only while the file's content is the same, whatever is done to its dates."""

    path: Path
    size: int
    content: tuple[int, ...]

    def check_unchanged(self) -> None:
        if not self.path.is_file() or version_of(self.path) != self:
            raise NcuMcpError(
                f"The report {code(self.path, 300)} was changed or removed while it was "
                "being read.",
                "Wait until it is completely written, then call again with its path.",
            )


def version_of(path: Path) -> FileVersion:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise NcuMcpError(
            f"{code(path, 300)} is a pipe or a device, not a file.",
            "Save the output to a file, or pass the text itself (`-` on the command line).",
        )
    check_size(status.st_size, MAX_REPORT_BYTES, "The file")
    # No program can set ctime back, but on Windows it is the time of creation.
    if status.st_size > _ALWAYS_READ_BYTES and os.name != "nt":
        marks = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        return FileVersion(path, status.st_size, marks)
    checksum = 0
    with path.open("rb") as file:
        while file.tell() < status.st_size and (chunk := file.read(_CHUNK_BYTES)):
            checksum = zlib.crc32(chunk, checksum)
    return FileVersion(path, status.st_size, (checksum,))
