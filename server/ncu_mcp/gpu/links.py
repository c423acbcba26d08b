"""How full the links to the host and to other GPUs are, going by the sectors that crossed them."""

from collections.abc import Iterator
from typing import NamedTuple

from ncu_mcp.gpu.integrated import is_integrated
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Reading

# Bytes per second in one direction: sixteen lanes of PCIe 4, Grace's link, and one NVLink.
_USUAL_PCIE, _C2C, _NVLINK = 32e9, 450e9, 25e9
# The profiler's own traffic stays below this.
_LEAST_PERCENT = 1.0


class Link(NamedTuple):
    meaning: str
    percent: float
    sectors: Reading


def used_links(launch: Launch) -> Iterator[Link]:
    duration = launch.value(m.DURATION)
    if not duration or is_integrated(launch):
        return
    rate, lanes = (launch.value(m.device(f"gpu_pci_ext_gpu_link_{x}")) for x in ("rate", "width"))
    pcie = rate * 1e6 * lanes / 8 if rate and lanes else _USUAL_PCIE
    links = {
        "host": (
            "the link to the host's memory",
            _C2C if launch.value("c2clink__present") else pcie,
        ),
        "peer": (
            "the links to other GPUs",
            max(_NVLINK * (launch.value("nvlink__max_count") or 0), pcie),
        ),
    }
    for owner, (meaning, peak) in links.items():
        if counted := remote_sectors(launch, owner):
            sectors, reading = counted
            percent = 100 * sectors * m.SECTOR_BYTES / duration * 1e9 / peak
            if percent >= _LEAST_PERCENT:
                yield Link(meaning, min(percent, 100.0), reading)


def remote_sectors(launch: Launch, owner: str) -> tuple[float, Reading] | None:
    """As counted, or else those that L2 fetched from the host: a slice takes one in a cycle."""
    if sectors := launch.read(m.REMOTE_SECTORS[owner]):
        return sectors.value, sectors
    fills, cycles = launch.read(m.HOST_FILL_LOAD), launch.value(m.L2_CYCLES)
    return (fills.value / 100 * cycles, fills) if fills and cycles and owner == "host" else None
