"""Start to read a report before the command line has imported the tool that needs it.

NVIDIA's reader and its disassembler take about as long to start as those imports do.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from ncu_mcp.program.filters import filter_launches
from ncu_mcp.program.kernels import group_kernels
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.store import OpenReport
from ncu_mcp.report.suffixes import BINARY_SUFFIXES
from ncu_mcp.session import Session

# The tool's own parser is built from its signature, and so needs the imports.
_GLANCE = click.Command(
    None,
    params=[
        click.Option(["--kernel"]),
        click.Option(["--launch"], type=int),
        click.Option(["--nvtx-range"]),
        click.Option(["--baseline"]),
        click.Option(["--html"], is_flag=True),
    ],
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
)


@contextmanager
def reading_ahead(session: Session, words: Sequence[str], *, needs_code: bool) -> Iterator[None]:
    """Whatever is wrong with the call is left for the tool to report."""
    glance = _GLANCE.make_context(None, list(words), resilient_parsing=True)
    given = glance.params
    with ExitStack() as reads:
        with suppress(Exception):
            # Not text, which may come through a pipe that can be read only once.
            paths = [w for w in glance.args if w.endswith(BINARY_SUFFIXES) and Path(w).is_file()]
            opened = session.reports.open(paths[0])
            if needs_code or given["html"] or given["baseline"]:
                _read_code(reads, opened, given["kernel"], given["launch"], given["nvtx_range"])
        yield


def _read_code(
    reads: ExitStack,
    opened: OpenReport,
    kernel: str | None,
    launch: int | None,
    nvtx_range: str | None,
) -> None:
    """A choice among several launches waits for NumPy, so this starts with the likeliest."""
    report = opened.reader.report
    likely = group_kernels(filter_launches(report, kernel, nvtx_range))[0].typical.index
    likely = likely if launch is None else launch
    reads.enter_context(opened.reading_ahead([likely]))
    if (chosen := select_launch(report, kernel, launch, nvtx_range).launch.index) != likely:
        reads.close()
        reads.enter_context(opened.reading_ahead([chosen]))
