"""Merge rankings of source lines into excerpts to shade."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from ncu_mcp.results.source import BlamedLine, SourceMap

_MOST_PER_RANKING = 8
_LEAST_SHARE = 0.02

# The file, and whether the lines are those of the profiled copy because the file has changed.
_Version = tuple[str, bool]


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    text: str | None  # None where the source was not found
    shares: tuple[float, ...]  # in each ranking
    follows_gap: bool


@dataclass(frozen=True, slots=True)
class FileListing:
    file: str
    edited: bool
    rows: list[Row]


@dataclass(frozen=True, slots=True)
class Listing:
    rankings: list[SourceMap]
    files: list[FileListing]  # the one most to blame first
    covered: list[float]  # the share of each ranking that the rows hold


def build_listing(maps: Sequence[SourceMap]) -> Listing | None:
    rankings = [ranking for ranking in maps if ranking.lines]
    texts: dict[_Version, dict[int, str | None]] = {}
    shares: dict[tuple[_Version, int], list[float]] = {}
    for column, ranking in enumerate(rankings):
        for place, line in enumerate(ranking.lines):
            version, number = (line.file, line.edited), _number(line)
            shares.setdefault((version, number), [0.0] * len(rankings))[column] += line.share
            if not place or (place < _MOST_PER_RANKING and line.share >= _LEAST_SHARE):
                known = texts.setdefault(version, {})
                known.setdefault(number, line.text)
                known.update((near.line, near.text) for near in line.context)
    files = []
    for version, known in texts.items():
        numbers = sorted(known)
        rows = [
            Row(
                number,
                None if known[number] is None else shown,
                tuple(shares.get((version, number), [0.0] * len(rankings))),
                follows_gap=number != numbers[0] and number - 1 not in known,
            )
            for number, shown in zip(numbers, _dedent([known[n] for n in numbers]), strict=True)
        ]
        files.append(FileListing(*version, rows))
    columns = zip(*(row.shares for file in files for row in file.rows), strict=True)
    return Listing(rankings, files, [min(1.0, sum(c)) for c in columns]) if files else None


def _number(line: BlamedLine) -> int:
    return (line.recorded_line or line.line) if line.edited else line.line


def _dedent(lines: Sequence[str | None]) -> list[str]:
    flat = ((line or "").replace("\n", " ").expandtabs(4) for line in lines)
    return textwrap.dedent("\n".join(flat)).split("\n")
