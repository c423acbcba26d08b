"""The main loop, what comes before and after it, and the code of producer warps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.flow import Flow, Loop

Region = Literal["prologue", "loop", "epilogue", "producer"]

# A loop with less of the work than this only copies a tile or handles a remainder.
_MAIN_SHARE = 0.2
_MOST_OF_THE_MATRIX_WORK = 0.8


def find_regions(flow: Flow, entries: Sequence[Entry]) -> dict[Entry, Region]:
    """Empty for a kernel without a main loop."""
    main = _main_loops(entries)
    if not main:
        return {}
    start, end = min(loop.start for loop in main), max(loop.end for loop in main)
    producer = _producer_code(flow, entries, start)
    callers = {i: one.calls[0] for one in flow.subroutines for i in one.body}
    regions: dict[Entry, Region] = {}
    for entry in entries:
        assert entry.position is not None
        position = callers.get(entry.position, entry.position)
        if position in producer:
            regions[entry] = "producer"
        else:
            regions[entry] = (
                "prologue" if position < start else "loop" if position <= end else "epilogue"
            )
    return regions


def _main_loops(entries: Sequence[Entry]) -> list[Loop]:
    """The innermost loop with most of the matrix work, or else the outer loops with much work."""
    matrix = [entry for entry in entries if entry.kind == "tensor instruction"]
    least = _MOST_OF_THE_MATRIX_WORK * total_runs(matrix)
    if holding := [loop for loop, runs in _by_loop(matrix).items() if runs >= least]:
        return [min(holding, key=lambda loop: loop.end - loop.start)]
    least = _MAIN_SHARE * total_runs(entries)
    return [loop for loop, runs in _by_loop(entries).items() if runs >= least and not loop.parent]


def _by_loop(entries: Sequence[Entry]) -> Mapping[Loop, float]:
    runs: dict[Loop, float] = defaultdict(float)
    for entry in entries:
        for loop in entry.loop.nest if entry.loop else ():
            runs[loop] += entry.runs
    return runs


def _producer_code(flow: Flow, entries: Sequence[Entry], main: int) -> set[int]:
    """What only those warps run that loop over copies and never reach the main loop."""
    copies = {
        entry.loop.start
        for entry in entries
        if entry.loop and entry.operation.opcode in ("UTMALDG", "UBLKCP", "LDGSTS")
    }
    consumer = _reach(flow.predecessors, {main}) | _reach(flow.successors, {main})
    apart = copies - consumer
    return (_reach(flow.predecessors, apart) | _reach(flow.successors, apart)) - consumer


def _reach(edges: Sequence[Sequence[int]], starts: set[int]) -> set[int]:
    found, waiting = set(starts), list(starts)
    while waiting:
        new = [position for position in edges[waiting.pop()] if position not in found]
        found.update(new)
        waiting += new
    return found
