"""Find reductions and scans that pass values between a block's threads, a barrier at each step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.sass.flow import Loop
from ncu_mcp.sass.operation import Kind

# A step is two loads, an operation, a store and their addressing, once for each value reduced.
_LONGEST_STEP = 48
# Two steps are the least that shuffles can merge. 1,024 threads need ten, with two barriers each.
_FEWEST_BARRIERS, _MOST_BARRIERS = 3, 24
_LOAD_FOR: dict[Kind, Kind] = {"shared store": "shared load", "store": "load"}


class Tree(Struct, frozen=True):
    entries: tuple[Entry, ...]
    passes: float  # the times that a warp goes through it from the top
    barriers: float  # in each pass
    # Whether the threads at work are picked by a remainder, and so spread over all the warps.
    is_interleaved: bool

    @property
    def thins_out(self) -> bool:
        """A reduction stores about once for each thread in all; a scan or a sort, at each step."""
        stored = sum(entry.threads for entry in self.entries if entry.kind in _LOAD_FOR)
        waited = sum(entry.threads for entry in self.entries if _is_barrier(entry))
        return stored < waited / 3


def find_trees(ledger: Ledger) -> list[Tree]:
    if not (ledger.has_code and ledger.of_kind("barrier")):
        return []
    by_loop: dict[Loop | None, list[Entry]] = defaultdict(list)
    for entry in ledger.entries:
        by_loop[entry.loop].append(entry)
    nesting = {loop.parent for loop in by_loop if loop}
    trees: list[Tree] = []
    for loop, entries in by_loop.items():
        if not any(map(_is_barrier, entries)):
            continue
        if loop and loop not in nesting and any(_is_step(ledger, entries, s) for s in _LOAD_FOR):
            before = [e for e in by_loop[loop.parent] if (e.position or 0) < loop.start]
            trees += _tree(ledger, entries, before[-1].runs if before else ledger.entries[0].runs)
        elif steps := [
            e for part in _parts(entries, by_loop) if _is_step(ledger, part) for e in part
        ]:
            trees += _tree(ledger, steps, max(e.runs for e in steps if _is_barrier(e)))
    return trees


def _tree(ledger: Ledger, entries: Sequence[Entry], passes: float) -> Iterator[Tree]:
    barriers = total_runs(filter(_is_barrier, entries)) / passes
    stores = any(entry.kind in _LOAD_FOR for entry in entries)
    if stores and _FEWEST_BARRIERS <= round(barriers) <= _MOST_BARRIERS:
        is_interleaved = any(_tests_remainder(ledger, entry) for entry in entries)
        yield Tree(tuple(entries), passes, barriers, is_interleaved)


def _parts(entries: Sequence[Entry], loops: Iterable[Loop | None]) -> Iterator[list[Entry]]:
    """Each stretch from one barrier up to and including the next, unless it holds a loop."""
    starts = [loop.start for loop in loops if loop]
    ends = [i + 1 for i, entry in enumerate(entries) if _is_barrier(entry)]
    for start, end in pairwise(ends):
        first, last = (entries[i - 1].position or 0 for i in (start, end))
        if not any(first < position < last for position in starts):
            yield list(entries[start:end])


def _is_barrier(entry: Entry) -> bool:
    return entry.operation.opcode == "BAR"


def _is_step(ledger: Ledger, entries: Sequence[Entry], store: Kind = "shared store") -> bool:
    """Short, and all that it loads goes back into the same memory."""
    if sum(entry.role != "expansion" for entry in entries) > _LONGEST_STEP:
        return False
    if any(entry.operation.opcode == "SHFL" for entry in entries):
        return False  # it already shuffles
    if loads := [entry for entry in entries if entry.kind in _LOAD_FOR.values()]:
        return all(_returns(ledger, load, store) for load in loads)
    # A scan loads before one barrier and stores after it.
    stores = [entry for entry in entries if entry.kind == "shared store"]
    return bool(stores) and all(_passes_on(ledger, entry) for entry in stores)


def _returns(ledger: Ledger, load: Entry, store: Kind) -> bool:
    is_fitting = load.kind == _LOAD_FOR[store]
    return is_fitting and any(user.kind == store for user in ledger.users([load]))


def _passes_on(ledger: Ledger, store: Entry) -> bool:
    return any(source.kind == "shared load" for source in ledger.sources([store]))


def _tests_remainder(ledger: Ledger, entry: Entry) -> bool:
    operation = entry.operation
    is_masked = operation.opcode == "LOP3" and operation.results > 1
    is_equality = operation.opcode == "ISETP" and operation.modifiers[:1] in (("EQ",), ("NE",))
    if not (is_masked or is_equality):
        return False
    sources = ledger.sources([entry])
    if any(source.kind in _LOAD_FOR.values() for source in sources):
        return False
    is_remainder = any(source.function or source.operation.opcode == "LOP3" for source in sources)
    return is_remainder and entry in ledger.by_thread
