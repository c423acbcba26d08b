"""The state that operations share: open reports and running captures."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeVar, cast

from ncu_mcp.store import ReportStore


class Closeable(Protocol):
    def close(self) -> None: ...


ServiceT = TypeVar("ServiceT", bound=Closeable)


class Session:
    """Pass one to each operation, and close it to end the worker and any running capture."""

    def __init__(self) -> None:
        self._services: dict[type, Closeable] = {}
        self._cleanup = ExitStack()
        self._lock = threading.RLock()

    @property
    def reports(self) -> ReportStore:
        return self.service(ReportStore)

    def service(self, kind: type[ServiceT]) -> ServiceT:
        """Return this session's one `kind()`. It is made on first use to keep start-up short."""
        with self._lock:
            if kind not in self._services:
                self._services[kind] = kind()
                self._cleanup.callback(self._services[kind].close)
            return cast(ServiceT, self._services[kind])

    def close(self) -> None:
        with self._lock:
            cleanup = self._cleanup.pop_all()
        cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True, slots=True)
class Watcher:
    """How a front end follows a long operation."""

    # Called with the work done, the total if known, and a message.
    on_progress: Callable[[float, float | None, str], None] = lambda done, total, message: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    # Return a job id after this long. None waits for the end.
    patience_s: float | None = None
