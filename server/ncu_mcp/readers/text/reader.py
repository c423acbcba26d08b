"""A text export behind the `Reader` interface."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ncu_mcp.model import KernelCode, Launch, Report, Timeline


@dataclass(frozen=True, slots=True)
class TextReader:
    report: Report
    load: Callable[[int], Launch]
    listings: Sequence[KernelCode] = ()

    def launch(self, index: int) -> Launch:
        return self.load(index)

    def launches(self) -> Iterator[Launch]:
        return map(self.load, range(len(self.report.launches)))

    def code(self, index: int) -> KernelCode:
        return self.listings[index] if self.listings else KernelCode()

    def timelines(self, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
        return ()
