"""Open a file as whatever its content says it is, and refuse other tools' files by name."""

import re
import shlex

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.readers.base import Reader
from ncu_mcp.readers.limits import MAX_TEXT_BYTES, check_size
from ncu_mcp.readers.native.framing import MAGIC
from ncu_mcp.readers.native.reader import Library, NativeReader
from ncu_mcp.readers.native.unpack import ZSTD_MAGIC
from ncu_mcp.readers.versions import FileVersion

_HEAD_BYTES = 4096
_NSYS_SUFFIXES = (".nsys-rep", ".qdrep", ".qdstrm")
_NSYS_MAGICS = (b"NVIDIA Tegra Profiler Report", b"SQLite format 3\0")
_CONTROL = re.compile(rb"[\x01-\x07\x0e-\x1a\x1c-\x1f]")
_UNPACK = "Unpack it, and import the report inside."
_PROFILE = "Profile it with collect_profile, which runs it under ncu."
_READ_IT = "Give the .ncu-rep that it was made from."
_OTHER_FILES = (
    ((b"\x1f\x8b",), "a gzip archive", _UNPACK),
    ((b"\xfd7zXZ", b"7z\xbc\xaf", b"BZh9", b"Rar!"), "a compressed archive", _UNPACK),
    ((b"PK\x03\x04",), "a zip archive or a workbook", "Unpack it, or save the sheet as CSV."),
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
    _refuse_other_files(head, version)
    check_size(version.size, MAX_TEXT_BYTES, "This file is not a binary report, and as text it")
    from ncu_mcp.readers.text.recognise import decode, read_text

    reader = read_text(decode(version.path.read_bytes()))
    version.check_unchanged()
    return reader


def open_text(text: str) -> Reader:
    from ncu_mcp.readers.text.recognise import read_text

    check_size(len(text), MAX_TEXT_BYTES, "The pasted text")
    return read_text(text)


def _refuse_other_files(head: bytes, version: FileVersion) -> None:
    if head and MAGIC.startswith(head):
        raise NcuMcpError("The report is cut short.", "Copy it again, or capture again.")
    if head.startswith(_NSYS_MAGICS) or (b"\0" in head and version.path.suffix in _NSYS_SUFFIXES):
        from ncu_mcp.readers.text.nsys import SUMMARY_COMMAND

        raise NcuMcpError(
            "This is a Nsight Systems report or its SQLite export, not a Nsight Compute report.",
            f"Run `{SUMMARY_COMMAND} {shlex.quote(str(version.path))} > summary.txt` and import "
            "that file: it ranks the kernels, and gives the ncu capture for the top one.",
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
