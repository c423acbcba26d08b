"""How busy each unit is, from the counters behind Memory % and Compute %."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.gpu.chip import read_chip
from ncu_mcp.gpu.integrated import is_integrated, least_dram_traffic, most_dram_percent
from ncu_mcp.gpu.links import used_links
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Counter, Path, Unit
from ncu_mcp.report.model import Launch, Reading

# From here queues form, so the unit shapes the run time.
LIMITING = 60.0
# No kernel holds a unit at 100%; the best reach about 90%, so from here little is left.
SATURATED = 85.0
# One saturated L2 slice among dozens averages out to less than this.
_NEARLY_IDLE = 10.0
# Healthy A100 and H100 runs load their busiest L2 slice up to 1.8 times the mean.
HOT_SLICE_RATIO = 3.0
# Exports round to two decimals, and passes differ a little.
_SAME_PERCENT = 1.5
# An update must finish before the next one to its address starts, which takes three L2 cycles.
ATOMIC_CYCLES = 3
# Beside a unit this busy, atomics at a third of their peak may just as well be independent.
_OUTWEIGHS_ATOMICS = 75.0
# A few idle SMs can't explain why the others are under 60% busy.
MOST_SMS_USED = 0.75
# No desktop or server GPU has as few SMs as this.
FEW_BLOCKS = 8
# Blocks of one wave don't start and end together, which makes the GPU look this much larger.
_RAGGED_WAVE = 1.25
_PARTS_OF_A_BREAKDOWN = 4
_MEMORY_PATHS = (Path.DRAM, Path.L2, Path.REMOTE, Path.L2_ATOMIC, Path.L1_TO_L2, Path.L1_DATA)
_ONE_ATOMIC_UNIT = "the atomic unit of one L2 slice"
_TOTALS = ("lts__throughput", "l1tex__throughput")


class Load(Struct, frozen=True):
    unit: Unit
    path: Path
    meaning: str
    percent: float  # of the peak, over the whole duration
    reading: Reading
    held_cycles: int = 1  # by each operation, if they depend on each other
    is_derived: bool = False  # `percent` is worked out from `reading`, which is a count

    @property
    def pressure(self) -> float:
        """The load as a percentage of what this kind of work can reach."""
        return max(self.percent, min(self.percent * self.held_cycles, 100.0))


class Loads(Struct, frozen=True):
    counters: tuple[Load, ...]  # busiest first
    totals: tuple[Reading, ...]  # those of Memory % and Compute % that were measured

    @property
    def top(self) -> Load | None:
        return self.counters[0] if self.counters else None

    @property
    def peak(self) -> float:
        """The highest load known, whether or not its unit is."""
        known = [load.pressure for load in self.counters[:1]] + [t.value for t in self.totals]
        return max(known, default=0.0)

    @property
    def complete(self) -> bool:
        """Whether the two totals bound every unit."""
        return len(self.totals) == 2

    @property
    def untraced(self) -> Reading | None:
        """A total that is higher than every counter: its unit is not in this file."""
        highest = max(self.totals, key=lambda total: total.value, default=None)
        measured = (load.percent for load in self._averages())
        if highest and highest.value > max(measured, default=0.0) + _SAME_PERCENT:
            return highest
        return None

    @property
    def unnamed_compute(self) -> Reading | None:
        """Compute %, if no counter accounts for it and it isn't Memory %'s load/store path."""
        total = next((t for t in self.totals if t.name in m.COMPUTE_TOTAL.names), None)
        named = [load.percent for load in self._averages() if load.path not in _MEMORY_PATHS]
        same_as_memory = len({round(t.value, 1) for t in self.totals}) < len(self.totals)
        if total and not same_as_memory and total.value > max(named, default=0) + _SAME_PERCENT:
            return total
        return None

    def of_unit(self, unit: Unit) -> Load | None:
        return next((load for load in self.counters if load.unit == unit), None)

    def of_path(self, path: Path) -> Load | None:
        return next((load for load in self.counters if load.path is path), None)

    def percent(self, path: Path) -> float | None:
        load = self.of_path(path)
        return load.percent if load else None

    def by_unit(self) -> list[Load]:
        busiest: dict[Unit, Load] = {}
        for load in self.counters:
            busiest.setdefault(load.unit, load)
        return list(busiest.values())

    def _averages(self) -> Iterator[Load]:
        return (x for x in self.counters if x.path is not Path.HOT_SLICE and not x.is_derived)


def active_share(launch: Launch) -> float | None:
    """The fraction of the duration for which the average SM had work."""
    active, elapsed = launch.value(m.ACTIVE_CYCLES), launch.value(m.ELAPSED_CYCLES)
    return min(1.0, active / elapsed) if active is not None and elapsed else None


def sm_count(launch: Launch) -> float | None:
    """As stated, or as a small grid shows it: each block then keeps one SM active."""
    if stated := launch.value(m.SM_COUNT):
        return stated
    blocks, share = launch.value(m.GRID_SIZE), active_share(launch)
    if not (blocks and share):
        return None
    most = read_chip(launch).most_sms
    sms = min(round(blocks / share), most)
    is_one_wave = blocks <= FEW_BLOCKS or blocks / share <= _RAGGED_WAVE * most
    return sms if is_one_wave and blocks <= MOST_SMS_USED * sms else None


def blocks_per_sm(launch: Launch) -> float | None:
    blocks, sms = launch.value(m.GRID_SIZE), sm_count(launch)
    return blocks / sms if blocks and sms else None


def read_loads(launch: Launch, *, one_atomic_address: bool = False) -> Loads:
    """`one_atomic_address` is whether the code shows that most atomics update a fixed address."""
    loads: list[Load] = []
    for counter in m.COUNTERS:
        load = _load(launch, counter)
        if load and counter.stem in _TOTALS:
            loads += _total_in_place_of_parts(launch, loads, load)
        elif load:
            loads.append(load)
    loads += _shared_pipe(launch, loads)
    loads += [
        Load("link", Path.REMOTE, link.meaning, link.percent, link.sectors, is_derived=True)
        for link in used_links(launch)
    ]
    # A lower bound can show that DRAM limits, but never that it has room.
    if (traffic := least_dram_traffic(launch)) and traffic.percent >= LIMITING:
        meaning = "DRAM bandwidth (going by L2's misses)"
        loads.append(Load("dram", Path.DRAM, meaning, *traffic, is_derived=True))
    if (blocks_per_sm(launch) or 0) >= 1:
        loads += [*_hot_slices(launch), *_hot_slice_by_cycles(launch)]
    totals = tuple(filter(None, map(launch.read, (m.MEMORY_TOTAL, m.COMPUTE_TOTAL))))
    if all(total.value < _OUTWEIGHS_ATOMICS for total in totals):
        loads = [
            replace(x, held_cycles=ATOMIC_CYCLES) if x.path is Path.L2_ATOMIC else x for x in loads
        ]
        loads += _contended_slice(launch, one_atomic_address)
    return Loads(tuple(sorted(loads, key=lambda load: -load.pressure)), totals)


def _load(launch: Launch, counter: Counter) -> Load | None:
    if reading := launch.read(counter.stem + m.ELAPSED):
        percent = float(reading.value)
    elif reading := launch.read(counter.stem + m.ACTIVE):
        percent = reading.value * (active_share(launch) or 1.0)
    else:
        return None
    if counter.path is Path.REMOTE and is_integrated(launch):
        return Load("l2", Path.L2, "L2 bandwidth", percent, reading)  # it has no other memory
    return Load(counter.unit, counter.path, counter.meaning, percent, reading)


def _total_in_place_of_parts(launch: Launch, loads: list[Load], total: Load) -> list[Load]:
    """A total hides which path a fix relieves, so it serves only where the parts are missing."""
    # L2's total also counts the link between its partitions, which Memory % leaves out.
    memory = launch.value(m.MEMORY_TOTAL)
    others = max((load.percent for load in loads), default=0.0)
    # Some parts have no public counter. If one of them sets Memory %, only the total shows it.
    is_hidden = memory is not None and others + _SAME_PERCENT < memory == total.reading.value
    if sum(load.unit == total.unit for load in loads) >= _PARTS_OF_A_BREAKDOWN and not is_hidden:
        return []
    if memory is None:
        return [total]
    # L1's total is given for its active cycles only. If nothing else explains Memory %, it does.
    explains = others + _SAME_PERCENT < memory <= total.reading.value + _SAME_PERCENT
    is_memory = explains and total.reading.name.endswith(m.ACTIVE)
    return [replace(total, percent=memory if is_memory else min(total.percent, memory))]


def _shared_pipe(launch: Launch, loads: list[Load]) -> list[Load]:
    users = [load for load in loads if load.unit in ("tensor", "fp64")]
    busier = max(users, key=lambda load: load.percent, default=None)
    reading = launch.read(m.SHARED_PIPE + m.ELAPSED)
    if not (busier and reading and busier.percent + _SAME_PERCENT < reading.value):
        return []
    if busier.percent < reading.value / 3:  # Volta and A100 also run FP16 arithmetic there
        return [
            Load(
                "math",
                Path.FMA,
                "the pipe shared by FP16, FP64 and tensor work",
                reading.value,
                reading,
            )
        ]
    return [replace(busier, percent=reading.value, reading=reading)]


def _hot_slices(launch: Launch) -> Iterator[Load]:
    for counter in m.COUNTERS:
        if not counter.stem.startswith("lts__") or counter.stem in _TOTALS:
            continue
        busiest = launch.read(counter.stem + m.BUSIEST)
        mean = launch.value(counter.stem + m.ELAPSED)
        if busiest and mean is not None and busiest.value >= max(LIMITING, HOT_SLICE_RATIO * mean):
            yield Load("l2", Path.HOT_SLICE, "one hot L2 slice", busiest.value, busiest)


def _hot_slice_by_cycles(launch: Launch) -> Iterator[Load]:
    """A details page has no load for the busiest slice, but may have its active cycles."""
    busiest, mean = launch.read("lts__cycles_active.max"), launch.value("lts__cycles_active.avg")
    elapsed = launch.value(m.ELAPSED_CYCLES)
    if busiest and mean and elapsed and not launch.read(m.BUSIEST_SLICE):
        percent = min(100.0, 100 * busiest.value / elapsed)
        if percent >= LIMITING and busiest.value >= HOT_SLICE_RATIO * mean:
            yield Load("l2", Path.HOT_SLICE, "one hot L2 slice", percent, busiest)


def may_hide_hot_slice(launch: Launch, loads: Loads) -> bool:
    """Every average is near zero although the grid fills the GPU, and no maximum was measured."""
    idle = all(total.value < _NEARLY_IDLE for total in loads.totals)
    return idle and (blocks_per_sm(launch) or 1) >= 1 and not launch.read(m.BUSIEST_SLICE)


def may_hide_dram(launch: Launch, loads: Loads) -> bool:
    """An integrated GPU's DRAM could be what limits, although no count shows that it does."""
    if not is_integrated(launch) or loads.peak < _NEARLY_IDLE:
        return False
    most = most_dram_percent(launch)
    return loads.of_path(Path.DRAM) is None and (most is None or most >= LIMITING)


def _contended_slice(launch: Launch, one_address: bool) -> Iterator[Load]:
    busiest, mean = launch.read(m.BUSIEST_ATOMIC_LOAD), launch.value(m.ATOMIC_LOAD)
    if busiest and mean and busiest.value >= max(LIMITING / ATOMIC_CYCLES, HOT_SLICE_RATIO * mean):
        yield Load("l2", Path.HOT_SLICE, _ONE_ATOMIC_UNIT, busiest.value, busiest, ATOMIC_CYCLES)
    elif one_address and not busiest and (load := atomics_on_one_slice(launch)):
        yield load


def atomics_on_one_slice(launch: Launch) -> Load | None:
    """The load if one slice does all the atomics. None if it couldn't, or wouldn't limit."""
    mean, slices = launch.read(m.ATOMIC_LOAD), launch.value(m.device("l2s_count"))
    if not (mean and slices and LIMITING / ATOMIC_CYCLES <= mean.value * slices <= 100):
        return None
    return Load("l2", Path.HOT_SLICE, _ONE_ATOMIC_UNIT, mean.value * slices, mean, ATOMIC_CYCLES)
