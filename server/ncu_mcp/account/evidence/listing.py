"""An entry for each instruction of the code, from its counters or from a dry run."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.entry import Entry, Role
from ncu_mcp.account.evidence import estimate
from ncu_mcp.account.extent import Extent
from ncu_mcp.account.structure.roles import find_roles
from ncu_mcp.account.waits.latency import Delay, trace_delays
from ncu_mcp.gpu.chip import Chip
from ncu_mcp.gpu.residency import MAX_THREADS
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Instruction, KernelCode, Launch
from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.expansions import Function, find_expansions
from ncu_mcp.sass.flow import Flow, Loop
from ncu_mcp.sass.operation import Kind

if TYPE_CHECKING:
    from ncu_mcp.sass.dry_run.walk import DryRun, Tally

_IN_SHARED: Mapping[Kind, Kind] = {
    "load": "shared load",
    "store": "shared store",
    "atomic": "shared atomic",
}
_GENERIC = ("LD", "ST", "ATOM")
_OF_ACCESSES = frozenset(name for counter in counters.OF_ACCESSES for name in counter.names)


class Listing(Struct, frozen=True):
    flow: Flow
    data: Dataflow
    entries: list[Entry]
    delays: list[Delay]
    is_counted: bool


def read_listing(code: KernelCode, launch: Launch, extent: Extent, chip: Chip) -> Listing | None:
    """None without SASS, or if neither counters nor a dry run tell how often it ran."""
    if not any(instruction.sass for instruction in code.instructions):
        return None
    flow = Flow(code)
    is_counted = bool(counters.EXECUTED.name_in(code.collected)) and any(flow.runs)
    is_complete = is_counted and counters.IDEAL_SECTORS.name_in(code.collected)
    run = None if is_complete else _dry_run(code, launch)
    tallies = run.tallies if run else {}
    if not is_counted:
        if run is None or _misses_the_products(flow, tallies):
            return None
        flow = Flow(code, [tallies[i].runs if i in tallies else 0 for i in range(len(flow.runs))])
    data = Dataflow(flow)
    entries = _list_entries(flow, data, tallies)
    delays = trace_delays(entries, data, chip)
    if run and not is_counted:
        fitted = estimate.fit_trips(entries, delays, run.open_loops, launch, extent, chip)
        if fitted is None:
            return None
        entries = fitted
    entries = estimate.temper_assumed_patterns(entries, launch, extent, chip)
    return Listing(flow, data, entries, delays, is_counted)


def _misses_the_products(flow: Flow, tallies: "Mapping[int, Tally]") -> bool:
    products = [i for i, one in enumerate(flow.operations) if one.kind == "tensor instruction"]
    return bool(products) and not any(i in tallies and tallies[i].runs for i in products)


def _dry_run(code: KernelCode, launch: Launch) -> "DryRun | None":
    grid, block = launch.info.grid, launch.info.block
    if not (grid and block and min(*grid, *block) > 0 and math.prod(block) <= MAX_THREADS):
        return None
    from ncu_mcp.sass.dry_run.walk import dry_run

    return dry_run(Flow(code, [1.0] * len(code.instructions)), grid, block)


def _list_entries(flow: Flow, data: Dataflow, tallies: "Mapping[int, Tally]") -> list[Entry]:
    """`tallies` supply the lanes and access patterns that weren't counted."""
    expansions = find_expansions(flow, data)
    roles = find_roles(flow, data, expansions)
    entries = []
    for position, role in roles.items():
        entry = counted_entry(flow, position, role, flow.loops[position], expansions.get(position))
        tally = tallies.get(position)
        entries.append(_completed(entry, tally, flow) if tally and tally.runs else entry)
    return entries


def counted_entry(
    flow: Flow,
    position: int,
    role: Role = "overhead",
    loop: Loop | None = None,
    function: Function | None = None,
) -> Entry:
    instruction, operation = flow.instructions[position], flow.operations[position]
    runs, counted = flow.runs[position], flow.counted
    threads = (
        counters.THREADS.of(instruction) if counters.THREADS in counted else runs * m.WARP_SIZE
    )
    entry = Entry(
        operation=operation,
        kind=operation.kind,
        role=role,
        position=position,
        loop=loop,
        function=function,
        runs=runs,
        threads=threads,
        width=operation.width,
        divided=counters.DIVERGENT.of(instruction),
    )
    if _OF_ACCESSES.isdisjoint(instruction.counters):
        return entry
    return _with_accesses(entry, instruction, has_ideals=counters.IDEAL_SECTORS in counted)


def _with_accesses(entry: Entry, instruction: Instruction, *, has_ideals: bool) -> Entry:
    operation = entry.operation
    sectors, local = counters.SECTORS.of(instruction), counters.LOCAL_SECTORS.of(instruction)
    wavefronts = counters.WAVEFRONTS.of(instruction)
    kind = operation.kind
    if operation.opcode in _GENERIC or not operation.opcode:
        if local > sectors:
            kind = "local access"
        elif wavefronts > sectors:
            kind = _IN_SHARED.get(kind, kind)
    ideal_sectors = counters.IDEAL_SECTORS.of(instruction) if has_ideals else sectors
    if excess := counters.EXCESS_SECTORS.of(instruction):
        ideal_sectors = sectors - excess
    ideal_wavefronts = counters.IDEAL_WAVEFRONTS.of(instruction) if has_ideals else wavefronts
    lines = counters.TAG_REQUESTS.of(instruction) or sectors / m.SECTORS_PER_LINE
    return replace(
        entry,
        kind=kind,
        sectors=sectors + local,
        ideal_sectors=ideal_sectors + local,
        lines=lines + local / m.SECTORS_PER_LINE,
        wavefronts=wavefronts,
        ideal_wavefronts=ideal_wavefronts,
    )


def _completed(entry: Entry, tally: "Tally", flow: Flow) -> Entry:
    scale = entry.runs / tally.runs
    has_lanes = counters.THREADS in flow.counted
    return replace(
        entry,
        threads=entry.threads if has_lanes else tally.threads * scale,
        sectors=tally.sectors * scale,
        ideal_sectors=tally.ideal_sectors * scale,
        lines=tally.lines * scale,
        wavefronts=tally.wavefronts * scale,
        ideal_wavefronts=tally.ideal_wavefronts * scale,
        new_bytes=tally.new_bytes * scale,
        span=tally.span,
        is_assumed=tally.is_assumed,
    )
