"""A text export behind the `Reader` interface."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report.model import Instance, KernelCode, Launch, Report, Timeline
from ncu_mcp.report.readers.text.unwrap import GAP


class TextReader(Struct, frozen=True):
    report: Report
    load: Callable[[int], Launch]
    listings: Sequence[KernelCode] = ()
    load_instances: Callable[[int, Sequence[str]], dict[str, list[Instance]]] = lambda *_: {}

    def with_losses(self, losses: str) -> "TextReader":
        return replace(self, report=replace(self.report, losses=losses))

    def noting_gaps(self, lines: Sequence[str]) -> "TextReader":
        """For tables whose rows stand alone, so that a cut in `lines` spoils no other row."""
        return self.with_losses("Rows were cut out of this text.") if GAP in lines else self

    def launch(self, index: int) -> Launch:
        return self.load(index)

    def launches(self) -> Iterator[Launch]:
        return map(self.load, range(len(self.report.launches)))

    def code(self, index: int) -> KernelCode:
        return self.listings[index] if self.listings else KernelCode()

    def has_sources(self, index: int) -> bool:
        return any(self.code(index).sources.values())

    def timelines(self, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
        return ()

    def instance_counts(self, index: int, names: Sequence[str]) -> dict[str, int]:
        return {name: len(found) for name, found in self.instances(index, names).items()}

    def instances(self, index: int, names: Sequence[str]) -> dict[str, list[Instance]]:
        return {name: found for name, found in self.load_instances(index, names).items() if found}
