"""Start to read a report before the command line has imported the tool that needs it.

NVIDIA's reader and its disassembler take about as long to start as those imports do.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from threading import Thread

import click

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


def reading_ahead(
    session: Session, words: Sequence[str], *, needs_code: bool
) -> AbstractContextManager[None]:
    """Whatever is wrong with the call is left for the tool to report."""
    glance = _GLANCE.make_context(None, list(words), resilient_parsing=True)
    given = glance.params
    with suppress(Exception):
        # Not text, which may come through a pipe that can be read only once.
        paths = [w for w in glance.args if w.endswith(BINARY_SUFFIXES) and Path(w).is_file()]
        if not paths:
            return nullcontext()
        opened = session.reports.open(paths[0])
        # The first launch costs NVIDIA's reader ten times what any other does.
        Thread(target=_read_first_launch, args=(opened,), daemon=True).start()
        if needs_code or given["html"] or given["baseline"]:
            filters = given["kernel"], given["launch"], given["nvtx_range"]
            chosen = select_launch(opened.reader.report, *filters).launch
            return opened.reading_ahead([chosen.index])
    return nullcontext()


def _read_first_launch(opened: OpenReport) -> None:
    with suppress(Exception):
        opened.reader.launch(0)
