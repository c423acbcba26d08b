"""A launch as the analysis sees it: the account of its work, its limit, and its model."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.idle import Idleness, exposed_epilogue, find_idleness
from ncu_mcp.account.utilisation import LIMITING, SATURATED, Load, Loads
from ncu_mcp.account.waits.stalls import Stall, read_stall
from ncu_mcp.diagnose.figures.occupancy import Freedom
from ncu_mcp.diagnose.figures.stages import Stage, find_stage
from ncu_mcp.diagnose.limiter import Limit, find_limit
from ncu_mcp.diagnose.toolchains.base import Toolchain
from ncu_mcp.diagnose.toolchains.recognise import find_toolchain
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.perf.what_if import WhatIf
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Concept, KernelCode, Launch, Reading

# Below this, ramp-up, timer offset and disagreement between passes distort every ratio.
SHORT_KERNEL_NS = 20_000
# Compilers also send a few moves and half-precision operations through the tensor pipe.
_TENSOR_IN_USE = 0.5


class Profile(Struct, frozen=True, eq=False, dict=True):
    launch: Launch
    code: KernelCode | None = None
    has_peers: bool = False  # the job has other ranks, which this kernel may wait for
    program: tuple[str, ...] = ()
    edited: Account | None = None  # in place of the account that the launch and the code give

    def read(self, concept: Concept | str) -> Reading | None:
        return self.launch.read(concept)

    def value(self, concept: Concept | str) -> float | None:
        return self.launch.value(concept)

    def readings(self, *concepts: Concept | str) -> tuple[Reading, ...]:
        return tuple(filter(None, map(self.launch.read, concepts)))

    @cached_property
    def account(self) -> Account:
        return self.edited or Account(self.launch, self.code)

    @cached_property
    def what_if(self) -> WhatIf:
        return WhatIf(self.account, self.exposed)

    @cached_property
    def idleness(self) -> Idleness:
        return find_idleness(self.account)

    @cached_property
    def exposed(self) -> Mapping[Entry, float]:
        return exposed_epilogue(self.account, self.idleness)

    @cached_property
    def stage(self) -> Stage | None:
        return find_stage(self.account)

    @cached_property
    def toolchain(self) -> Toolchain:
        return find_toolchain(
            self.launch, self.account.code, self.program, uses_tensor_cores=self.uses_tensor_cores
        )

    @property
    def freedom(self) -> Freedom:
        # Warpgroups and warps' jobs fix the block, and the registers mostly hold the sums.
        if self.has_asynchronous_maths or self.account.layout.is_specialised:
            return "shared memory"
        return "any" if self.toolchain.has_any_block_size else "powers of two"

    @property
    def loads(self) -> Loads:
        return self.account.loads

    @cached_property
    def limit(self) -> Limit:
        return find_limit(
            self.launch, self.loads, has_peers=self.has_peers, polls=self.account.polls_memory
        )

    @property
    def unit_loads(self) -> list[Load]:
        """Each unit's busiest counter, with the limiting one first."""
        others = [load for load in self.loads.by_unit() if load.unit != self.limit.limiter]
        return [self.limit.load, *others] if self.limit.load else others

    @property
    def totals_peak(self) -> float:
        """The higher of Memory % and Compute %."""
        return max((total.value for total in self.loads.totals), default=0.0)

    @property
    def duration_ns(self) -> float | None:
        return self.value(m.DURATION)

    @property
    def is_short(self) -> bool:
        return self.duration_ns is not None and self.duration_ns < SHORT_KERNEL_NS

    @property
    def is_mostly_fixed_cost(self) -> bool:
        """Spreading the same work then can't halve the time, and only batching helps."""
        return 0 < (self.duration_ns or 0) < 2 * (PARAMETERS.launch_ns + PARAMETERS.ramp_ns)

    def stall(self, reason: str) -> Stall | None:
        return read_stall(self.launch, reason)

    @property
    def has_stalls(self) -> bool:
        return self.stall("long_scoreboard") is not None

    @property
    def uses_tensor_cores(self) -> bool:
        if self.account.grade != "counters":
            return bool(self.account.of_kind("tensor instruction"))
        return (self.loads.percent(Path.TENSOR) or 0) >= _TENSOR_IN_USE

    @property
    def is_underfed(self) -> bool:
        """Whether the tensor cores are in use, and neither they nor anything else is at a roof."""
        return self.uses_tensor_cores and self.loads.complete and self.loads.peak < SATURATED

    @cached_property
    def has_asynchronous_maths(self) -> bool:
        """Whether WGMMA or `tcgen05` does the products, while the warps wait for them."""
        if self.account.grade != "counters":
            return any(entry.operation.is_async_maths for entry in self.account.entries)
        return bool(self.value(m.stall("gmma")) or self.loads.percent(Path.TENSOR_MEMORY))

    @property
    def may_hide_jobs(self) -> bool:
        """Whether some warps could be there only to issue TMA copies, and no code tells."""
        copies = self.value(m.TMA_LOADS) or self.account.where(lambda e: e.operation.is_bulk_copy)
        return bool(copies) and not self.account.has_samples

    @property
    def issues_well(self) -> bool:
        """Stalls and occupancy are then no finding."""
        return (self.value(m.ISSUE_RATE) or 0) >= LIMITING
