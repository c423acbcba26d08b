"""Run functions in the worker process, and replace it when it crashes or hangs."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from ncu_mcp.errors import NcuMcpError

T = TypeVar("T")

_TIMEOUT_S = 120.0


class Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def map(
        self,
        path: Path,
        stamp: object,
        function: Callable[..., T],
        indexes: Sequence[int] | None,
        *arguments: object,
    ) -> list[T]:
        """Return `function(action, index, *arguments)` for those launches, or for all."""
        with self._lock:
            process = self._start()
            assert process.stdin and process.stdout
            watchdog = threading.Timer(_TIMEOUT_S, process.kill)
            watchdog.start()
            try:
                pickle.dump((str(path), stamp, function, indexes, arguments), process.stdin)
                process.stdin.flush()
                reply: list[T] | str = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
                reply = "it crashed or hung"
            finally:
                watchdog.cancel()
        if isinstance(reply, str):
            raise NcuMcpError(
                f"NVIDIA's report reader failed on this file ({reply}).",
                "The file is probably damaged: copy or capture it again.",
            )
        return reply

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            # -P keeps the working directory, which may be a stranger's, off the import path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ncu_mcp.readers.native.worker_main"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        return self._process
