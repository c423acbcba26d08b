"""How long an instruction holds each part of an SM."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec import Struct

from ncu_mcp.account.entry import Entry
from ncu_mcp.gpu.chip import ALU_LANES, XU_LANES, Chip
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.sass.operation import MEMORY

# The queue in front of the memory units takes an instruction in a third of the LSU's time.
_MIO_SHARE = 1 / 3
# A 16x8x16 product is 2,048 multiply-adds, and an SM does 512 to 2,048 of them in a cycle.
_MMA_CYCLES = 2
_WARPGROUP_MMA_CYCLES = 16  # a warp's quarter of a 64x128x16 product
_ON_THE_FP64_PIPE = ("DADD", "DMUL", "DFMA", "DSETP", "DMNMX")


class Demand(Struct, frozen=True):
    """Cycles of one path, summed over the SMs."""

    per_instruction: float = 0  # falls with the number of instructions
    per_data: float = 0  # falls with the lines and wavefronts that they move

    @property
    def cycles(self) -> float:
        return self.per_instruction + self.per_data


def demands_by_path(chip: Chip, entries: Iterable[Entry]) -> dict[Path, dict[Entry, Demand]]:
    by_path: dict[Path, dict[Entry, Demand]] = defaultdict(dict)
    # Apart from accesses, instructions that are alike and ran as often demand the same.
    known: dict[Hashable, list[tuple[dict[Entry, Demand], Demand]]] = {}
    for entry in entries:
        operation = entry.operation
        likeness = operation.opcode, operation.is_float_math, entry.kind, entry.runs
        if entry.kind in MEMORY or likeness not in known:
            known[likeness] = [(by_path[p], its) for p, its in demands_of(chip, entry).items()]
        for demands, demand in known[likeness]:
            demands[entry] = demand
    return dict(by_path)


def demands_of(chip: Chip, entry: Entry) -> dict[Path, Demand]:
    runs = entry.runs
    lsu = runs * chip.lsu_cycles
    paths = {Path.ISSUE: Demand(runs / m.SCHEDULERS)}
    opcode, queued = entry.operation.opcode, {Path.MIO: Demand(lsu * _MIO_SHARE)}
    if opcode.startswith(("TEX", "TLD", "TXD", "SU")):
        return paths | {Path.TEXTURE: Demand(lsu)}
    if entry.kind == "atomic":  # lanes that share an address go to L2 one by one
        wavefronts = Demand(0, max(entry.sectors, entry.threads / 2))
        return paths | {
            Path.L1_REQUESTS: Demand(lsu),
            Path.L1_DATA: wavefronts,
            Path.MIO: wavefronts,
        }
    if entry.kind in (*MEMORY, "warp exchange") and not entry.operation.is_bulk_copy:
        moved = entry.lines + entry.wavefronts if entry.kind in MEMORY else runs
        # An access with all its lanes off still takes a wavefront.
        wavefronts = Demand(max(runs - moved, 0), moved)
        return paths | queued | {Path.L1_REQUESTS: Demand(lsu), Path.L1_DATA: wavefronts}
    match entry.kind:
        case "special-register read":
            paths |= queued | {Path.L1_REQUESTS: Demand(lsu / 2), Path.L1_DATA: Demand(runs)}
        case "special function":
            paths[Path.XU] = Demand(runs * m.WARP_SIZE / XU_LANES)
        case "FP64 instruction" if chip.has_fast_fp64 and opcode not in _ON_THE_FP64_PIPE:
            paths[Path.XU] = Demand(runs * m.WARP_SIZE / XU_LANES)  # conversions and reciprocals
        case "FP64 instruction":
            paths[Path.FP64] = Demand(runs * m.WARP_SIZE / chip.fp32_lanes * chip.fp64_slowdown)
            paths |= {} if chip.has_fast_fp64 else queued | {Path.TEXTURE: Demand(lsu)}
        case "tensor instruction":
            paths[Path.TENSOR] = Demand(
                runs * (_WARPGROUP_MMA_CYCLES if "GMMA" in opcode else _MMA_CYCLES)
            )
        case "barrier" | "constant load":
            paths |= queued | {Path.CONTROL: Demand(lsu)}
        case "instruction" if entry.operation.is_float_math:
            paths[Path.FMA] = Demand(runs * m.WARP_SIZE / chip.fp32_lanes)
        case "instruction" if not opcode.startswith("U"):
            pipe = Path.FMA if opcode in ("IMAD", "IDP") else Path.ALU
            paths[pipe] = Demand(runs * m.WARP_SIZE / ALU_LANES)
        case _:
            paths[Path.CONTROL] = Demand(runs / m.SCHEDULERS)
    return paths
