"""Find out whether tracing works here, by tracing a program that does nothing."""

import os
import sys
import tempfile
import threading
from pathlib import Path

from ncu_mcp.capture.plan.commands import Setting
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.tracing import NSYS_SUFFIX
from ncu_mcp.capture.run.process import run_trace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight.nsys import Nsys, find_working
from ncu_mcp.report.readers.trace.export import exported
from ncu_mcp.safe_text.quoting import code

_TIMEOUT_S = 30
_OUTPUT_BYTES = 300


def try_tracing() -> tuple[Nsys | None, str | None]:
    """The nsys that would be used, and what is wrong, with the remedy."""
    nsys, problem = find_working()
    if not nsys:
        return None, problem
    request = Request(command=(sys.executable, "-IS", "-c", ""), goal="trace", timeout_s=_TIMEOUT_S)
    with tempfile.TemporaryDirectory(prefix="ncu-mcp-", ignore_cleanup_errors=True) as name:
        folder, setting = Path(name), Setting(ncu=None, nsys=nsys)
        run = run_trace(request, setting, folder, os.environ, folder, threading.Event())
        try:
            for report in folder.glob(f"*{NSYS_SUFFIX}"):
                with exported(report, [nsys]):
                    return nsys, None
        except NcuMcpError:
            pass
    said = run.output.program_tail(_OUTPUT_BYTES, ())
    return nsys, (
        f"An empty trace by nsys {nsys.version} left no readable report"
        + (f": {code(said, _OUTPUT_BYTES)}. " if said else ". ")
        + "It needs a writable temporary folder and the loopback network. NCU_MCP_NSYS can name "
        "another nsys."
    )
