"""Which instructions produce the values that each instruction reads."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import compress
from operator import is_not

from ncu_mcp.sass.flow import Flow, reach

Definitions = dict[str, frozenset[int]]  # by register: the instructions that may have set it

# Values are carried round at most a few nested loops, and each pass covers one more.
_MOST_PASSES = 4
# Each of a long series of conditional updates may be the last. The limit keeps their cost linear.
_MOST_DEFINITIONS = 256
_NONE: frozenset[int] = frozenset()
_BEFORE = -1  # stands for whatever set a register before the block
_ON_ENTRY = frozenset((_BEFORE,))


class Dataflow:
    """Covers the instructions that ran."""

    def __init__(self, flow: Flow) -> None:
        self._by_register = _reaching_definitions(flow)
        self.sources: Mapping[int, frozenset[int]] = {
            position: _united(its.values()) for position, its in self._by_register.items()
        }
        users = defaultdict(list)
        for position, sources in self.sources.items():
            for source in sources:
                users[source].append(position)
        self.users: Mapping[int, list[int]] = {i: users[i] for i in self.sources}

    def sources_of(self, position: int, registers: Collection[str]) -> frozenset[int]:
        its = self._by_register[position]
        return _united([its[name] for name in registers if name in its])

    def feeding(self, starts: Iterable[int], passes: Callable[[int], bool]) -> set[int]:
        """`starts` and all that they are computed from, looking on through what `passes`."""
        return reach(self.sources, starts, passes)

    def fed_by(
        self, starts: Iterable[int], passes: Callable[[int], bool] | None = None
    ) -> set[int]:
        """`starts` and all that is computed from them, looking on through what `passes`."""
        return reach(self.users, starts, passes)


def _united(sets: Collection[frozenset[int]]) -> frozenset[int]:
    return next(iter(sets)) if len(sets) == 1 else _NONE.union(*sets)


def _reaching_definitions(flow: Flow) -> dict[int, Definitions]:
    """Each block is followed once. The passes then only carry values from block to block."""
    read: dict[int, Definitions] = {}
    written = {block: _follow_block(flow, block, read) for block in _basic_blocks(flow)}
    entering: dict[range, Definitions] = {}
    leaving: dict[int, Definitions] = {}
    for _ in range(_MOST_PASSES):
        has_changed = False
        for block, own in written.items():
            earlier = [leaving[i] for i in flow.predecessors[block.start] if i in leaving]
            live = _merged(earlier, block.start)
            if live != entering.get(block):
                entering[block], has_changed = live, True
                leaving[block[-1]] = live | _given(live, own, block[-1])
        if not (has_changed and any(flow.loops)):
            break
    for block, live in entering.items():
        for position in block:
            read[position] = _given(live, read[position], position)
    return read


def _follow_block(flow: Flow, block: range, read: dict[int, Definitions]) -> Definitions:
    """Adds what its instructions read, and returns what it writes."""
    live: Definitions = {}
    guarded: dict[str, Definitions] = {}  # what is certain under each predicate
    for position in block:
        operation = flow.operations[position]
        guard = operation.guard
        certain = guarded.setdefault(guard, {}) if guard else live
        read[position] = {
            name: certain.get(name) or live.get(name, _ON_ENTRY) for name in operation.reads
        }
        own = frozenset((position,))
        for name in operation.writes:
            if guard:  # where its predicate is off, the register keeps what it had
                otherwise = guarded.get(_opposite(guard), {}).get(name)
                live[name] = _nearest((otherwise or live.get(name, _ON_ENTRY)) | own, position)
            for its in guarded.values():
                its.pop(name, None)
            certain[name] = own
            if "P" in name:
                guarded.pop(name, None)
                guarded.pop(f"!{name}", None)
    return live


def _given(entering: Definitions, in_block: Definitions, position: int) -> Definitions:
    """With the definitions for which `_ON_ENTRY` stands."""
    found = in_block.copy()
    for name, positions in in_block.items():
        if positions is _ON_ENTRY:
            found[name] = entering.get(name, _NONE)
        elif _BEFORE in positions:
            found[name] = _nearest(entering.get(name, _NONE) | (positions - _ON_ENTRY), position)
    return found


def _nearest(definitions: frozenset[int], position: int) -> frozenset[int]:
    """Backwards from `position`, and then round the loop."""
    if len(definitions) <= _MOST_DEFINITIONS:
        return definitions
    in_order = sorted(definitions)
    cut = bisect(in_order, position)
    return frozenset((in_order[cut:] + in_order[:cut])[-_MOST_DEFINITIONS // 2 :])


def _opposite(guard: str) -> str:
    return guard[1:] if guard[0] == "!" else f"!{guard}"


def _merged(states: list[Definitions], position: int) -> Definitions:
    merged = states[0] if states else {}
    for state in states[1:]:
        differing = compress(state, map(is_not, state.values(), map(merged.get, state)))
        merged = merged | {
            name: _joined(merged.get(name, _NONE), state[name], position) for name in differing
        }
    return merged


def _joined(one: frozenset[int], other: frozenset[int], position: int) -> frozenset[int]:
    """Where nothing is added the set stays the same object, which later merges pass over."""
    return one if other <= one else other if one <= other else _nearest(one | other, position)


def _basic_blocks(flow: Flow) -> Iterator[range]:
    start = None
    for position, runs in enumerate(flow.runs):
        if not runs:
            continue
        start = position if start is None else start
        after = position + 1
        goes_on = flow.successors[position] == [after] and flow.predecessors[after] == [position]
        if not (goes_on and flow.runs[after]):
            yield range(start, after)
            start = None
