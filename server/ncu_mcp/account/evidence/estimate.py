"""Scale a dry run to what was measured, and estimate the loads that weren't."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec.structs import replace

from ncu_mcp.account.demands import demands_by_path
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.extent import Extent
from ncu_mcp.account.utilisation import ATOMIC_CYCLES
from ncu_mcp.account.waits.latency import Delay
from ncu_mcp.gpu.chip import Chip
from ncu_mcp.gpu.integrated import is_integrated
from ncu_mcp.gpu.parameters import PARAMETERS, combined
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Launch

# With neither a count nor a duration, a loop over an argument is taken to outweigh the rest.
_USUAL_TRIPS = 32
_MOST_MISSED = 4
_MOST_TRIPS = 2.0**24
_BISECTIONS = 30
# One wavefront can serve two lines whose words lie in different banks.
_LINES_PER_WAVEFRONT = 2
_FEW_MISSES = 0.01
_FITTED_LOAD = 0.7
_FEWEST_SLICES = 8


def fit_trips(
    entries: Sequence[Entry],
    delays: Sequence[Delay],
    open_loops: Collection[int],
    launch: Launch,
    extent: Extent,
    chip: Chip,
) -> list[Entry] | None:
    """Give all open loops the one trip count that explains the instructions, or else the time.

    None if the dry run missed most of the work.
    """
    depths = [sum(x.start in open_loops for x in e.loop.nest) if e.loop else 0 for e in entries]
    runs: dict[int, float] = defaultdict(float)
    waits: dict[int, float] = defaultdict(float)
    for entry, delay, depth in zip(entries, delays, depths, strict=True):
        runs[depth] += entry.runs
        waits[depth] += entry.runs * (delay.own + delay.caused)
    busy = {
        depth: path_cycles(
            [e for e, d in zip(entries, depths, strict=True) if d == depth], launch, extent, chip
        )
        for depth in runs
    }

    def total(by_depth: dict[int, float], trips: float) -> float:
        return sum(amount * trips**depth for depth, amount in by_depth.items())

    def cycles(trips: float) -> float:
        busiest = max(
            total({d: its.get(path, 0) for d, its in busy.items()}, trips) for path in Path
        )
        return combined(
            (total(waits, trips) / _resident_warps(extent), busiest), PARAMETERS.wait_overlap
        )

    scale, trips = 1.0, float(_USUAL_TRIPS)
    if extent.instructions:
        trips = _solve(lambda trips: total(runs, trips), extent.instructions)
        scale = extent.instructions / total(runs, trips)
    elif extent.cycles and extent.clock_hz:
        trips = _solve(cycles, extent.cycles - PARAMETERS.launch_ns * extent.clock_hz / 1e9)
    if scale > _MOST_MISSED:
        return None
    return [entry.times(scale * trips**depth) for entry, depth in zip(entries, depths, strict=True)]


def _solve(growing: Callable[[float], float], wanted: float) -> float:
    low, high = 1.0, _MOST_TRIPS
    for _ in range(_BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if growing(middle) < wanted else (low, middle)
    return low


def path_cycles(
    entries: Sequence[Entry], launch: Launch, extent: Extent, chip: Chip
) -> dict[Path, float]:
    """The least time, in cycles, that each path needs for these entries."""
    cycles: dict[Path, float] = defaultdict(float)
    sms = (extent.sms or 1) * extent.busy
    slices = launch.value(m.device("l2s_count")) or _FEWEST_SLICES
    span = sum(entry.span for entry in entries if entry.kind == "atomic")
    for path, demands in demands_by_path(chip, entries).items():
        cycles[path] = sum(demand.cycles for demand in demands.values()) / sms
    for entry in entries:
        if entry.kind == "store":  # they all go through to L2, a sector in a cycle
            cycles[Path.L1_TO_L2] += entry.sectors / sms
        if entry.kind == "atomic" and span:
            used = min(slices, max(span / m.LINE_BYTES, 1))
            cycles[Path.L2_ATOMIC] += ATOMIC_CYCLES * atomic_operations(entry) / used
    if extent.dram_peak and extent.clock_hz and not is_integrated(launch):
        moved = sum(entry.new_bytes for entry in entries)
        cycles[Path.DRAM] = moved / extent.dram_peak * extent.clock_hz
    return cycles


def pressures(
    delays: Mapping[Entry, Delay], launch: Launch, extent: Extent, chip: Chip
) -> dict[Path, float]:
    """Each path's load, as a fraction, for a report that didn't measure them."""
    cycles = path_cycles(list(delays), launch, extent, chip)
    waits = sum(entry.runs * (delay.own + delay.caused) for entry, delay in delays.items())
    whole = max(extent.cycles or waits / _resident_warps(extent), *cycles.values(), 1)
    # Only a measured time and known counts can show that DRAM is at its roof.
    most = 1.0 if extent.cycles and not any(entry.loop for entry in delays) else _FITTED_LOAD
    return {
        path: min(
            busy / whole * (1 if path in m.SHARED_BY_SMS else extent.busy),
            most if path is Path.DRAM else 1,
        )
        for path, busy in cycles.items()
    }


def _resident_warps(extent: Extent) -> float:
    return (extent.warps or 1) * (extent.sms or 1) * extent.busy


def atomic_operations(entry: Entry) -> float:
    """Those that reach L2. A warp's integer updates of one address are combined on the way."""
    is_serial = entry.operation.is_float_atomic and entry.sectors <= entry.runs
    return entry.threads if is_serial else entry.sectors


def temper_assumed_patterns(
    entries: Sequence[Entry], launch: Launch, extent: Extent, chip: Chip
) -> list[Entry]:
    """Keep only as much of the scatter of assumed addresses as L1's measured load has room for.

    An argument that the dry run took for a row length may really be a stride of 1.
    """
    percent = launch.value(m.L1_WAVEFRONT_LOAD)
    assumed = sum(_scatter(entry) for entry in entries if entry.is_assumed)
    if percent is None or not (assumed and extent.sm_cycles and total_runs(entries)):
        return list(entries)
    demands = demands_by_path(chip, entries).get(Path.L1_DATA, {})
    sure = sum(demand.cycles for demand in demands.values()) - assumed
    shared = [entry for entry in entries if entry.is_assumed and entry.wavefronts]
    if shared and _stay_in_l1(entries, launch, extent):
        ways = (percent / 100 * extent.sm_cycles - sure) / total_runs(shared)
        conflicting = {
            e: replace(e, wavefronts=min(e.ideal_wavefronts + max(ways, 0) * e.runs, e.threads))
            for e in shared
        }
        return [conflicting.get(e) or (_tempered(e, 0) if e.is_assumed else e) for e in entries]
    room = (percent / 100 * extent.sm_cycles - sure) * _LINES_PER_WAVEFRONT
    kept = min(max(room / assumed, 0), 1)
    return [_tempered(entry, kept) if entry.is_assumed else entry for entry in entries]


def _stay_in_l1(entries: Sequence[Entry], launch: Launch, extent: Extent) -> bool:
    """Loads that were really scattered would miss now and then, so shared memory has the turns."""
    fills = launch.value(m.L1_FILL_LOAD)
    scattered = sum(e.excess_sectors for e in entries if e.is_assumed and e.kind == "load")
    return fills is not None and fills / 100 * (extent.sm_cycles or 0) < _FEW_MISSES * scattered


def _scatter(entry: Entry) -> float:
    return entry.lines - entry.ideal_lines + entry.excess_wavefronts


def _tempered(entry: Entry, kept: float) -> Entry:
    return replace(
        entry,
        sectors=entry.ideal_sectors + kept * entry.excess_sectors,
        lines=entry.ideal_lines + kept * (entry.lines - entry.ideal_lines),
        wavefronts=entry.ideal_wavefronts + kept * entry.excess_wavefronts,
    )
