"""The one function that gives a time. It sees a launch's work, and never how long that took."""

from collections.abc import Mapping

from msgspec import Struct

from ncu_mcp.gpu.parameters import PARAMETERS, Parameters, combined
from ncu_mcp.perf.chain import Chain
from ncu_mcp.perf.work import Work
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

_L1 = (Path.L1_DATA, Path.L1_REQUESTS, Path.MIO, Path.TEXTURE, Path.L1_TO_L2)
_TENSOR = (Path.TENSOR, Path.TENSOR_MEMORY)
# The paths of one group are stages of one pipeline, so only the slowest counts.
_GROUPS: Mapping[Path | None, int] = {
    path: number for number, paths in enumerate((m.SHARED_BY_SMS, _L1, _TENSOR)) for path in paths
}


class Timing(Struct, frozen=True):
    """In nanoseconds."""

    total: float
    fixed: float
    units: Mapping[Path | None, float]  # at the rates that they can sustain
    busy: float  # the units together
    waiting: float
    overlapped: float  # those two together
    starting: float  # the blocks


def time(work: Work, parameters: Parameters = PARAMETERS) -> Timing:
    units = {path: ns / _roof(path, work, parameters) for path, ns in work.unit_ns.items()}
    slowest: dict[int | None, float] = {}
    for path, ns in units.items():
        slowest[_GROUPS.get(path)] = max(slowest.get(_GROUPS.get(path), 0), ns)
    busy = combined(slowest.values(), parameters.unit_overlap)
    turns = max(work.unit_ns.get(path, 0) for path in _L1) * work.own_l1_share
    block = chain_ns(work.chain, work.ghz, parameters) + parameters.l1_turns_waited * turns
    waiting = (block + parameters.block_turn_ns) * work.rounds + work.unexplained_ns
    starting = starting_ns(work.blocks, work.ghz, parameters)
    fixed = parameters.launch_ns * work.launches
    overlapped = combined((busy, waiting), parameters.wait_overlap)
    running = max(overlapped + work.exposed_ns, starting)
    return Timing(fixed + running, fixed, units, busy, waiting, overlapped, starting)


def starting_ns(blocks: float, ghz: float, parameters: Parameters = PARAMETERS) -> float:
    return blocks * parameters.block_start_cycles / ghz


def chain_ns(chain: Chain, ghz: float, parameters: Parameters = PARAMETERS) -> float:
    cycles = (
        chain.cycles
        + chain.to_l1 * parameters.l1_cycles
        + chain.to_l2 * parameters.l2_cycles
        + chain.tiles * parameters.copy_cycles
    )
    return cycles / ghz + chain.to_dram * parameters.dram_ns


def _roof(path: Path | None, work: Work, parameters: Parameters) -> float:
    match path:
        case Path.DRAM:
            lost = parameters.dram_roof - parameters.scattered_dram_roof
            return parameters.dram_roof - lost * work.scatter.loads
        case Path.L2_ATOMIC | Path.HOT_SLICE:
            return parameters.atomic_roof
        case Path.L2:
            lost = parameters.l2_roof - parameters.scattered_l2_roof
            return parameters.l2_roof - lost * work.scatter.stores
        case Path.REMOTE:
            return parameters.l2_roof
        case None:
            return parameters.sm_roof
    return parameters.sm_roof / work.imbalance
