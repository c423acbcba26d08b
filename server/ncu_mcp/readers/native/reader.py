"""A binary report behind the `Reader` interface."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ncu_mcp.model import KernelCode, Launch, Report, Timeline
from ncu_mcp.readers.native import extract, unpack
from ncu_mcp.readers.native.code import read_code
from ncu_mcp.readers.native.framing import read_framing
from ncu_mcp.readers.native.session_info import read_settings
from ncu_mcp.readers.native.worker import Worker
from ncu_mcp.readers.versions import FileVersion

T = TypeVar("T")


class NativeReader:
    def __init__(self, version: FileVersion, worker: Worker) -> None:
        self.path = version.path  # always an uncompressed report
        if unpack.needs_copy(version.path):
            folder = tempfile.mkdtemp(prefix="ncu-mcp-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self.path = Path(folder, "report.ncu-rep")
            unpack.write_plain_copy(version.path, self.path)
        self.framing = read_framing(self.path)
        self._stamp = version.content
        self._worker = worker
        self._code: dict[int, KernelCode] = {}
        self.report = Report(
            format="ncu-rep",
            launches=tuple(worker.map(self.path, self._stamp, extract.launch_info, None)),
            settings=read_settings(self.framing.sessions),
        )

    def run(self, function: Callable[..., T], index: int, *arguments: object) -> T:
        """Return `function(action, index, *arguments)`, evaluated in the worker."""
        return self._worker.map(self.path, self._stamp, function, [index], *arguments)[0]

    def launch(self, index: int) -> Launch:
        return self.run(extract.launch, index)

    def launches(self) -> Iterator[Launch]:
        return map(self.launch, range(len(self.report.launches)))

    def code(self, index: int) -> KernelCode:
        if index not in self._code:
            self._code[index] = read_code(self.run, self.path, self.framing, index)
        return self._code[index]

    def timelines(self, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
        return self.run(extract.timelines, index, names)
