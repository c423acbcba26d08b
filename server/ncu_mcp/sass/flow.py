"""A kernel's control flow: what can run before what, its loops and its subroutines."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from msgspec import Struct

from ncu_mcp.report.counters import EXECUTED, OF_ACCESSES, THREADS
from ncu_mcp.report.model import INSTRUCTION_BYTES, KernelCode
from ncu_mcp.sass.operation import Operation, parse_sass

# A result further away than this has long since arrived. The limit keeps the whole search linear.
_LONGEST_WALK = 2000
_LAST_NUMBER = re.compile(r"0x[0-9a-f]+(?=\s*$)")


class Subroutine(Struct, frozen=True):
    body: range
    calls: tuple[int, ...]


class Loop(Struct, frozen=True, cache_hash=True, dict=True):
    start: int
    end: int  # the last branch back to `start`
    parent: "Loop | None" = None

    def __contains__(self, position: int) -> bool:
        return self.start <= position <= self.end

    @cached_property
    def nest(self) -> "tuple[Loop, ...]":
        """This loop and those around it, innermost first."""
        return (self, *self.parent.nest) if self.parent else (self,)


class Flow:
    """Instructions are named by their position in `code.instructions`."""

    def __init__(self, code: KernelCode, runs: Sequence[float] | None = None) -> None:
        """`runs` is how often each instruction ran. By default it is as counted, or else 1."""
        self.code = code
        self.instructions = code.instructions
        self.operations: list[Operation] = [parse_sass(i.sass) for i in self.instructions]
        self.counted = {
            its for its in (EXECUTED, THREADS, *OF_ACCESSES) if its.name_in(code.collected)
        }
        counted = EXECUTED in self.counted
        self.runs = runs or [EXECUTED.of(i) if counted else 1 for i in self.instructions]

    def offset(self, position: int) -> int:
        return self._offsets[self.instructions[position].pc]

    @cached_property
    def _offsets(self) -> dict[int, int]:
        """From the kernel's start. Functions that were loaded below it follow its end."""
        pcs = [instruction.pc for instruction in self.instructions]
        span = max(pcs) + INSTRUCTION_BYTES - min(pcs)
        return {pc: (pc - pcs[0]) % span for pc in pcs}

    def relative_sass(self, position: int) -> str | None:
        """With a branch's target as an offset, like the addresses that replies show."""

        def relative(number: re.Match[str]) -> str:
            offset = self._offsets.get(int(number[0], 16))
            return number[0] if offset is None else hex(offset)

        text = self.instructions[position].sass
        return text and _LAST_NUMBER.sub(relative, text)

    def before(self, start: int, stops: Callable[[int], bool]) -> Iterator[int]:
        """Walk back along every executed path, nearest first, up to and including each stop."""
        return _walk(self.predecessors, start, stops)

    def after(self, start: int, stops: Callable[[int], bool]) -> Iterator[int]:
        return _walk(self.successors, start, stops)

    @cached_property
    def loops(self) -> list[Loop | None]:
        """For each instruction, the innermost loop that holds it."""
        ends = {
            target: source
            for source, target in self.jumps.items()
            if target <= source and self.runs[source] and self._closes_loop(source, target)
        }
        innermost: list[Loop | None] = []
        loop = None
        for position in range(len(self.instructions)):
            while loop and position not in loop:
                loop = loop.parent
            if position in ends:
                loop = Loop(
                    position, min(ends[position], loop.end if loop else ends[position]), loop
                )
            innermost.append(loop)
        return innermost

    def outer_loop(self, position: int) -> Loop | None:
        loop = self.loops[position]
        return loop.nest[-1] if loop else None

    def _closes_loop(self, source: int, target: int) -> bool:
        """Cold code placed after the exit also jumps backwards, but nothing leads to it again."""
        operation = self.operations[source]
        # `BRA.U.ANY` only repeats one uniform instruction for each thread that is active.
        if operation.opcode == "CALL" or "ANY" in operation.modifiers:
            return False
        seen, waiting = {target}, [target]
        while waiting and source not in seen:
            onward = {i for i in self.successors[waiting.pop()] if i >= target} - seen
            seen |= onward
            waiting += onward
        return source in seen

    @cached_property
    def subroutines(self) -> list[Subroutine]:
        calls = defaultdict(list)
        for source, target in self.jumps.items():
            if self.operations[source].opcode == "CALL":
                calls[target].append(source)
        return [
            Subroutine(range(start, end), tuple(calls[start]))
            for start, end in pairwise([*sorted(calls), len(self.instructions)])
            # The compiler also uses CALL as a plain jump.
            if any(operation.opcode == "RET" for operation in self.operations[start:end])
        ]

    @cached_property
    def jumps(self) -> dict[int, int]:
        positions = {instruction.pc: i for i, instruction in enumerate(self.instructions)}
        jumps = {}
        for source, operation in enumerate(self.operations):
            # The target of a call to another function is 0 until it is linked.
            if (target := operation.target) is not None and (target or operation.opcode != "CALL"):
                # Older exports give a target as an offset into the kernel.
                found = positions.get(target, positions.get(self.instructions[0].pc + target))
                if found is not None:
                    jumps[source] = found
        return jumps

    @cached_property
    def successors(self) -> list[list[int]]:
        count = len(self.instructions)
        edges = [
            [i + 1] if operation.falls_through and i + 1 < count else []
            for i, operation in enumerate(self.operations)
        ]
        for source, target in self.jumps.items():
            edges[source].append(target)
        for subroutine in self.subroutines:
            for position in subroutine.body:
                if self.operations[position].opcode == "RET":
                    edges[position] += [call + 1 for call in subroutine.calls if call + 1 < count]
        edges = [targets if self.runs[i] else [] for i, targets in enumerate(edges)]
        self._add_cases(edges)
        return edges

    def _add_cases(self, edges: list[list[int]]) -> None:
        """A `switch` jumps through a table. Its cases are what no earlier code reaches."""
        reached = {i for source, targets in enumerate(edges) for i in targets if i > source}
        switch = None
        for position, operation in enumerate(self.operations):
            if not self.runs[position]:
                continue
            if switch is not None and position not in reached:
                edges[switch].append(position)
            switch = position if operation.opcode in ("BRX", "BRXU") else switch

    @cached_property
    def predecessors(self) -> list[list[int]]:
        edges: list[list[int]] = [[] for _ in self.instructions]
        for source, targets in enumerate(self.successors):
            for target in targets:
                edges[target].append(source)
        return edges


def reach(
    edges: Mapping[int, Collection[int]] | Sequence[Collection[int]],
    starts: Iterable[int],
    passes: Callable[[int], bool] | None = None,
) -> set[int]:
    """`starts` and all that the edges lead to, looking on through what `passes`."""
    found = set(starts)
    waiting = list(found)
    for position in filter(passes, waiting) if passes else waiting:
        for other in edges[position]:
            if other not in found:
                found.add(other)
                waiting.append(other)
    return found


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
