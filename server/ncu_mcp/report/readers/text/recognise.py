"""Tell a text export's format by its content, and explain the text that holds no results."""

import re

from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.ncu_log.failures import Failure, classify, unfinished
from ncu_mcp.report.ncu_log.known_errors import KERNEL_WAITS
from ncu_mcp.report.readers.text.console import read_console
from ncu_mcp.report.readers.text.exported_settings import noted_settings
from ncu_mcp.report.readers.text.gui_csv import read_gui_csv
from ncu_mcp.report.readers.text.ncu_csv import read_csv
from ncu_mcp.report.readers.text.nsys import SUMMARY_COMMAND, read_nsys
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.source_csv import read_source_csv
from ncu_mcp.report.readers.text.unwrap import GAP, unwrap
from ncu_mcp.safe_text.privacy import redact
from ncu_mcp.safe_text.quoting import code

_READERS = (read_csv, read_gui_csv, read_source_csv, read_console, read_nsys)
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
        r"Self CPU\b.{0,200}CPU total",
        "This is a table from PyTorch's torch.profiler. It shows which kernels take the time, but "
        "has no counters that say why.",
        "Take the kernel with the most Self CUDA time, and call collect_profile with a part of "
        "its name as `kernel_regex`. Turn torch.profiler off first: it holds the GPU's counters.",
    ),
    (
        r"Metric Name\s++Metric Unit\s.{0,2000}[0-9]|(?:Total Time \(|Section: ).{0,300}--- ---",
        "This output has lost its line breaks, so its rows can't be told apart.",
        "Paste it with its lines intact, or give the file.",
    ),
    (
        rf"(?s)(?:Section: |Kernel Name|Total Time|, Context )[^{GAP}]{{0,5000}}+{GAP}",
        "This output was cut before its first whole result.",
        "Give the path of the report or of the saved output.",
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
        "This CSV has a header but no rows. It may be cut short or wrapped.",
        _GIVE_THE_REPORT,
    ),
    (
        r", Context [0-9]+, ",
        "This page names launches but no metrics. It is cut short, or it is the details page of a "
        "capture that had no sections.",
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
        r'==(?i:PROF)== ?Profiling "[^\n%]{0,2000}+%[.0-9%]*+\s*+\Z',
        "This log ends before ncu printed any results, in a launch that is slow or has hung.",
        f"Let the run finish (ncu prints at exit). If it doesn't: {KERNEL_WAITS.remedy}",
    ),
    (
        r"==(?i:PROF)== ?(?:Connected|Profiling)",
        "This log ends before ncu printed any results.",
        "Let the run finish (ncu prints at exit), or capture with collect_profile.",
    ),
)


def read_text(text: str) -> TextReader:
    lines = unwrap(text)
    text = "\n".join(lines)
    failure = classify(text)
    if failure:
        failure = replace(failure, cause=redact(failure.cause, _HOST.findall(text)))
    for read in _READERS:
        if reader := read(lines):
            problem = f"{failure.cause} {failure.remedy}" if failure else None
            settings = noted_settings(text, len(reader.report.launches))
            report = replace(reader.report, failure=problem, settings=settings)
            return replace(reader, report=report)
    if failure := failure or (None if "==PROF== Report: " in text else unfinished(text)):
        raise _as_error(failure)
    raise _not_results(text)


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
    if re.search(
        r"Throughput|Occupancy|Duration|[a-z0-9]__\w{1,200}+\.(?:avg|sum)", text[:100_000]
    ):
        return NcuMcpError(
            "This looks like a part cut from ncu's output, but it has no heading to say which.",
            'Paste it with the kernel line and the "Section:" lines, or give the report.',
        )
    return NcuMcpError(
        "This is not a Nsight Compute report, nor text or CSV that ncu or nsys prints.",
        _GIVE_THE_REPORT,
    )
