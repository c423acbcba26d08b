"""Captures that go on after the call that started them has returned."""

import secrets
import threading
import time
from collections.abc import Callable

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.results.capture import Capture
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.watcher import Watcher

_POLL_S = 0.05
_HEARTBEAT_S = 2.0
_STOP_S = 20.0  # longer than the supervisor's own grace periods
_FINISHED_KEPT = 100


class Job:
    def __init__(self, planned: Capture, work: Callable[["Job"], Capture]) -> None:
        self.id = f"j-{secrets.token_hex(4)}"
        self.cancelled = threading.Event()
        self.finished = threading.Event()
        self.latest = planned  # the plan of the run under way, and at last the result
        self.fraction = 0.0
        self.message = "starting"
        self.has_captured_all = False  # and only waits for the program to end
        self.started = time.monotonic()
        self._error: Exception | None = None
        threading.Thread(target=self._work, args=(work,), daemon=True).start()

    def wait(self, watcher: Watcher, until: float | None) -> None:
        """Report progress until the job ends, the watcher leaves, or the clock reaches `until`."""
        percent, told, told_at = 0.0, "", 0.0
        while not self.finished.is_set() and not watcher.cancelled.is_set():
            now = time.monotonic()
            if until is not None and now >= until:
                return
            if self.message != told or now - told_at > _HEARTBEAT_S:
                # MCP wants each notification to show more progress than the one before.
                percent = max(percent + (100 - percent) / 1000, 99 * self.fraction)
                told, told_at = self.message, now
                watcher.on_progress(percent, 100, told)
            self.finished.wait(_POLL_S)

    def state(self) -> Capture:
        if not self.finished.is_set():
            elapsed = round(time.monotonic() - self.started, 1)
            running = {"job_id": self.id, "progress": self.message, "seconds": elapsed}
            return self.latest.model_copy(update=running)
        if self._error:
            raise self._error
        return self.latest

    def _work(self, work: Callable[["Job"], Capture]) -> None:
        try:
            self.latest = work(self)
        except Exception as error:  # raised again in whichever call asks
            self._error = error
        finally:
            self.finished.set()


class Jobs:
    """A session's jobs. Closing it ends each one's process tree."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._closed = False
        self._lock = threading.Lock()

    def start(self, planned: Capture, work: Callable[[Job], Capture]) -> Job:
        with self._lock:
            if self._closed:
                raise NcuMcpError("The server is shutting down.", "Start it again.")
            finished = [job.id for job in self._jobs.values() if job.finished.is_set()]
            for job_id in finished[:-_FINISHED_KEPT]:
                del self._jobs[job_id]
            job = Job(planned, work)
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
            job.cancelled.set()
        deadline = time.monotonic() + _STOP_S
        for job in jobs:
            job.finished.wait(max(0, deadline - time.monotonic()))
