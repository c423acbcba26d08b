"""Name what limits a launch."""

from msgspec import Struct

from ncu_mcp.account.utilisation import (
    FEW_BLOCKS,
    LIMITING,
    MOST_SMS_USED,
    Load,
    Loads,
    active_share,
    blocks_per_sm,
    may_hide_dram,
    may_hide_hot_slice,
)
from ncu_mcp.gpu.integrated import is_integrated
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Reading
from ncu_mcp.results.diagnosis import Limiter

# With only some units measured, one must be this busy before no other is likely to be busier.
_LIMITING_ALONE = 80.0
# Starting, filling and draining the GPU takes about 3 us, which is most of a launch this short.
_LAUNCH_BOUND_NS = 5_000
# Up to this length, SMs that idle for 40% of the time are waiting on the launch, not on a tail.
_MOSTLY_LAUNCH_NS, _MOSTLY_IDLE = 10_000, 0.6
# Half a wave that fills at most a quarter of the warp slots can't hide any latency.
_SPARSE_WAVES, _SPARSE_OCCUPANCY = 0.5, 25.0
# A total this far above both caches is not theirs, even allowing for idle cycles.
_CLEARLY_LOWER = 5.0
# One busy L2 slice among a hundred averages out to about this.
_ONE_SLICE = 0.6
# Even a chain of dependent loads on a few SMs moves more than this; a spin-wait doesn't.
_IDLE_PERCENT, _IDLE_NS = 2.0, 100_000
# Every product keeps tensor memory and its control pipe busy too, and a little longer.
_FOLLOWS_THE_MATHS = 10.0


class Limit(Struct, frozen=True):
    limiter: Limiter
    load: Load | None = None  # the limiting counter, when a unit limits
    waits_for_peers: bool = False


def find_limit(launch: Launch, loads: Loads, *, has_peers: bool, polls: bool) -> Limit:
    top, untraced = loads.top, loads.untraced
    if untraced and untraced.value >= LIMITING:
        return _by_elimination(launch, loads, untraced)
    maths = loads.of_unit("tensor")
    if top and top.unit == "tmem" and maths and maths.percent >= top.percent - _FOLLOWS_THE_MATHS:
        top = maths
    if top and top.pressure >= (LIMITING if loads.complete else _LIMITING_ALONE):
        return Limit(top.unit, top)
    if is_whole_graph(launch):
        return Limit("unknown")
    if not loads.complete:
        # A grid that leaves most SMs empty limits whatever the other counters would say.
        timed = launch.value(m.DURATION) is not None
        return Limit("launch" if timed and (blocks_per_sm(launch) or 1) <= 0.5 else "unknown")
    is_idle = loads.peak < _IDLE_PERCENT and (launch.value(m.DURATION) or 0) > _IDLE_NS
    if polls or (has_peers and is_idle):
        return Limit("unknown", waits_for_peers=True)
    if is_grid_small(launch) or is_mostly_launch_cost(launch):
        return Limit("launch")
    atomics = launch.value(m.ATOMIC_LOAD)
    hidden = may_hide_hot_slice(launch, loads) and (atomics is None or atomics >= _ONE_SLICE)
    return Limit("unknown" if hidden or may_hide_dram(launch, loads) else "latency")


def _by_elimination(launch: Launch, loads: Loads, total: Reading) -> Limit:
    """Reports from 2019 give no load for DRAM, but Memory % is the highest of L1, L2 and DRAM."""
    caches = (
        launch.value("lts__throughput" + m.ELAPSED),
        launch.value("l1tex__throughput" + m.ACTIVE),
    )
    lower = all(load is not None and load < total.value - _CLEARLY_LOWER for load in caches)
    dram = loads.of_unit("dram")
    unmeasured = dram is None or dram.reading.name.startswith("fbpa__throughput")
    if total.name in m.MEMORY_TOTAL.names and lower and unmeasured and not is_integrated(launch):
        meaning = "DRAM bandwidth (by elimination)"
        return Limit("dram", Load("dram", m.Path.DRAM, meaning, total.value, total))
    return Limit("unknown")


def is_whole_graph(launch: Launch) -> bool:
    """`ncu` gives such a result this name, and no grid."""
    return launch.info.signature == "graph" and not launch.info.grid


def is_grid_small(launch: Launch) -> bool:
    per_sm, waves = blocks_per_sm(launch), launch.value(m.WAVES)
    if per_sm is not None and per_sm <= MOST_SMS_USED:
        return True
    is_few = 0 < (launch.value(m.GRID_SIZE) or 0) <= FEW_BLOCKS and not is_integrated(launch)
    if is_few and per_sm is None and active_share(launch) is None:
        return True
    theoretical = launch.value(m.THEORETICAL_OCCUPANCY)
    if waves is None or theoretical is None:
        return False
    return waves <= _SPARSE_WAVES and waves * theoretical <= _SPARSE_OCCUPANCY


def is_mostly_launch_cost(launch: Launch) -> bool:
    duration = launch.value(m.DURATION)
    if duration is None:
        return False
    idle = (active_share(launch) or 1.0) < _MOSTLY_IDLE
    return duration <= _LAUNCH_BOUND_NS or (duration <= _MOSTLY_LAUNCH_NS and idle)
