"""The boxes and links of the memory diagram."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from ncu_mcp.account.utilisation import LIMITING
from ncu_mcp.render.text import with_prefix
from ncu_mcp.report import metrics as m
from ncu_mcp.results.diagnosis import UnitLoad
from ncu_mcp.results.inspection import Inspection, Level, Traffic

_THINNEST, _THICKEST = 2, 14  # pixels
_COPIES = ("TMA", "async")
_DIRECTIONS = {"read": m.DRAM_READ_BYTES, "written": m.DRAM_WRITE_BYTES}


class Link(Struct, frozen=True):
    title: str
    bytes: float | None
    bytes_per_s: float | None
    parts: list[str]
    width: int | None  # None where the bytes were not measured


class Diagram(Struct, frozen=True):
    levels: dict[str, Level]
    links: dict[str, Link]  # "copies", "remote", or the level whose bytes it carries
    remote: UnitLoad | None


def memory_diagram(
    memory: Inspection, mix: Inspection, loads: Sequence[UnitLoad], duration_ns: float | None
) -> Diagram:
    levels: dict[str, Level] = {level.name: level for level in memory.levels}
    moving = [row for row in memory.traffic if row.bytes]
    copies = [row for row in moving if row.name.startswith(_COPIES)]
    dram = {one.metric: one.value for one in levels["dram"].evidence}
    directions = [
        f"{with_prefix(dram[name], 'B')} {way}"
        for way, concept in _DIRECTIONS.items()
        for name in concept.names
        if name in dram
    ]
    moved: dict[str, tuple[str, float | None, list[str]]] = {
        "l1": ("Asked of L1", levels["l1"].bytes, _parts(r for r in moving if r not in copies)),
        "shared": ("Threads' loads and stores", levels["shared"].bytes, []),
        "l2": ("Asked of L2, by all units", levels["l2"].bytes, []),
        "dram": ("To and from DRAM", levels["dram"].bytes, directions),
    }
    # The code can show that there are copies, in a report that has no count of their bytes.
    if copies or any(word in access for access in mix.accesses for word in _COPIES):
        copied = sum(row.bytes or 0 for row in copies) if copies else None
        moved["copies"] = ("TMA and async copies", copied, _parts(copies))
        del moved["l2"]  # its total has the copies too, so it belongs to neither link
    remote = next(filter(_shows_remote_memory, loads), None)
    if remote:
        crossed = remote.evidence.value * m.SECTOR_BYTES if _counts_sectors(remote) else None
        moved["remote"] = ("Out of this GPU", crossed, [])
    most = max(size or 0 for _, size, _ in moved.values()) or 1
    links = {
        name: Link(
            title,
            size,
            size * 1e9 / duration_ns if size is not None and duration_ns else None,
            parts,
            None if size is None else round(_THINNEST + (_THICKEST - _THINNEST) * size / most),
        )
        for name, (title, size, parts) in moved.items()
    }
    return Diagram(levels, links, remote)


def _shows_remote_memory(load: UnitLoad) -> bool:
    """L2's counters for such traffic are a little busy in kernels that have none."""
    return load.unit == "link" and (_counts_sectors(load) or load.percent >= LIMITING)


def _counts_sectors(load: UnitLoad) -> bool:
    return any(load.evidence.metric in concept.names for concept in m.REMOTE_SECTORS.values())


def _parts(rows: Iterable[Traffic]) -> list[str]:
    return [f"{with_prefix(row.bytes or 0, 'B')} of {row.name}" for row in rows]
