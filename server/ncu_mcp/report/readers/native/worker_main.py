"""The worker process: answers pickled requests, so that a native crash costs one call."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us
    gc.disable()  # its results hold no cycles, and the parent replaces it if it grows
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the native code prints must stay off the pipe
    with suppress(ImportError, OSError):  # the first request reports a failure
        _warm_up()
    actions: list[tuple[Any, int]] = []
    while True:
        try:
            path, function, indexes, arguments, timeout_s = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        # Ends a hang even if the parent has been killed, since it doesn't need the GIL.
        faulthandler.dump_traceback_later(timeout_s, exit=True)
        try:
            actions = actions or _load(path)  # a process serves one report
            reply: object = [
                function(actions[index][0].action_by_idx(actions[index][1]), index, *arguments)
                for index in indexes
            ]
        except Exception as error:
            reply = type(error).__name__  # the message could quote a host name from the file
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


def _warm_up() -> None:
    """While the parent is busy. The reader would load this library for the first metric."""
    import ncu_report

    for library in Path(ncu_report.__file__).parent.glob("*nvperf_host.*"):
        ctypes.CDLL(str(library))


def _load(path: str) -> list[tuple[Any, int]]:
    import ncu_report

    context = ncu_report.load_report(path)
    return [(part, i) for part in context for i in range(part.num_actions())]


if __name__ == "__main__":
    main()
