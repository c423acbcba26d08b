"""Explain why a duration from Nsight Systems or a timer differs from `ncu`'s."""

import math

from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import CaptureSettings
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import DurationGap

_TIMESTAMP_NS = 2_000
# Two runs of one kernel differ by this much anyway.
_NOISE = 0.03
# A first touch of code, constants and page tables after a flush costs about this much.
_COLD_START_NS = 1_000


def explain_gap(profile: Profile, settings: CaptureSettings, other_ns: float) -> DurationGap | None:
    duration = profile.duration_ns
    if not duration:
        return None
    gap = duration - other_ns
    if abs(gap) <= _NOISE * duration:
        causes, explained = ["The two agree to within normal run-to-run noise."], abs(gap)
    elif gap < 0:
        causes, explained = _why_slower_elsewhere(), 0.0
    else:
        parts = [
            _timestamps(),
            _cold_caches(profile, settings),
            _clocks(profile, settings, duration),
        ]
        causes = [text for _, text in filter(None, parts)]
        explained = sum(most for most, _ in filter(None, parts))
    unexplained = max(0.0, abs(gap) - explained)
    if abs(gap) > _NOISE * duration:
        causes.append(_same_work(profile, unexplained if gap > 0 else 0.0))
    readings = profile.readings(m.DURATION, m.CLOCK, m.GRID_SIZE, m.BLOCK_SIZE)
    return DurationGap(
        other_ns=other_ns,
        gap_ns=gap,
        causes=causes,
        unexplained_ns=unexplained,
        evidence=[Evidence.of(reading) for reading in readings],
    )


def _microseconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e3:,.1f} us"


def _timestamps() -> tuple[float, str]:
    return _TIMESTAMP_NS, (
        "`ncu`'s start timestamp comes 0.5 to 2 us earlier: `nsys` starts at the first block or at "
        "an inserted instruction. Both stop after the final memory barrier."
    )


def _cold_caches(profile: Profile, settings: CaptureSettings) -> tuple[float, str]:
    if settings.cache_control == "none":
        return 0.0, "Caches were not flushed (`--cache-control none`), so that is not the cause."
    flushed = "flushed" if settings.cache_control else "by default flushes"
    text = f"`ncu` {flushed} the caches before each pass, while the program may find its data in L2"
    moved, peak = profile.account.extent.dram_bytes, profile.account.extent.dram_peak
    cache, duration = profile.value(m.device("l2_cache_size")), profile.duration_ns or 0
    if not (moved and peak and cache):
        return _COLD_START_NS, f"{text}."
    transfer = min(moved, cache) / (peak * PARAMETERS.dram_roof) * 1e9
    waiting = profile.stall("long_scoreboard")
    # Where the data fits, misses also become hits, which take under half as long.
    latency = duration * waiting.share / 2 if waiting and moved <= cache else 0.0
    most = _COLD_START_NS + max(transfer, latency)
    return most, f"{text}: up to about {_microseconds(most)}."


def _clocks(
    profile: Profile, settings: CaptureSettings, duration: float
) -> tuple[float, str] | None:
    clock, rated_khz = profile.value(m.CLOCK), profile.value(m.device("clock_rate"))
    if settings.clock_control == "none":
        return 0.0, "Clocks were free (`--clock-control none`), as in the program."
    if not (clock and rated_khz) or clock >= (1 - _NOISE) * rated_khz * 1e3:
        return None
    most = duration * (1 - clock / (rated_khz * 1e3))
    return most, (
        f"The SMs ran at {clock / 1e9:.2f} GHz under `ncu` and can boost to {rated_khz / 1e6:.2f} "
        f"GHz: up to {_microseconds(most)}, less if DRAM limits."
    )


def _why_slower_elsewhere() -> list[str]:
    return [
        "`ncu` runs the kernel alone. In the program it may share the GPU with other "
        "streams, or be throttled by power or heat.",
        "A host or event timer also counts launch latency, synchronisation and first-call set-up.",
    ]


def _same_work(profile: Profile, unexplained: float) -> str:
    info = profile.launch.info
    shape = ""
    if info.grid and info.block:
        shape = f" This one ran {math.prod(info.grid):,} blocks of {math.prod(info.block)} threads."
    left = f"That leaves {_microseconds(unexplained)} unexplained. " if unexplained else ""
    return f"{left}Check that both runs did the same work: same sizes, grid and build.{shape}"
