"""Entries for a launch without code: one for each opcode, with the kernel's totals shared out."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ncu_mcp.account.demands import demands_of
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.extent import Extent
from ncu_mcp.account.structure.roles import role_by_opcode
from ncu_mcp.account.utilisation import Loads
from ncu_mcp.gpu.chip import Chip
from ncu_mcp.gpu.residency import warps_of
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Access, Path, Space
from ncu_mcp.report.model import Concept, Launch
from ncu_mcp.sass.operation import GLOBAL, SHARED, Kind, parse_sass

# Every ratio is kept if the true count is unknown.
_NOMINAL_INSTRUCTIONS = 1e6
# With no counter for them, take a usual kernel's mix.
_USUAL_SHARES = {Path.L1_REQUESTS: 0.2, Path.FMA: 0.3}
_STANDS_FOR = {Path.FP64: "DFMA", Path.XU: "MUFU", Path.TENSOR: "HMMA", Path.FMA: "FFMA"}
_REQUESTS: Mapping[str, tuple[Space, Access]] = {
    "LDG": ("global", "ld"),
    "STG": ("global", "st"),
    "RED": ("global", "red"),
    "ATOMG": ("global", "atom"),
    "LDL": ("local", "ld"),
    "STL": ("local", "st"),
}
_SHARED_ACCESSES: Mapping[Kind, Access] = {
    "shared load": "ld",
    "shared store": "st",
    "shared atomic": "atom",
}


def total_entries(launch: Launch, loads: Loads, extent: Extent, chip: Chip) -> list[Entry]:
    opcodes = launch.opcodes or _implied_opcodes(launch, loads, extent, chip)
    if (local := launch.value(m.LOCAL_SECTORS)) and not (opcodes.get("LDL") or opcodes.get("STL")):
        opcodes = {**opcodes, "LDL": local / m.SECTORS_PER_LINE}  # reached by generic addresses
    lanes = mean_lanes(launch) or m.WARP_SIZE
    entries = [_entry(opcode, runs, lanes) for opcode, runs in opcodes.items() if runs > 0]
    return _with_wavefronts(_with_sectors(entries, launch), launch)


def mean_lanes(launch: Launch) -> float | None:
    """Those that take part in the average instruction."""
    threads, runs = launch.value(m.THREADS_ON), launch.value(m.EXECUTED)
    if threads and runs:
        return threads / runs
    if measured := launch.value(m.LANES_ON) or launch.value(m.ACTIVE_THREADS):
        return measured
    size = launch.value(m.BLOCK_SIZE)
    return size / warps_of(size) if size else None


def has_shared_memory(launch: Launch) -> bool:
    if launch.value(m.SHARED_STATIC) is None:  # a paste of a few counters
        return bool(launch.value(m.SHARED_CONFLICTS) or launch.value(m.SHARED_DYNAMIC))
    return bool(launch.value(m.SHARED_STATIC) or launch.value(m.SHARED_DYNAMIC))


def _entry(opcode: str, runs: float, lanes: float) -> Entry:
    operation = parse_sass(opcode)
    role = role_by_opcode(operation)
    return Entry(
        operation=operation, kind=operation.kind, role=role, runs=runs, threads=runs * lanes
    )


def _implied_opcodes(launch: Launch, loads: Loads, extent: Extent, chip: Chip) -> dict[str, float]:
    """Enough of each kind of instruction to give each pipe its measured load."""
    total, issue = extent.instructions or _NOMINAL_INSTRUCTIONS, loads.percent(Path.ISSUE)

    def count(path: Path, opcode: str) -> float:
        percent = loads.percent(path)
        if percent is None or not issue:
            return total * _USUAL_SHARES.get(path, 0)
        cycles = demands_of(chip, _entry(opcode, 1, m.WARP_SIZE))[path].cycles
        return total * percent / issue / m.SCHEDULERS / cycles

    opcodes = {opcode: count(path, opcode) for path, opcode in _STANDS_FOR.items()}
    accesses = count(Path.L1_REQUESTS, "LDG")
    for opcode, (space, access) in _REQUESTS.items():
        opcodes[opcode] = launch.value(m.l1_traffic("requests", space, access)) or 0
    if not opcodes["LDG"] + opcodes["STG"]:
        in_global = accesses / 2 if has_shared_memory(launch) else accesses
        opcodes |= {"LDG": in_global * 2 / 3, "STG": in_global / 3}
    if has_shared_memory(launch) or launch.value(m.SHARED_WAVEFRONTS):
        in_shared = max(accesses - sum(opcodes[name] for name in _REQUESTS), accesses / 10)
        opcodes |= {"LDS": in_shared * 2 / 3, "STS": in_shared / 3, "BAR": in_shared / 10}
        opcodes["ATOMS"] = launch.value(m.SHARED_ATOMICS) or 0
    if launch.value(m.TMA_BYTES["load"]) or launch.value(m.TMA_LOADS):
        opcodes["UTMALDG"] = launch.value(m.TMA_LOADS) or 1
    return opcodes | {"IADD3": max(total - sum(opcodes.values()), 0)}


def _with_sectors(entries: list[Entry], launch: Launch) -> list[Entry]:
    def at_l1(entry: Entry) -> float:
        """L1's count for this kind of access, or else that of coalesced words."""
        opcode = entry.operation.opcode
        same = {"load": "LDG", "store": "STG", "atomic": "RED" if "RED" in opcode else "ATOMG"}
        space, access = _REQUESTS[same.get(entry.kind, opcode)]
        sectors, requests = (
            launch.value(m.l1_traffic(what, space, access)) for what in ("sectors", "requests")
        )
        per_run = sectors / requests if sectors and requests else entry.lanes * 4 / m.SECTOR_BYTES
        return entry.runs * per_run

    reaching = [e for e in entries if e.kind in GLOBAL and not e.operation.is_bulk_copy]
    local = [entry for entry in entries if entry.kind == "local access"]
    sectors = _shared_out(launch.value(m.GLOBAL_SECTORS), reaching, at_l1)
    sectors |= _shared_out(launch.value(m.LOCAL_SECTORS), local, at_l1)
    excess = _excess(launch, m.EXCESS_SECTORS, m.GLOBAL_SECTORS, m.IDEAL_SECTORS)
    # An access has at least a sector for each request; the excess is among the others.
    spare = _shared_out(excess, reaching, lambda entry: max(sectors[entry] - entry.runs, 0))
    tags = launch.value(m.TAG_REQUESTS)

    def lines_of(entry: Entry) -> float:
        wasted = spare.get(entry, 0)
        return max((sectors[entry] - wasted) / m.SECTORS_PER_LINE + wasted / 2, entry.runs)

    lines = _shared_out(tags, reaching, lines_of) | _shared_out(None, local, lines_of)
    completed = []
    for entry in entries:
        if entry in sectors:
            ideal = max(sectors[entry] - spare.get(entry, 0), 0)
            width = ideal * m.SECTOR_BYTES / entry.threads
            entry = replace(
                entry, sectors=sectors[entry], ideal_sectors=ideal, lines=lines[entry], width=width
            )
        completed.append(entry)
    return completed


def _with_wavefronts(entries: list[Entry], launch: Launch) -> list[Entry]:
    def conflicts(entry: Entry) -> float:
        """The hardware's count for its kind tells which accesses the excess belongs to."""
        is_copy = entry.kind not in _SHARED_ACCESSES
        counted = launch.value(
            m.shared_by_access("bank_conflicts", _SHARED_ACCESSES.get(entry.kind, "st"))
        )
        alike = total_runs(other for other in reaching if other.kind == entry.kind)
        return entry.runs if counted is None or is_copy else counted * entry.runs / alike

    total = launch.value(m.SHARED_WAVEFRONTS) or launch.value(m.SHARED_PIPE_WAVEFRONTS)
    reaching = [e for e in entries if e.kind in SHARED or e.operation.opcode == "LDGSTS"]
    if total and not reaching:  # a debug build reaches it by generic addresses
        reaching = [entry for entry in entries if entry.operation.opcode in ("LD", "ST")]
    excess = _excess(launch, m.EXCESS_WAVEFRONTS, m.SHARED_WAVEFRONTS, m.IDEAL_WAVEFRONTS)
    ideal = _shared_out(total and max(total - excess, 0), reaching, lambda entry: entry.runs)
    spare = _shared_out(excess, reaching, conflicts)
    # Asynchronous copies conflict too, but are in no kind's count. So atomics get only their own.
    if launch.value(m.shared_by_access("bank_conflicts", "atom")) is not None:
        own = {e: min(spare[e], conflicts(e)) for e in reaching if e.kind == "shared atomic"}
        others = [entry for entry in reaching if entry not in own]
        spare = own | _shared_out(excess - sum(own.values()), others, conflicts)
    return [
        replace(entry, wavefronts=ideal[entry] + spare[entry], ideal_wavefronts=ideal[entry])
        if entry in ideal
        else entry
        for entry in entries
    ]


def _excess(launch: Launch, excess: Concept, total: Concept, ideal: Concept) -> float:
    counted, whole, least = launch.value(excess), launch.value(total), launch.value(ideal)
    if counted is None and whole is not None and least is not None:
        counted = whole - least
    return min(max(counted or 0, 0), whole or 0)


def _shared_out(
    total: float | None, entries: Sequence[Entry], weight: Callable[[Entry], float]
) -> dict[Entry, float]:
    """In proportion to their weights. With no total, the weights themselves."""
    weights = {entry: weight(entry) for entry in entries}
    if total is None:
        return weights
    if not any(weights.values()):
        weights = {entry: entry.runs for entry in entries}
    whole = sum(weights.values())
    return {entry: total * part / whole for entry, part in weights.items()}
