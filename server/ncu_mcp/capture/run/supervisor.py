"""Run a capture's commands, and leave no process behind.

This is a process of its own so that it outlives a server that is killed outright, and so that it
can adopt descendants that detach. Its parent sends one line of JSON; the end of stdin means stop.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import PurePath

import psutil

EXIT_NCU_FORCED = 125  # ncu was not seen to end by itself, so the clocks may still be locked

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.05
_NCU_GRACE_S = 10.0  # to restore the clocks and save the report
_PROGRAM_GRACE_S = 1.0
_KILL_ROUNDS = 20


def main() -> int:
    order = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    threading.Thread(target=_stop_at_end_of_input, args=(stop,), daemon=True).start()
    try:
        roots = [_start(argv, order["cwd"], order["env"]) for argv in order["commands"]]
    except OSError as error:
        print(f"==ERROR== {error.filename} does not exist or is not an executable.", flush=True)
        _end_tree()
        return 1
    profiler = roots[-1]
    while not profiler.poll() and any(root.poll() is None for root in roots):
        if stop.wait(_POLL_S):
            break
    exit_code = 0 if profiler.poll() == 0 else 1
    # Any launcher but srun ends its ranks on other nodes in its own way, which may be SIGKILL.
    is_launcher = PurePath(order["commands"][-1][0]).name != "ncu" and profiler.poll() is None
    is_unseen = is_launcher and not any(_is_real_ncu(p) or _is_srun(p) for p in _descendants())
    return exit_code if _end_tree() and not is_unseen else EXIT_NCU_FORCED


def _start(argv: list[str], cwd: str, env: dict[str, str]) -> "subprocess.Popen[bytes]":
    if any(PurePath(word).name == "srun" for word in argv):
        env = env | {"SLURM_DISABLE_STATUS": "1"}  # so that srun passes one SIGINT on to its tasks
    # In its own session, so that a program that signals its process group spares this one.
    return subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, start_new_session=True
    )


def _stop_at_end_of_input(stop: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    stop.set()


def _end_tree() -> bool:
    """Ask ncu first, then everything; then kill. Return whether ncu left by itself."""
    known = _descendants()  # listed first: without a subreaper, orphans leave the tree
    profilers = [process for process in known if _is_real_ncu(process)]
    # Slurm's tasks are outside this tree, and srun answers SIGTERM by killing them outright.
    steps = [] if profilers else [process for process in known if _is_srun(process)]
    left_by_itself = _ask_to_end(profilers or steps, _NCU_GRACE_S, interrupt=bool(steps))
    _ask_to_end(_living({*known, *_descendants()}), _PROGRAM_GRACE_S)
    for _ in range(_KILL_ROUNDS):
        survivors = _living({*known, *_descendants()})
        if not survivors:
            break
        for process in survivors:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(_POLL_S)
    psutil.wait_procs(_descendants(), timeout=0)  # reap, as a container's init may never do
    return left_by_itself


def _ask_to_end(
    processes: Sequence[psutil.Process], grace_s: float, *, interrupt: bool = False
) -> bool:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(signal.SIGINT if interrupt else signal.SIGTERM)
    deadline = time.monotonic() + grace_s
    while _living(set(processes)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return not _living(set(processes))


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _living(processes: set[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def _is_real_ncu(process: psutil.Process) -> bool:
    """The `ncu` on PATH is a script that passes no signal on to the binary of the same name."""
    try:
        names = [each.name().removesuffix(".exe") for each in (process, *process.children())]
    except psutil.Error:
        return False
    return names[0] == "ncu" and "ncu" not in names[1:]


def _is_srun(process: psutil.Process) -> bool:
    """Not its helper of the same name, which only cleans up after it."""
    try:
        parent = process.parent()
        return process.name() == "srun" and not (parent and parent.name() == "srun")
    except psutil.Error:
        return False


if __name__ == "__main__":
    sys.exit(main())
