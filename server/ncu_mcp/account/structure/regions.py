"""The main loop, what comes before and after it, and the code of warps that have other jobs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.sass.flow import Flow, Loop, reach

Region = Literal[
    "prologue",
    "loop",
    "epilogue",
    "producer",  # the code of warps that only fetch tiles
    "helper",  # that of any other warps beside the main loop, such as those of a softmax
]
Edges = list[list[int]]

# A loop with less of the work than this only copies a tile or handles a remainder.
_MAIN_SHARE = 0.2
_MOST_OF_THE_MATRIX_WORK = 0.8


class Layout(Struct, frozen=True):
    """Empty for a kernel with neither a main loop nor matrix instructions."""

    regions: Mapping[Entry, Region] = {}
    # What repeats along with the main loop: that loop, and any loop over tiles around it.
    nest: Collection[Entry] = ()
    own: Collection[Entry] = ()  # what no warp with another job runs
    is_specialised: bool = False  # some warps have other jobs
    has_one_maths_warp: bool = False  # it issues `tcgen05` products for the whole SM

    def within(self, *regions: Region) -> list[Entry]:
        return [entry for entry, region in self.regions.items() if region in regions]

    def moved(self, others: Mapping[Entry, Entry]) -> "Layout":
        other = others.__getitem__
        return replace(
            self,
            regions=dict(zip(map(other, self.regions), self.regions.values(), strict=True)),
            nest=set(map(other, self.nest)),
            own=set(map(other, self.own)),
        )


def find_layout(flow: Flow, entries: Sequence[Entry]) -> Layout:
    at = {entry.position: entry for entry in entries if entry.position is not None}
    callers = {
        i: max(one.calls, key=flow.runs.__getitem__) for one in flow.subroutines for i in one.body
    }
    main = _main_loops(entries)
    matrix = [i for i, entry in at.items() if entry.kind == "tensor instruction"]
    seeds = {callers.get(i, i) for i in (*matrix, *(loop.start for loop in main))}
    if not seeds:
        return Layout()
    around = {outer for loop in main for outer in loop.nest[1:]}
    onward = whole = _edges(flow, ())
    before, after = earlier, later = reach(_reversed(whole), seeds), reach(whole, seeds)
    if around:
        onward = _edges(flow, around)
        before = reach(_reversed(onward), seeds) | (earlier - later)
        after = reach(onward, seeds) | (later - earlier)
    jobs = _other_jobs(at, onward, before | after, around)
    if jobs:  # any other code apart from the main loop is then that of other warps too
        jobs |= dict.fromkeys(at.keys() - before - after - jobs.keys() - callers.keys(), "helper")
    storing = _last_steps(at, onward, jobs) | _folded_in(at, before & after, main if matrix else [])

    def region(position: int) -> Region:
        if position in storing:
            return "epilogue"
        if position in jobs:
            return jobs[position]
        if position in before:
            return "loop" if position in after else "prologue"
        return "epilogue" if position in after or position > min(seeds) else "prologue"

    placed = {entry: callers.get(position, position) for position, entry in at.items()}
    nest = (earlier & later) - jobs.keys()
    shared = reach(onward, jobs) | reach(_reversed(onward), jobs) if jobs else set()
    return Layout(
        regions={entry: region(i) for entry, i in placed.items()},
        nest={entry for entry, i in placed.items() if i in nest},
        own={entry for entry, i in placed.items() if i in nest or i not in shared},
        is_specialised=bool(jobs),
        has_one_maths_warp=bool(jobs) and any(at[i].operation.is_in_tensor_memory for i in matrix),
    )


def _main_loops(entries: Sequence[Entry]) -> list[Loop]:
    """The innermost loop with most of the matrix work, or else the outer loops with much work."""
    if matrix := [entry for entry in entries if entry.kind == "tensor instruction"]:
        by_loop = _by_loop(matrix)
        least = _MOST_OF_THE_MATRIX_WORK * total_runs(matrix)
        holding = [loop for loop, runs in by_loop.items() if runs >= least]
        return sorted(holding, key=lambda loop: loop.end - loop.start)[:1]
    least = _MAIN_SHARE * total_runs(entries)
    working = [entry for entry in entries if entry.role != "waiting"]
    return [loop for loop, runs in _by_loop(working).items() if runs >= least and not loop.parent]


def _by_loop(entries: Iterable[Entry]) -> Mapping[Loop, float]:
    runs: dict[Loop, float] = defaultdict(float)
    for entry in entries:
        for loop in entry.loop.nest if entry.loop else ():
            runs[loop] += entry.runs
    return runs


def _other_jobs(
    at: Mapping[int, Entry], onward: Edges, on_the_way: set[int], around: Collection[Loop]
) -> dict[int, Region]:
    """The code of warps that loop over copies or in step with others, and skip the main loop."""
    if not any(e.operation.is_async_load or e.operation.polls_barrier for e in at.values()):
        return {}
    backward = _reversed(onward)
    loops: dict[Loop, list[Entry]] = defaultdict(list)
    for entry in at.values():
        nest = [loop for loop in entry.loop.nest if loop not in around] if entry.loop else []
        if nest:
            loops[nest[-1]].append(entry)
    copies = total_runs(entry for entry in at.values() if entry.operation.is_async_load)
    jobs: dict[Region, set[int]] = {"helper": set(), "producer": set()}
    for loop, body in loops.items():
        copied = total_runs(entry for entry in body if entry.operation.is_async_load)
        is_in_step = any(entry.operation.polls_barrier for entry in body)
        if all(entry.role == "waiting" for entry in body) or not (copied or is_in_step):
            continue
        ahead, behind = reach(onward, {loop.start}), reach(backward, {loop.start})
        job: Region = "producer" if copied else "helper"
        if loop.start not in on_the_way:
            jobs[job] |= (ahead | behind) - on_the_way
        # With one `if` after another, the code alone would let a producer go on to the maths.
        elif is_in_step and copied > copies / 2 and _has_no_arithmetic(body):
            jobs[job] |= ahead & behind
    return {position: job for job, positions in jobs.items() for position in positions}


def _last_steps(at: Mapping[int, Entry], onward: Edges, jobs: Mapping[int, Region]) -> set[int]:
    """What other warps do after their last wait for the maths, if they store results only once."""
    helpers = {position for position, job in jobs.items() if job == "helper"}
    stores = [i for i in helpers if at[i].kind == "store"]
    tests = [i for i in helpers if at[i].operation.polls_barrier and i < max(stores, default=0)]
    if not tests or at[max(tests)].runs > at[min(at)].runs:
        return set()
    return {i for i in reach(onward, [max(tests)]) & helpers if max(tests) < i <= max(stores)}


def _folded_in(at: Mapping[int, Entry], body: set[int], main: list[Loop]) -> set[int]:
    """One loop can go over both tiles and K. Its epilogue is a rare stretch that stores."""
    usual = max((at[loop.start].runs for loop in main), default=0)
    stretches = groupby(sorted(body), key=lambda position: at[position].runs < usual / 2)
    rare = (list(positions) for is_rare, positions in stretches if is_rare)
    return {i for its in rare if any(at[j].kind == "store" for j in its) for i in its}


def _has_no_arithmetic(body: list[Entry]) -> bool:
    return not any(e.kind == "tensor instruction" or e.operation.is_float_math for e in body)


def _edges(flow: Flow, opened: Collection[Loop]) -> Edges:
    """Without those that repeat the `opened` loops. A call just goes on to the next instruction."""
    starts = {loop.start for loop in opened}
    calls = {call for subroutine in flow.subroutines for call in subroutine.calls}

    def onward(source: int, target: int) -> bool:
        if source in calls or flow.operations[source].opcode == "RET":
            return target == source + 1
        return target > source or target not in starts

    return [
        [target for target in targets if flow.runs[target] and onward(source, target)]
        for source, targets in enumerate(flow.successors)
    ]


def _reversed(edges: Edges) -> Edges:
    backward: Edges = [[] for _ in edges]
    for source, targets in enumerate(edges):
        for target in targets:
            backward[target].append(source)
    return backward
