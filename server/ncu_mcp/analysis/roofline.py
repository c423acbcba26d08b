"""A launch's place on the DRAM roofline, for the precision that it uses most."""

import re
from dataclasses import dataclass

from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.model import Reading
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import Roofline

# The opcode's first letter, and the values that one instruction handles.
_PRECISIONS = (("FP32", "f", 1), ("FP64", "d", 1), ("FP16", "h", 2))
_TENSOR_RATE = re.compile(r"(sm__ops_path_tensor_(?:op_\w+?_)?src_([a-z0-9]+)\w*\.sum)\.per_second")


@dataclass(frozen=True, slots=True)
class Arithmetic:
    precision: str
    per_s: float
    peak_per_s: float
    evidence: tuple[Reading, ...]


def describe_roofline(profile: Profile) -> Roofline | None:
    arithmetic = main_arithmetic(profile)
    extent = profile.account.extent
    dram_bytes, peak, duration = extent.dram_bytes, extent.dram_peak, profile.duration_ns
    if not (arithmetic and dram_bytes and peak and duration):
        return None
    return Roofline(
        precision=arithmetic.precision,
        intensity=arithmetic.per_s * duration / 1e9 / dram_bytes,
        achieved_per_s=arithmetic.per_s,
        peak_per_s=arithmetic.peak_per_s,
        dram_peak_bytes_per_s=peak,
        ridge=arithmetic.peak_per_s / peak,
        evidence=[Evidence.of(r) for r in (*arithmetic.evidence, *profile.readings(m.DRAM_RATE))],
    )


def main_arithmetic(profile: Profile) -> Arithmetic | None:
    """The kind with the most operations. None if that is tensor work that went uncounted."""
    tensor = _tensor(profile)
    if not tensor and profile.uses_tensor_cores:
        return None
    kinds = [*tensor, *filter(None, (_scalar(profile, *p) for p in _PRECISIONS))]
    return max(kinds, key=lambda kind: kind.per_s, default=None)


def _scalar(profile: Profile, precision: str, letter: str, lanes: int) -> Arithmetic | None:
    rates = profile.readings(*(m.operations_per_cycle(letter + op) for op in ("add", "mul", "fma")))
    peak, clock = profile.read(m.peak_per_cycle(letter + "fma")), profile.value(m.CLOCK)
    if len(rates) < 3 or not (peak and peak.value and clock):
        return None
    per_cycle = rates[0].value + rates[1].value + 2 * rates[2].value
    if per_cycle <= 0:
        return None
    scale = lanes * clock
    return Arithmetic(precision, per_cycle * scale, 2 * peak.value * scale, (*rates, peak))


def _tensor(profile: Profile) -> list[Arithmetic]:
    found = []
    for match in filter(None, map(_TENSOR_RATE.fullmatch, profile.launch.metrics)):
        rate = profile.read(match[0])
        share = profile.read(match[1] + ".pct_of_peak_sustained_elapsed")
        if rate and share and rate.value > 0 and share.value > 0:
            peak = rate.value * 100 / share.value
            found.append(Arithmetic(f"tensor {match[2].upper()}", rate.value, peak, (rate, share)))
    # The same operations are also listed against the sparse peak, which dense work can't reach.
    return sorted(found, key=lambda kind: kind.peak_per_s)
