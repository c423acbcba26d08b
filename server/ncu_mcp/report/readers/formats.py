"""Open a file as whatever its content says it is, and refuse other tools' files by name."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import BinaryIO, Literal

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.report.readers.limits import MAX_TEXT_BYTES, TAKE_A_PART, check_size
from ncu_mcp.report.readers.native.framing import MAGIC
from ncu_mcp.report.readers.native.reader import Library, NativeReader
from ncu_mcp.report.readers.native.unpack import ZSTD_MAGIC
from ncu_mcp.report.readers.versions import FileVersion

_HEAD_BYTES = 4096
_CHUNK_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC, _TAR_MAGIC_AT = b"ustar", 257
_NSYS_MAGIC, _SQLITE_MAGIC, _ZIP_MAGIC = b"NVIDIA Tegra Profiler", b"SQLite format 3", b"PK\3\4"
_TABLE_MAGIC, _TABLE_MAGIC_AT = b"ncu-mcp-trace.json", 30  # the name of its first member
_CONTROL = re.compile(rb"[\x01-\x07\x0e-\x1a\x1c-\x1f]")
_UNPACK = "Unpack it, and import the report inside."
_PROFILE = "Profile it with collect_profile, which runs it under ncu."
_READ_IT = "Give the .ncu-rep that it was made from."
_OTHER_FILES = (
    ((b"\xfd7zXZ", b"7z\xbc\xaf", b"BZh9", b"Rar!"), "a compressed archive", _UNPACK),
    ((_ZIP_MAGIC,), "a zip archive or a workbook", "Unpack it, or save the sheet as CSV."),
    ((b"\x7fELF", b"MZ\x90"), "a program or a cubin", _PROFILE),
    ((b"\x89PNG", b"\xff\xd8\xff", b"GIF8"), "an image", _READ_IT),
    ((b"%PDF",), "a PDF", _READ_IT),
    ((b"PAR1",), "a Parquet table", _READ_IT),
    (
        (b"\xff\xfeN\0V\0R\0", b"\xef\xbb\xbfNVR"),
        "a report that was damaged by being saved as text",
        "Copy it again in binary mode, not through a redirection or an editor.",
    ),
)


def open_file(version: FileVersion, library: Library) -> Reader:
    with version.path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith((MAGIC, ZSTD_MAGIC)):
            return NativeReader(version, library)
        reader: Reader
        if format := _trace_format(head):
            from ncu_mcp.report.readers.trace.reader import open_trace

            reader = open_trace(version.path, format)
        else:
            _refuse_other_files(head, version.path)
            file.seek(0)
            reader = open_text(text_of(file))
    version.check_unchanged()
    return reader


def text_of(stream: BinaryIO) -> str:
    """The text in a file or on standard input, which may be gzipped."""
    try:
        data = _read_within_limit(stream)
        if data.startswith(_GZIP_MAGIC):
            data = _gunzip(data)
        if data.startswith((MAGIC, ZSTD_MAGIC)) or _trace_format(data):
            raise NcuMcpError(
                "A binary report can't be read from a gzip file or from standard input.",
                "Save it as a plain file, and give its path.",
            )
        _refuse_other_files(data[:_HEAD_BYTES], Path("REPORT"))
        return decode(data)
    except MemoryError:
        raise NcuMcpError("The text doesn't fit in memory.", TAKE_A_PART) from None


def decode(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Logs are full of symbols, which the default threshold takes for a wrong guess.
    encodings = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
    return str(from_bytes(data, cp_isolation=encodings, threshold=10).best() or "")


def _trace_format(head: bytes) -> Literal["nsys-rep", "nsys-sqlite", "nsys-table"] | None:
    if head.startswith(_ZIP_MAGIC) and head.startswith(_TABLE_MAGIC, _TABLE_MAGIC_AT):
        return "nsys-table"
    if head.startswith(_SQLITE_MAGIC):
        return "nsys-sqlite"
    return "nsys-rep" if head.startswith(_NSYS_MAGIC) else None


def _read_within_limit(stream: BinaryIO | io.BufferedIOBase) -> bytes:
    what = "This is not a binary report, and as text it"
    if stream.seekable():  # a refusal then needs no memory
        start = stream.tell()
        stream.seek(start + MAX_TEXT_BYTES)
        check_size(MAX_TEXT_BYTES + len(stream.read(1)), MAX_TEXT_BYTES, what)
        stream.seek(start)
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        data.write(chunk)
        check_size(data.tell(), MAX_TEXT_BYTES, what)
    return data.getvalue()


def _gunzip(data: bytes) -> bytes:
    try:
        return _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except (EOFError, OSError, zlib.error):
        raise NcuMcpError("This gzip file is cut short or damaged.", "Copy it again.") from None


def open_text(text: str) -> Reader:
    from ncu_mcp.report.readers.text.recognise import read_text

    check_size(len(text), MAX_TEXT_BYTES, "The pasted text")
    return read_text(text)


def _refuse_other_files(head: bytes, path: Path) -> None:
    if head.startswith(_GZIP_MAGIC):
        return
    if head.startswith(_TAR_MAGIC, _TAR_MAGIC_AT):
        raise NcuMcpError("This is a tar archive, not a readable Nsight Compute report.", _UNPACK)
    if head and MAGIC.startswith(head):
        raise NcuMcpError("The report is cut short.", "Copy it again, or capture again.")
    if b"\0" in head and path.suffix == ".qdstrm":
        raise NcuMcpError(
            "This is the raw stream that nsys leaves when it can't finish a report.",
            "Convert it with the QdstrmImporter of the same nsys, or trace again.",
        )
    if b"\0" in head and path.suffix in (".nsys-rep", ".qdrep"):
        raise NcuMcpError(
            "The start of this Nsight Systems report is damaged.", "Copy it again, or trace again."
        )
    for magics, what, remedy in _OTHER_FILES:
        if head.startswith(magics):
            raise NcuMcpError(f"This is {what}, not a readable Nsight Compute report.", remedy)
    # Random bytes are one tenth control codes. Zeros alone prove nothing, as UTF-16 has them.
    if len(_CONTROL.findall(head)) > len(head) / 20 or (head and not head.strip(b"\0")):
        raise NcuMcpError(
            "This binary file is not a Nsight Compute report, or its start is damaged.",
            "Give an .ncu-rep file, or text or CSV that ncu printed.",
        )
