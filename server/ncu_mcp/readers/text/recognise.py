"""Tell a text export's format by its content, and explain the text that holds no results."""

import re
from dataclasses import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.failures import Failure, classify
from ncu_mcp.privacy import redact
from ncu_mcp.quoting import code
from ncu_mcp.readers.text.console import read_console
from ncu_mcp.readers.text.gui_csv import read_gui_csv
from ncu_mcp.readers.text.ncu_csv import read_csv
from ncu_mcp.readers.text.nsys import SUMMARY_COMMAND, read_nsys
from ncu_mcp.readers.text.reader import TextReader
from ncu_mcp.readers.text.source_csv import read_source_csv

_READERS = (read_csv, read_gui_csv, read_source_csv, read_console, read_nsys)
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
# What srun --label, mpirun --tag-output, CI logs and quoted mail put before every line.
_RANK_TAG = r" *[0-9]{1,6}: |\[[0-9]+,[0-9]+\]<std(?:out|err)>:"
_PREFIX = re.compile(rf"({_RANK_TAG})|[0-9-]{{10}}T[0-9:.]{{8,20}}Z |> ?")
_PREFIXED = re.compile(rf'^(?:{_PREFIX.pattern}) *(?:Section: |Metric Name |"ID",)', re.MULTILINE)
_HOST = re.compile(r"^\[[0-9]+\] [^@\n]*@(\S+)", re.MULTILINE)
_KERNELS_LISTED = 30

_GIVE_THE_REPORT = "Give the .ncu-rep itself, or the output of `ncu --import REPORT --page raw`."
_NOT_RESULTS = (
    (
        r"\Aversion https://git-lfs",
        "This is a Git LFS pointer, not the report itself.",
        "Run `git lfs pull` in its repository, or download the raw file.",
    ),
    (
        r"(?i)\A\s*<(?:!doctype html|html)",
        "This is a web page, not a report.",
        "Download the raw file instead of the page that shows it.",
    ),
    (
        r"==[0-9]+== (?:NVPROF|Profiling (?:application|result))",
        "This is output of nvprof, whose metrics differ from Nsight Compute's.",
        "Capture with collect_profile, or with `ncu`.",
    ),
    (
        r"Executing '\w+' stats report|does not contain CUDA (?:kernel|trace) data",
        "This Nsight Systems output holds no summary of CUDA kernels.",
        f"Profile with `nsys profile --trace=cuda`, then import what `{SUMMARY_COMMAND}` prints.",
    ),
    (
        r"Start \(\w+\).{0,40}Duration \(\w+\)",
        "This is a Nsight Systems trace of single events, not its summary.",
        f"Run `{SUMMARY_COMMAND} REPORT.nsys-rep` and import its output.",
    ),
    (
        r'(?m)^(?:"?Line No"?\W+Source|Address {2,}Source)',
        "This source page has no counters in a form that can be read.",
        "Export it with `--page source --csv --print-source cuda,sass`, or give the .ncu-rep.",
    ),
    (r"Session Attribute", "This is ncu's session page, which has no metrics.", _GIVE_THE_REPORT),
    (
        r"Kernel Name.{1,2}[,;\t]|[,;\t]Kernel Name",
        "This CSV has a header but no rows.",
        _GIVE_THE_REPORT,
    ),
    (
        r", Context [0-9]+, ",
        "This page names launches but no metrics. The details page is like this when a capture "
        "had no sections.",
        _GIVE_THE_REPORT,
    ),
    (
        r"Sass source is not available",
        "This source page is empty, because its report holds no SASS.",
        _GIVE_THE_REPORT,
    ),
    (
        r"==PROF== Report: ",
        "This log holds no results, because ncu wrote them to a report file.",
        "Import the file that its `==PROF== Report:` line names.",
    ),
    (
        r"==PROF== (?:Connected|Profiling)",
        "This log ends before ncu printed any results.",
        "Let the run finish (ncu prints at exit), or capture with collect_profile.",
    ),
)


def decode(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Logs are full of symbols, which the default threshold takes for a wrong guess.
    encodings = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
    return str(from_bytes(data, cp_isolation=encodings, threshold=10).best() or "")


def read_text(text: str) -> TextReader:
    lines = _lines(text)
    failure = classify("\n".join(lines)) if "==ERROR==" in text or "==WARNING==" in text else None
    if failure:
        failure = replace(failure, cause=redact(failure.cause, _HOST.findall(text)))
    for read in _READERS:
        if reader := read(lines):
            problem = f"{failure.cause} {failure.remedy}" if failure else None
            return replace(reader, report=replace(reader.report, failure=problem))
    raise _as_error(failure) if failure else _not_results(text)


def _lines(text: str) -> list[str]:
    clean = _COLOUR.sub("", text.lstrip("\ufeff")).replace("\0", "").replace("\r\n", "\n")
    # A lone CR ends a line only on old Macs. Elsewhere it is in a progress bar or a quoted cell.
    clean = clean.replace("\r", " " if "\n" in clean else "\n")
    lines = clean.split("\n")
    if not _PREFIXED.search(clean, 0, 2**22):
        return lines
    # Ranks print at the same time, so each one's lines are gathered first.
    by_rank: dict[str | None, list[str]] = {}
    for line in lines:
        prefix = _PREFIX.match(line)
        by_rank.setdefault(prefix and prefix[1], []).append(line[prefix.end() if prefix else 0 :])
    return [line for own in by_rank.values() for line in own]


def _as_error(failure: Failure) -> NcuMcpError:
    kernels = failure.available_kernels
    listed = ", ".join(code(name, 80) for name in kernels[:_KERNELS_LISTED])
    more = len(kernels) - _KERNELS_LISTED
    available = f" Available kernels: {listed}{f' and {more} more' if more > 0 else ''}."
    return NcuMcpError(
        f"This log holds no results. {failure.cause}",
        failure.remedy + (available if kernels else ""),
    )


def _not_results(text: str) -> NcuMcpError:
    if not text.strip():
        return NcuMcpError("The file is empty.", "Copy it again, or capture again.")
    for pattern, problem, remedy in _NOT_RESULTS:
        if re.search(pattern, text):
            return NcuMcpError(problem, remedy)
    if re.search(r"Throughput|Occupancy|Duration|\w__\w+\.(?:avg|sum)", text[:100_000]):
        return NcuMcpError(
            "This looks like a part of ncu's output, but it has no heading to say which.",
            'Paste it with the kernel line and the "Section:" lines, or give the report.',
        )
    return NcuMcpError(
        "This is not a Nsight Compute report, nor text or CSV that ncu or nsys prints.",
        _GIVE_THE_REPORT,
    )
