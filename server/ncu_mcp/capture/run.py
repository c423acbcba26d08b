"""Run a plan to its end, its timeout or its cancellation."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from ncu_mcp.capture import supervisor
from ncu_mcp.capture.install import NCU_ENVIRONMENT
from ncu_mcp.capture.output import Output
from ncu_mcp.capture.plan import Plan

Ending = Literal["finished", "timeout", "cancelled"]

_POLL_S = 0.05
_DRAIN_S = 2.0
_CHUNK_BYTES = 2**16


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
    process = subprocess.Popen(
        [sys.executable, "-P", supervisor.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    reader = threading.Thread(target=_read, args=(process.stdout, output), daemon=True)
    reader.start()
    ending: Ending = "finished"
    try:
        process.stdin.write(json.dumps(order).encode() + b"\n")
        process.stdin.flush()
        while ending == "finished" and process.poll() is None:
            on_output(output)
            if cancelled.wait(_POLL_S):
                ending = "cancelled"
            elif time.monotonic() - started > plan.request.timeout_s:
                ending = "timeout"
    finally:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        exit_code = process.wait()
        reader.join(_DRAIN_S)
    seconds = time.monotonic() - started
    return Run(ending, exit_code == 0, exit_code == supervisor.EXIT_NCU_FORCED, seconds, output)


def _read(pipe: IO[bytes], output: Output) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
            output.feed(chunk)
    output.feed(b"")
