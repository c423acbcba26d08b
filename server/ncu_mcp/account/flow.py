"""A kernel's control flow: what can run before what, its loops and its subroutines."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ncu_mcp.account.counters import EXECUTED
from ncu_mcp.account.sass import Operation, parse_sass
from ncu_mcp.model import KernelCode

# A result further away than this has long since arrived. The limit keeps the whole search linear.
_LONGEST_WALK = 2000


@dataclass(frozen=True, slots=True)
class Subroutine:
    body: range
    calls: tuple[int, ...]


class Flow:
    """Instructions are named by their position in `code.instructions`."""

    def __init__(self, code: KernelCode) -> None:
        self.code = code
        self.instructions = code.instructions
        parsed = {text: parse_sass(text) for text in {i.sass for i in self.instructions}}
        self.operations: list[Operation] = [parsed[i.sass] for i in self.instructions]

    @cached_property
    def runs(self) -> list[float]:
        """How often each instruction ran; 1 throughout if that was not collected."""
        known = EXECUTED.name_in(self.code.collected)
        return [EXECUTED.of(instruction) if known else 1 for instruction in self.instructions]

    def before(self, start: int, stops: Callable[[int], bool]) -> Iterator[int]:
        """Walk back along every executed path, nearest first, up to and including each stop."""
        return _walk(self._predecessors, start, stops)

    def after(self, start: int, stops: Callable[[int], bool]) -> Iterator[int]:
        return _walk(self._successors, start, stops)

    @cached_property
    def outer_loops(self) -> list[int | None]:
        """For each instruction, the start of the outermost loop that holds it."""
        ends: dict[int, int] = {}
        for source, target in self._jumps.items():
            if target < source and self.runs[source] and self.operations[source].opcode != "CALL":
                ends[target] = source
        loops: list[int | None] = []
        start, end = 0, -1
        for position in range(len(self.instructions)):
            if position in ends:
                start = position if position > end else start
                end = max(end, ends[position])
            loops.append(start if position <= end else None)
        return loops

    @cached_property
    def subroutines(self) -> list[Subroutine]:
        calls = defaultdict(list)
        for source, target in self._jumps.items():
            if self.operations[source].opcode == "CALL":
                calls[target].append(source)
        return [
            Subroutine(range(start, end), tuple(calls[start]))
            for start, end in pairwise([*sorted(calls), len(self.instructions)])
            # The compiler also uses CALL as a plain jump.
            if any(operation.opcode == "RET" for operation in self.operations[start:end])
        ]

    @cached_property
    def _jumps(self) -> dict[int, int]:
        positions = {instruction.pc: i for i, instruction in enumerate(self.instructions)}
        jumps = {}
        for source, operation in enumerate(self.operations):
            if (target := operation.target) is not None:
                # Older exports give a target as an offset into the kernel.
                found = positions.get(target, positions.get(self.instructions[0].pc + target))
                if found is not None:
                    jumps[source] = found
        return jumps

    @cached_property
    def _successors(self) -> list[list[int]]:
        count = len(self.instructions)
        edges = [
            [i + 1] if operation.falls_through and i + 1 < count else []
            for i, operation in enumerate(self.operations)
        ]
        for source, target in self._jumps.items():
            edges[source].append(target)
        for subroutine in self.subroutines:
            for position in subroutine.body:
                if self.operations[position].opcode == "RET":
                    edges[position] += [call + 1 for call in subroutine.calls if call + 1 < count]
        return [targets if self.runs[i] else [] for i, targets in enumerate(edges)]

    @cached_property
    def _predecessors(self) -> list[list[int]]:
        edges: list[list[int]] = [[] for _ in self.instructions]
        for source, targets in enumerate(self._successors):
            for target in targets:
                edges[target].append(source)
        return edges


def _walk(edges: list[list[int]], start: int, stops: Callable[[int], bool]) -> Iterator[int]:
    seen = set(edges[start])
    queue = deque(sorted(seen))
    while queue and len(seen) < _LONGEST_WALK:
        position = queue.popleft()
        yield position
        if not stops(position):
            for neighbour in edges[position]:
                if neighbour not in seen:
                    seen.add(neighbour)
                    queue.append(neighbour)
