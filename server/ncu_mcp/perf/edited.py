"""The account that an edit would leave, for the rules to look at again."""

from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.waits.latency import Delay
from ncu_mcp.account.waits.stalls import Stalls
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.remainder import Lefts
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Concept, Launch
from ncu_mcp.sass.operation import MEMORY

# A trace of each instruction stays, so that the code keeps its shape.
_TRACE = 1e-4
_TIMES = (m.DURATION, m.ELAPSED_CYCLES, m.ACTIVE_CYCLES, m.BUSIEST_SM_CYCLES)
_COUNTS: Mapping[Concept, Path] = {
    m.WARP_INSTRUCTIONS: Path.ISSUE,
    m.DRAM_READ_BYTES: Path.DRAM,
    m.DRAM_WRITE_BYTES: Path.DRAM,
    m.L2_SECTORS_FROM_L1: Path.L2,
    m.BYTES_FROM_L2: Path.L2,
}
_RATES: Mapping[Concept, Path] = {m.ISSUE_RATE: Path.ISSUE, m.DRAM_RATE: Path.DRAM}

PathLeft = Callable[[Path | None], float]


def apply(change: Change, account: Account, path_left: PathLeft, gain: float) -> Account:
    """Its entries are in the same order as before, and its counters are predictions."""
    touched = set(change.entries)
    after = {e: _entry(e, change) if e in touched else e for e in account.entries}
    delays = {
        after[entry]: _delay(entry, delay, change) if delay.caused and entry in touched else delay
        for entry, delay in account.delays.items()
    }
    lefts = Lefts(change, account)
    stalls = {r: its * lefts.of_stalls(r) for r, its in account.stalls.by_reason.items()}
    launch = _launch(account.launch, dict(_factors(account, path_left, gain)), gain)
    return account.with_work(launch, delays, Stalls(stalls, len(delays)))


def _entry(entry: Entry, change: Change) -> Entry:
    runs = max(change.runs.get(entry, 1.0), _TRACE)
    # An edit that names an access's traffic regroups the same bytes, and any other drops some.
    needed = 1 if entry in change.traffic else min(runs, 1)
    threads = min(entry.threads * needed, entry.runs * runs * m.WARP_SIZE)
    if entry.kind not in MEMORY and not (entry.lines or entry.sectors or entry.wavefronts):
        return replace(entry, runs=entry.runs * runs, threads=threads)
    data = max(change.traffic_left(entry), _TRACE)
    is_wider = threads < entry.threads * needed and not entry.operation.is_bulk_copy
    return replace(
        entry,
        runs=entry.runs * runs,
        threads=threads,
        width=min(entry.bytes * needed / threads, m.WIDEST_ACCESS) if is_wider else entry.width,
        lines=entry.lines * data,
        bulk_bytes=entry.bulk_bytes * needed,
        sectors=max(entry.sectors * data, entry.ideal_sectors * needed),
        ideal_sectors=entry.ideal_sectors * needed,
        wavefronts=max(entry.wavefronts * data, entry.ideal_wavefronts * needed),
        ideal_wavefronts=entry.ideal_wavefronts * needed,
    )


def _delay(entry: Entry, delay: Delay, change: Change) -> Delay:
    runs = max(change.runs.get(entry, 1.0), _TRACE)
    return Delay(delay.own, delay.caused * change.waits_left(entry) / runs, delay.together)


def _factors(account: Account, path_left: PathLeft, gain: float) -> Iterator[tuple[str, float]]:
    """For each metric that changes."""
    concepts = (
        dict.fromkeys(_TIMES, 1 / gain)
        | {concept: path_left(path) for concept, path in _COUNTS.items()}
        | {concept: path_left(path) * gain for concept, path in _RATES.items()}
    )
    for concept, factor in concepts.items():
        yield from ((name, factor) for name in concept.names)
    for counter in m.COUNTERS:
        for part in (m.ELAPSED, m.ACTIVE, m.BUSIEST, m.IDLEST):
            yield counter.stem + part, path_left(counter.path) * gain
    loads = account.loads
    for total in loads.totals:  # each follows the counter that sets it
        nearest = min(loads.counters, key=lambda x: abs(x.percent - total.value), default=None)
        is_named = nearest and total not in (loads.untraced, loads.unnamed_compute)
        yield total.name, path_left(nearest.path if nearest and is_named else None) * gain


def _launch(launch: Launch, factors: Mapping[str, float], gain: float) -> Launch:
    metrics = dict(launch.metrics)
    for name, factor in factors.items():
        if reading := launch.read(name):
            value = reading.value * factor
            is_share = reading.unit == "%"
            metrics[name] = replace(metrics[name], value=min(value, 100) if is_share else value)
    duration = launch.info.duration_ns
    info = replace(launch.info, duration_ns=duration and duration / gain)
    return replace(launch, info=info, metrics=metrics)
