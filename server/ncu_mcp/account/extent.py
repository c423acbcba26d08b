"""How much of the GPU a launch had, and for how long."""

from msgspec import Struct

from ncu_mcp.account.utilisation import Loads, active_share, blocks_per_sm
from ncu_mcp.gpu.residency import read_block, read_sm
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Launch

_DOUBLE_DATA_RATE = 2


class Extent(Struct, frozen=True, kw_only=True):
    """None means not measured."""

    sms: float | None
    clock_hz: float | None
    cycles: float | None
    busy: float  # the fraction of the duration for which the average SM had a block
    warps: float | None  # on an SM that has a block
    instructions: float | None
    dram_peak: float | None  # in bytes per second
    dram_bytes: float | None

    @property
    def sm_cycles(self) -> float | None:
        return self.sms * self.cycles if self.sms and self.cycles else None

    @property
    def warp_cycles(self) -> float | None:
        return self.sm_cycles * self.busy * self.warps if self.sm_cycles and self.warps else None


def read_extent(launch: Launch, loads: Loads) -> Extent:
    duration, sms = launch.value(m.DURATION), launch.value(m.SM_COUNT)
    clock = launch.value(m.CLOCK) or 1e3 * (launch.value(m.device("clock_rate")) or 0)
    cycles = launch.value(m.ELAPSED_CYCLES) or (duration or 0) * clock / 1e9
    issued = (loads.percent(Path.ISSUE) or 0) / 100 * cycles * (sms or 0) * m.SCHEDULERS
    peak = _dram_peak(launch, loads)
    return Extent(
        sms=sms or None,
        clock_hz=clock or None,
        cycles=cycles or None,
        busy=active_share(launch) or min(1.0, blocks_per_sm(launch) or 1.0),
        warps=_warps(launch),
        instructions=launch.value(m.WARP_INSTRUCTIONS) or issued or None,
        dram_peak=peak,
        dram_bytes=_dram_bytes(launch, loads, peak),
    )


def _warps(launch: Launch) -> float | None:
    if measured := launch.value(m.ACTIVE_WARPS):
        return measured
    sm, block = read_sm(launch), read_block(launch)
    if not (sm and block):
        return None
    return min(sm.resident_blocks(block), max(blocks_per_sm(launch) or 1, 1)) * block.warps


def _dram_bytes(launch: Launch, loads: Loads, peak: float | None) -> float | None:
    read, written = launch.value(m.DRAM_READ_BYTES), launch.value(m.DRAM_WRITE_BYTES)
    if read is not None and written is not None:
        return read + written
    rate, percent = launch.value(m.DRAM_RATE), loads.percent(Path.DRAM)
    if rate is None and percent is not None and peak:
        rate = percent / 100 * peak
    duration = launch.value(m.DURATION)
    return rate * duration / 1e9 if rate is not None and duration else None


def _dram_peak(launch: Launch, loads: Loads) -> float | None:
    per_cycle, clock = launch.value(m.DRAM_PEAK_PER_CYCLE), launch.value(m.DRAM_CLOCK)
    rate, percent = launch.value(m.DRAM_RATE), loads.percent(Path.DRAM)
    if per_cycle and clock and per_cycle * clock >= (rate or 0):
        return per_cycle * clock
    if rate and percent:
        return rate / percent * 100
    clock = clock or 1e3 * (launch.value(m.device("memory_clock_rate")) or 0)
    bits = launch.value(m.device("global_memory_bus_width"))
    return bits / 8 * _DOUBLE_DATA_RATE * clock if bits and clock else None
