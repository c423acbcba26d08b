"""Move stall samples from the instruction that waits to the instructions that it waits for."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from functools import cached_property

from msgspec import Struct

from ncu_mcp.report import counters
from ncu_mcp.sass.flow import Flow, Loop
from ncu_mcp.sass.operation import GLOBAL, SHARED, Kind, Operation

_GLOBAL: tuple[Kind, ...] = (*GLOBAL, "local access")
_MEMORY_QUEUE: tuple[Kind, ...] = (*SHARED, "warp exchange", "special function")
# Fixed-latency instructions use no scoreboard, so they never cause a scoreboard stall.
_NO_SCOREBOARD: tuple[Kind, ...] = ("instruction", "branch")
# The long scoreboard tracks what goes through L1's tag stage, and memory barriers.
_LONG: tuple[Kind, ...] = (*_GLOBAL, "barrier")
_GROUPS: dict[str, Callable[[Operation], bool]] = {
    "LDGDEPBAR": lambda copy: copy.opcode == "LDGSTS",
    "UTMACMDFLUSH": lambda copy: copy.is_bulk_copy and copy.kind != "load",
}
# A stalled warp is sampled at its next instruction.
_JUST_BEFORE: dict[str, Kind] = {
    "membar": "fence",
    "branch_resolving": "branch",
}
_AT_QUEUES = ("drain", "lg_throttle", "mio_throttle", "tex_throttle", "math_pipe_throttle")
_AT_SCOREBOARDS = ("long_scoreboard", "short_scoreboard")
_FOR_PRODUCTS = ("barrier", "gmma", "warpgroup_arrive")
_MOVING = (*_AT_QUEUES, *_AT_SCOREBOARDS, *_FOR_PRODUCTS, *_JUST_BEFORE)

Samples = dict[str, dict[int, float]]  # by stall reason and position
_Queue = tuple[str, tuple[Kind, ...], Loop | None]


class Transfer(Struct, frozen=True):
    """The samples of one stall reason at `victims`, and the fraction that each cause is given."""

    reason: str
    victims: dict[int, float]
    causes: dict[int, float]
    is_guess: bool = False  # several lines could be the cause, so the split is an estimate

    @property
    def samples(self) -> float:
        return sum(self.victims.values())


class Blame:
    """Every sample is blamed exactly once. One with no known cause stays where it is."""

    def __init__(self, flow: Flow, samples: Samples) -> None:
        self._staying: Samples = {}
        self._moved: list[Transfer] = []
        queues: dict[_Queue, dict[int, float]] = defaultdict(dict)
        for reason, victims in samples.items():
            staying = self._staying[reason] = dict(victims)
            for victim in victims if reason in _MOVING else ():
                if kinds := _queue(reason, flow.operations[victim]):
                    queues[reason, kinds, flow.outer_loop(victim)][victim] = staying.pop(victim)
                elif causes := _causes(flow, victim, reason):
                    self._moved.append(_split(flow, reason, {victim: staying.pop(victim)}, causes))
        members = _members(flow) if queues else {}
        for (reason, kinds, loop), victims in queues.items():
            # A main loop and an epilogue run at different times, so each fills its own queue.
            own = [position for kind in kinds for position in members.get((kind, loop), ())]
            if fillers := own or [i for (k, _), its in members.items() if k in kinds for i in its]:
                self._moved.append(_split(flow, reason, victims, fillers))
            else:
                self._staying[reason] |= victims

    @cached_property
    def caused(self) -> Samples:
        """The samples that each instruction is blamed for."""
        caused = {reason: dict(its) for reason, its in self._staying.items()}
        for transfer in self._moved:
            its, samples = caused[transfer.reason], transfer.samples
            for cause, fraction in transfer.causes.items():
                its[cause] = its.get(cause, 0) + samples * fraction
        return caused

    def transfers_to(self, causes: Set[int]) -> Iterator[Transfer]:
        for reason, its in self._staying.items():
            yield from (Transfer(reason, {i: its[i]}, {i: 1.0}) for i in causes if i in its)
        yield from (one for one in self._moved if not causes.isdisjoint(one.causes))


def _members(flow: Flow) -> dict[tuple[Kind, Loop | None], list[int]]:
    members = defaultdict(list)
    for position, operation in enumerate(flow.operations):
        if flow.runs[position] and operation.guard != "!PT":
            members[operation.kind, flow.outer_loop(position)].append(position)
    return members


def _queue(reason: str, stalled: Operation) -> tuple[Kind, ...]:
    """The kinds of instruction that fill the queue which this stall waits on, if it is one."""
    kind = stalled.kind
    match reason:
        case "drain":
            return ("store", "atomic")
        case "lg_throttle":
            return _GLOBAL
        case "mio_throttle":
            return (*_MEMORY_QUEUE, *_GLOBAL)
        # On most GPUs FP64 shares the texture queue.
        case "tex_throttle" | "math_pipe_throttle" if kind not in _NO_SCOREBOARD:
            return (kind,)
    return ()


def _causes(flow: Flow, victim: int, reason: str) -> Collection[int]:
    operations = flow.operations
    if reason in _AT_SCOREBOARDS:
        return producers(flow, victim, is_long=reason == "long_scoreboard")
    if operations[victim].opcode == "WARPGROUP" and "DEPBAR" in operations[victim].modifiers:
        waits = reason in _FOR_PRODUCTS
        return _nearest(flow, victim, lambda o: o.kind == "tensor instruction") if waits else ()
    if reason == "barrier":
        # A warp runs on past a deferred barrier until its next memory access.
        return _nearest(flow, victim, lambda other: other.opcode in ("BAR", "UCGABAR_WAIT"))
    if kind := _JUST_BEFORE.get(reason):
        return [i for i in flow.before(victim, lambda _: True) if operations[i].kind == kind]
    return ()


def producers(flow: Flow, victim: int, *, is_long: bool) -> set[int]:
    """The instructions whose unfinished work can hold up `victim` on a long or short scoreboard."""
    operations = flow.operations
    is_encoded = flow.instructions[victim].awaits is not None
    found = set((_by_scoreboard if is_encoded else _by_register)(flow, victim))
    for marker in [i for i in found if operations[i].opcode in _GROUPS]:
        found.remove(marker)
        found.update(_group(flow, marker))
    fitting = {i for i in found if (operations[i].kind in _LONG) == is_long}
    return fitting or (found if is_encoded else set())


def _group(flow: Flow, marker: int) -> list[int]:
    """The asynchronous copies whose group this instruction closes."""
    opcode = flow.operations[marker].opcode
    earlier = flow.before(marker, lambda i: flow.operations[i].opcode == opcode)
    return [i for i in earlier if _GROUPS[opcode](flow.operations[i])]


def _by_scoreboard(flow: Flow, victim: int) -> Iterable[int]:
    """Follow the dependences that the compiler encoded in the instructions' control bits."""
    instructions = flow.instructions
    boards = set(instructions[victim].awaits or ())
    # DEPBAR names its scoreboard as an operand, and is sampled at the instruction after it.
    for position in (victim, *flow.before(victim, lambda _: True)):
        if flow.operations[position].opcode == "DEPBAR":
            named = " ".join(flow.operations[position].operands[:1])
            boards.update(board for board in range(6) if named == f"SB{board}")
    for board in boards:

        def drains(position: int, board: int = board) -> bool:
            return board in (instructions[position].awaits or ())

        yield from (i for i in flow.before(victim, drains) if board in instructions[i].holds)


def _by_register(flow: Flow, victim: int) -> Iterable[int]:
    """Follow register dependences, for an input that has the SASS only as text."""
    operations = flow.operations
    operation = operations[victim]
    if any(operations[i].opcode == "DEPBAR" for i in (victim, max(victim - 1, 0))):
        yield from _nearest(flow, victim, lambda other: other.opcode in _GROUPS)
    for register in operation.reads | operation.writes:

        def settles(position: int, register: str = register) -> bool:
            """Whether all earlier work on the register is done once this has been issued."""
            other = operations[position]
            return not other.guard and (register in other.writes or register in other.reads)

        for position in flow.before(victim, settles):
            other = operations[position]
            # A register can't be overwritten until a memory instruction has read it.
            is_in_use = register in operation.writes and register in other.reads
            is_slow = other.kind not in _NO_SCOREBOARD or other.opcode in ("QSPC", "R2UR")
            if is_slow and (register in other.writes or is_in_use):
                yield position


def _nearest(flow: Flow, start: int, wanted: Callable[[Operation], bool]) -> list[int]:
    def matches(position: int) -> bool:
        return wanted(flow.operations[position])

    return list(filter(matches, flow.before(start, matches)))


def _split(flow: Flow, reason: str, victims: dict[int, float], causes: Collection[int]) -> Transfer:
    if len(causes) == 1:
        return Transfer(reason, victims, dict.fromkeys(causes, 1.0))
    weights = {cause: _work(flow, cause, reason) for cause in causes}
    total = sum(weights.values())
    places = {flow.instructions[cause].frames or cause for cause in causes}
    fractions = {cause: weight / total for cause, weight in weights.items()}
    return Transfer(reason, victims, fractions, is_guess=len(places) > 1)


def _work(flow: Flow, position: int, reason: str) -> float:
    """The cycles that an instruction takes of its unit, roughly."""
    instruction = flow.instructions[position]
    lines = counters.TAG_REQUESTS.of(instruction) + counters.LOCAL_SECTORS.of(instruction) / 4
    sectors = counters.SECTORS.of(instruction) + counters.LOCAL_SECTORS.of(instruction)
    # Queues inside the SM move a cache line at a time; the way to L2 moves sectors.
    traffic = sectors if reason in ("drain", "long_scoreboard") else lines
    return max(traffic, counters.WAVEFRONTS.of(instruction), flow.runs[position], 1)
