"""Open reports by path or id, and keep the recent ones."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.readers.base import Reader
from ncu_mcp.readers.native.reader import NativeReader
from ncu_mcp.readers.native.worker import Worker


@dataclass(frozen=True, slots=True)
class OpenReport:
    id: str
    path: Path | None  # None for pasted text
    reader: Reader


class ReportStore:
    def __init__(self) -> None:
        self._worker = Worker()
        self._open: dict[str, OpenReport] = {}

    def open(self, reference: str) -> OpenReport:
        known = self._open.get(reference)
        path = known.path if known and known.path else Path(reference).expanduser().resolve()
        if not path.is_file():
            raise NcuMcpError(f"There is no report at {path}.", "Give a report's path or id.")
        status = path.stat()
        stamp = (str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        report_id = "r-" + hashlib.sha256(repr(stamp).encode()).hexdigest()[:10]
        if report_id not in self._open:
            reader = NativeReader(path, stamp, self._worker)
            self._open[report_id] = OpenReport(report_id, path, reader)
        return self._open[report_id]

    def close(self) -> None:
        self._worker.close()
