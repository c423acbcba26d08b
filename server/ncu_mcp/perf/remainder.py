"""What a change leaves of each kind of work that the instructions carry.

Each kind is a column with an amount for each entry, so one product of two mappings answers it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import repeat
from operator import mul

from ncu_mcp.account.demands import Demand
from ncu_mcp.account.entry import Entry
from ncu_mcp.perf.chain import Chain, Link
from ncu_mcp.perf.change import Change

Column = Mapping[Entry, float]


def _left(column: Column, lefts: Column) -> float:
    """Passes that disagree can make an edit seem to remove more than there is."""
    return max(float(sum(map(mul, column.values(), map(lefts.get, column, repeat(1.0))))), 0)


def _column(amounts: Iterable[tuple[Entry, float]]) -> Column:
    return {entry: amount for entry, amount in amounts if amount}


class PathCycles:
    def __init__(self, demands: Mapping[Entry, Demand]) -> None:
        self._per_instruction = _column((e, one.per_instruction) for e, one in demands.items())
        self._per_data = _column((e, one.per_data) for e, one in demands.items())
        self._total = sum(self._per_instruction.values()) + sum(self._per_data.values())

    def fraction_left(self, change: Change) -> float:
        left = _left(self._per_instruction, change.runs) + _left(self._per_data, change.all_traffic)
        return left / self._total if self._total else 1.0


class Links:
    def __init__(self, links: Mapping[Entry, Link]) -> None:
        waited = {entry: link for entry, link in links.items() if any(link.result)}
        issue = _column((entry, link.issue) for entry, link in links.items())
        results = (
            _column((entry, link.result[part]) for entry, link in waited.items())
            for part in range(len(Chain._fields))
        )
        # Each with its part in which the block's other warps only wait.
        self._issue, *self._results = (
            (column, _column((e, amount * links[e].alone) for e, amount in column.items()))
            for column in (issue, *results)
        )

    def chain(self, change: Change) -> Chain:
        def left(columns: tuple[Column, Column], lefts: Column) -> float:
            whole, alone = columns
            return max(_left(whole, lefts) - (1 - change.alone) * _left(alone, lefts), 0)

        cycles, *trips = (left(columns, change.all_waits) for columns in self._results)
        return Chain(cycles + left(self._issue, change.runs), *trips)


class Waits:
    def __init__(self, stalls: Mapping[Entry, Mapping[str, float]]) -> None:
        self._columns: dict[tuple[str, bool], dict[Entry, float]] = defaultdict(dict)
        for entry, its in stalls.items():
            for reason, share in its.items():
                if reason != "not_selected":
                    self._columns[reason, entry.role == "waiting"][entry] = share
        self._present = self._apart_from_barriers(self._by_reason(Change()))
        self._total = sum(self.left(Change()).values())

    def left(self, change: Change) -> dict[str, float]:
        """The warps' time, by stall reason. That at barriers shrinks along with the rest."""
        left = self._by_reason(change)
        left["barrier"] *= self._apart_from_barriers(left) / self._present if self._present else 1
        return left

    def fraction(self, left: Mapping[str, float]) -> float:
        return sum(left.values()) / self._total if self._total else 1.0

    def _by_reason(self, change: Change) -> dict[str, float]:
        left: dict[str, float] = defaultdict(float)
        for (reason, polls), column in self._columns.items():
            kept, lefts = change.stall_lefts(reason, polls=polls)
            left[reason] += kept * _left(column, lefts)
        return left

    @staticmethod
    def _apart_from_barriers(left: Mapping[str, float]) -> float:
        return sum(share for reason, share in left.items() if reason != "barrier")
