"""Follow a block's threads through the code."""

import math
from collections import defaultdict
from itertools import repeat

import numpy as np
from msgspec import Struct

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Dim3
from ncu_mcp.sass.dry_run import accesses
from ncu_mcp.sass.dry_run.arithmetic import compute
from ncu_mcp.sass.dry_run.values import (
    ASSUMED,
    BLOCKS,
    DATA,
    INDEX,
    STRIDE,
    UNKNOWN,
    Mask,
    Registers,
    Value,
    arguments_in,
    signed,
)
from ncu_mcp.sass.flow import Flow, Loop
from ncu_mcp.sass.operation import GLOBAL, MEMORY, SHARED, Operation

# This many rounds show whether a loop counts evenly. One that halves or doubles ends within 32.
_ROUNDS_TO_JUDGE, _MOST_ROUNDS = 3, 32
# Past this many instructions every loop gets one round, and at twice as many the run stops.
_PATIENCE = 8_000
_DEEPEST_CALL = 8
_MOST_MOVES = 8
_LONGEST_POLL = 30
_BLACKWELL_STACK = "c[0x0][0x37c]"


class Tally(Struct):
    """What one instruction did in the whole grid, with one round of each open loop."""

    runs: float = 0
    threads: float = 0
    sectors: float = 0
    ideal_sectors: float = 0
    lines: float = 0
    wavefronts: float = 0
    ideal_wavefronts: float = 0
    new_bytes: float = 0  # that no earlier access had touched
    span: float = 0  # the same, in the rounds that were really run
    is_assumed: bool = False  # its addresses rest on arguments or data


class _Rounds(Struct):
    """A loop's progress since the threads last entered it."""

    count: int = 0
    gaps: list[int] = []  # between the two sides of its last comparison
    exit: int | None = None  # where to go on after it; None ends the threads
    is_open: bool = False


class DryRun(Struct, frozen=True):
    tallies: dict[int, Tally]
    open_loops: frozenset[int]  # the starts of those whose trip counts rest on arguments or data


def dry_run(flow: Flow, grid: Dim3, block: Dim3) -> DryRun:
    walk = _Walk(flow, grid, block)
    with np.errstate(all="ignore"):
        walk.run(0, walk.registers.launched, 1.0, 0)
    return DryRun(dict(walk.tallies), frozenset(walk.open_loops))


class _Walk:
    """The threads that are furthest behind always go first, so that divided warps join again."""

    def __init__(self, flow: Flow, grid: Dim3, block: Dim3) -> None:
        is_blackwell = any(_BLACKWELL_STACK in o.operands for o in flow.operations[:16])
        self.registers = Registers(grid, block, is_blackwell=is_blackwell)
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self.open_loops: set[int] = set()
        self._flow, self._grid = flow, grid
        self._subroutines = {subroutine.body.start for subroutine in flow.subroutines}
        self._warp = np.arange(len(self.registers.launched)) // m.WARP_SIZE
        self._touched: dict[int, set[int]] = defaultdict(set)
        self._rounds: dict[Loop, _Rounds] = {}
        self._stands_for: dict[Loop, float] = {}  # the rounds that its present one stands for
        self._gaps: dict[str, int] = {}
        self._steps = 0
        self._counted: Mask | None = None  # the threads whose warps were counted last
        self._warps = 0

    def run(self, start: int, threads: Mask, weight: float, depth: int) -> None:
        waiting = {start: threads}
        while waiting and self._steps < 2 * _PATIENCE:
            position = min(waiting)
            here = waiting.pop(position)
            if position >= len(self._flow.operations):
                continue
            self._steps += 1
            loop = self._flow.loops[position]
            nest = loop.nest if loop else ()
            times = weight * math.prod(map(self._stands_for.get, nest, repeat(1.0)))
            is_alone = not waiting and not depth
            for target, going in self._step(position, here, times, depth, is_alone):
                if target is not None and (going is here or _count(going)):
                    waiting[target] = waiting[target] | going if target in waiting else going

    def _step(
        self, position: int, here: Mask, times: float, depth: int, is_alone: bool
    ) -> list[tuple[int | None, Mask]]:
        operation = self._flow.operations[position]
        guard = self._condition(operation)
        on = here if guard is None or guard.origin & DATA else here & (guard.lanes != 0)
        blocks = times * math.prod(self._grid) / self.registers.copies
        tally = self.tallies[position]
        if here is not self._counted:  # the same threads run from one branch to the next
            self._counted, self._warps = here, _count(here.reshape(-1, m.WARP_SIZE).any(axis=1))
        threads = _count(on)
        tally.runs += blocks * self._warps
        tally.threads += blocks * threads
        if self._is_call(position):
            self._call(self._flow.jumps.get(position), on, times, depth)
            return [(position + 1, here)]
        if operation.kind == "branch" and (operation.target is not None or _ends(operation)):
            return self._branch(position, here, on, guard.origin if guard else 0)
        if threads:
            if operation.kind in MEMORY:
                results = self._access(operation, on, tally, blocks, times)
            else:
                self._note_gap(operation, on)
                results = compute(operation, self.registers)
            for operand, word, value in results:
                value = Value(value.lanes, value.origin | guard.origin) if guard else value
                self.registers.write(operand, value, None if is_alone and on is here else on, word)
        return [(position + 1, here)]

    def _condition(self, operation: Operation) -> Value | None:
        if not (operation.guard or operation.opcode == "BRA"):
            return None
        names = [operation.guard] if operation.guard else []
        if operation.opcode == "BRA" and len(operation.operands) > 1:
            # A branch for divided warps names a mask, and no warp is divided where it stands.
            names.append(operation.operands[0] if "P" in operation.operands[0] else "!PT")
        values = list(map(self.registers.read, names))
        if len(values) == 2:
            return Value(values[0].lanes & values[1].lanes, values[0].origin | values[1].origin)
        return values[0] if values else None

    def _is_call(self, position: int) -> bool:
        """The compiler also uses CALL as a plain jump."""
        target = self._flow.jumps.get(position)
        is_jump = target is not None and target not in self._subroutines
        return self._flow.operations[position].opcode == "CALL" and not is_jump

    def _call(self, target: int | None, on: Mask, times: float, depth: int) -> None:
        if target is None:
            self.registers.write("R4", UNKNOWN, on)  # the result of a function that we can't see
        elif depth < _DEEPEST_CALL and on.any():
            self.run(target, on, times, depth + 1)

    def _branch(
        self, position: int, here: Mask, on: Mask, origin: int
    ) -> list[tuple[int | None, Mask]]:
        target, loop = self._flow.jumps.get(position), self._flow.loops[position]
        repeated = next((x for x in loop.nest if x.start == target), None) if loop else None
        if repeated:
            return self._repeat(repeated, position, here, on, origin)
        nobody = here & False
        if loop and (target is None or target not in loop):
            rounds = self._rounds.setdefault(loop, _Rounds())
            rounds.gaps += self._gap_at(position)
            if origin & ASSUMED or not rounds.is_open:
                rounds.exit = target
            if origin & ASSUMED:
                rounds.is_open, on = True, nobody
            elif (on == here).all():
                self._leave(loop)
        elif target is not None and target <= position and origin & ASSUMED:
            on = nobody
        elif origin & ASSUMED:
            on = self._assumed_way(position, target, here, on, origin)
        return [(target, on), (position + 1, here & ~on)]

    def _assumed_way(
        self, position: int, target: int | None, here: Mask, on: Mask, origin: int
    ) -> Mask:
        """The threads that take a branch on arguments or data."""
        skips_the_work = target is None or 2 * (target - position) > len(self._flow.operations)
        if target is None or (skips_the_work and origin & INDEX) or self._calls_at(target):
            return here & False
        if self._calls_at(position + 1):  # a subroutine beside a fast path is for rare cases
            return here
        return here & (self._warp >> position % 3 & 1 == 1) if origin & DATA else on

    def _calls_at(self, start: int) -> bool:
        """Whether the code here does nothing but set up a call."""
        for position, operation in enumerate(
            self._flow.operations[start : start + _MOST_MOVES], start
        ):
            if not operation.is_move:
                return self._is_call(position)
        return False

    def _repeat(
        self, loop: Loop, position: int, here: Mask, on: Mask, origin: int
    ) -> list[tuple[int | None, Mask]]:
        rounds = self._rounds.setdefault(loop, _Rounds())
        rounds.count += 1
        if self._flow.operations[position].falls_through:
            rounds.exit = position + 1
            rounds.gaps += self._gap_at(position)
        is_open = rounds.is_open or origin & ASSUMED or rounds.count >= _MOST_ROUNDS
        if is_open and not _only_waits(self._flow.operations[loop.start : loop.end]):
            self.open_loops.add(loop.start)
        is_over = is_open or loop in self._stands_for or self._steps > _PATIENCE
        if is_over or not on.any():
            self._leave(loop)
            return [(rounds.exit, here)]
        if rounds.count == _ROUNDS_TO_JUDGE and (left := _rounds_left(rounds.gaps)):
            self._stands_for[loop] = left
        return [(loop.start, on), (position + 1, here & ~on)]

    def _leave(self, loop: Loop) -> None:
        del self._rounds[loop]
        self._stands_for.pop(loop, None)

    def _note_gap(self, operation: Operation, on: Mask) -> None:
        if operation.opcode.endswith("ISETP") and "EX" not in operation.modifiers:
            a, b = (signed(self.registers.read(o).lanes) for o in operation.operands[2:4])
            gaps = a - b  # one for each thread, or one for all
            self._gaps[operation.operands[0]] = int(gaps[on.argmax() % len(gaps)])

    def _gap_at(self, position: int) -> list[int]:
        operation = self._flow.operations[position]
        name = (operation.guard or "".join(operation.operands[:1])).lstrip("!")
        return [self._gaps[name]] if name in self._gaps else []

    def _access(
        self, operation: Operation, on: Mask, tally: Tally, blocks: float, times: float
    ) -> list[tuple[str, int, Value]]:
        places = [accesses.address_of(o, self.registers) for o in operation.operands if "[" in o]
        if not places or operation.is_bulk_copy:
            return compute(operation, self.registers)
        address, width = places[-1], operation.width
        if operation.kind in GLOBAL:
            sectors, ideal, lines = accesses.global_cost(address.lanes, on, width)
            new_bytes = width * self._newly_touched(address, on)
            tally.new_bytes += times * new_bytes
            tally.span += new_bytes
        elif operation.kind in SHARED:
            sectors = ideal = lines = 0
        else:  # local memory is interleaved, so that a warp's words are adjacent
            sectors = ideal = _count(on) * width // m.SECTOR_BYTES
            lines = sectors // m.SECTORS_PER_LINE
        tally.sectors += blocks * sectors
        tally.ideal_sectors += blocks * ideal
        tally.lines += blocks * lines
        if operation.kind in SHARED or operation.opcode == "LDGSTS":
            wavefronts, fewest = accesses.shared_cost(
                places[0].lanes,
                on,
                16 if operation.opcode in ("LDSM", "STSM") else width,
                is_atomic=operation.kind == "shared atomic",
            )
            tally.wavefronts += blocks * wavefronts
            tally.ideal_wavefronts += blocks * fewest
        tally.is_assumed |= bool(address.origin & (STRIDE | DATA))
        return [(name, 0, accesses.loaded_from(address, width)) for name in operation.writes]

    def _newly_touched(self, address: Value, on: Mask) -> int:
        """Over the grid. Blocks along an axis that the address doesn't use touch the same."""
        touched = self._touched[arguments_in(address.origin)]
        known = len(touched)
        touched.update(np.broadcast_to(address.lanes, on.shape)[on].tolist())
        sizes = (size for size, bit in zip(self._grid, BLOCKS, strict=True) if address.origin & bit)
        return (len(touched) - known) * math.prod(sizes)


def _count(mask: Mask | np.bool_) -> int:
    return int(np.count_nonzero(mask))


def _ends(operation: Operation) -> bool:
    return operation.opcode in ("EXIT", "RET")


def _only_waits(body: list[Operation]) -> bool:
    """Whether a loop polls a barrier or retries a copy, and so usually runs once."""
    polls = any(o.opcode in ("SYNCS", "NANOSLEEP") or o.is_bulk_copy for o in body)
    return polls and len(body) <= _LONGEST_POLL and not any(o.is_float_math for o in body)


def _rounds_left(gaps: list[int]) -> float | None:
    """For a loop whose comparison closes by the same amount in each round."""
    if (
        len(gaps) != _ROUNDS_TO_JUDGE
        or gaps[0] - gaps[1] != gaps[1] - gaps[2]
        or gaps[1] == gaps[2]
    ):
        return None
    left = math.ceil(gaps[2] / (gaps[1] - gaps[2]))
    return left if left > 1 else None
