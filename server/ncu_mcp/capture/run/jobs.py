"""Captures that go on after the call that started them has returned."""

import secrets
import threading
import time
from collections.abc import Callable

from msgspec import Struct, field

from ncu_mcp.capture.run.process import longest_stop_s
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.results.capture import Capture, Planned
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.watcher import Watcher

_POLL_S = 0.05
_HEARTBEAT_S = 2.0
_FINISHED_KEPT = 100


class Progress(Struct):
    """Written by the thread that captures, and read by whichever call asks."""

    planned: Planned  # of the run under way
    is_queued: bool = True
    fraction: float = 0.0
    message: str = "starting"
    has_enough: bool = False  # so that a cancellation now still gives a result
    cancelled: threading.Event = field(default_factory=threading.Event)


class Job:
    def __init__(self, progress: Progress, work: Callable[[], Capture]) -> None:
        self.id = f"j-{secrets.token_hex(4)}"
        self.progress = progress
        self.finished = threading.Event()
        self._started = time.monotonic()
        self._result: Capture | Exception | None = None
        threading.Thread(target=self._work, args=(work,), daemon=True).start()

    def cancel(self) -> None:
        self.progress.cancelled.set()

    def wait(self, watcher: Watcher, until: float | None) -> None:
        """Report progress until the job ends, the watcher leaves, or the clock reaches `until`."""
        percent, told, told_at = 0.0, "", 0.0
        while not self.finished.is_set() and not watcher.cancelled.is_set():
            now = time.monotonic()
            if until is not None and now >= until:
                return
            if self.progress.message != told or now - told_at > _HEARTBEAT_S:
                # MCP wants each notification to show more progress than the one before.
                percent = max(percent + (100 - percent) / 1000, 99 * self.progress.fraction)
                told, told_at = self.progress.message, now
                watcher.on_progress(percent, 100, told)
            self.finished.wait(_POLL_S)

    def state(self) -> Capture:
        if isinstance(self._result, Exception):
            raise self._result
        return self._result or Capture(
            **dict(self.progress.planned),
            status="queued" if self.progress.is_queued else "running",
            job_id=self.id,
            progress=self.progress.message,
            seconds=round(time.monotonic() - self._started, 1),
        )

    def _work(self, work: Callable[[], Capture]) -> None:
        try:
            self._result = work()
        except Exception as error:  # raised again in whichever call asks
            self._result = error
        finally:
            self.finished.set()


class Jobs:
    """A session's jobs. Closing it ends each one's process tree."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._closed = False
        self._lock = threading.Lock()

    def start(self, progress: Progress, work: Callable[[], Capture]) -> Job:
        with self._lock:
            if self._closed:
                raise NcuMcpError("The server is shutting down.", "Start it again.")
            finished = [job.id for job in self._jobs.values() if job.finished.is_set()]
            for job_id in finished[:-_FINISHED_KEPT]:
                del self._jobs[job_id]
            job = Job(progress, work)
            self._jobs[job.id] = job
            return job

    def find(self, job_id: str) -> Job:
        with self._lock:
            if job_id in self._jobs:
                return self._jobs[job_id]
            known = ", ".join(list(self._jobs)[-10:])
        raise NcuMcpError(
            f"There is no job {code(job_id, 40)}.",
            f"The latest jobs are: {known}."
            if known
            else "A job ends with the server that started it; its report, if any, is in `out_dir`.",
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            jobs = list(self._jobs.values())
        for job in jobs:
            job.cancel()
        deadline = time.monotonic() + longest_stop_s()
        for job in jobs:
            job.finished.wait(max(0, deadline - time.monotonic()))
