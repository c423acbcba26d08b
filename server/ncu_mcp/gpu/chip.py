"""What kind of chip ran a launch, and how wide its pipes are."""

from msgspec import Struct

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch

# Data-centre chips run FP64 at half the FP32 rate; all others at 1/32 or less.
_FULL_RATE = 4
_USUAL_FP64_RATIO = 32
# Lanes in an SM. From compute capability 8.6 on, FP32 has twice as many.
ALU_LANES, XU_LANES = 64, 16
_WIDE_FP32_FROM = (8, 6)

# In the largest GPU of each compute capability.
_MOST_SMS = {(7, 0): 84, (7, 2): 8, (7, 5): 72, (8, 0): 124, (8, 6): 84, (8, 7): 16, (8, 9): 142}
_MOST_SMS |= {(9, 0): 132, (10, 0): 148, (10, 3): 160, (11, 0): 20, (12, 1): 48}
_MOST_SMS_OF_ANY = 188


class Chip(Struct, frozen=True):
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
    def most_sms(self) -> int:
        return _MOST_SMS.get(self.capability, _MOST_SMS_OF_ANY)

    @property
    def lsu_cycles(self) -> int:
        """The chips with fast FP64 also have a load/store unit of twice the width."""
        return 1 if self.has_fast_fp64 else 2


def read_chip(launch: Launch) -> Chip:
    single, double = (launch.value(m.peak_per_cycle(op)) for op in ("ffma", "dfma"))
    stated = launch.value(m.device("single_to_double_precision_perf_ratio"))
    major, minor = (launch.value(m.device(f"compute_capability_{p}")) for p in ("major", "minor"))
    capability = (round(major or 0), round(minor or 0))
    return Chip(
        capability=capability,
        fp32_lanes=ALU_LANES * (2 if capability >= _WIDE_FP32_FROM else 1),
        fp64_ratio=single / double if single and double else stated or None,
    )
