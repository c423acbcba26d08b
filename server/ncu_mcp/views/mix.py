"""The warp instructions that ran, by opcode, by access and by role."""

from collections import Counter
from collections.abc import Iterable

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.results.comparison import OpcodeChange
from ncu_mcp.sass.operation import GLOBAL, MEMORY

_LEAST_CHANGE = 0.02  # of the longer side's instructions


def by_opcode(account: Account) -> dict[str, int]:
    if opcodes := account.launch.opcodes:
        return _tally((name.partition(".")[0], runs) for name, runs in opcodes.items())
    return _tally((entry.operation.opcode, entry.runs) for entry in _counted(account))


def by_access(account: Account) -> dict[str, int]:
    return _tally((_access(e), e.runs) for e in _counted(account) if e.kind in MEMORY)


def by_role(account: Account) -> dict[str, int]:
    return _tally((entry.role, entry.runs) for entry in _counted(account))


def mix_changes(before: Account, after: Account) -> list[OpcodeChange]:
    """Largest first, and none unless both sides were counted."""
    old, new = by_opcode(before), by_opcode(after)
    if not (old and new):
        return []
    least = _LEAST_CHANGE * max(sum(old.values()), sum(new.values()))
    changes = (
        OpcodeChange(opcode=name, before=old.get(name, 0), after=new.get(name, 0))
        for name in old | new
    )
    moved = (one for one in changes if abs(one.after - one.before) >= least)
    return sorted(moved, key=lambda one: -abs(one.after - one.before))


def _counted(account: Account) -> list[Entry]:
    return account.entries if account.grade == "counted" else []


def _access(entry: Entry) -> str:
    if entry.operation.is_bulk_copy:
        return f"TMA {entry.kind}"
    name = "global " * (entry.kind in GLOBAL) + entry.kind
    return f"{entry.width:g}-byte {'async copy' if entry.operation.is_async_load else name}"


def _tally(pairs: Iterable[tuple[str, float]]) -> dict[str, int]:
    """Largest first."""
    counts: Counter[str] = Counter()
    for name, runs in pairs:
        counts[name] += round(runs)
    return dict((+counts).most_common())
