"""What each instruction is there for."""

from collections.abc import Collection

from ncu_mcp.account.entry import Role
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.flow import Flow
from ncu_mcp.sass.operation import MEMORY, Kind, Operation

_SYNCHRONISING: tuple[Kind, ...] = ("barrier", "fence", "warp exchange")
_COMPUTING: tuple[Kind, ...] = ("FP64 instruction", "special function", "tensor instruction")
# A polling loop may also read a clock and sleep.
_IDLING: tuple[Kind, ...] = ("instruction", "branch", "special-register read", "constant load")
_PAUSES = ("WARPGROUP", "NANOSLEEP", "USETMAXREG")


def role_by_opcode(operation: Operation) -> Role:
    """Without the code, integer arithmetic can't be told from addressing."""
    if operation.kind in MEMORY:
        return "atomic" if "atomic" in operation.kind else "memory"
    if operation.kind == "tensor-memory access":
        return "memory"
    if operation.kind == "constant load" and operation.address_registers:
        return "memory"  # an indexed table, not an argument
    if operation.kind in _SYNCHRONISING or operation.opcode in _PAUSES:
        return "synchronisation"
    is_float = operation.opcode.startswith(("F", "H", "UF")) and not operation.is_move
    return "arithmetic" if is_float or operation.kind in _COMPUTING else "overhead"


def find_roles(flow: Flow, data: Dataflow, expanded: Collection[int]) -> dict[int, Role]:
    """An integer instruction is arithmetic if it works on loaded data or makes a stored value."""
    operations = flow.operations
    roles = {position: role_by_opcode(operations[position]) for position in data.sources}
    accesses = {i for i in roles if operations[i].kind in MEMORY}
    stored: set[int] = set()
    for position in accesses:
        operation = operations[position]
        values = {r for r in operation.reads - operation.address_registers if r[0] == "R"}
        stored |= data.sources_of(position, values)
    making_values = data.feeding(stored, lambda i: i not in accesses)
    loaded = {user for i in accesses for user in data.users[i]} - accesses
    on_data = data.fed_by(loaded, lambda i: i not in accesses)
    addressing = data.feeding(
        (s for i in accesses for s in data.sources_of(i, operations[i].address_registers)),
        lambda i: i not in accesses,
    )
    for position in (making_values | on_data) - (addressing - on_data):
        operation = operations[position]
        if position in addressing and (operation.opcode == "LEA" or "WIDE" in operation.modifiers):
            continue  # it scales a loaded index
        if (
            roles[position] == "overhead"
            and operation.kind == "instruction"
            and not operation.is_move
        ):
            roles[position] = "arithmetic"
    roles |= dict.fromkeys(expanded, "expansion")
    return roles | dict.fromkeys(_polling(flow, data), "waiting")


def _polling(flow: Flow, data: Dataflow) -> set[int]:
    """The tests of memory barriers, their branches, and the loops that only repeat them."""
    operations = flow.operations
    tests = {position for position in data.sources if operations[position].polls_barrier}
    found = tests | {
        i for test in tests for i in data.users[test] if operations[i].kind == "branch"
    }
    for loop in filter(None, {flow.loops[test] for test in tests}):
        body = [i for i in range(loop.start, loop.end + 1) if i in data.sources]
        if all(i in tests or operations[i].kind in _IDLING for i in body):
            found.update(body)
    return found
