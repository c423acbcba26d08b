"""Run a plan to its end, its timeout or its cancellation."""

import contextlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.capture.plan.commands import Plan, Setting, one_report_per_rank
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.tracing import trace_command
from ncu_mcp.capture.run import supervisor
from ncu_mcp.capture.run.children import program_has_children
from ncu_mcp.capture.run.output import Output
from ncu_mcp.nsight.ncu import NCU_ENVIRONMENT
from ncu_mcp.report import launchers

# `stopped` is a program that went on, with its launches captured, until our patience ran out.
Ending = Literal["finished", "timeout", "cancelled", "stopped"]

_POLL_S = 0.05
_CHILD_POLL_S = 0.25
_DRAIN_S, _HELPERS_DRAIN_S = 2.0, 0.2  # a helper holds the output open
_GRACE_S, _PROFILERS_STOP_S = 30.0, 25.0
_CHUNK_BYTES = 2**16


class Patience(Struct, frozen=True):
    """How long a program that we may end can go without a launch. The timeout still holds."""

    quiet_s: float = math.inf
    needs_all: bool = True  # else one captured launch is enough to start the wait


class Run(Struct, frozen=True, kw_only=True):
    ending: Ending
    seconds: float
    output: Output
    exit_code: int | None = None  # of the profiler; None if it had to be stopped
    was_forced: bool = False  # it wasn't seen to stop, so the clocks may still be locked
    stopped_trace: bool = False  # before the program ended
    left_running: Sequence[str] = ()
    had_captured_all: bool = False  # when it ended, or was told to
    had_children: bool = False  # that ncu wasn't following
    seconds_to_last_launch: float = 0.0

    @property
    def exited_cleanly(self) -> bool:
        return self.exit_code == 0


def grace_s() -> float:
    """How long a program that is asked to end has to save its work."""
    try:
        return max(0.0, float(os.environ.get("NCU_MCP_GRACE_S") or _GRACE_S))
    except ValueError:
        return _GRACE_S


def longest_stop_s() -> float:
    return grace_s() + _PROFILERS_STOP_S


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
    output = Output()
    has_all = had_children = False
    launches, last_launch_s, last_look_s = 0, 0.0, 0.0

    def has_enough(pid: int, now: float) -> bool:
        nonlocal has_all, had_children, launches, last_launch_s, last_look_s
        on_output(output)
        has_all = has_captured_all(plan, output)
        if output.is_replaying or output.launches_started != launches:
            launches, last_launch_s = output.launches_started, now
        may_miss_children = not (launches or had_children or plan.request.follows_children)
        if may_miss_children and now - last_look_s > _CHILD_POLL_S:
            had_children, last_look_s = program_has_children(pid), now
        is_waiting = has_all or (launches > 0 and not patience.needs_all)
        return is_waiting and now - last_launch_s > patience.quiet_s

    order = _Order([*plan.companions, plan.argv], str(cwd), {**env, **NCU_ENVIRONMENT})
    run = _supervise(order, plan.request, cancelled, output, has_enough)
    if run.ending == "finished":
        has_all = has_captured_all(plan, output)
    return replace(
        run,
        had_captured_all=has_all or run.ending == "stopped",
        had_children=had_children,
        seconds_to_last_launch=last_launch_s,
    )


def run_trace(
    request: Request,
    setting: Setting,
    cwd: Path,
    env: Mapping[str, str],
    private_folder: Path,
    cancelled: threading.Event,
) -> Run:
    """nsys leaves its report, and all else that it writes, in `private_folder`."""
    argv = trace_command(request, setting, private_folder / "trace", env.get("TMPDIR") or "/tmp")
    # Unset, nsys makes it start with an empty entry, which loads libraries from the working folder.
    env = {**env, "LD_LIBRARY_PATH": env.get("LD_LIBRARY_PATH") or os.devnull}
    if not request.launcher:
        env["TMPDIR"] = str(private_folder)
    # With `kill`, nsys keeps the time itself.
    trace_s = None if request.kill else request.seconds_to_trace
    order = _Order([argv], str(cwd), env, trace_s, str(private_folder))
    return _supervise(order, request, cancelled, Output(is_traced=True), lambda pid, now: False)


class _Order(NamedTuple):
    commands: Sequence[Sequence[str]]
    cwd: str
    env: dict[str, str]
    trace_s: int | None = None
    private_folder: str | None = None


def _supervise(
    order: _Order,
    request: Request,
    cancelled: threading.Event,
    output: Output,
    has_enough: Callable[[int, float], bool],
) -> Run:
    """Return only when the program has ended, and if we ended it, all its processes too."""
    started = time.monotonic()
    # Its own session, so that Ctrl-C and a client's group kill leave it to stop ncu properly.
    process = subprocess.Popen(
        [sys.executable, "-P", supervisor.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    spare = os.dup(process.stdout.fileno())
    reader = threading.Thread(target=_read, args=(process.stdout, output), daemon=True)
    reader.start()
    ending: Ending = "finished"
    try:
        message = order._asdict() | {"kill": bool(request.kill), "grace_s": grace_s()}
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()
        while ending == "finished" and process.poll() is None:
            is_cancelled, now = cancelled.wait(_POLL_S), time.monotonic() - started
            is_enough = has_enough(process.pid, now)
            if is_cancelled:
                ending = "cancelled"
            elif now > request.timeout_s:
                ending = "timeout"
            elif is_enough:
                ending = "stopped"
    finally:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        with process.stderr:
            said = process.stderr.read().splitlines()
        ended = json.loads(said[-1]) if process.wait() == 0 and said else {"was_forced": True}
        reader.join(_HELPERS_DRAIN_S if ended.get("left_running") else _DRAIN_S)
        if ended.get("left_running"):
            _discard_from(spare)
        os.close(spare)
    return Run(ending=ending, seconds=time.monotonic() - started, output=output, **ended)


def _discard_from(pipe: int) -> None:
    """A helper that prints after we are gone would otherwise die of a broken pipe."""
    quiet = subprocess.DEVNULL
    # It forks so that nobody has to wait for it.
    script = "import os\nif not os.fork():\n while os.read(0, 65536): pass"
    argv = [sys.executable, "-IS", "-c", script]
    subprocess.run(argv, stdin=pipe, stdout=quiet, stderr=quiet, cwd=os.sep, start_new_session=True)


def _read(pipe: IO[bytes], output: Output) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
            output.feed(chunk)
    output.feed(b"")
