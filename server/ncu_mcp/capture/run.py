"""Run a plan to its end, its timeout or its cancellation."""

import contextlib
import io
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from ncu_mcp.capture.install import NCU_ENVIRONMENT
from ncu_mcp.capture.output import Output
from ncu_mcp.capture.plan import Plan
from ncu_mcp.capture.supervisor import EXIT_NCU_FORCED

Ending = Literal["finished", "timeout", "cancelled"]

_POLL_S = 0.05
_DRAIN_S = 2.0


@dataclass(frozen=True, slots=True)
class Run:
    ending: Ending
    exited_cleanly: bool
    ncu_was_killed: bool
    seconds: float
    output: Output


def run_plan(
    plan: Plan,
    cwd: Path,
    env: Mapping[str, str],
    cancelled: threading.Event,
    on_output: Callable[[Output], None],
) -> Run:
    """Return only when every process that the plan started has ended."""
    order = {
        "commands": [*plan.companions, plan.argv],
        "cwd": str(cwd),
        "env": {**env, **NCU_ENVIRONMENT},
    }
    output = Output()
    started = time.monotonic()
    # Its own session, so that Ctrl-C and a client's group kill leave it to stop ncu properly.
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", "ncu_mcp.capture.supervisor"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert supervisor.stdin and supervisor.stdout
    reader = threading.Thread(target=_read, args=(supervisor.stdout, output), daemon=True)
    reader.start()
    ending: Ending = "finished"
    try:
        supervisor.stdin.write(json.dumps(order).encode() + b"\n")
        supervisor.stdin.flush()
        while ending == "finished" and supervisor.poll() is None:
            on_output(output)
            if cancelled.wait(_POLL_S):
                ending = "cancelled"
            elif time.monotonic() - started > plan.request.timeout_s:
                ending = "timeout"
    finally:
        with contextlib.suppress(BrokenPipeError):
            supervisor.stdin.close()
        exit_code = supervisor.wait()
        reader.join(_DRAIN_S)
    seconds = time.monotonic() - started
    return Run(ending, exit_code == 0, exit_code == EXIT_NCU_FORCED, seconds, output)


def _read(stream: object, output: Output) -> None:
    with cast(io.BufferedReader, stream) as pipe:
        while chunk := pipe.read1():
            output.feed(chunk)
    output.feed(b"")
