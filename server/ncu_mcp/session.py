"""The state that operations share: open reports and running captures."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol, Self, TypeVar, cast

from ncu_mcp.report.readers.native.worker import Worker

if TYPE_CHECKING:  # the command line starts the worker before it imports the readers
    from ncu_mcp.report.store import ReportStore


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
    def reports(self) -> "ReportStore":
        from ncu_mcp.report.store import ReportStore

        return self.service(ReportStore, self.service(Worker))

    def service(self, kind: type[ServiceT], *parts: object) -> ServiceT:
        """Return this session's one `kind(*parts)`, made on first use to keep start-up short."""
        with self._lock:
            if kind not in self._services:
                self._services[kind] = kind(*parts)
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
