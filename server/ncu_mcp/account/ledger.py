"""A launch's entries, and the ways to pick some: by kind, or by what they feed and use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.operation import MEMORY, Kind

Amounts = NDArray[np.float64]  # one for each entry, in their order


class Ledger:
    """Without the code, no entry is known to feed another."""

    def __init__(self, entries: list[Entry], data: Dataflow | None) -> None:
        self.entries = entries
        self.runs = total_runs(entries)
        self._data = data
        self._by_kinds: dict[tuple[Kind, ...], list[Entry]] = {}
        self._at = {entry.position: entry for entry in entries if entry.position is not None}

    @property
    def has_code(self) -> bool:
        return self._data is not None

    @cached_property
    def _places(self) -> dict[Entry, int]:
        return {entry: place for place, entry in enumerate(self.entries)}

    def places(self, entries: Iterable[Entry]) -> NDArray[np.intp]:
        """Where they stand in any `Amounts`."""
        return np.fromiter(map(self._places.__getitem__, entries), np.intp)

    def amounts(self, given: Mapping[Entry, float], others: float | Amounts = 0.0) -> Amounts:
        amounts = np.full(len(self.entries), others)
        amounts[self.places(given)] = np.fromiter(given.values(), float, len(given))
        return amounts

    @cached_property
    def polls(self) -> NDArray[np.bool_]:
        return np.array([entry.role == "waiting" for entry in self.entries], np.bool_)

    @cached_property
    def runs_by_opcode(self) -> Mapping[str, float]:
        runs: dict[str, float] = defaultdict(float)
        for entry in self.entries:
            runs[entry.operation.opcode] += entry.runs
        return runs

    def of_kind(self, *kinds: Kind) -> list[Entry]:
        if kinds not in self._by_kinds:
            self._by_kinds[kinds] = [entry for entry in self.entries if entry.kind in kinds]
        return self._by_kinds[kinds].copy()

    def where(self, accepts: Callable[[Entry], object]) -> list[Entry]:
        return list(filter(accepts, self.entries))

    def share_of_runs(self, entries: Iterable[Entry]) -> float:
        return total_runs(entries) / self.runs if self.runs else 0.0

    def sources(self, entries: Iterable[Entry]) -> set[Entry]:
        """These entries and all that computes their operands, back to the nearest loads."""
        return self._related(entries, Dataflow.feeding)

    def users(self, entries: Iterable[Entry]) -> set[Entry]:
        """These entries and all that is computed from them, on to the nearest accesses."""
        return self._related(entries, Dataflow.fed_by)

    def direct_users(self, entry: Entry) -> list[Entry]:
        if self._data is None or entry.position is None:
            return []
        return list(map(self._at.__getitem__, self._data.users[entry.position]))

    def setting(self, entry: Entry, registers: Collection[str]) -> list[Entry]:
        """The entries that may have given these registers the values that `entry` reads."""
        if self._data is None or entry.position is None:
            return []
        return list(map(self._at.__getitem__, self._data.sources_of(entry.position, registers)))

    @cached_property
    def by_thread(self) -> set[Entry]:
        """What is computed from the thread's index."""
        return self.users(self.where(lambda entry: entry.operation.reads_thread_index))

    @cached_property
    def by_block(self) -> set[Entry]:
        """What is computed from the block's index, or from anything that was loaded."""
        starts = self.where(lambda e: "SR_CTAID" in e.operation.special_register)
        return self.users(starts) | self._addressed_by(self.of_kind("load"))

    @cached_property
    def gathers(self) -> set[Entry]:
        """The accesses for which each thread loads its own index."""
        return self._addressed_by(self.where(lambda e: e.kind == "load" and e.sectors > e.runs))

    @cached_property
    def at_fixed_addresses(self) -> set[Entry]:
        """The atomics that all threads of the grid always aim at one address."""
        atomics, data = self.of_kind("atomic"), self._data
        if not (atomics and data):
            return set()
        varying = [
            entry
            for position, entry in self._at.items()
            if entry.kind in (*MEMORY, "special-register read")
            # A value that a loop carries round is set by this instruction or by a later one.
            or any(source >= position for source in data.sources[position])
        ]
        return set(atomics) - self._addressed_by(varying)

    def _addressed_by(self, entries: list[Entry]) -> set[Entry]:
        """The accesses whose addresses are computed from these entries' results."""
        if self._data is None:
            return set()
        users = self.users(entries)
        making = {e.position for e in (*entries, *(u for u in users if u.kind not in MEMORY))}
        return {
            self._at[position]
            for position, user in self._at.items()
            if user.kind in MEMORY
            and making & self._data.sources_of(position, user.operation.address_registers)
        }

    def _related(self, entries: Iterable[Entry], closure: Callable[..., set[int]]) -> set[Entry]:
        if self._data is None:
            return set(entries)
        starts = {entry.position for entry in entries}
        found = closure(self._data, starts, lambda i: i in starts or self._at[i].kind not in MEMORY)
        return {self._at[position] for position in found}
