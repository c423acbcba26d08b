"""The rates that a launch achieved, and its place on the DRAM roofline."""

from ncu_mcp.diagnose.figures.arithmetic import main_arithmetic
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import Achieved, Roofline


def describe_rates(profile: Profile) -> Achieved:
    arithmetic = main_arithmetic(profile)
    extent, duration = profile.account.extent, profile.duration_ns
    dram_rate = None
    if extent.dram_bytes is not None and duration:
        dram_rate = extent.dram_bytes * 1e9 / duration
    readings = (*(arithmetic.evidence if arithmetic else ()), *profile.readings(m.DRAM_RATE))
    return Achieved(
        flops_per_s=arithmetic.per_s if arithmetic else None,
        peak_flops_per_s=arithmetic.peak_per_s if arithmetic else None,
        precision=arithmetic.precision if arithmetic else None,
        flops_estimated=bool(arithmetic and arithmetic.is_estimate),
        dram_bytes_per_s=dram_rate,
        peak_dram_bytes_per_s=None if dram_rate is None else extent.dram_peak,
        evidence=[Evidence.of(reading) for reading in readings],
    )


def describe_roofline(rates: Achieved) -> Roofline | None:
    flops, peak = rates.flops_per_s, rates.peak_flops_per_s
    moved, bandwidth = rates.dram_bytes_per_s, rates.peak_dram_bytes_per_s
    if not (flops and peak and moved and bandwidth and rates.precision) or rates.flops_estimated:
        return None
    return Roofline(
        precision=rates.precision,
        intensity=flops / moved,
        achieved_per_s=flops,
        peak_per_s=peak,
        dram_peak_bytes_per_s=bandwidth,
        ridge=peak / bandwidth,
        evidence=rates.evidence,
    )
