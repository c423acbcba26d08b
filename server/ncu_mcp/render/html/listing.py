"""Turn the ranking of source lines into excerpts to shade, with the findings' lines among them."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ncu_mcp.results.base import LineRef
from ncu_mcp.results.diagnosis import Finding
from ncu_mcp.results.source import BlamedLine, MappedFile, SourceMap

_MOST_LINES = 10
_LEAST_SHARE = 0.02

# The file, and whether the lines are those of the profiled copy because the file has changed.
_Version = tuple[str, bool]


class Row(Struct, frozen=True):
    number: int
    text: str | None  # None where it is not known
    share: float
    findings: list[str]
    follows_gap: bool


class FileListing(Struct, frozen=True):
    file: MappedFile
    edited: bool
    rows: list[Row]


def build_listing(ranking: SourceMap, findings: Sequence[Finding]) -> list[FileListing]:
    """The file that is most to blame comes first."""
    shares: dict[tuple[_Version, int], float] = defaultdict(float)
    named: dict[tuple[_Version, int], list[str]] = defaultdict(list)
    texts: dict[_Version, dict[int, str | None]] = {}
    for finding in findings:
        for line in filter(None, (_ranked(place, ranking) for place in finding.lines)):
            named[_key(line)].append(finding.id)
    for rank, line in enumerate(ranking.lines):
        version, number = key = _key(line)
        shares[key] += line.share
        if key in named or not rank or (rank < _MOST_LINES and line.share >= _LEAST_SHARE):
            known = texts.setdefault(version, {})
            known.setdefault(number, line.text)
            known.update((near.line, near.text) for near in line.context)
    files = {file.file: file for file in ranking.files}
    listing = []
    for version, known in texts.items():
        numbers = sorted(known)
        rows = [
            Row(
                number,
                None if known[number] is None else shown,
                shares[version, number],
                list(dict.fromkeys(named[version, number])),
                follows_gap=number != numbers[0] and number - 1 not in known,
            )
            for number, shown in zip(numbers, _dedent([known[n] for n in numbers]), strict=True)
        ]
        listing.append(FileListing(files[version[0]], version[1], rows))
    return listing


def locate(place: LineRef, ranking: SourceMap) -> tuple[LineRef, MappedFile | None]:
    """A finding's line, and its file if there is something to say about where the text is.

    `diagnose` doesn't search git for a file that is gone, and the ranking does.
    """
    line = _ranked(place, ranking)
    file = next((f for f in ranking.files if f.file == (line or place).file), None)
    if line and line.text and not place.text:
        found = {"file": line.file, "line": line.line, "text": line.text, "note": None}
        return place.model_copy(update=found), file
    return place, file if file and (file.revisions or not place.text) else None


def _ranked(place: LineRef, ranking: SourceMap) -> BlamedLine | None:
    if any(file.file == place.file for file in ranking.files):
        same = (x for x in ranking.lines if (x.file, x.line) == (place.file, place.line))
        # Edited lines can all have the number of the nearest line that is left.
        start = (place.text or "").removesuffix("…")
        return next((x for x in same if " ".join((x.text or "").split()).startswith(start)), None)
    # Git knows the file under its full path, or under a new name with other line numbers.
    names = [f.file for f in ranking.files if f"/{f.recorded}".endswith(f"/{place.file}")]
    lines = (x for x in ranking.lines if x.file in names)
    return next((x for x in lines if (x.recorded_line or x.line) == place.line), None)


def _key(line: BlamedLine) -> tuple[_Version, int]:
    number = (line.recorded_line or line.line) if line.edited else line.line
    return (line.file, line.edited), number


def _dedent(lines: Sequence[str | None]) -> list[str]:
    flat = ((line or "").replace("\n", " ").expandtabs(4) for line in lines)
    return textwrap.dedent("\n".join(flat)).split("\n")
