"""GPUs that share the host's DRAM. They have no DRAM counters, and call all memory `sysmem`."""

from typing import NamedTuple

from ncu_mcp.gpu.chip import read_chip
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Reading


class _Module(NamedTuple):
    dram_peak: float  # in bytes per second
    l2_bytes: float


# From the data sheets, for the largest module of each kind. Their attributes give a wrong memory
# clock, and text has no attributes.
_THOR = _Module(273e9, 32 * 2**20)
_MODULES = {
    (7, 2): _Module(136.5e9, 2**19),  # Xavier
    (8, 7): _Module(204.8e9, 4 * 2**20),  # Orin
    (10, 1): _THOR,  # as CUDA 12 numbers it
    (11, 0): _THOR,
    (12, 1): _Module(273e9, 24 * 2**20),  # GB10
}


class Traffic(NamedTuple):
    percent: float  # of DRAM's peak
    sectors: Reading


def is_integrated(launch: Launch) -> bool:
    stated = launch.value(m.device("integrated"))
    return read_chip(launch).capability in _MODULES if stated is None else bool(stated)


def least_dram_traffic(launch: Launch) -> Traffic | None:
    """What L2 fetched, or all that missed it less the writes that it could still hold."""
    if not (module := _module(launch)):
        return None
    held = launch.value(m.device("l2_cache_size")) or module.l2_bytes
    if written := launch.read(m.L2_SECTORS_WRITTEN):
        held = min(held, written.value * m.SECTOR_BYTES)
    bounds = (
        _traffic(launch, module, launch.read(m.SYSTEM_MEMORY_FILLED)),
        _traffic(launch, module, launch.read(m.SYSTEM_MEMORY_MISSES), less_bytes=held),
    )
    return max(filter(None, bounds), key=lambda bound: bound.percent, default=None)


def most_dram_percent(launch: Launch) -> float | None:
    """The load if all that missed L2, or else all that reached it, went on to DRAM."""
    module = _module(launch)
    sectors = launch.read(m.SYSTEM_MEMORY_MISSES) or launch.read(m.L2_SECTORS_FROM_L1)
    traffic = _traffic(launch, module, sectors) if module else None
    return traffic.percent if traffic else None


def _module(launch: Launch) -> _Module | None:
    return _MODULES.get(read_chip(launch).capability) if is_integrated(launch) else None


def _traffic(
    launch: Launch, module: _Module, sectors: Reading | None, less_bytes: float = 0
) -> Traffic | None:
    duration = launch.value(m.DURATION)
    if not (sectors and duration):
        return None
    rate = max(sectors.value * m.SECTOR_BYTES - less_bytes, 0) / duration * 1e9
    return Traffic(min(100 * rate / module.dram_peak, 100.0), sectors)
