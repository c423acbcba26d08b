"""How long an instruction holds each part of an SM."""

from dataclasses import dataclass

from ncu_mcp import metrics as m
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.sass import MEMORY
from ncu_mcp.metrics import Path
from ncu_mcp.model import Launch

# Data-centre chips run FP64 at half the FP32 rate; all others at 1/32 or less.
_FULL_RATE = 4
_USUAL_FP64_RATIO = 32
# Lanes in an SM. From compute capability 8.6 on, FP32 has twice as many.
_ALU_LANES, _XU_LANES = 64, 16
_WIDE_FP32_FROM = (8, 6)
# The queue in front of the memory units takes an instruction in a third of the LSU's time.
_MIO_SHARE = 1 / 3
# A 16x8x16 product is 2,048 multiply-adds, and an SM does 512 to 2,048 of them in a cycle.
_MMA_CYCLES = 2
_WARPGROUP_MMA_CYCLES = 16  # a warp's quarter of a 64x128x16 product


@dataclass(frozen=True, slots=True)
class Demand:
    """Cycles of one path, summed over the SMs."""

    per_instruction: float = 0  # falls with the number of instructions
    per_data: float = 0  # falls with the lines and wavefronts that they move

    @property
    def cycles(self) -> float:
        return self.per_instruction + self.per_data


@dataclass(frozen=True, slots=True)
class Chip:
    capability: tuple[int, int]  # zeros if unknown
    fp32_lanes: int
    fp64_ratio: float | None  # the FP32 rate over the FP64 rate

    @property
    def has_fast_fp64(self) -> bool:
        return self.fp64_ratio is not None and self.fp64_ratio <= _FULL_RATE

    @property
    def fp64_slowdown(self) -> float:
        return self.fp64_ratio or _USUAL_FP64_RATIO

    @property
    def lsu_cycles(self) -> int:
        """The chips with fast FP64 also have a load/store unit of twice the width."""
        return 1 if self.has_fast_fp64 else 2

    def demands(self, entry: Entry) -> dict[Path, Demand]:
        runs = entry.runs
        lsu = runs * self.lsu_cycles
        paths = {Path.ISSUE: Demand(runs / m.SCHEDULERS)}
        opcode, queued = entry.operation.opcode, {Path.MIO: Demand(lsu * _MIO_SHARE)}
        if opcode.startswith(("TEX", "TLD", "TXD", "SU")):
            return paths | {Path.TEXTURE: Demand(lsu)}
        if entry.kind == "atomic":  # lanes that share an address go to L2 one by one
            turns = Demand(0, max(entry.sectors, entry.threads / 2))
            return paths | {Path.L1_REQUESTS: Demand(lsu), Path.L1_DATA: turns, Path.MIO: turns}
        if entry.kind in (*MEMORY, "warp exchange") and not entry.operation.is_bulk_copy:
            moved = entry.lines + entry.wavefronts if entry.kind in MEMORY else runs
            # An access with all its lanes off still takes a turn.
            turns = Demand(max(runs - moved, 0), moved)
            return paths | queued | {Path.L1_REQUESTS: Demand(lsu), Path.L1_DATA: turns}
        match entry.kind:
            case "special-register read":
                paths |= queued | {Path.L1_REQUESTS: Demand(lsu / 2), Path.L1_DATA: Demand(runs)}
            case "special function":
                paths[Path.XU] = Demand(runs * m.WARP_SIZE / _XU_LANES)
            case "FP64 instruction":
                paths[Path.FP64] = Demand(runs * m.WARP_SIZE / self.fp32_lanes * self.fp64_slowdown)
                paths |= {} if self.has_fast_fp64 else queued | {Path.TEXTURE: Demand(lsu)}
            case "tensor instruction":
                paths[Path.TENSOR] = Demand(
                    runs * (_WARPGROUP_MMA_CYCLES if "GMMA" in opcode else _MMA_CYCLES)
                )
            case "barrier" | "constant load":
                paths |= queued | {Path.CONTROL: Demand(lsu)}
            case "instruction" if entry.operation.is_float_math:
                paths[Path.FMA] = Demand(runs * m.WARP_SIZE / self.fp32_lanes)
            case "instruction" if not opcode.startswith("U"):
                pipe = Path.FMA if opcode in ("IMAD", "IDP") else Path.ALU
                paths[pipe] = Demand(runs * m.WARP_SIZE / _ALU_LANES)
            case _:
                paths[Path.CONTROL] = Demand(runs / m.SCHEDULERS)
        return paths


def read_chip(launch: Launch) -> Chip:
    single, double = (launch.value(m.peak_per_cycle(op)) for op in ("ffma", "dfma"))
    stated = launch.value(m.device("single_to_double_precision_perf_ratio"))
    major, minor = (launch.value(m.device(f"compute_capability_{p}")) for p in ("major", "minor"))
    capability = (round(major or 0), round(minor or 0))
    return Chip(
        capability=capability,
        fp32_lanes=_ALU_LANES * (2 if capability >= _WIDE_FP32_FROM else 1),
        fp64_ratio=single / double if single and double else stated or None,
    )
