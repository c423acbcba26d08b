"""How often an instruction gives the same value, because some index never reaches its operands.

A value can vary with each axis of the block and of the grid, and with each loop around it. Indices
that are split by `/` or `%` count as one, so repeats are missed rather than invented.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.structure.arrays import Array
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.flow import Flow, Loop

# A set of indices is a mask: these axes, and then a bit for each loop.
_AXES = tuple(f"SR_{index}.{axis}" for index in ("TID", "CTAID") for axis in "XYZ")
_THREADS, _BLOCKS, _ALL = 0b000111, 0b111000, -1
_FIXED_REGISTERS = ("SRZ", "SR_CgaCtaId", "SR_SWINHI")
_NESTED_TESTS = 2  # the innermost ones, which keeps the search linear

Across = Literal["threads", "blocks", "iterations"]


class Repeat(NamedTuple):
    times: float
    across: Across  # what most of the repeats are over
    in_every_block: bool  # they all get the same values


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
    loops = dict.fromkeys(loop for entry in entries if entry.loop for loop in entry.loop.nest)
    bits = {loop: 1 << n for n, loop in enumerate(loops, len(_AXES))}
    trips = _trips(at)
    sizes = {1 << n: size for n, size in enumerate((*info.block, *info.grid))}
    called = {position for one in flow.subroutines for position in one.body}
    repeats = {}
    for position, mask in _propagate(flow, data, _seeds(at, arrays, bits), bits).items():
        entry = at[position]
        if mask == _ALL or position in called:
            continue
        counts = sizes | {bits[x]: trips.get(x, 1) for x in (entry.loop.nest if entry.loop else ())}
        distinct = math.prod(count for bit, count in counts.items() if bit & mask)
        if entry.threads >= 2 * distinct:
            spans: dict[Across, int] = {
                "threads": _THREADS,
                "blocks": _BLOCKS,
                "iterations": ~(_THREADS | _BLOCKS),
            }
            over = {
                name: math.prod(count for bit, count in counts.items() if bit & span & ~mask)
                for name, span in spans.items()
            }
            across = max(over, key=over.__getitem__)
            repeats[entry] = Repeat(entry.threads / distinct, across, not mask & _BLOCKS)
    return repeats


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
        special = next((o for o in operation.operands if o.startswith("SR")), None)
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
    flow: Flow, data: Dataflow, masks: dict[int, int], bits: Mapping[Loop, int]
) -> dict[int, int]:
    users = {position: list(its) for position, its in data.users.items()}
    for branch, user in _chosen_by_tests(flow, data):
        users[branch].append(user)
    for position, sources in data.sources.items():
        for loop in _carrying(flow, data, position) if max(sources, default=-1) >= position else ():
            masks[position] |= bits[loop] if loop else _ALL
            if loop and loop.end in users:  # its last value also rests on the trip count
                users[loop.end].append(position)
    waiting = sorted(masks, reverse=True)
    while waiting:
        position = waiting.pop()
        for user in users[position]:
            if masks[position] & ~masks[user]:
                masks[user] |= masks[position]
                waiting.append(user)
    return masks


def _carrying(flow: Flow, data: Dataflow, position: int) -> Iterator[Loop | None]:
    """The loops that bring it an operand from an earlier round. None is some other way back."""
    inner = flow.loops[position]
    for register in flow.operations[position].reads:
        sources = data.sources_of(position, (register,))
        for later in (source for source in sources if source >= position):
            around = [loop for loop in (inner.nest if inner else ()) if later in loop]
            yield around[0] if around else None
            for loop in around[1:]:
                if any(loop.start <= source < position for source in sources):
                    break  # this loop sets it afresh
                yield loop


def _chosen_by_tests(flow: Flow, data: Dataflow) -> Iterator[tuple[int, int]]:
    """Each branch, with the later users of what the code that it skips has set."""
    skipping: list[int] = []
    for position, users in sorted(data.users.items()):
        skipping = [branch for branch in skipping if flow.jumps[branch] > position]
        for branch in skipping:
            yield from ((branch, user) for user in users if user >= flow.jumps[branch])
        if flow.jumps.get(position, 0) > position and flow.operations[position].falls_through:
            skipping = [*skipping, position][-_NESTED_TESTS:]
