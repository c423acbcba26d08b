"""A folder with one report per rank, read as one run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import Instance, KernelCode, Launch, Timeline
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.report.suffixes import BINARY_SUFFIXES
from ncu_mcp.safe_text.quoting import code

_NUMBER = re.compile(r"(\d+)")
_RANK_LABEL = re.compile(r"rank[-_.]?(\d+)", re.IGNORECASE)
_FILES_LISTED = 10


def rank_reports(folder: Path) -> list[Path]:
    """The folder's reports in rank order. Refuses reports that are not one run's ranks."""
    paths = sorted(p for p in folder.iterdir() if p.suffix in BINARY_SUFFIXES and p.is_file())
    if not paths:
        raise NcuMcpError(
            f"The folder {code(folder, 300)} holds no .ncu-rep file.",
            "Give the path of a report, or of a folder with one report per rank.",
        )
    return [path for _, path in sorted(zip(_ranks(paths), paths, strict=True))]


class RankReader:
    """Launches are numbered through all ranks, and each says which rank it came from."""

    def __init__(self, readers: Sequence[Reader], paths: Sequence[Path]) -> None:
        _check_one_run(readers, paths)
        ranked = sorted(zip(_ranks(paths), readers, strict=True), key=lambda pair: pair[0])
        found = [(rank, r, info) for rank, r in ranked for info in r.report.launches]
        self._origins = [(reader, info.index) for _, reader, info in found]
        self.report = replace(
            readers[0].report,
            launches=tuple(
                replace(info, index=index, rank=rank) for index, (rank, _, info) in enumerate(found)
            ),
            failure=next((r.report.failure for r in readers if r.report.failure), None),
        )

    def launch(self, index: int) -> Launch:
        reader, own_index = self._origins[index]
        return replace(reader.launch(own_index), info=self.report.launches[index])

    def launches(self) -> Iterator[Launch]:
        return map(self.launch, range(len(self._origins)))

    def code(self, index: int) -> KernelCode:
        reader, own_index = self._origins[index]
        return reader.code(own_index)

    def has_sources(self, index: int) -> bool:
        reader, own_index = self._origins[index]
        return reader.has_sources(own_index)

    def timelines(self, index: int, names: Sequence[str]) -> tuple[Timeline, ...]:
        reader, own_index = self._origins[index]
        return reader.timelines(own_index, names)

    def instance_counts(self, index: int, names: Sequence[str]) -> dict[str, int]:
        reader, own_index = self._origins[index]
        return reader.instance_counts(own_index, names)

    def instances(self, index: int, names: Sequence[str]) -> dict[str, list[Instance]]:
        reader, own_index = self._origins[index]
        return reader.instances(own_index, names)


def _ranks(paths: Sequence[Path]) -> list[int]:
    """Read each rank from a `rankN` label, or else from the one number in which names differ."""
    labels = [_RANK_LABEL.search(path.stem) for path in paths]
    ranks = [int(label[1]) for label in labels if label]
    if len(set(ranks)) == len(paths):
        return ranks
    if len(paths) == 1:
        return [0]
    pieces = [_NUMBER.split(path.stem) for path in paths]
    if len({tuple(parts[::2]) for parts in pieces}) == 1:
        columns = zip(*(map(int, parts[1::2]) for parts in pieces), strict=True)
        # Ranks count from 0; sizes, dates and versions in a name don't.
        counters = [c for c in columns if len(set(c)) == len(paths) and min(c) == 0]
        if len(counters) == 1:
            return list(counters[0])
    raise _not_ranks(paths, "their names don't differ by a rank number that starts at 0")


def _check_one_run(readers: Sequence[Reader], paths: Sequence[Path]) -> None:
    reports = [reader.report for reader in readers]
    first = {info.kernel for info in reports[0].launches}
    labelled = all(_RANK_LABEL.search(path.stem) for path in paths)
    if not labelled and any(first.isdisjoint(i.kernel for i in r.launches) for r in reports):
        raise _not_ranks(paths, "they have no kernel in common")
    if not labelled and len({report.settings.program for report in reports}) > 1:
        raise _not_ranks(paths, "they profile different commands")


def _not_ranks(paths: Sequence[Path], why: str) -> NcuMcpError:
    listed = ", ".join(code(path.name, 80) for path in paths[:_FILES_LISTED])
    more = len(paths) - _FILES_LISTED
    return NcuMcpError(
        f"The reports in this folder are not the ranks of one run: {why}.",
        f"Give the path of one of them: {listed}{f' and {more} more' if more > 0 else ''}. "
        "If they are ranks, name them rank_0, rank_1 and so on.",
    )
