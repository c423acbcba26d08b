"""The rates that a launch achieved, and its place on the DRAM roofline."""

from ncu_mcp import metrics as m
from ncu_mcp.analysis.arithmetic import Arithmetic, main_arithmetic
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import Achieved, Roofline


def describe_rates(profile: Profile) -> Achieved:
    arithmetic = main_arithmetic(profile)
    extent, duration = profile.account.extent, profile.duration_ns
    dram_rate = None
    if extent.dram_bytes is not None and duration:
        dram_rate = extent.dram_bytes * 1e9 / duration
    return Achieved(
        flops_per_s=arithmetic.per_s if arithmetic else None,
        peak_flops_per_s=arithmetic.peak_per_s if arithmetic else None,
        precision=arithmetic.precision if arithmetic else None,
        flops_estimated=bool(arithmetic and arithmetic.is_estimate),
        dram_bytes_per_s=dram_rate,
        peak_dram_bytes_per_s=None if dram_rate is None else extent.dram_peak,
        evidence=_evidence(profile, arithmetic),
    )


def describe_roofline(profile: Profile) -> Roofline | None:
    arithmetic = main_arithmetic(profile)
    extent, duration = profile.account.extent, profile.duration_ns
    dram_bytes, peak = extent.dram_bytes, extent.dram_peak
    if not (arithmetic and arithmetic.peak_per_s and dram_bytes and peak and duration):
        return None
    if arithmetic.is_estimate:
        return None
    return Roofline(
        precision=arithmetic.precision,
        intensity=arithmetic.per_s * duration / 1e9 / dram_bytes,
        achieved_per_s=arithmetic.per_s,
        peak_per_s=arithmetic.peak_per_s,
        dram_peak_bytes_per_s=peak,
        ridge=arithmetic.peak_per_s / peak,
        evidence=_evidence(profile, arithmetic),
    )


def _evidence(profile: Profile, arithmetic: Arithmetic | None) -> list[Evidence]:
    readings = (*(arithmetic.evidence if arithmetic else ()), *profile.readings(m.DRAM_RATE))
    return [Evidence.of(reading) for reading in readings]
