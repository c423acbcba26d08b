"""What a finding's lines can be ranked by."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.report import counters
from ncu_mcp.report.counters import Counter

ESTIMATED = "estimated from the code"
Space = Literal["global", "shared", "local"]


class Counted(Struct, frozen=True):
    """An amount of work, over the instructions that `among` picks."""

    label: str
    amount: Callable[[Entry], float]
    # Each choice of counters that gives the amount: one, or one less another.
    formulas: tuple[tuple[Counter, ...], ...]
    among: Callable[[Account], Iterable[Entry]] | None = None  # this needs the SASS
    space: Space | None = None  # of the array to point out on the line

    def formula(self, account: Account) -> str | None:
        """In `ncu`'s names. None if the report can't give it."""
        if self.among and not account.has_code:
            return None
        for formula in self.formulas:
            names = [counter.name_in(account.code.collected) for counter in formula]
            if all(names):
                return " - ".join(filter(None, names))
        return ESTIMATED if account.has_code and not account.has_counted_sectors else None

    def amounts(self, account: Account) -> dict[int, float]:
        entries = self.among(account) if self.among else account.placed
        return {e.position: n for e in entries if e.position is not None and (n := self.amount(e))}


class Blamed(Struct, frozen=True):
    """Stall samples, moved to their causes. With no `reason`, all of them."""

    label: str
    reason: str | None = None
    among: Callable[[Account], Iterable[Entry]] | None = None  # the causes that count

    def formula(self, account: Account) -> str | None:
        if self.among and not account.has_code:
            return None
        prefix = counters.STALL_PREFIX + (self.reason or "")
        is_collected = any(name.startswith(prefix) for name in account.code.collected)
        return (prefix if self.reason else prefix + "*") if is_collected else None

    def amounts(self, account: Account) -> dict[int, float]:
        amounts: dict[int, float] = defaultdict(float)
        for reason, caused in account.blame.caused.items():
            for cause, samples in caused.items() if self.reason in (None, reason) else ():
                amounts[cause] += samples
        wanted = {entry.position for entry in self.among(account)} if self.among else amounts
        return {
            position: amount
            for position, amount in amounts.items()
            if position in wanted and amount
        }


Measure = Counted | Blamed


def executed(
    label: str, among: Callable[[Account], Iterable[Entry]] | None, space: Space | None = None
) -> Counted:
    return Counted(label, lambda entry: entry.runs, ((counters.EXECUTED,),), among, space)


def _at_work(account: Account) -> list[Entry]:
    return [entry for entry in account.entries if entry not in account.bystanders]


TIME = Blamed("blamed samples")
# For a kernel in which some warps wait by design.
WORKING_TIME = Blamed("blamed samples, without those of warps that wait by design", among=_at_work)
INSTRUCTIONS = executed("executed instructions", None)
