"""What a log, a launcher or a comment puts before each line, found from the lines themselves."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

# Text that ncu or nsys prints at the start of a line, so whatever precedes it is a prefix. The
# second kind can also stand inside a CSV row, so it counts only in text without the first.
_LINE_STARTS = (
    re.compile(
        r"""Section:\ |Metric\ Name\s|-{5}\ -{5}|"?Time\ ?\(%\)
        |"?(?:ID|Process\ ID|Kernel\ Name|File\ Path|Line\ No|Address)"?[,;\t]""",
        re.VERBOSE,
    ),
    re.compile(
        r"==[A-Z]+==|\b[a-z0-9]+__\w|Duration|Compute \(SM\)|(?:Memory|DRAM) Throughput"
        r"|(?:Achieved|Theoretical) Occupancy"
    ),
)
_LONGEST_PREFIX = 200
_MOST_KINDS = 32
# Other output can break in, so it is enough that a few of the next lines have the prefix too.
_LINES_AHEAD, _LINES_SHARING = 40, 3
_NUMBER = r"[0-9]++(?>(?:[:.,/T-][0-9]++)*)"
# One writer logs at several levels: `INFO`, `[W]`, or `I0102` with the date.
_LEVEL = (
    r" *+(?<![A-Za-z])(?:(?i:trace|debug|info|notice|warn(?:ing)?|error|critical|fatal)(?![A-Za-z])"
    r"|[DIWEF](?=[0-9]{4} |]))"
)
_PART = re.compile(rf"( *+{_NUMBER})|({_LEVEL} *+)|( {{2,}})|.")
# `grep -n` ends a match's number with a colon, and those of the lines around it with a dash.
_GREPS_LINE_NUMBER = re.compile(r"(?:^|[A-Za-z0-9][:-])[0-9]+[:-]$")
_CLOCK = re.compile(r":|\.[0-9]{3,}$")


def strip_prefixes(lines: list[str], is_shared: Callable[[str], bool]) -> list[list[str]]:
    """The bare lines of each rank or service. A line with no prefix is in all if `is_shared`."""
    kinds = next(filter(None, (_find(lines, start) for start in _LINE_STARTS)), [])
    if not any(kinds):
        return [lines]
    patterns = [re.compile(kind) for kind in sorted(filter(None, kinds), key=len, reverse=True)]
    bare, fields = [], []
    for line in lines:
        found = next(filter(None, (pattern.match(line) for pattern in patterns)), None)
        bare.append(line[found.end() :] if found else line)
        fields.append((found.re.pattern, *map(str.strip, found.groups())) if found else ())
    places = {kind: _naming_a_writer([f for f in fields if f[:1] == (kind,)]) for kind in kinds}
    writers = [tuple(own[i] for i in places[own[0]]) if own else () for own in fields]
    if len(set(writers) - {()}) < 2:
        return [bare]
    streams: dict[tuple[str, ...], list[str]] = defaultdict(list)
    waiting: set[tuple[str, ...]] = set()  # the writers that have printed since a shared line
    for writer, line in zip(writers, bare, strict=True):
        if writer or not is_shared(line):
            streams[writer].append(line)
            waiting.add(writer)
        else:
            while waiting:
                streams[waiting.pop()].append(line)
    return list(streams.values())


def _find(lines: Sequence[str], start: re.Pattern[str]) -> list[str]:
    """A pattern for each kind of prefix, and an empty one if some lines have none."""
    kinds: dict[str, None] = {}
    for position, line in enumerate(lines):
        if not (found := start.search(line, 0, _LONGEST_PREFIX)):
            continue
        before = line[: found.start()].rstrip("-" if found[0][0] == "-" else '"')
        # Indentation is ncu's own, except before a CSV header.
        kind = _pattern(before) if before.strip() or found[0][-1] in ",;" else ""
        if kind not in kinds:
            is_shared = not before.isdigit() and _goes_on(kind, lines, position)
            kinds[kind if is_shared else ""] = None
        if len(kinds) > _MOST_KINDS:
            break
    return list(kinds)


def _pattern(prefix: str) -> str:
    """Numbers, log levels and their padding vary."""
    marks = prefix.rstrip()
    if not marks:
        return re.escape(prefix)
    pattern = "".join(map(_part_pattern, _PART.finditer(marks)))
    # ncu indents by twos, so an odd space is the prefix's own.
    space = prefix[len(marks) :]
    if space and (marks[-1].isalnum() or not marks.strip("- ")):  # else it could start a row
        return pattern + r"(?:\s|$)"
    return pattern + (r"\s?" if len(space) % 2 else "")


def _part_pattern(part: re.Match[str]) -> str:
    if part[1]:
        return rf"( *+{_NUMBER})"
    if part[2]:
        return _LEVEL + (" *+" if part.end() < part.endpos else "")
    if part[0] in ":-" and _GREPS_LINE_NUMBER.search(part.string):
        return "[:-]"
    return " +" if part[3] else re.escape(part[0])


def _goes_on(kind: str, lines: Sequence[str], position: int) -> bool:
    ahead = [line for line in lines[position + 1 : position + _LINES_AHEAD] if line.strip()]
    shares = [bool(re.match(kind, line)) for line in ahead]
    # A raw CSV's row of units starts with empty cells, so it alone shows nothing.
    in_a_row = shares[: 2 if kind in ",;" else 1]
    return (any(in_a_row) and all(in_a_row)) or sum(shares) >= _LINES_SHARING


def _naming_a_writer(prefixes: Sequence[tuple[str, ...]]) -> list[int]:
    """The places of the numbers that tell writers apart, such as a rank's.

    A rank comes back after others have printed. A time or a line number never does within one
    rank's lines, so the numbers with the fewest values are tried first.
    """
    columns = dict(enumerate(zip(*prefixes, strict=True)))
    columns.pop(0, None)  # the kind of prefix, which always tells writers apart
    order = sorted(columns, key=lambda place: len(set(columns[place])))
    order = [place for place in order if not _CLOCK.search(columns[place][0])]
    places = [0]
    for tried, place in enumerate(order):
        groups = defaultdict(list)
        for prefix in prefixes:
            groups[tuple(prefix[i] for i in order[:tried])].append(prefix[place])
        if any(len(list(groupby(own))) > len(set(own)) for own in groups.values()):
            places.append(place)
    return places
