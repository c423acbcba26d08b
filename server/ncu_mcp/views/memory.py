"""The bytes at each level of memory, and the accesses that moved them."""

from collections.abc import Iterator
from typing import Literal

from ncu_mcp.account.account import Account
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Concept, Launch, Reading
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.inspection import Level, Traffic
from ncu_mcp.sass.operation import SHARED

_ACCESSES: dict[m.Access, str] = {
    "ld": "loads",
    "st": "stores",
    "red": "reductions",
    "atom": "atomics",
}
_SPACES: dict[m.Space, tuple[m.Access, ...]] = {"global": tuple(_ACCESSES), "local": ("ld", "st")}
_SHARES_OF_PEAK = {
    "dram": ("gpu__dram_throughput" + m.ELAPSED, "dram__throughput" + m.ELAPSED),
    "l2": ("lts__throughput" + m.ELAPSED,),
    "l1": ("l1tex__throughput" + m.ACTIVE, "l1tex__throughput" + m.ELAPSED),
    "shared": (m.SHARED_PIPE_WAVEFRONTS.names[0] + ".pct_of_peak_sustained_elapsed",),
}
_NOTICEABLY_LOWER = 5.0  # percentage points
_ASYNC = "sm__sass_l1tex_t_{}_pipe_lsu_mem_global_op_ldgsts_cache_{}.sum"
_BY_TEXTURE_PIPE = {
    "texture reads": "texture",
    **{f"surface {name}": f"surface_op_{access}" for access, name in _ACCESSES.items()},
}


def list_levels(account: Account) -> list[Level]:
    launch = account.launch
    duration = launch.value(m.DURATION)

    def level(
        name: Literal["dram", "l2", "l1", "shared"],
        moved: float | None,
        counts: list[Reading],
        hits: Reading | None = None,
    ) -> Level:
        load = launch.read(Concept(name, m.SPEED_OF_LIGHT, _SHARES_OF_PEAK[name]))
        used = account.loads.of_unit(name) if name != "shared" else None
        is_lower = load and used and used.percent < load.value - _NOTICEABLY_LOWER
        return Level(
            name=name,
            bytes=moved,
            bytes_per_s=moved * 1e9 / duration if moved is not None and duration else None,
            pct_of_peak=load.value if load else None,
            pct_in_diagnosis=used.percent if used and is_lower else None,
            hit_rate=hits.value if hits else None,
            evidence=[Evidence.of(one) for one in dict.fromkeys((*counts, load, hits)) if one],
        )

    return [
        level("dram", account.extent.dram_bytes, _dram_counts(account)),
        level("l2", *_cache_bytes(launch, "lts"), launch.read(m.L2_HIT_RATE)),
        level("l1", *_l1_bytes(launch), launch.read(m.L1_HIT_RATE)),
        level("shared", _shared_bytes(account), []),
    ]


def list_traffic(launch: Launch) -> list[Traffic]:
    """Only the kinds that occurred."""
    rows = [*_through_l1(launch), *_async_copies(launch)]
    rows += (
        Traffic(name=f"TMA {kind}s", bytes=launch.value(its)) for kind, its in m.TMA_BYTES.items()
    )
    rows += (
        Traffic(
            name=f"shared {name}",
            wavefronts=launch.value(m.shared_by_access("wavefronts", access)),
            bank_conflicts=launch.value(m.shared_by_access("bank_conflicts", access)),
        )
        for access, name in _ACCESSES.items()
    )
    return [row for row in rows if row.bytes or row.wavefronts]


def _dram_counts(account: Account) -> list[Reading]:
    """What the account took DRAM's bytes from: its counts, or else its rate, or else its load."""
    launch, load = account.launch, account.loads.of_path(m.Path.DRAM)
    read, written = launch.read(m.DRAM_READ_BYTES), launch.read(m.DRAM_WRITE_BYTES)
    if read and written:
        return [read, written]
    basis = launch.read(m.DRAM_RATE) or (load.reading if load else None)
    return [basis] if basis else []


def _cache_bytes(launch: Launch, unit: str) -> tuple[float | None, list[Reading]]:
    for name, size in (("bytes", 1), ("sectors", m.SECTOR_BYTES)):
        if count := launch.read(f"{unit}__t_{name}.sum"):
            return count.value * size, [count]
    return None, []


def _l1_bytes(launch: Launch) -> tuple[float | None, list[Reading]]:
    whole = _cache_bytes(launch, "l1tex")
    needed = (m.l1_traffic("sectors", space, a) for space in _SPACES for a in ("ld", "st"))
    if whole[1] or not all(map(launch.read, needed)):
        return whole
    counts = [c for _, stem in _l1_stems() if (c := launch.read(f"l1tex__t_sectors_{stem}.sum"))]
    return sum(c.value for c in counts) * m.SECTOR_BYTES, [c for c in counts if c.value]


def _shared_bytes(account: Account) -> float | None:
    """Those that threads read and write. No counter has what copies and tensor cores move."""
    if account.grade != "counted":
        return None
    return sum(entry.bytes for entry in account.of_kind(*SHARED))


def _l1_stems() -> Iterator[tuple[str, str]]:
    for space, accesses in _SPACES.items():
        for access in accesses:
            yield f"{space} {_ACCESSES[access]}", f"pipe_lsu_mem_{space}_op_{access}"
    for name, stem in _BY_TEXTURE_PIPE.items():
        yield name, f"pipe_tex_mem_{stem}"


def _through_l1(launch: Launch) -> Iterator[Traffic]:
    for name, stem in _l1_stems():
        sectors = launch.value(f"l1tex__t_sectors_{stem}.sum")
        hits = launch.value(f"l1tex__t_sectors_{stem}_lookup_hit.sum")
        yield Traffic(
            name=name,
            bytes=sectors and sectors * m.SECTOR_BYTES,
            requests=launch.value(f"l1tex__t_requests_{stem}.sum"),
            sectors=sectors,
            hit_rate=100 * hits / sectors if sectors and hits is not None else None,
        )


def _async_copies(launch: Launch) -> Iterator[Traffic]:
    for way, words in (("access", "through L1"), ("bypass", "past L1")):
        sectors = launch.value(_ASYNC.format("sectors", way))
        yield Traffic(
            name=f"async copies {words}",
            bytes=sectors and sectors * m.SECTOR_BYTES,
            requests=launch.value(_ASYNC.format("requests", way)),
            sectors=sectors,
        )
