"""Which array each global access is in, going by the argument that its address starts from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.sass.flow import Loop
from ncu_mcp.sass.operation import GLOBAL

Array = frozenset[str]  # the arguments that are added up, unscaled. Empty if none is known.

_ARGUMENT = re.compile(r"c\[0x0\]\[0x[0-9a-f]+\]")
_REGISTER = re.compile(r"U?R\d+")
# The operands that each instruction passes on unscaled.
_ADDED = {"IMAD": slice(2, 3), "LEA": slice(1, 2)} | dict.fromkeys(
    ("IADD3", "IADD", "VIADD", "MOV", "LDC", "LDCU", "R2UR"), slice(None)
)


def find_arrays(ledger: Ledger) -> dict[Entry, Array]:
    starts: dict[tuple[Entry, ...], Array] = {}
    arrays = {}
    for access in ledger.of_kind(*GLOBAL):
        lower_halves = _REGISTER.findall(access.operation.address[0])
        setters = tuple(ledger.setting(access, lower_halves))
        if setters not in starts:
            starts[setters] = frozenset(_arguments(ledger, setters))
        arrays[access] = starts[setters]
    return arrays


def _arguments(ledger: Ledger, setters: Iterable[Entry]) -> Iterator[str]:
    seen = set(setters)
    waiting = list(seen)
    while waiting:
        entry = waiting.pop()
        operation = entry.operation
        added = _ADDED.get(operation.opcode.removeprefix("U"), slice(0))
        operands = " ".join(operation.operands[operation.results :][added])
        yield from _ARGUMENT.findall(operands)
        new = set(ledger.setting(entry, _REGISTER.findall(operands))) - seen
        seen |= new
        waiting += new


def find_later_passes(ledger: Ledger, arrays: Mapping[Entry, Array]) -> list[Entry]:
    """The loads of loops that go over an array again, once an earlier loop's result is known."""
    passes: dict[Array, dict[Loop, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for load in ledger.of_kind("load"):
        if load.loop and arrays[load] and not load.operation.is_async_load:
            passes[arrays[load]][load.loop].append(load)
    later: list[Entry] = []
    for first, *others in (list(loops.values()) for loops in passes.values()):
        # The remainder of an unrolled loop does the same work as that loop.
        same = _work(ledger, first) if others else set()
        while others and _work(ledger, others[0]) <= same:
            others.pop(0)
        later += (load for loads in others for load in loads)
    return later


def _work(ledger: Ledger, loads: list[Entry]) -> set[str]:
    loops = {load.loop for load in loads}
    return {
        user.operation.opcode
        for user in ledger.users(loads)
        if user.loop in loops and (user.kind == "store" or user.operation.opcode[0] in "FDHM")
    } - {"MOV"}
