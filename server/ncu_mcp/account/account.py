"""The account of a launch's work: built once, and read by every rule and by `map_to_source`."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from ncu_mcp.account.demands import Demand, demands_by_path
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.evidence import estimate
from ncu_mcp.account.evidence.bulk import with_bulk_bytes
from ncu_mcp.account.evidence.listing import counted_entry, read_listing
from ncu_mcp.account.evidence.totals import total_entries
from ncu_mcp.account.extent import read_extent
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.arrays import Array, find_arrays, find_later_passes
from ncu_mcp.account.structure.products import Product, find_product
from ncu_mcp.account.structure.regions import Layout, find_layout
from ncu_mcp.account.structure.repeats import Repeat, find_repeats
from ncu_mcp.account.structure.reuse import Reuse, find_reuse
from ncu_mcp.account.structure.trees import Tree, find_trees
from ncu_mcp.account.traffic import Traffic, distinct_bytes, read_traffic
from ncu_mcp.account.utilisation import Loads, read_loads
from ncu_mcp.account.waits import phases, stalls
from ncu_mcp.account.waits.blame import Blame, Samples
from ncu_mcp.account.waits.latency import HIT_SHARE, Delay, typical_delays, waiting_beside
from ncu_mcp.gpu.chip import read_chip
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Concept, KernelCode, Launch
from ncu_mcp.sass.flow import Flow
from ncu_mcp.sass.operation import MEMORY

Grade = Literal[
    "counted",  # the code, with a count for each instruction
    "totals",  # a count for each opcode
    "estimated",  # the code and the launch shape
    "counters",  # kernel-wide counters alone
]

# With fewer samples, the kernel-wide stall counters place the waits better.
_LEAST_SAMPLES = 100
_WIDER_THAN_FLOAT = 6  # bytes; without the code a width is only an average


class Account(Ledger):
    def __init__(self, launch: Launch, code: KernelCode | None = None) -> None:
        self.launch = launch
        self.code = code or KernelCode()
        self.chip = read_chip(launch)
        self.loads: Loads = read_loads(launch)
        self.extent = read_extent(launch, self.loads)
        self.grade: Grade
        if listing := read_listing(self.code, launch, self.extent, self.chip):
            self.grade = "counted" if listing.is_counted else "estimated"
            self.flow, entries, delays = listing.flow, listing.entries, listing.delays
        else:
            self.grade = "totals" if launch.opcodes else "counters"
            self.flow = Flow(self.code)
            entries = total_entries(launch, self.loads, self.extent, self.chip)
            delays = typical_delays(entries, self.chip)
        entries = with_bulk_bytes(entries, launch, self.extent)
        super().__init__(entries, listing.data if listing else None)
        self.delays: Mapping[Entry, Delay] = dict(zip(entries, delays, strict=True))
        if self.at_fixed_addresses:
            self.loads = self._read_loads()

    def with_work(
        self, launch: Launch, delays: Mapping[Entry, Delay], stalls: stalls.Stalls
    ) -> "Account":
        """The same code with other amounts. `delays` has all the entries, in order."""
        after = dict(zip(self.entries, delays, strict=True))
        other = Account.__new__(Account)
        Ledger.__init__(other, list(delays), self._data)
        other.code, other.flow, other.samples = self.code, self.flow, self.samples
        other.chip, other.grade = self.chip, self.grade
        other.launch, other.delays, other.stalls = launch, delays, stalls
        other.arrays = {after[entry]: array for entry, array in self.arrays.items()}
        other.repeats = {after[entry]: repeat for entry, repeat in self.repeats.items()}
        other.layout, other.stores_doubles = self.layout.moved(after), self.stores_doubles
        other.product = self.product and self.product.moved(after)
        other.by_thread, other.by_block, other.gathers = (
            set(map(after.__getitem__, its))
            for its in (self.by_thread, self.by_block, self.gathers)
        )
        other.loads = other._read_loads()
        other.extent = read_extent(launch, other.loads)
        return other

    def _read_loads(self) -> Loads:
        is_one = total_runs(self.at_fixed_addresses) > total_runs(self.of_kind("atomic")) / 2
        return read_loads(self.launch, one_atomic_address=is_one)

    @property
    def has_counted_sectors(self) -> bool:
        """Whether the sectors were counted, and how many of them are excess."""
        return self._has_counted(m.GLOBAL_SECTORS, m.IDEAL_SECTORS, m.EXCESS_SECTORS)

    @property
    def has_counted_wavefronts(self) -> bool:
        return self._has_counted(m.SHARED_WAVEFRONTS, m.IDEAL_WAVEFRONTS, m.EXCESS_WAVEFRONTS)

    def _has_counted(self, total: Concept, ideal: Concept, excess: Concept) -> bool:
        if self.grade in ("counted", "estimated"):
            return self.grade == "counted" and not self.code.collected.isdisjoint(ideal.names)
        read = self.launch.read
        return bool(read(total) and (read(ideal) or read(excess)))

    @cached_property
    def placed(self) -> list[Entry]:
        """An entry for each instruction. Without SASS they have their counters only."""
        if self.has_code:
            return self.entries
        return [counted_entry(self.flow, i) for i, runs in enumerate(self.flow.runs) if runs]

    def share_of_time(self, entries: Iterable[Entry], *reasons: str) -> float:
        """Of the warps' time, blamed on these entries for those stall reasons, or for any."""
        places, by_reason = self.places(entries), self.stalls.by_reason
        named = [its for reason, its in by_reason.items() if reason in reasons]
        return float(sum(its[places].sum() for its in (named if reasons else [self.stalls.totals])))

    @cached_property
    def trees(self) -> list[Tree]:
        return find_trees(self)

    @cached_property
    def reuse(self) -> Reuse:
        moved = self.dram_bytes or self.launch.value(m.ACCESSIBLE_BYTES)
        return find_reuse(self, self.trees, moved or 0)

    @cached_property
    def arrays(self) -> Mapping[Entry, Array]:
        return find_arrays(self)

    @cached_property
    def later_passes(self) -> list[Entry]:
        return find_later_passes(self, self.arrays)

    @cached_property
    def repeats(self) -> Mapping[Entry, Repeat]:
        if self._data is None:
            return {}
        return find_repeats(self.flow, self._data, self.entries, self.arrays, self.launch.info)

    @cached_property
    def product(self) -> Product | None:
        """One that the tensor cores don't do yet."""
        if not self.extent.instructions or self.of_kind("tensor instruction"):
            return None
        most = distinct_bytes(self, self.repeats, self.later_passes)
        if (cache := self.launch.value(m.device("l2_cache_size"))) and self.needed_bytes:
            most = min(most, self.needed_bytes + cache)
        return find_product(self, self.repeats, self.needed_bytes or 0, most)

    @property
    def multiplies_matrices(self) -> bool:
        """Whether both factors of its product are matrices that it reads through L1."""
        product = self.product
        return bool(product and product.is_of_matrices and not product.has_constant_factor)

    @cached_property
    def needed_bytes(self) -> float | None:
        """Each distinct byte once: the least of the bounds that the counts and the code give."""
        in_code = distinct_bytes(self, self.repeats, self.later_passes)
        allocated, moved = self.launch.value(m.ACCESSIBLE_BYTES), self.extent.dram_bytes
        distinct = min(filter(None, (allocated, in_code)), default=None)
        if distinct is None or (moved is not None and moved <= distinct):
            return moved
        # The last stores of a kernel that wastes nothing are still in L2 when it ends.
        cache = self.launch.value(m.device("l2_cache_size")) or 0
        stored = sum(entry.bytes for entry in self.of_kind("store"))
        return distinct - min(stored, PARAMETERS.stores_kept * cache, distinct / 2)

    @cached_property
    def stores_doubles(self) -> bool:
        """Whether the data is in double precision, and not only some arithmetic on it."""
        wide = [e for e in self.of_kind("load", "store", "atomic") if e.width > _WIDER_THAN_FLOAT]
        if not self.has_code:
            return bool(wide)
        return any(
            other.kind == "FP64 instruction" and not other.operation.is_conversion
            for e in self.of_kind(*MEMORY)
            if e.width > _WIDER_THAN_FLOAT
            for other in (*self.direct_users(e), *self.setting(e, e.operation.reads))
        )

    @cached_property
    def layout(self) -> Layout:
        return find_layout(self.flow, self.entries) if self.has_code else Layout()

    @cached_property
    def bystanders(self) -> set[Entry]:
        return phases.find_bystanders(self.layout)

    @cached_property
    def times(self) -> Mapping[Entry, float]:
        """Each entry's share of the kernel's time."""
        shares = zip(self.entries, self.stalls.totals.tolist(), strict=True)
        return phases.time_by_entry(self.layout, shares, self.bystanders)

    @cached_property
    def awaiting_data(self) -> list[Entry]:
        """The loads, and the main loop's waits at the memory barriers that tiles arrive on."""
        waits = (entry for entry in self.layout.within("loop") if entry.role == "waiting")
        return self.of_kind("load") + [e for e in waits if not phases.awaits_maths(self.flow, e)]

    @property
    def polls_memory(self) -> bool:
        """Whether most samples are in loops that only reread a flag, as written from outside."""
        flags = self.where(
            lambda e: e.kind == "load" and {"STRONG", "SYS"} <= {*e.operation.modifiers}
        )
        working = {e.loop for e in self.entries if e.kind == "store" or e.operation.is_float_math}
        loops = {flag.loop for flag in flags if flag.loop} - working
        return (
            self.has_samples and self.share_of_time(self.where(lambda e: e.loop in loops)) > 1 / 2
        )

    @cached_property
    def blame(self) -> Blame:
        return Blame(self.flow, self._sampled)

    @cached_property
    def _sampled(self) -> Samples:
        return counters.stalls_by_reason(self.code.instructions)

    @cached_property
    def samples(self) -> float:
        return sum(sum(its.values()) for its in self._sampled.values())

    @property
    def has_measured_stalls(self) -> bool:
        return self.has_samples or bool(stalls.read_stall(self.launch, "long_scoreboard"))

    @property
    def has_samples(self) -> bool:
        return self.has_code and self.samples >= _LEAST_SAMPLES

    @cached_property
    def stalls(self) -> stalls.Stalls:
        if self.has_samples:
            return stalls.from_samples(self.entries, self.blame)
        if stalls.read_stall(self.launch, "wait"):
            return stalls.from_totals(self.launch, self.delays)
        unqueued = max(waiting_beside(max(self.pressures.values(), default=0)), HIT_SHARE)
        return stalls.from_delays(self.delays, unqueued * (self.extent.warp_cycles or 0))

    @cached_property
    def demands(self) -> Mapping[Path, Mapping[Entry, Demand]]:
        return demands_by_path(self.chip, self.entries)

    @cached_property
    def pressures(self) -> Mapping[Path, float]:
        """Each path's load as a fraction: measured, or else estimated from the code."""
        measured = {load.path: load.pressure / 100 for load in reversed(self.loads.counters)}
        if self.loads.complete or not self.has_code:
            return measured
        estimated = estimate.pressures(self.delays, self.launch, self.extent, self.chip)
        return estimated | measured

    @property
    def wavefronts_per_access(self) -> float | None:
        """L1's wavefronts for each memory instruction: 1 for words in order, 4 for 16 bytes."""
        wavefronts = self.launch.value(m.L1_WAVEFRONT_LOAD)
        accesses = self.launch.value(m.LOAD_STORE_LOAD)
        is_known = wavefronts is not None and self.chip.fp64_ratio
        return (
            (wavefronts or 0) / accesses * self.chip.lsu_cycles if is_known and accesses else None
        )

    @cached_property
    def traffic(self) -> Traffic:
        return read_traffic(self, self.launch, self.dram_bytes, self.extent.sm_cycles or 0)

    @cached_property
    def miss_rate(self) -> float:
        """The fraction of the loaded sectors that come from DRAM. 1 if that is unknown."""
        loaded = sum(entry.traffic for entry in self.of_kind("load")) * m.SECTOR_BYTES
        read = self.launch.value(m.DRAM_READ_BYTES) or self.dram_bytes
        return min(read / loaded, 1.0) if read and loaded else 1.0

    @property
    def dram_bytes(self) -> float | None:
        """Measured, or else the bytes that a dry run touched."""
        touched = sum(entry.new_bytes for entry in self.entries) or None
        return touched if self.extent.dram_bytes is None else self.extent.dram_bytes
