"""Open reports by path, by id or from pasted text, and keep the recent ones."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.report import ids
from ncu_mcp.report.aims import SavedAim, read_aim, write_aim
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.report.readers.formats import open_file, open_text
from ncu_mcp.report.readers.limits import check_launch_count
from ncu_mcp.report.readers.native.reader import Library, NativeReader
from ncu_mcp.report.readers.native.worker import Worker
from ncu_mcp.report.readers.ranks import RankReader, rank_reports
from ncu_mcp.report.readers.recent import Recent
from ncu_mcp.report.readers.versions import FileVersion, version_of
from ncu_mcp.safe_text.quoting import code

# Estimates of the memory that an open report holds.
_BUDGET_BYTES = 128 * 2**20
_BYTES_PER_REPORT = 8 * 2**20
_BYTES_PER_LAUNCH = 500
_WITH_COLUMNS = 3  # a trace's launches, and what is derived from them
_LONGEST_PATH = 4096
_PATHS_KEPT = 2000
_PRINTED = re.compile(r'Metric Name|Section: |Total Time|"cell_type"|\w__\S+\s.*\s[0-9][0-9.,]*$')


class OpenReport(Struct, frozen=True):
    id: str
    path: Path | None  # None for pasted text
    reader: Reader
    text_bytes: int = 0  # text is held in memory, unlike a binary report

    def reading_ahead(self, indexes: Sequence[int]) -> AbstractContextManager[None]:
        """A hint that these launches' code will be asked for within the block."""
        if indexes and isinstance(self.reader, NativeReader):
            return self.reader.reading_ahead(indexes)
        return nullcontext()


class ReportStore:
    def __init__(self, worker: Worker) -> None:
        self._library = Library(worker)
        self._open: Recent[str, OpenReport] = Recent(_BUDGET_BYTES, _weigh)
        self._paths: Recent[str, Path] = Recent(_PATHS_KEPT)

    def open(self, reference: str) -> OpenReport:
        name = reference.strip()
        if ids.is_id(name):
            return self._open_id(name)
        if _is_pasted(name):
            # Never saved, since it can hold host names.
            report_id = ids.make_id(reference)
            return self._open.get(
                report_id, lambda: OpenReport(report_id, None, open_text(reference), len(reference))
            )
        return self._open_path(_locate(reference))

    def aim(self, opened: OpenReport, launch: LaunchInfo) -> None:
        """Make it the launch that tools take from this new capture, here and in later processes."""
        assert opened.path and isinstance(opened.reader, NativeReader | RankReader)
        write_aim(opened.path, SavedAim([launch]))
        opened.reader.report = replace(opened.reader.report, aimed_at=(launch,))

    def close(self) -> None:
        self._library.close()
        self._open.clear()

    def _open_id(self, report_id: str) -> OpenReport:
        known = self._open.find(report_id)
        if known and known.path is None:
            return known
        path = self._paths.find(report_id) or ids.recall(report_id)
        if path is None:
            raise NcuMcpError(
                f"There is no report with the id {report_id}.",
                "Give its path. The id of pasted text is not kept for long: paste the text again.",
            )
        if not path.exists():
            raise NcuMcpError(
                f"The report {report_id} was at {code(path, 300)}, which no longer exists.",
                "Give its new path.",
            )
        return self._open_path(path, expected_id=report_id)

    def _open_path(self, path: Path, expected_id: str | None = None) -> OpenReport:
        is_folder = path.is_dir()
        try:
            versions = [version_of(file) for file in (rank_reports(path) if is_folder else [path])]
        except PermissionError:
            raise NcuMcpError(
                f"There is no permission to read {code(path, 300)}.",
                "A capture made with sudo belongs to root: change the file's owner or mode.",
            ) from None
        report_id = ids.make_id((str(path), versions))
        if expected_id and report_id != expected_id:
            raise NcuMcpError(
                f"The file behind {expected_id} has changed since it was imported.",
                f"To read it as it is now, give its path: {code(path, 300)}.",
            )

        def load() -> OpenReport:
            reader = (
                self._read_ranks(versions) if is_folder else open_file(versions[0], self._library)
            )
            in_memory = not is_folder and not isinstance(reader, NativeReader)
            if not in_memory and (aimed_at := tuple(read_aim(path).launches)):
                assert isinstance(reader, NativeReader | RankReader)
                reader.report = replace(reader.report, aimed_at=aimed_at)
            ids.remember(report_id, path)
            return OpenReport(report_id, path, reader, versions[0].size if in_memory else 0)

        opened = self._open.get(report_id, load)
        self._paths.get(report_id, lambda: path)
        return opened

    def _read_ranks(self, versions: list[FileVersion]) -> Reader:
        readers: list[Reader] = []
        launches = 0
        for version in versions:
            try:
                readers.append(open_file(version, self._library))
            except NcuMcpError as error:
                problem = f"{code(version.path.name, 300)}: {error.problem}"
                raise NcuMcpError(problem, error.remedy) from error
            launches += len(readers[-1].report.launches)
            check_launch_count(launches)
        return RankReader(readers, [version.path for version in versions])


def _is_pasted(name: str) -> bool:
    is_no_path = len(name) > _LONGEST_PATH or "\n" in name or "\r" in name or name.startswith("==")
    return is_no_path or bool(_PRINTED.search(name) and not os.path.exists(name))  # noqa: PTH110


def _weigh(opened: OpenReport) -> int:
    launches, trace = len(opened.reader.report.launches), opened.reader.report.trace
    held = _WITH_COLUMNS * trace.launches.nbytes if trace else opened.text_bytes
    held += trace.copies.nbytes if trace else 0
    return _BYTES_PER_REPORT + held + launches * _BYTES_PER_LAUNCH


def _locate(reference: str) -> Path:
    """Also finds a path that was copied with its quotes, or named as for `ncu -o`."""
    name = reference.strip().strip("\"'")
    if not name or "\0" in name:
        raise NcuMcpError("No report was named.", "Give a report's path or id, or ncu's output.")
    # These, unlike Path's methods, don't raise for an unknown user or an overlong name.
    for candidate in (reference, name, f"{name}.ncu-rep", f"{name}.ncu-repz"):
        if os.path.exists(expanded := os.path.expanduser(candidate)):  # noqa: PTH110
            return Path(expanded).resolve()
    path = Path(name).absolute()
    guess = None
    if os.access(path.parent, os.R_OK) and path.parent.is_dir():
        guess = nearest(path.name, (file.name for file in path.parent.glob("*.ncu-rep*")))
    raise NcuMcpError(
        f"There is no report at {code(path, 300)}.",
        f"Did you mean {code(guess, 300)}?"
        if guess
        else "Give a report's path or id, or ncu's output.",
    )
