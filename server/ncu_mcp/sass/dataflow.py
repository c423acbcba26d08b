"""Which instructions produce the values that each instruction reads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from ncu_mcp.sass.flow import Flow

Definitions = dict[str, frozenset[int]]  # by register: the instructions that may have set it

# Values are carried round at most a few nested loops, and each pass covers one more.
_MOST_PASSES = 4
_NONE: frozenset[int] = frozenset()


class Dataflow:
    """Covers the instructions that ran."""

    def __init__(self, flow: Flow) -> None:
        self._by_register = _reaching_definitions(flow)
        self.sources: Mapping[int, frozenset[int]] = {
            position: _NONE.union(*its.values()) for position, its in self._by_register.items()
        }
        users = defaultdict(list)
        for position, sources in self.sources.items():
            for source in sources:
                users[source].append(position)
        self.users: Mapping[int, list[int]] = {i: users[i] for i in self.sources}

    def sources_of(self, position: int, registers: Collection[str]) -> frozenset[int]:
        its = self._by_register[position]
        return _NONE.union(*(its[register] for register in registers if register in its))

    def feeding(self, starts: Iterable[int], passes: Callable[[int], bool]) -> set[int]:
        """`starts` and all that they are computed from, looking on through what `passes`."""
        return _closure(self.sources, starts, passes)

    def fed_by(self, starts: Iterable[int], passes: Callable[[int], bool]) -> set[int]:
        """`starts` and all that is computed from them, looking on through what `passes`."""
        return _closure(self.users, starts, passes)


def _closure(
    edges: Mapping[int, Collection[int]], starts: Iterable[int], passes: Callable[[int], bool]
) -> set[int]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        position = waiting.pop()
        if passes(position):
            new = [other for other in edges[position] if other not in found]
            found.update(new)
            waiting += new
    return found


def _reaching_definitions(flow: Flow) -> dict[int, Definitions]:
    blocks = list(_basic_blocks(flow))
    leaving: dict[int, Definitions] = {}
    read: dict[int, Definitions] = {}
    for _ in range(_MOST_PASSES):
        before = dict(leaving)
        for block in blocks:
            live = _merged([leaving[i] for i in flow.predecessors[block.start] if i in leaving])
            _follow_block(flow, block, live, read)
            leaving[block[-1]] = live
        if leaving == before or not any(flow.loops):
            break
    return read


def _follow_block(
    flow: Flow, block: range, live: Definitions, read: dict[int, Definitions]
) -> None:
    guarded: dict[str | None, Definitions] = {}  # what is certain under each predicate
    for position in block:
        operation = flow.operations[position]
        certain = guarded.setdefault(operation.guard, {})
        read[position] = {
            name: certain.get(name, live[name]) for name in operation.reads if name in live
        }
        own = frozenset((position,))
        for name in operation.writes:
            # Where its predicate is off, the register keeps what it had.
            kept = guarded.get(_opposite(operation.guard), {}).get(name) or live.get(name, _NONE)
            live[name] = kept | own if operation.guard else own
            for its in guarded.values():
                its.pop(name, None)
            certain[name] = own
            if "P" in name:
                guarded.pop(name, None)
                guarded.pop(f"!{name}", None)


def _opposite(guard: str | None) -> str | None:
    return guard and (guard[1:] if guard[0] == "!" else f"!{guard}")


def _merged(states: list[Definitions]) -> Definitions:
    merged = dict(states[0]) if states else {}
    for state in states[1:]:
        for name, positions in state.items():
            known = merged.get(name, _NONE)
            if known is not positions:
                merged[name] = known | positions
    return merged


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
