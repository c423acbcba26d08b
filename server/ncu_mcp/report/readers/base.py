"""The interface that every format offers."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ncu_mcp.report.model import Instance, KernelCode, Launch, Report, Timeline


class Reader(Protocol):
    """An open report. `report` is read at once; the rest on demand, since reports are large."""

    @property
    def report(self) -> Report: ...

    def launch(self, index: int) -> Launch: ...

    def launches(self) -> Iterator[Launch]: ...

    def code(self, index: int) -> KernelCode:
        """Empty where the format has no per-instruction data."""

    def has_sources(self, index: int) -> bool:
        """Whether `code` would hold any source text. It spares the disassembly."""

    def timelines(self, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
        """The PM samples of those of `names` that have any."""

    def instance_counts(self, index: int, names: Sequence[str]) -> dict[str, int]:
        """How many instances each of `names` has. Those with none are left out."""

    def instances(self, index: int, names: Sequence[str]) -> dict[str, list[Instance]]:
        """The instances of those of `names` that have any, in the report's order."""
