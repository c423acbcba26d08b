"""Launches of our own compiled kernels on a made-up GPU, with the counts that a test gives."""

import math
from itertools import islice

from msgspec.structs import replace

from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from ncu_mcp.report.counters import STALL_PREFIX
from ncu_mcp.report.model import Metric
from ncu_mcp.sass.flow import Flow
from ncu_mcp.sass.operation import GLOBAL, SHARED
from tests.support import launches, listings

GPU = {
    m.device("compute_capability_major"): 8,
    m.device("compute_capability_minor"): 6,
    m.device("single_to_double_precision_perf_ratio"): 64,
    m.device("multiprocessor_count"): 100,
    m.device("l2s_count"): 40,
    m.device("clock_rate"): 1_000_000,
    m.device("memory_clock_rate"): 8_000_000,
    m.device("global_memory_bus_width"): 320,  # 640 GB/s
}
_TRIAGE = (m.SPEED_OF_LIGHT, m.LAUNCH_STATS, m.OCCUPANCY)
_DEEPER = {
    name for concept in launches.HEALTHY if concept.section not in _TRIAGE for name in concept.names
} | {m.ACCESSIBLE_BYTES.names[0]}
_SECTORS, _WAVEFRONTS = m.GLOBAL_SECTORS.names[0], m.SHARED_WAVEFRONTS.names[0]


def triaged(
    name,
    *,
    architecture="sm_86",
    grid=(16_000, 1, 1),
    block=(256, 1, 1),
    issue=20,
    values=None,
    **loads,
):
    """As from `ncu`'s default capture: the units' loads over 1 ms, and the code."""
    code = listings.code(name, architecture)
    shape = {
        m.GRID_SIZE: math.prod(grid),
        m.BLOCK_SIZE: math.prod(block),
        m.SHARED_STATIC: 4096 * any("LDS" in i.sass for i in code.instructions),
        m.SHARED_DYNAMIC: 0,
        m.BUSIEST_SLICE: 15.0,
    }
    launch = launches.launch(GPU | shape | (values or {}), issue=issue, **loads)
    given = {concept.names[0] for concept in values or ()}
    launch = launches.without(launch, _DEEPER - given)
    return Profile(replace(launch, info=replace(launch.info, grid=grid, block=block)), code)


def timed(name, duration_ns, **options):
    """As from a capture of the duration alone."""
    whole = triaged(name, **options)
    kept = {n: x for n, x in whole.launch.metrics.items() if n.startswith(("launch__", "device__"))}
    if duration_ns:
        kept[m.DURATION.names[0]] = Metric(m.DURATION.names[0], duration_ns)
    return Profile(replace(whole.launch, metrics=kept), whole.code)


def counted(name, *, trips=1, lanes=None, wavefronts=None, stalls=None, rare=(), **options):
    """As from a capture with SourceCounters.

    Each loop runs `trips` times, and the paths for rare arguments never do. The mappings are keyed
    by a part of an instruction's text: `lanes` are those that are on, `wavefronts` is how many
    times the ideal sectors or wavefronts it takes, and `stalls` are its samples by reason. Those
    may also be keyed by its position. The `rare` ones run once, even in a loop.
    """
    thin = triaged(name, **options)
    flow, info = Flow(thin.code), thin.launch.info
    warps = math.prod(info.grid) * math.ceil(math.prod(info.block) / m.WARP_SIZE)
    instructions = []
    for position in _usual_path(flow):
        instruction, loop = flow.instructions[position], flow.loops[position]
        is_repeated = loop and not any(part in instruction.sass for part in rare)
        runs = warps * trips ** len(loop.nest if is_repeated else ())
        counters = _counters(flow.operations[position], instruction.sass, runs, lanes, wavefronts)
        waits = {"wait": 10} | _given(stalls, instruction.sass, (stalls or {}).get(position, {}))
        counters |= {STALL_PREFIX + reason: n * runs / warps for reason, n in waits.items()}
        instructions.append(replace(instruction, counters=counters))
    ran = {instruction.pc: instruction for instruction in instructions}
    totals = {m.LOCAL_SECTORS.names[0]: 0}
    for instruction in instructions:
        totals = {
            n: totals.get(n, 0) + instruction.counters.get(n, 0)
            for n in {*totals, *instruction.counters}
        }
    totals[m.PC_SAMPLES.names[0]] = sum(
        n for key, n in totals.items() if key.startswith(STALL_PREFIX)
    )
    code = replace(
        thin.code,
        instructions=tuple(ran.get(i.pc, i) for i in thin.code.instructions),
        collected=frozenset(totals),
    )
    metrics = {key: Metric(key, total) for key, total in totals.items()}
    return Profile(replace(thin.launch, metrics={**thin.launch.metrics, **metrics}), code)


def _given(mapping, sass, default):
    return next(
        (
            value
            for part, value in (mapping or {}).items()
            if isinstance(part, str) and part in sass
        ),
        default,
    )


def _counters(operation, sass, runs, lanes, wavefronts):
    threads = runs * _given(lanes, sass, m.WARP_SIZE)
    sectors = max(threads * operation.width / m.SECTOR_BYTES, runs)
    ideal = sectors * (operation.kind in GLOBAL)
    fewest = max(sectors / 4, runs) * (operation.kind in SHARED)
    times = _given(wavefronts, sass, 1)
    return {
        "inst_executed": runs,
        "thread_inst_executed_true": threads,
        _SECTORS: ideal * times,
        _SECTORS + "_ideal": ideal,
        m.TAG_REQUESTS.names[0]: ideal * times / (4 if times == 1 else 1),
        m.LOCAL_SECTORS.names[0]: sectors * (operation.kind == "local access"),
        _WAVEFRONTS: fewest * times,
        _WAVEFRONTS + "_ideal": fewest,
    }


def _usual_path(flow):
    """All of the kernel's own code, but what a branch skips to avoid a call or a huge angle."""
    operations = flow.operations
    end = min((one.body.start for one in flow.subroutines), default=len(operations) - 1)
    rare = set()
    for source, target in flow.jumps.items():
        skips_call = any(o.opcode == "CALL" for o in operations[source + 1 : target][:6])
        tests = (o for o in reversed(operations[:source]) if o.writes & operations[source].reads)
        tests_angle = any("105615" in test.operands for test in islice(tests, 1))
        rare |= set(range(source + 1, target)) if skips_call or tests_angle else set()
    return [position for position in range(end) if position not in rare]
