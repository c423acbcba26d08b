"""Run a capture's commands, and when they are stopped, leave no process behind.

This is a process of its own so that it outlives a server that is killed outright, and so that it
can adopt descendants that detach. Its parent sends one line of JSON; the end of stdin means stop.
The commands' output goes to stdout, and one line of JSON on how they ended goes to stderr.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.05
_NOTICE_S = 5.0  # for a profiler to see that its program has ended
_PROFILER_GRACE_S = 10.0  # to restore the clocks and save the report
_SAVE_TRACE_S = 300.0
_KILL_ROUNDS = 20
_SIGNALLED = range(129, 193)  # a shell adds 128 to the signal's number
_PROFILERS = ("ncu", "nsys", "nsys-launcher", "nsys-tee", "QdstrmImporter")

Processes = set[psutil.Process]


def main() -> None:
    order, parent = json.loads(sys.stdin.buffer.readline()), os.getppid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    threading.Thread(target=_stop_at_end_of_input, args=(stop,), daemon=True).start()
    ending = _supervise(order, stop)
    if order["private_folder"] and os.getppid() != parent:  # nobody is left to remove it
        shutil.rmtree(order["private_folder"], ignore_errors=True)
    with contextlib.suppress(OSError):
        print(json.dumps(ending), file=sys.stderr, flush=True)


def _supervise(order: dict[str, Any], stop: threading.Event) -> dict[str, Any]:
    try:
        roots = [_start(argv, order["cwd"], order["env"]) for argv in order["commands"]]
    except OSError as error:
        print(f"==ERROR== {error.filename} does not exist or is not an executable.", flush=True)
        _end_tree(order["grace_s"])
        return {"exit_code": 1}
    profiler, started, trace_s = roots[-1], time.monotonic(), order["trace_s"]
    stopped_trace = False
    while not profiler.poll() and any(root.poll() is None for root in roots):
        if stop.wait(_POLL_S):
            break
        if trace_s and time.monotonic() - started > trace_s:
            stopped_trace, trace_s = _stop_traces(), None
    code = profiler.poll()
    if code is None:
        stopped_trace = stopped_trace or _stop_traces()
    ending: dict[str, Any] = {"exit_code": code, "stopped_trace": stopped_trace}
    is_over = all(root.poll() is not None for root in roots)
    if is_over and code is not None and code >= 0 and code not in _SIGNALLED and not order["kill"]:
        return ending | {"left_running": _leave_helpers()}
    # Any launcher but srun ends its ranks on other nodes in its own way, which may be SIGKILL.
    is_launcher = PurePath(order["commands"][-1][0]).name not in _PROFILERS and code is None
    is_unseen = is_launcher and not any(_is_profiler(p) or _is_srun(p) for p in _descendants())
    return ending | {"was_forced": not _end_tree(order["grace_s"]) or is_unseen}


def _start(argv: list[str], cwd: str, env: dict[str, str]) -> "subprocess.Popen[bytes]":
    if any(PurePath(word).name == "srun" for word in argv):
        env = env | {"SLURM_DISABLE_STATUS": "1"}  # so that srun passes one SIGINT on to its tasks
    # In its own session, so that a program that signals its process group spares this one.
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _stop_at_end_of_input(stop: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    stop.set()


def _stop_traces() -> bool:
    """Have each nsys save its report while the program, and so its buffers, are still there."""
    stoppers = []
    for process in _descendants():
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            if _name(process) == "nsys" and "--start-agent" in (words := process.cmdline()):
                session = words[words.index("--session-name") + 1]
                argv, quiet = [process.exe(), "stop", f"--session={session}"], subprocess.DEVNULL
                stoppers.append(
                    psutil.Popen(
                        argv, env=process.environ(), stdin=quiet, stdout=quiet, stderr=quiet
                    )
                )
    _wait(stoppers, _SAVE_TRACE_S)
    return bool(stoppers)


def _leave_helpers() -> list[str]:
    """What the program left running is its own business, unlike what the profiler did."""
    everyone = _descendants()
    helpers = {process for process in everyone if not _is_profiler(process)}
    # Under nsys, this one carries their output.
    _kill({p for p in everyone - helpers if not (helpers and _name(p) == "nsys-tee")})
    return [f"{_name(process)} (pid {process.pid})" for process in _living(helpers)]


def _end_tree(grace_s: float) -> bool:
    """Return whether the profiler left by itself.

    The program is asked first, since `ncu` answers a signal by killing it outright.
    """
    known = _descendants()  # listed first: without a subreaper, orphans leave the tree
    profilers = set(filter(_is_profiler, known))
    if not profilers:
        # Slurm's tasks are outside this tree, and srun answers SIGTERM by killing them outright.
        steps = set(filter(_is_srun, known))
        left_by_itself = _ask(steps, grace_s + _PROFILER_GRACE_S, signal.SIGINT)
        _ask(_living(known | _descendants()), grace_s)
    else:
        launchers = {above for process in profilers for above in _parents(process)}
        program, deadline = known - profilers - launchers, time.monotonic() + grace_s
        _ask(program, grace_s)
        savers = {p for p in _descendants() - known if not _is_profiler(p)}  # that it just started
        if program and _wait(program | savers, deadline - time.monotonic()):
            _wait(filter(_is_real_ncu, profilers), _NOTICE_S)
        left_by_itself = _ask(set(filter(_is_real_ncu, profilers)), _PROFILER_GRACE_S)
        _ask(_living(launchers & known), _NOTICE_S)
    for _ in range(_KILL_ROUNDS):
        if not _kill(known | _descendants()):
            break
    return left_by_itself


def _ask(processes: Processes, grace_s: float, number: int = signal.SIGTERM) -> bool:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
    return _wait(processes, grace_s)


def _wait(processes: Iterable[psutil.Process], seconds: float) -> bool:
    left, deadline = set(processes), time.monotonic() + seconds
    while (left := _living(left)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return not left


def _kill(processes: Processes) -> bool:
    survivors = _living(processes)
    for process in survivors:
        with contextlib.suppress(psutil.Error):
            process.kill()
    _wait(survivors, _POLL_S)
    # Reap, as a container's init may never do.
    psutil.wait_procs(psutil.Process().children(), timeout=0)
    return bool(survivors)


def _descendants() -> Processes:
    return _living(set(psutil.Process().children(recursive=True)))


def _living(processes: Processes) -> Processes:
    living = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.add(process)
    return living


def _name(process: psutil.Process) -> str:
    try:
        return process.name().removesuffix(".exe")
    except psutil.Error:
        return ""


def _parents(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.parents()
    except psutil.Error:
        return []


def _is_profiler(process: psutil.Process) -> bool:
    return (name := _name(process)) in _PROFILERS or name.startswith("TreeLauncher")


def _is_real_ncu(process: psutil.Process) -> bool:
    """The `ncu` on PATH is a script that passes no signal on to the binary of the same name."""
    try:
        return _name(process) == "ncu" and "ncu" not in map(_name, process.children())
    except psutil.Error:
        return False


def _is_srun(process: psutil.Process) -> bool:
    """Not its helper of the same name, which only cleans up after it."""
    return _name(process) == "srun" and "srun" not in map(_name, _parents(process)[:1])


if __name__ == "__main__":
    main()
