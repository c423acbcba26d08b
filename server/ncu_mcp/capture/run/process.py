"""Run a plan to its end, its timeout or its cancellation."""

import contextlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from ncu_mcp.capture.machine.install import NCU_ENVIRONMENT
from ncu_mcp.capture.plan.commands import Plan, one_report_per_rank
from ncu_mcp.capture.run import supervisor
from ncu_mcp.capture.run.children import program_has_children
from ncu_mcp.capture.run.output import Output
from ncu_mcp.report import launchers

# `stopped` is a program that went on, with its launches captured, until our patience ran out.
Ending = Literal["finished", "timeout", "cancelled", "stopped"]

_POLL_S = 0.05
_CHILD_POLL_S = 0.25
_DRAIN_S = 2.0
_CHUNK_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Patience:
    """How long a program may go on with all its launches captured. The timeout still holds."""

    total_s: float = math.inf  # from its start
    quiet_s: float = math.inf  # from the last launch that was profiled


@dataclass(frozen=True, slots=True)
class Run:
    ending: Ending
    exited_cleanly: bool
    ncu_was_killed: bool
    seconds: float
    output: Output
    had_captured_all: bool = False  # when it ended, or was told to
    had_children: bool = False  # that ncu wasn't following
    seconds_to_last_launch: float = 0.0


def has_captured_all(plan: Plan, output: Output) -> bool:
    """With `per_shape` nobody knows how many will come, so any number is all so far."""
    request = plan.request
    ranks = 1
    if one_report_per_rank(request):
        ranks = launchers.rank_count(request.launcher) or output.processes_connected or 1
    return not output.is_replaying and output.launches_finished >= request.launch_limit * ranks


def run_plan(
    plan: Plan,
    cwd: Path,
    env: Mapping[str, str],
    cancelled: threading.Event,
    on_output: Callable[[Output], None],
    patience: Patience,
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
    has_all = had_children = False
    launches, last_launch_s, last_look_s = 0, 0.0, 0.0
    try:
        process.stdin.write(json.dumps(order).encode() + b"\n")
        process.stdin.flush()
        while ending == "finished" and process.poll() is None:
            on_output(output)
            is_cancelled = cancelled.wait(_POLL_S)
            now = time.monotonic() - started
            has_all = has_captured_all(plan, output)
            if output.is_replaying or output.launches_started != launches:
                launches, last_launch_s = output.launches_started, now
            may_miss_children = not (launches or had_children or plan.request.follows_children)
            if may_miss_children and now - last_look_s > _CHILD_POLL_S:
                had_children, last_look_s = program_has_children(process.pid), now
            if is_cancelled:
                ending = "cancelled"
            elif now > plan.request.timeout_s:
                ending = "timeout"
            elif has_all and (now > patience.total_s or now - last_launch_s > patience.quiet_s):
                ending = "stopped"
    finally:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        exit_code = process.wait()
        reader.join(_DRAIN_S)
    return Run(
        ending,
        exited_cleanly=exit_code == 0,
        ncu_was_killed=exit_code == supervisor.EXIT_NCU_FORCED,
        seconds=time.monotonic() - started,
        output=output,
        had_captured_all=has_captured_all(plan, output) if ending == "finished" else has_all,
        had_children=had_children,
        seconds_to_last_launch=last_launch_s,
    )


def _read(pipe: IO[bytes], output: Output) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
            output.feed(chunk)
    output.feed(b"")
