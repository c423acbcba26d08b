from math import log2

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.account.utilisation import LIMITING, blocks_per_sm
from ncu_mcp.diagnose.confidence import LEVELS
from ncu_mcp.diagnose.figures.rereads import (
    are_multiplied,
    loaded_alike,
    repeated_loads,
    reread_operands,
    shared_updates,
    tile_loads,
    tile_side,
)
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Found, Inquiry, Outcome, factor, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.gpu.residency import read_block
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.sass.operation import GLOBAL

# Tuned kernels keep their arithmetic at least two thirds as busy as the path of its operands.
_LEAST_IMBALANCE = 1.5
# A square tile of this side takes most of the registers that a thread can have beside others.
_LARGEST_SIDE, _USUAL_SIDE = 8, 4
_REGISTER_BYTES = 256  # for data, in each thread
# The sums of a block's tile can take half of an SM's registers.
_SM_REGISTERS, _LARGEST_GROWTH = 2**16, 8
_DRAM_IDLE = 35.0
_LEAST_WAIT = 0.2
_CACHE_PATHS = (Path.L1_DATA, Path.L1_REQUESTS, Path.CONTROL)  # the last serves constants
_PIPES = (Path.FMA, Path.FP64, Path.TENSOR, Path.ALU)
_SHARED_TILES = (
    "Reuse what neighbouring outputs share: stage tiles in shared memory, and compute several "
    "outputs per thread from registers."
)
_REGISTER_TILES = (
    "Compute more outputs in each thread, as a 2D tile in registers, so that each value read from "
    "shared memory is used several times."
)


@rule(
    "low-reuse",
    "rewrite",
    Edit.REUSE,
    blames=(executed("repeated loads", repeated_loads),),
    suspected_under=("l1", "l2"),
)
def low_reuse(inquiry: Inquiry) -> Outcome:
    """The same data is loaded again and again, where registers or a larger tile could keep it.

    It has five forms. Operands are loaded for every use, and take longer than the arithmetic. A
    block updates data in shared memory that its registers could hold. A later loop goes over a row
    again. A product's tile is so small that rereading its inputs fills L2. Or every thread of a
    block waits for the same values in each round of a loop.
    """
    forms = (_operands, _updated_in_shared, _later_passes, _small_tile, _alike)
    return inquiry.best(*(form(inquiry) for form in forms))


def _operands(inquiry: Inquiry) -> Found | None:
    account = inquiry.account
    is_guess = account.grade == "counters"
    reread = _guessed(inquiry) if is_guess else reread_operands(account)
    if not reread or inquiry.profile.has_asynchronous_maths:
        return None
    operands = [*reread, *account.where(lambda e: e.kind == "constant load" and e.role == "memory")]
    needed = max(_needed_load(account, path, operands) for path in _CACHE_PATHS)
    # Conflicts make each load dearer, so fewer loads pay even where their cure would do.
    is_counted = account.grade == "counted"
    loading = max(needed, _load(account, Path.L1_DATA, operands) * is_counted)
    arithmetic = account.where(lambda entry: entry.role == "arithmetic")
    computing, pipe = max(
        ((_needed_load(account, p, arithmetic), p) for p in _PIPES), key=lambda pair: pair[0]
    )
    side = tile_side(account)
    # With a load for each multiply-add, the loads cost time even while they don't limit.
    imbalance = 1 if side and side < _LARGEST_SIDE * 0.75 else _LEAST_IMBALANCE
    if not computing or loading < max(imbalance * computing, NEGLIGIBLE):
        return None
    # Each doubling of a tile's side halves the loads, so a step is worth less near the largest.
    steps = min(max(log2(_LARGEST_SIDE / side) / 2, 0), 1) if side else 1 / 2
    left = inquiry.sizes.operands**steps
    busiest = max(_CACHE_PATHS, key=lambda path: account.pressures.get(path, 0))
    is_limiting = account.pressures.get(busiest, 0) >= account.pressures.get(Path.ISSUE, 0)
    is_tiled = total_runs(e for e in reread if e.kind == "shared load") > total_runs(reread) / 2
    # Values that are only added up, as in a scan, aren't shared between outputs.
    if is_tiled and account.has_code and not are_multiplied(account, reread):
        return None
    loops = {entry.loop.nest[-1] for entry in reread if entry.loop}
    around = account.where(
        lambda e: (
            e.role != "arithmetic"
            and (e.loop.nest[-1] in loops if e.loop else not loops and e.kind != "store")
        )
    )
    # Tiles suit sums in a loop, and cost instructions of their own, which tells where issue limits.
    doubts = [
        needed < imbalance * computing,
        not loops,
        not is_limiting,
        pipe is Path.ALU,
        is_guess,
    ]
    times = account.reuse.rereads
    space = "shared" if is_tiled else "global"
    repeated = (
        ""
        if is_guess or not times
        else f"each value in {space} memory is read about {times:,.0f} times, and "
    )
    return Found(
        summary=f"{repeated}the loads take {loading / computing:.1f} times as long as the "
        "arithmetic",
        evidence=inquiry.cite(busiest, pipe, Path.DRAM),
        severity=factor("loads over arithmetic", loading / computing, "cache load / pipe load"),
        fix=_REGISTER_TILES if is_tiled else _SHARED_TILES,
        note=_tile_note(side, left),
        change=Change(
            runs=dict.fromkeys((*reread, *around), left),
            paths=dict.fromkeys((Path.L1_TO_L2, Path.L2), left),
        ),
        confidence=LEVELS[min(doubts.count(True), len(LEVELS) - 1)],
    )


def _tile_note(side: float | None, left: float) -> str:
    if not side:
        return f"The figure is for {1 - left:.0%} fewer loads; larger tiles can gain more."
    now, wanted = (2 ** max(round(2 * log2(side / part)), 0) for part in (1, left))
    room = f", and {_LARGEST_SIDE} x {_LARGEST_SIDE} would fit" * (wanted < _LARGEST_SIDE**2)
    return f"The figure is for about {wanted} outputs in each thread. It has about {now} now{room}."


def _updated_in_shared(inquiry: Inquiry) -> Found | None:
    account, block = inquiry.account, read_block(inquiry.profile.launch)
    updates = shared_updates(account)
    if not (block and updates) or block.shared_bytes > _REGISTER_BYTES * block.threads:
        return None
    blocks = account.launch.value(m.GRID_SIZE) or 1
    times = sum(entry.bytes for entry in updates) / blocks / max(block.shared_bytes, 1)
    loops = {entry.loop and entry.loop.nest[-1] for entry in updates}
    steps = account.where(lambda e: (e.loop and e.loop.nest[-1]) in loops and e.kind not in GLOBAL)
    # A thread holds one operand of each update, and gets the other by a shuffle.
    left = {"shared store": 0.0, "barrier": 0.0, "shared load": 1 / 2}
    return Found(
        summary=f"each block rewrites its {block.shared_bytes / 1024:.3g} KiB of shared memory "
        f"about {max(times, 1):,.0f} times, although registers could hold that data",
        evidence=inquiry.cite(Path.L1_DATA, m.stall("barrier"), m.SHARED_WAVEFRONTS),
        severity=factor("rewrites of shared memory", times, "bytes stored there / its size"),
        fix="Let each thread keep its part of the data in registers, with the loops unrolled, and "
        "exchange values by `__shfl_sync`. If one warp can hold it all, the barriers go too.",
        edit=Edit.IN_REGISTERS,
        change=Change(
            runs={
                e: left.get(e.kind, 1 / _USUAL_SIDE)
                for e in steps
                if e.kind in left or e.role == "overhead"
            },
            alone=1 / _USUAL_SIDE,
        ),
        confidence="medium",
    )


def _later_passes(inquiry: Inquiry) -> Found | None:
    account = inquiry.account
    later, needed, moved = account.later_passes, account.needed_bytes, account.dram_bytes
    arrays = {account.arrays[entry] for entry in later}
    first = [e for e in account.of_kind("load") if account.arrays[e] in arrays and e not in later]
    once, again = (sum(entry.bytes for entry in loads) for loads in (first, later))
    kept = once / account.entries[0].threads if later else 0
    if not (needed and moved and once / 2 <= again and 0 < kept <= _REGISTER_BYTES):
        return None
    loops = {entry.loop for entry in (*first, *later)}
    control = account.where(lambda entry: entry.role == "overhead" and entry.loop in loops)
    from_l2 = account.launch.value(m.L2_SECTORS_FROM_L1)
    l2_left = min(needed / m.SECTOR_BYTES / from_l2, 1) if from_l2 else 1
    return Found(
        summary=f"later loops go over the same data again, so it is loaded {1 + again / once:.1f} "
        "times",
        evidence=inquiry.cite(m.L1_HIT_RATE, Path.L2, Path.DRAM),
        severity=factor(
            "passes over the data", 1 + again / once, "bytes loaded / the first pass's"
        ),
        fix="Load each thread's elements once into a register array, with an unrolled loop, and "
        "use that for the later passes. For long rows, give each row more threads.",
        note=f"A thread would keep about {kept:.0f} bytes.",
        edit=Edit.ONE_PASS,
        change=Change(
            runs=dict.fromkeys(later, 0.0) | dict.fromkeys(control, 1 / 2),
            paths={Path.DRAM: max(needed / moved, 1 - again / moved)}
            | dict.fromkeys((Path.L1_TO_L2, Path.L2), max(l2_left, once / (once + again))),
        ),
    )


def _small_tile(inquiry: Inquiry) -> Found | None:
    account, launch = inquiry.account, inquiry.profile.launch
    loads, block = tile_loads(account), read_block(launch)
    needed, moved = account.needed_bytes, account.dram_bytes
    is_busy = account.pressures.get(Path.L2, 0) >= LIMITING / 100
    if not (loads and block and block.registers and needed and moved and is_busy):
        return None
    room = min(_SM_REGISTERS / (block.registers * block.threads), blocks_per_sm(launch) or 1)
    if (growth := 2 ** int(log2(min(max(room, 1), _LARGEST_GROWTH)))) == 1:
        return None
    left, times = growth**-0.5, sum(entry.bytes for entry in loads) / needed
    loops = {entry.loop for entry in loads}
    steps = account.where(lambda e: e.loop in loops and e.role in ("overhead", "memory"))
    return Found(
        summary=f"the blocks fetch each input about {times:,.0f} times from L2, as their tiles are "
        "small",
        evidence=inquiry.cite(Path.L2, m.BYTES_FROM_L2, Path.TENSOR),
        severity=factor("fetches of each input", times, "bytes of tiles / distinct bytes"),
        fix="Give each block a larger tile of the outputs, with more warps.",
        note=f"The registers allow {growth} times the outputs, which fetch {left:.0%} as much.",
        edit=Edit.LARGER_TILE,
        change=Change(
            runs=dict.fromkeys(steps, inquiry.sizes.tile_overhead ** -log2(left))
            | dict.fromkeys(loads, left),
            waits=dict.fromkeys(loads, 1.0),
            paths=dict.fromkeys((Path.L1_TO_L2, Path.L2), left)
            | {Path.DRAM: max(needed / moved, left)},
            # Fewer blocks share an SM, and cover less of each other's waits.
            warps=left**0.5,
        ),
    )


def _alike(inquiry: Inquiry) -> Found | None:
    account = inquiry.account
    loads = loaded_alike(account) if account.has_samples else []
    if (share := account.share_of_time(loads, "long_scoreboard")) < _LEAST_WAIT:
        return None
    return Found(
        summary=f"all threads of a block load the same values, and wait for them for {share:.0%} "
        "of their time",
        evidence=inquiry.cite(m.stall("long_scoreboard"), m.L1_HIT_RATE),
        severity=percent("waiting for shared values", share, "waits for them / all warp cycles"),
        fix="Let the block load many rounds' worth of them together into shared memory, and read "
        "them from there, 16 bytes at a time.",
        edit=Edit.LOAD_ONCE,
        change=Change(
            runs={entry: min(entry.width / m.WIDEST_ACCESS, 1) for entry in loads},
            waits=dict.fromkeys(loads, inquiry.sizes.copied_ahead),
        ),
    )


def _guessed(inquiry: Inquiry) -> list[Entry]:
    """A cache that limits while DRAM idles must be serving the same data again and again."""
    profile = inquiry.profile
    dram, arithmetic = profile.loads.percent(Path.DRAM), profile.loads.percent(Path.FMA)
    if profile.limit.limiter != "l1" or dram is None or dram >= _DRAM_IDLE or not arithmetic:
        return []
    return profile.account.of_kind("load", "shared load")


def _load(account: Account, path: Path, entries: list[Entry]) -> float:
    demands = account.demands.get(path, {})
    own = sum(demands[entry].cycles for entry in entries if entry in demands)
    return own and account.pressures.get(path, 0) * own / sum(d.cycles for d in demands.values())


def _needed_load(account: Account, path: Path, entries: list[Entry]) -> float:
    """The load that these entries put on a path, less their conflicts and scatter."""
    demands = account.demands.get(path, {})
    needed = sum(
        demands[e].per_instruction + min(demands[e].per_data, e.ideal_lines + e.ideal_wavefronts)
        for e in entries
        if e in demands
    )
    total = sum(demand.cycles for demand in demands.values())
    return account.pressures.get(path, 0) * needed / total if needed else 0.0
