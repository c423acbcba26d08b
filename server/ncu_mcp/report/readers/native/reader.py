"""A binary report behind the `Reader` interface."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import starmap
from typing import TYPE_CHECKING, TypeVar, cast

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import (
    Instance,
    KernelCode,
    Launch,
    LaunchInfo,
    Metric,
    NcuAdvice,
    Report,
    Timeline,
)
from ncu_mcp.report.readers.native import extract, unpack
from ncu_mcp.report.readers.native.framing import damaged, read_framing
from ncu_mcp.report.readers.native.index import file_positions, list_launches
from ncu_mcp.report.readers.native.session_info import host_names, read_settings
from ncu_mcp.report.readers.native.slim import slim_report
from ncu_mcp.report.readers.native.worker import Worker
from ncu_mcp.report.readers.recent import Recent
from ncu_mcp.report.readers.versions import FileVersion
from ncu_mcp.safe_text.privacy import redact

if TYPE_CHECKING:
    from ncu_mcp.report.readers.native.code import CodeReading

T = TypeVar("T")
Part = Launch | KernelCode | tuple[Timeline, ...]
PartT = TypeVar("PartT", bound=Part)

# A call takes well under a second; these leave room for a huge kernel on a slow network drive.
_TIMEOUT_S = 30.0
_SLOWEST_BYTES_PER_S = 10 * 2**20
_LAUNCHES_PER_CALL = 16
_LONG_KERNEL = 20_000  # instructions
_CACHE_BYTES = 64 * 2**20


class Library:
    """What all binary reports share: the worker, and the parts that it read lately."""

    def __init__(self, worker: Worker, timeout_s: float = _TIMEOUT_S) -> None:
        self.worker = worker
        self.timeout_s = timeout_s
        self.parts: Recent[Hashable, Part] = Recent(_CACHE_BYTES, _weigh)

    def close(self) -> None:
        self.worker.close()
        self.parts.clear()


class NativeReader:
    def __init__(self, version: FileVersion, library: Library) -> None:
        self._version = version
        self._library = library
        self._ahead: dict[int, CodeReading] = {}
        library.worker.start()
        self.path = unpack.plain_report(version.path, owner=self)
        self.framing = read_framing(self.path)
        self._positions = file_positions(self.framing)
        self._timeout_s = library.timeout_s + self.path.stat().st_size / _SLOWEST_BYTES_PER_S
        try:
            self._hosts = host_names(self.framing)
            launches = list_launches(self.path, self.framing, self._hosts)
            settings = read_settings(self.framing)
            self._for_worker = slim_report(self.path, self.framing, owner=self)
        except ValueError as error:
            raise damaged(error) from error
        if not launches:
            raise NcuMcpError(
                "This report holds no launches: it was cut short, or no kernel was profiled.",
                "Capture again, and check that the kernel filter matches.",
            )
        version.check_unchanged()
        self.report = Report(format="ncu-rep", launches=launches, settings=settings)

    def run(self, function: Callable[..., T], position: int, *arguments: object) -> T:
        """Return `function(action, position, *arguments)` for that result, from the worker."""
        return self._map(function, [position], *arguments)[0]

    @contextmanager
    def reading_ahead(self, indexes: Iterable[int]) -> Iterator[None]:
        """Disassemble these launches' code in the background."""
        new = [i for i in indexes if i not in self._ahead and not self._has_read(("code", i))]
        with self._start_code(new) as readings:
            self._ahead.update(zip(new, readings, strict=True))
            try:
                yield
            finally:
                for index in new:
                    self._ahead.pop(index, None)

    def launch(self, index: int) -> Launch:
        return self._cached(index, lambda: self._read_launches(slice(index, index + 1))[0])

    def launches(self) -> Iterator[Launch]:
        from concurrent.futures import ThreadPoolExecutor

        starts = range(0, len(self._positions), _LAUNCHES_PER_CALL)
        spans = [slice(start, start + _LAUNCHES_PER_CALL) for start in starts]
        # The worker reads the next few while the caller uses these.
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(self._read_launches, spans[0])
            for span in spans[1:]:
                ready, ahead = ahead.result(), pool.submit(self._read_launches, span)
                yield from ready
            yield from ahead.result()

    def code(self, index: int) -> KernelCode:
        def ask(function: Callable[..., T], *arguments: object) -> T:
            return self.run(function, self._positions[index], *arguments)

        def read() -> KernelCode:
            ahead = self._ahead.pop(index, None)
            with nullcontext([ahead]) if ahead else self._start_code([index]) as (reading,):
                self.launch(index)  # most callers need it next, and nvdisasm is still at work
                code = reading.finish(ask)
            self._version.check_unchanged()
            if len(code.instructions) > _LONG_KERNEL:
                self._library.worker.forget()  # its analysis needs the memory, and takes far longer
            return code

        return self._cached(("code", index), read)

    def has_sources(self, index: int) -> bool:
        return bool(self.run(extract.source_files, self._positions[index]))

    def timelines(self, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
        def read() -> tuple[Timeline, ...]:
            return tuple(
                starmap(Timeline, self.run(extract.timelines, self._positions[index], names))
            )

        return self._cached(("timelines", index, *names), read)

    def instance_counts(self, index: int, names: Sequence[str]) -> dict[str, int]:
        return self._run_on_whole(extract.instance_counts, index, names)

    def instances(self, index: int, names: Sequence[str]) -> dict[str, list[Instance]]:
        found = self._run_on_whole(extract.instance_lists, index, names)
        return {
            name: [
                Instance(key, redact(value, self._hosts) if isinstance(value, str) else value)
                for key, value in pairs
            ]
            for name, pairs in found.items()
        }

    def _run_on_whole(self, function: Callable[..., T], index: int, names: Sequence[str]) -> T:
        self._for_worker = self.path  # from now on, since each change of file costs a new worker
        return self.run(function, self._positions[index], names)

    def _start_code(self, indexes: list[int]) -> "AbstractContextManager[list[CodeReading]]":
        from ncu_mcp.report.readers.native.code import start_reading

        launches = [(self._positions[i], self.report.launches[i].mangled or "") for i in indexes]
        return start_reading(self.path, self.framing, launches)

    def _has_read(self, key: Hashable) -> bool:
        return self._library.parts.find((self._version, key)) is not None

    def _read_launches(self, span: slice) -> list[Launch]:
        found = self._map(extract.counters, self._positions[span])
        return list(map(self._launch, self.report.launches[span], found))

    def _cached(self, key: Hashable, read: Callable[[], PartT]) -> PartT:
        return cast(PartT, self._library.parts.get((self._version, key), read))

    def _map(self, function: Callable[..., T], positions: list[int], *arguments: object) -> list[T]:
        if not self._for_worker.exists():  # a server can outlive its temporary files
            self._for_worker = self.path
        worker, source = self._library.worker, (self._for_worker, self._version.content)
        try:
            return worker.map(source, self._timeout_s, function, positions, *arguments)
        finally:
            # The native reader reopens the file as it goes, and misreads one that was replaced.
            try:
                self._version.check_unchanged()
            except NcuMcpError:
                worker.forget()
                raise

    def _launch(self, info: LaunchInfo, counters: extract.Counters) -> Launch:
        if not counters.name:
            raise damaged(f"NVIDIA's reader finds launch {info.index} empty")
        metrics = {name: Metric(name, value, unit) for name, value, unit in counters.metrics}
        for name, value, unit in counters.metrics:
            if isinstance(value, str) and not name.startswith(("breakdown:", "group:", "device__")):
                metrics[name] = Metric(name, redact(value, self._hosts), unit)
        return Launch(info, metrics, counters.opcodes, tuple(starmap(NcuAdvice, counters.advice)))


def _weigh(part: Part) -> int:
    """Roughly, in bytes."""
    if isinstance(part, Launch):
        return 1000 + 300 * len(part.metrics)
    if isinstance(part, KernelCode):
        return 2**20 + 1500 * len(part.instructions) + sum(map(len, part.sources.values()))
    return 1000 + sum(80 * len(timeline.values) for timeline in part)
