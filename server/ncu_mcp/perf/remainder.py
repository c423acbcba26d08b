"""What a change leaves of each kind of work that the instructions carry.

Each kind has an amount for each entry, so one product with the fractions that are left answers it.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ncu_mcp.account.demands import Demand
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Amounts, Ledger
from ncu_mcp.perf.chain import Chain, Links
from ncu_mcp.perf.change import Change

_FOR_RESULTS = ("long_scoreboard", "short_scoreboard", "drain", "gmma")
_FOR_ROOM = ("lg_throttle", "mio_throttle", "tex_throttle", "math_pipe_throttle")


class Lefts:
    """A change's fractions, with one for every entry."""

    def __init__(self, change: Change, ledger: Ledger) -> None:
        self.change, self._ledger = change, ledger
        self.runs = ledger.amounts(change.runs, 1.0)
        self.traffic = ledger.amounts(change.traffic, self.runs)
        self.waits = ledger.amounts(change.waits, self.runs)

    def of_stalls(self, reason: str) -> Amounts:
        kept = self.change.stalls.get(reason, 1.0)
        if reason == "barrier":
            return kept * self.change.alone * self.waits
        if reason in _FOR_ROOM:
            return kept * np.minimum(self.runs, self.traffic)
        return kept * (self.waits if reason in _FOR_RESULTS else self._own)

    @cached_property
    def _own(self) -> Amounts:
        """An instruction that polls runs for as long as its wait lasts."""
        return np.where(self._ledger.polls, self.waits, self.runs)


def _left(amounts: Amounts, lefts: Amounts) -> float:
    """Passes that disagree can make an edit seem to remove more than there is."""
    return max(float((amounts * lefts).sum()), 0)  # `@` would wake a pool of threads


class PathCycles:
    def __init__(self, demands: Mapping[Entry, Demand], ledger: Ledger) -> None:
        self._places = ledger.places(demands)
        self._per_instruction = np.array([one.per_instruction for one in demands.values()], float)
        self._per_data = np.array([one.per_data for one in demands.values()], float)
        self._total = float(self._per_instruction.sum() + self._per_data.sum())

    def fraction_left(self, lefts: Lefts) -> float:
        left = _left(self._per_instruction, lefts.runs[self._places])
        left += _left(self._per_data, lefts.traffic[self._places])
        return left / self._total if self._total else 1.0


def chain_left(links: Links, lefts: Lefts) -> Chain:
    shared = 1 - (1 - lefts.change.alone) * links.alone
    waits = lefts.waits * shared
    cycles, *trips = (_left(part, waits) for part in links.results)
    return Chain(cycles + _left(links.issue, lefts.runs * shared), *trips)


class Waits:
    def __init__(self, stalls: Mapping[str, Amounts]) -> None:
        self._stalls = {r: its for r, its in stalls.items() if r != "not_selected" and its.any()}
        present = {reason: max(float(its.sum()), 0) for reason, its in self._stalls.items()}
        self._present, self._total = _apart_from_barriers(present), sum(present.values())

    def left(self, lefts: Lefts) -> dict[str, float]:
        """The warps' time, by stall reason. That at barriers shrinks along with the rest."""
        left = {reason: _left(its, lefts.of_stalls(reason)) for reason, its in self._stalls.items()}
        if "barrier" in left and self._present:
            left["barrier"] *= _apart_from_barriers(left) / self._present
        return left

    def fraction(self, left: Mapping[str, float]) -> float:
        return sum(left.values()) / self._total if self._total else 1.0


def _apart_from_barriers(left: Mapping[str, float]) -> float:
    return sum(share for reason, share in left.items() if reason != "barrier")
