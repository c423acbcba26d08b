"""What a launch had to do, in the terms of `time`.

A load is only ever read times the duration, which gives back the count behind it.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.utilisation import (
    ATOMIC_CYCLES,
    HOT_SLICE_RATIO,
    atomics_on_one_slice,
    may_hide_hot_slice,
    sm_count,
)
from ncu_mcp.gpu.residency import resident_blocks, usable_share, warps_of
from ncu_mcp.perf.chain import Chain
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Every ratio is kept if a report lacks these.
NOMINAL_NS, _NOMINAL_HZ = 1e6, 1.5e9
# Even a full breakdown leaves a few percent to counters that `ncu` calls internal.
_INTERNAL = 0.4


class Scatter(NamedTuple):
    loads: float  # the share of DRAM's reads that are for lone sectors
    stores: float  # the share of L2's sectors that are only partly written


class Work(Struct, frozen=True, kw_only=True):
    # At its peak, and spread evenly over the SMs. None is a unit that the file doesn't name.
    unit_ns: Mapping[Path | None, float]
    chain: Chain  # of one block, if it had the GPU to itself
    rounds: float  # the chains that the busiest SM does one after another
    imbalance: float  # the busiest SM's work over the average
    blocks: float
    own_l1_share: float  # of an SM's turns in L1, those that one chain would wait for
    scatter: Scatter
    ghz: float
    launches: float = 1  # less, where a launch is shared with other work
    unexplained_ns: float = 0  # waits that only the measured duration shows
    exposed_ns: float = 0  # an epilogue that nothing overlaps, which only samples show


def read_work(account: Account, chain: Chain) -> Work:
    launch = account.launch
    blocks = launch.value(m.GRID_SIZE) or 1
    per_sm = blocks / (sm_count(launch) or min(blocks, account.chip.most_sms))
    imbalance = _imbalance(account, per_sm)
    waves = per_sm * imbalance / (resident_blocks(launch) or math.inf)
    warps = warps_of(launch.value(m.BLOCK_SIZE) or m.WARP_SIZE)
    in_step = 1 if account.of_kind("barrier") else min(m.SCHEDULERS / warps, 1)
    return Work(
        unit_ns=_unit_times(account),
        chain=chain,
        # Blocks soon fall out of step, and then a last, partial wave is no whole round.
        rounds=max(math.ceil(waves - 0.1), 1) if waves < 8 else waves,
        imbalance=imbalance,
        blocks=blocks,
        own_l1_share=in_step / per_sm,
        scatter=scatter(account),
        ghz=(account.extent.clock_hz or _NOMINAL_HZ) / 1e9,
    )


def scatter(account: Account, counts: Callable[[Entry], bool] = bool) -> Scatter:
    """`counts` picks the accesses that are still scattered."""
    lone = (e for e in account.of_kind("load") if e.lines > e.sectors / 2 and counts(e))
    loads = sum(entry.excess_sectors for entry in lone)
    stores = sum(e.excess_sectors for e in account.of_kind("store") if counts(e))
    traffic = account.traffic
    to_l2 = traffic.loaded_sectors * traffic.past_l1 + sum(
        e.traffic for e in account.of_kind("store")
    )
    return Scatter(
        loads and loads / traffic.loaded_sectors * traffic.past_l1, stores and stores / to_l2
    )


def _imbalance(account: Account, per_sm: float) -> float:
    launch = account.launch
    most, mean = (launch.value("sm__inst_executed" + part) for part in (m.BUSIEST, m.ELAPSED))
    if most and mean:
        return max(most / mean, 1)
    return math.ceil(per_sm / usable_share(launch)) / per_sm


def _unit_times(account: Account) -> dict[Path | None, float]:
    loads = account.loads
    shares: dict[Path | None, float] = dict(account.pressures.items())
    for path in {load.path for load in loads.counters}:
        shares[path] = max(load.percent for load in loads.counters if load.path is path) / 100
    shares |= _busiest_slice(account)
    unnamed = max((t.value for t in (loads.untraced, loads.unnamed_compute) if t), default=0) / 100
    if unnamed > _INTERNAL * max(shares.values(), default=0):
        shares[None] = unnamed
    duration = account.launch.value(m.DURATION) or NOMINAL_NS
    return {path: share * duration for path, share in shares.items()}


def _busiest_slice(account: Account) -> dict[Path | None, float]:
    launch, loads = account.launch, account.loads
    busiest, mean = launch.value(m.BUSIEST_ATOMIC_LOAD), launch.value(m.ATOMIC_LOAD)
    if busiest and mean:
        path = Path.HOT_SLICE if busiest >= HOT_SLICE_RATIO * mean else Path.L2_ATOMIC
        return {path: busiest / 100 * _cycles_held(account)}
    hot = loads.of_path(Path.HOT_SLICE)
    hot = hot or (atomics_on_one_slice(launch) if may_hide_hot_slice(launch, loads) else None)
    return {Path.HOT_SLICE: hot.pressure / 100} if hot else {}


def _cycles_held(account: Account) -> float:
    """An update that waits for the one before it holds the unit for longer than it is counted."""
    atomics = account.of_kind("atomic")
    serial = [
        entry
        for entry in atomics
        if (round(entry.sectors / entry.runs) <= 1 or entry in account.at_fixed_addresses)
        and (entry.operation.is_float_atomic or entry.lanes < 2)
    ]
    return 1 + (ATOMIC_CYCLES - 1) * total_runs(serial) / total_runs(atomics) if serial else 1
