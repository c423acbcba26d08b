"""The loads that fetch the same data again, in each of the ways that a kernel can do that."""

from math import inf

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.report import metrics as m

_LEAST_REREADS = 3
_MULTIPLYING = ("FMA", "MUL", "MMA", "IMAD", "IDP")


def repeated_loads(account: Account) -> list[Entry]:
    """In whichever way most bytes are read again."""
    ways = (
        reread_operands(account),
        account.later_passes,
        tile_loads(account),
        _reloads(account),
        loaded_alike(account),
    )
    return max(ways, key=lambda loads: sum(entry.bytes for entry in loads))


def reread_operands(account: Account) -> list[Entry]:
    """A product's operands count even where all threads read them alike."""
    if account.reuse.reread or not (account.product and account.multiplies_matrices):
        return account.reuse.reread
    places = {(entry.kind, entry.loop) for entry in account.product.operands}
    return account.where(lambda entry: (entry.kind, entry.loop) in places)


def tile_side(account: Account) -> float | None:
    """Of a square tile of outputs for each thread that would load as much as this product does."""
    product = account.product
    if not (product and account.multiplies_matrices):
        return None
    return 2 * product.terms * product.value_bytes / sum(e.bytes for e in product.operands)


def shared_updates(account: Account) -> list[Entry]:
    """The shared stores of what was worked out from shared loads, if they outweigh the input."""
    if not account.has_code or account.of_kind("tensor instruction"):
        return []
    in_trees = {entry for tree in account.trees for entry in tree.entries}
    computed = account.users(account.of_kind("shared load")) - in_trees
    updates = [entry for entry in account.of_kind("shared store") if entry in computed]
    loaded = sum(entry.bytes for entry in account.of_kind("load"))
    return updates if sum(entry.bytes for entry in updates) >= _LEAST_REREADS * loaded else []


def _reloads(account: Account) -> list[Entry]:
    sources = account.sources(shared_updates(account))
    return [entry for entry in account.of_kind("shared load") if entry in sources]


def tile_loads(account: Account) -> list[Entry]:
    """Those that bring a product its tiles, if they fetch the data several times over."""
    loads = [entry for entry in account.reuse.staging if entry.loop]
    is_product = account.of_kind("tensor instruction") or account.multiplies_matrices
    fetched = sum(entry.bytes for entry in loads)
    return loads if is_product and fetched >= _LEAST_REREADS * (account.needed_bytes or inf) else []


def loaded_alike(account: Account) -> list[Entry]:
    """The loads in a loop for which every thread of the block asks for the same value."""
    threads = account.launch.value(m.BLOCK_SIZE) or inf
    return [
        entry
        for entry in account.of_kind("load")
        if entry.loop
        and entry in account.repeats
        and account.repeats[entry].times >= threads > m.WARP_SIZE
        and entry not in account.by_thread
        and not entry.operation.is_async_load
    ]


def are_multiplied(account: Account, loads: list[Entry]) -> bool:
    users = (user for user in account.users(loads) if user.role == "arithmetic")
    products = [u for u in users if any(part in u.operation.opcode for part in _MULTIPLYING)]
    return total_runs(products) >= total_runs(loads) / 4
