"""Which loads feed arithmetic with data that was loaded before, and which only stage it."""

from msgspec import Struct

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.trees import Tree

# Data that is read twice, as by the two passes of a normalisation, is still streamed.
_LEAST_REREADS = 3.0
# A stencil has no second pass, and often streams other arrays beside the one that it rereads.
_STENCIL_POINTS, _LEAST_STENCIL_REREADS = 5, 1.5


class Reuse(Struct, frozen=True):
    staging: list[Entry]  # global loads whose values only go to shared memory
    reread: list[Entry]  # global or shared loads that fetch the same operands again and again
    rereads: float  # the bytes that they fetch, over the distinct bytes


def find_reuse(ledger: Ledger, trees: list[Tree], moved: float) -> Reuse:
    """`moved` is the DRAM traffic in bytes, or 0 if it is unknown."""
    in_trees = {entry for tree in trees for entry in tree.entries}
    loads = [e for e in ledger.of_kind("load", "shared load") if e.threads and e not in in_trees]
    copies = [e for e in loads if e.operation.is_async_load]
    if ledger.has_code:
        computing = {entry for entry in loads if _is_operand(ledger, entry)}
        computing -= {entry for entry in computing if _is_parameter(ledger, entry)}
        staged = ledger.sources(ledger.of_kind("shared store"))
    else:  # what isn't read from shared memory can only have been staged there
        shared = [entry for entry in loads if entry.kind == "shared load"]
        is_tiled = sum(e.runs for e in shared) > sum(e.runs for e in loads) / 2
        computing, staged = set(shared if is_tiled else loads), set(loads if is_tiled else ())
    staging = [
        e
        for e in loads
        if e.kind == "load" and (e.operation.is_async_load or (e in staged and e not in computing))
    ]
    operands = [
        entry for entry in loads if entry in computing and not entry.operation.is_async_load
    ]
    filled = _bytes([*ledger.of_kind("shared store"), *copies])
    # Stores can stay in L2, so at least half of DRAM's traffic is taken to be reads.
    fetched = max(moved - _bytes(ledger.of_kind("store")), moved / 2)
    reread, most = [], 0.0
    for kind, distinct in (("load", fetched), ("shared load", filled)):
        alike = [entry for entry in operands if entry.kind == kind]
        # What all threads read alike, such as a table, is no tile to share.
        is_shared_out = not ledger.has_code or not ledger.by_thread.isdisjoint(alike)
        is_stencil = sum(not e.loop for e in alike) >= _STENCIL_POINTS and ledger.has_code
        least = _LEAST_STENCIL_REREADS if is_stencil else _LEAST_REREADS
        if distinct and is_shared_out and (times := _bytes(alike) / distinct) >= least:
            reread += alike
            most = max(most, times)
    return Reuse(staging, reread, most)


def _is_parameter(ledger: Ledger, load: Entry) -> bool:
    """Whether every block reads it once at the same place, as with a normalisation's weights."""
    return load.kind == "load" and not load.loop and load not in ledger.by_block


def _is_operand(ledger: Ledger, load: Entry) -> bool:
    """Whether it is added or multiplied, and doesn't come from a place that was itself loaded."""
    if load in ledger.gathers:
        return False
    users = ledger.direct_users(load)
    users += [later for user in users if repacks(user) for later in ledger.direct_users(user)]
    return any(user.role == "arithmetic" and not repacks(user) for user in users)


def repacks(entry: Entry) -> bool:
    operation = entry.operation
    return (
        operation.is_move
        or operation.is_conversion
        or operation.opcode in ("PRMT", "LOP3", "SHF", "MOVM")
        or (operation.opcode, *operation.modifiers[:1]) in (("HADD2", "F32"), ("IMAD", "U32"))
    )


def _bytes(entries: list[Entry]) -> float:
    return sum(entry.bytes for entry in entries)
