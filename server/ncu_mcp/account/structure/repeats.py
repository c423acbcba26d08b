"""How often an instruction gives the same value, because some index never reaches its operands.

A value can vary with each axis of the block and of the grid, with each loop around it, and with
each part of an index that was split by `/` or `%`.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, reduce
from operator import or_
from typing import Literal, NamedTuple

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.structure.arrays import Array
from ncu_mcp.account.structure.digits import Digits, Index, find_gaps
from ncu_mcp.account.structure.splits import find_splits
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.flow import Flow, Loop

# A set of indices is a mask: these axes, a bit for each loop, and one for each split's digits.
_AXES = tuple(f"SR_{index}.{axis}" for index in ("TID", "CTAID") for axis in "XYZ")
_THREADS, _BLOCKS, _ALL = 0b000111, 0b111000, -1
_FIXED_REGISTERS = ("SRZ", "SR_CgaCtaId", "SR_SWINHI")
_NESTED_TESTS = 2  # the innermost ones, which keeps the search linear
_MOST_SPLITS = 128  # for the same reason

Across = Literal["threads", "blocks", "iterations"]


class Repeat(NamedTuple):
    times: float  # at least
    across: Across  # what most of the repeats are over
    in_every_block: bool  # they all get the same values
    likely: float  # more than `times` if an index is divided by an argument, whose size is a guess


class _Values(NamedTuple):
    most: float
    likely: float
    across: Across
    in_every_block: bool


def find_repeats(
    flow: Flow,
    data: Dataflow,
    entries: list[Entry],
    arrays: Mapping[Entry, Array],
    info: LaunchInfo,
) -> dict[Entry, Repeat]:
    if not (info.grid and info.block):
        return {}
    at = {entry.position: entry for entry in entries if entry.position is not None}
    variation = _Variation(flow, data, at, arrays, (*info.block, *info.grid))
    count_values = cache(variation.count_values)
    called = {position for one in flow.subroutines for position in one.body}
    repeats = {}
    for position, entry in at.items():
        values = None if position in called else count_values(variation.masks[position], entry.loop)
        if values and entry.threads >= 2 * values.likely:
            times = entry.threads / values.most
            repeats[entry] = Repeat(
                times if times >= 2 else 1,
                values.across,
                values.in_every_block,
                entry.threads / values.likely,
            )
    return repeats


class _Variation:
    """The indices that reach each instruction."""

    def __init__(
        self,
        flow: Flow,
        data: Dataflow,
        at: Mapping[int, Entry],
        arrays: Mapping[Entry, Array],
        shape: tuple[int, ...],
    ) -> None:
        loops = dict.fromkeys(loop for e in at.values() if e.loop for loop in e.loop.nest)
        self._loops = {loop: 1 << n for n, loop in enumerate(loops, len(_AXES))}
        self._sizes: dict[int, float] = {1 << n: size for n, size in enumerate(shape)}
        self._trips = _trips(at)
        self._splits = find_splits(flow, data, dict(zip(_AXES, shape, strict=True)))
        kept = list(dict.fromkeys(self._splits.digits.values()))[:_MOST_SPLITS]
        self._digits = {one: 1 << n for n, one in enumerate(kept, len(_AXES) + len(loops))}
        split = {i: self._digits[x] for i, x in self._splits.digits.items() if x in self._digits}
        seeds = _seeds(at, arrays, self._loops) | split
        self.masks = _propagate(flow, data, seeds, self._loops, split)

    def count_values(self, mask: int, loop: Loop | None) -> _Values | None:
        """How many different ones an instruction can give. None if there is no telling."""
        seen: dict[Index, list[Digits]] = defaultdict(list)
        for digits, bit in self._digits.items():
            if bit & mask:
                seen[digits.source].append(digits)
        reaching = {index: reduce(or_, (self.masks[i] for i in index.setters)) for index in seen}
        whole = reduce(or_, reaching.values(), mask)
        if whole == _ALL or any(bit & whole & ~mask for bit in self._digits.values()):
            return None
        nest = loop.nest if loop else ()
        counts = self._sizes | {self._loops[one]: self._trips.get(one, 1) for one in nest}

        def count(indices: int) -> float:
            return math.prod(n for bit, n in counts.items() if bit & indices)

        over: dict[Across, float] = {
            "threads": count(_THREADS & ~whole),
            "blocks": count(_BLOCKS & ~whole),
            "iterations": count(~(_THREADS | _BLOCKS | whole)),
        }
        unsplit, most, likely = mask, 1.0, 1.0
        for index, parts in seen.items():
            goes_on = all((index, x.high) in self._splits.passed for x in parts if x.high)
            its = reaching[index]
            gaps = find_gaps(parts, count(its), has_more_digits=goes_on)
            if gaps.likely == 1:
                unsplit |= its
                continue
            most, likely = most * count(its) / gaps.known, likely * count(its) / gaps.likely
            is_near = its & _THREADS and (gaps.adjacent > 1 or not its & _BLOCKS)
            over["threads" if is_near else "blocks"] *= gaps.likely
        most, likely = (min(n * count(unsplit), count(whole)) for n in (most, likely))
        return _Values(most, likely, max(over, key=over.__getitem__), not whole & _BLOCKS)


def _trips(at: Mapping[int, Entry]) -> dict[Loop, float]:
    """On the high side, since the instruction before a loop can be one that few warps run."""
    runs: dict[Loop | None, float] = defaultdict(float)
    entering: dict[Loop, float] = {}
    before = 1.0
    for entry in at.values():
        for loop in entry.loop.nest if entry.loop else ():
            entering.setdefault(loop, before)
        runs[entry.loop] = max(runs[entry.loop], entry.runs)
        before = entry.runs
    return {
        loop: max(runs[loop] / min(times, runs[loop.parent] or times), 1)
        for loop, times in entering.items()
    }


def _seeds(
    at: Mapping[int, Entry], arrays: Mapping[Entry, Array], bits: Mapping[Loop, int]
) -> dict[int, int]:
    """What each instruction varies with, whatever its operands are."""
    changed: dict[Array | None, int] = defaultdict(int)  # by these loops; None is shared memory
    for entry in at.values():
        around = sum(bits[loop] for loop in entry.loop.nest) if entry.loop else 0
        if entry.kind in ("store", "atomic"):
            changed[arrays[entry]] |= around
        elif entry.kind in ("shared store", "shared atomic", "barrier"):
            changed[None] |= around

    def seed(entry: Entry) -> int:
        operation = entry.operation
        special = operation.special_register
        if special and special not in _FIXED_REGISTERS:
            return 1 << _AXES.index(special) if special in _AXES else _ALL
        match entry.kind:
            case "load":
                is_polled = "STRONG" in operation.modifiers or operation.is_bulk_copy
                return _ALL if is_polled else changed[arrays[entry]] | changed[frozenset()]
            case "shared load":
                return _BLOCKS | changed[None] | _THREADS * (operation.opcode == "LDSM")
            case "warp exchange":
                return _THREADS
            case "instruction" | "branch" | "store" | "shared store" | "constant load":
                return _THREADS * operation.opcode.startswith("VOTE")
            case "special function" | "FP64 instruction" | "special-register read":
                return 0
        return _ALL

    return {position: seed(entry) for position, entry in at.items()}


def _propagate(
    flow: Flow,
    data: Dataflow,
    masks: dict[int, int],
    bits: Mapping[Loop, int],
    split: Collection[int],
) -> dict[int, int]:
    """What is `split` from an index has its own bit in place of those of its operands."""
    users = {position: list(its) for position, its in data.users.items()}
    for branch, later in _chosen_by_tests(flow, data):
        users[branch] += later
    for position, sources in data.sources.items():
        is_carried = max(sources, default=-1) >= position and position not in split
        for loop in _carrying(flow, data, position) if is_carried else ():
            masks[position] |= bits[loop] if loop else _ALL
            if loop and loop.end in users:  # its last value also rests on the trip count
                users[loop.end].append(position)
    waiting = dict.fromkeys(sorted(masks, reverse=True))
    while waiting:
        position, _ = waiting.popitem()
        mask = masks[position]
        for user in users[position]:
            if mask & ~masks[user] and user not in split:
                masks[user] |= mask
                waiting[user] = None
    return masks


def _carrying(flow: Flow, data: Dataflow, position: int) -> Iterator[Loop | None]:
    """The loops that bring it an operand from an earlier round. None is some other way back."""
    inner = flow.loops[position]
    for register in flow.operations[position].reads:
        sources = data.sources_of(position, (register,))
        nest = inner.nest if inner else ()
        # Those that lie in the same loops come round in the same way.
        for later in {flow.loops[i]: i for i in sources if i >= position}.values():
            around = [loop for loop in nest if later in loop]
            yield around[0] if around else None
            for loop in around[1:]:
                if any(loop.start <= source < position for source in sources):
                    break  # this loop sets it afresh
                yield loop


def _chosen_by_tests(flow: Flow, data: Dataflow) -> Iterator[tuple[int, Iterable[int]]]:
    """Each branch, with the later users of what the code that it skips has set."""
    skipping: list[int] = []
    for position, users in sorted(data.users.items()):
        skipping = [branch for branch in skipping if flow.jumps[branch] > position]
        for branch in skipping:
            yield branch, filter(flow.jumps[branch].__le__, users)
        target = flow.jumps.get(position, 0)
        if target > position and flow.runs[target] and flow.operations[position].falls_through:
            skipping = [*skipping, position][-_NESTED_TESTS:]
