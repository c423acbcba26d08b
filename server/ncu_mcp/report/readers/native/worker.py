"""Run functions in the worker process, and replace it for each report or when it fails."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ncu_mcp.errors import NcuMcpError

T = TypeVar("T")

# Some releases of ncu-report leak megabytes for each launch, and only an exit frees them.
_MEMORY_LIMIT = 350 * 2**20
_READS_BETWEEN_CHECKS = 16
_GRACE_S = 5.0  # the worker's own timer matters only once this process is gone


class Worker:
    def __init__(self, memory_limit: int = _MEMORY_LIMIT) -> None:
        self._memory_limit = memory_limit
        self._process: subprocess.Popen[bytes] | None = None
        self._source: object = None  # the report that the process has loaded
        self._reads = 0
        self._lock = threading.Lock()

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process else None

    def start(self) -> None:
        """Let the process start up while the caller does other work."""
        if self._lock.acquire(blocking=False):
            try:
                self._running()
            finally:
                self._lock.release()

    def map(
        self,
        source: tuple[Path, object],
        timeout_s: float,
        function: Callable[..., T],
        indexes: Sequence[int],
        *arguments: object,
    ) -> list[T]:
        """Return `function(action, index, *arguments)` for each of those launches.

        `source` is the report's path, and a value that changes whenever its content does.
        """
        request = (str(source[0]), function, indexes, arguments, timeout_s + _GRACE_S)
        with self._lock:
            # The native library keeps state between reports: after another one, it gives derived
            # metrics different units.
            if self._source not in (None, source):
                self.close()
            try:
                reply: list[T] = self._exchange(request, timeout_s)
            except BaseException:
                self.close()  # after an interrupt too, or the next call would get this reply
                raise
            self._source = source
            self._reads += len(indexes)
            if self._reads >= _READS_BETWEEN_CHECKS:
                self._replace_if_grown()
        return reply

    def forget(self) -> None:
        """Drop what the process has loaded, once any call that is under way has ended."""
        with self._lock:
            self.close()

    def close(self) -> None:
        """Takes no lock, so that it also ends a call that is under way."""
        process, self._process, self._source = self._process, None, None
        if process:
            process.kill()
            # Giving back its memory takes a while, and no caller needs to wait for that.
            threading.Thread(target=process.wait, daemon=True).start()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()

    def _exchange(self, request: object, timeout_s: float) -> list[T]:
        process = self._running()
        assert process.stdin and process.stdout
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            process.kill()

        watchdog = threading.Timer(timeout_s, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            reply: list[T] | str = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            hung = f"gave no answer in {timeout_s:.0f} s"
            raise _failed(hung if timed_out.is_set() else "crashed") from None
        finally:
            watchdog.cancel()
        if reply in ("ImportError", "ModuleNotFoundError"):
            raise NcuMcpError(
                "NVIDIA's ncu-report package can't be loaded here.",
                "Install it again, or import the output of `ncu --import REPORT --page raw --csv`.",
            )
        if isinstance(reply, str):
            raise _failed(f"raised {reply}")
        return reply

    def _running(self) -> subprocess.Popen[bytes]:
        process = self._process
        if process is None or process.poll() is not None:
            self.close()
            # -P keeps the working directory, which may be a stranger's, off the import path.
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ncu_mcp.report.readers.native.worker_main"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        return process

    def _replace_if_grown(self) -> None:
        import psutil

        self._reads = 0
        with suppress(psutil.Error):
            if (pid := self.pid) and psutil.Process(pid).memory_info().rss > self._memory_limit:
                self.close()


def _failed(how: str) -> NcuMcpError:
    return NcuMcpError(
        f"NVIDIA's report reader {how} on this file, which is probably damaged.",
        "Copy or capture it again. If a newer ncu wrote it, upgrade the ncu-report package.",
    )
