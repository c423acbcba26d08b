"""What a cut without a mark took from a CSV: it shows in the IDs, and in rows that others have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

from ncu_mcp.report.readers.text.sheet import FROM_ADVICE, Sheet


def missing_ids(ids: Sequence[int]) -> Iterator[str]:
    """ncu numbers launches from 0. A filter on `--import` leaves the same holes as a cut."""
    present = set(ids)
    if count := max(ids, default=-1) + 1 - len(present):
        first = next(number for number in range(len(present) + 1) if number not in present)
        yield f"The launch with {_ids(first, count)} was cut or filtered out of this table."


def trim_incomplete(launches: Sequence[tuple[int, Sheet]]) -> Iterator[str]:
    """Name the launches that lack rows, and take out each row that may be made of two."""
    runs = defaultdict(list)
    for number, sheet in launches:
        runs[sheet.process, sheet.capability, sheet.grid is None].append((number, sheet))
    incomplete = []
    for run in runs.values():
        expected = _expected_rows([sheet for _, sheet in run])
        lacks = [expected - Counter(sheet.names) for _, sheet in run]
        whole = (sheet for (_, sheet), lacking in zip(run, lacks, strict=True) if not lacking)
        order = [name for name in next((s.names for s in whole), ()) if name in expected]
        for (number, sheet), lacking in zip(run, lacks, strict=True):
            if lacking:
                incomplete.append(number)
                before_a_hole = {name for name, after in pairwise(order) if after in lacking}
                rows = [name in expected and name not in before_a_hole for name in sheet.names]
                for column in (sheet.names, sheet.units, sheet.texts):
                    column[:] = compress(column[:-1], rows)
    if incomplete:
        which = _ids(incomplete[0], len(incomplete))
        yield f"The launch with {which} lacks rows that others have."


def _expected_rows(sheets: Sequence[Sheet]) -> Counter[str]:
    """How often each comes. An unknown label that only one launch has can be the halves of two."""
    most: Counter[str] = Counter()
    launches: Counter[str] = Counter()
    for sheet in sheets:
        most |= Counter(name for name in sheet.names if name not in FROM_ADVICE)
        launches.update(set(sheet.names))
    return Counter({name: n for name, n in most.items() if launches[name] > 1 or " " not in name})


def _ids(first: int, count: int) -> str:
    return f"ID {first} (and {count - 1} more)" if count > 1 else f"ID {first}"
