"""A launch as the rules see it: its loads, its limit, its stalls and its traffic."""

from dataclasses import dataclass
from functools import cached_property

from ncu_mcp import metrics as m
from ncu_mcp.analysis.limiter import Limit, find_limit
from ncu_mcp.analysis.loads import Load, Loads, read_loads
from ncu_mcp.metrics import Path
from ncu_mcp.model import Concept, Launch, Reading

# Below this, ramp-up, timer offset and disagreement between passes distort every ratio.
SHORT_KERNEL_NS = 20_000
# A scheduler that issues on half its cycles is not starved: what stalls remain are hidden.
_POOR_ISSUE = 50.0
# Above this, more warps or fewer waits would only lengthen the queue at the busy unit.
_NEAR_PEAK = 75.0
# Kernels built around the tensor cores trade occupancy for large tiles.
_TENSOR_KERNEL = 30.0
# Compilers also send a few moves and half-precision operations through the tensor pipe.
_TENSOR_IN_USE = 0.5


@dataclass(frozen=True, slots=True)
class Stall:
    reading: Reading
    share: float  # of all warp cycles


@dataclass(frozen=True)
class Profile:
    launch: Launch
    has_peers: bool = False  # the job has other ranks, which this kernel may wait for

    def read(self, concept: Concept | str) -> Reading | None:
        return self.launch.read(concept)

    def value(self, concept: Concept | str) -> float | None:
        return self.launch.value(concept)

    def readings(self, *concepts: Concept | str) -> tuple[Reading, ...]:
        return tuple(filter(None, map(self.launch.read, concepts)))

    @cached_property
    def loads(self) -> Loads:
        return read_loads(self.launch)

    @cached_property
    def limit(self) -> Limit:
        return find_limit(self.launch, self.loads, has_peers=self.has_peers)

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

    def stall(self, reason: str) -> Stall | None:
        """From the hardware counters, or else from the PC samples."""
        for part, whole in (
            (m.stall(reason), m.CYCLES_PER_ISSUE),
            (m.sampled_stall(reason), m.PC_SAMPLES),
        ):
            reading, total = self.read(part), self.value(whole)
            if reading and total:
                return Stall(reading, min(1.0, max(0.0, reading.value / total)))
        return None

    @property
    def has_stalls(self) -> bool:
        return self.stall("long_scoreboard") is not None

    @property
    def uses_tensor_cores(self) -> bool:
        return (self.loads.percent(Path.TENSOR) or 0) >= _TENSOR_IN_USE

    @property
    def is_tensor_kernel(self) -> bool | None:
        """None if the file doesn't say which pipe is behind a Compute % that could be theirs."""
        load = self.loads.percent(Path.TENSOR)
        if load is not None:
            return load >= _TENSOR_KERNEL
        compute, issue = self.value(m.COMPUTE_TOTAL) or 0, self.loads.percent(Path.ISSUE) or 0
        return None if compute >= max(_TENSOR_KERNEL, issue * 1.05) else False

    @property
    def is_warp_specialised(self) -> bool:
        """Asynchronous copies feed the tensor cores, so warps wait for each other by design."""
        asynchronous = self.value(m.TMA_LOADS) or self.value(m.stall("gmma"))
        return bool(asynchronous) and self.uses_tensor_cores

    @property
    def why_waits_are_harmless(self) -> str | None:
        """The reason that stalls and occupancy are no finding here, if there is one."""
        if self.loads.peak >= _NEAR_PEAK:
            return f"a unit is already at {self.loads.peak:.0f}% of its peak"
        if (issue := self.value(m.ISSUE_RATE) or 0) >= _POOR_ISSUE:
            return f"the schedulers issue on {issue:.0f}% of cycles"
        if self.is_warp_specialised:
            return "producer and consumer warps wait for each other by design"
        if self.limit.waits_for_peers:
            return "the kernel seems to wait for other ranks"
        if self.limit.limiter == "launch":
            return "there is too little work to fill the GPU"
        return None

    @property
    def dram_bytes(self) -> float | None:
        read, written = self.value(m.DRAM_READ_BYTES), self.value(m.DRAM_WRITE_BYTES)
        if read is not None and written is not None:
            return read + written
        rate = self.value(m.DRAM_RATE)
        percent, peak = self.loads.percent(Path.DRAM), self.dram_peak
        if rate is None and percent is not None and peak:
            rate = percent / 100 * peak
        return rate * self.duration_ns / 1e9 if rate is not None and self.duration_ns else None

    @property
    def dram_peak(self) -> float | None:
        """In bytes per second."""
        per_cycle, clock = self.value(m.DRAM_PEAK_PER_CYCLE), self.value(m.DRAM_CLOCK)
        if per_cycle and clock:
            return per_cycle * clock
        rate, percent = self.value(m.DRAM_RATE), self.loads.percent(Path.DRAM)
        if rate and percent:
            return rate / percent * 100
        bits = self.value(m.device("global_memory_bus_width"))
        return bits / 8 * 2 * clock if bits and clock else None  # double data rate

    @property
    def shared_share_of_l1(self) -> float | None:
        """The fraction of the L1 data path's wavefronts that serve shared memory."""
        shared = self.value(m.SHARED_PIPE_WAVEFRONTS)
        if shared is None:
            shared = self.value(m.SHARED_WAVEFRONTS)
        cycles, sms = self.value(m.ELAPSED_CYCLES), self.value(m.SM_COUNT)
        percent = self.loads.percent(Path.L1_DATA)
        if shared is None:
            return None
        if not (cycles and sms and percent):
            sectors = self.value(m.GLOBAL_SECTORS)
            # A global wavefront serves one to four sectors.
            return shared / (shared + sectors / 2) if shared and sectors is not None else None
        return min(1.0, shared / (percent / 100 * cycles * sms))  # at most a wavefront a cycle

    @property
    def load_store_share(self) -> float | None:
        """The fraction of instructions that go to the load/store unit."""
        requests, issue = self.loads.percent(Path.L1_REQUESTS), self.loads.percent(Path.ISSUE)
        # That unit takes one instruction in the time that the schedulers can issue two or more.
        return min(1.0, requests / 2 / issue) if requests is not None and issue else None
