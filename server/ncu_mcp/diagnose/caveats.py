"""What about the build or the capture could make a launch's figures misleading."""

import re
from collections.abc import Iterator

from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.integrated import is_integrated
from ncu_mcp.program.kernels import group_of
from ncu_mcp.program.limit import CUT_SHORT, cut_short
from ncu_mcp.program.program import Program
from ncu_mcp.program.selection import role_of
from ncu_mcp.report import metrics as m
from ncu_mcp.report.launchers import starts_several_ranks
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import CaptureSettings, Launch, Reading, Report
from ncu_mcp.results.base import Caveat, Evidence
from ncu_mcp.safe_text.quoting import code

DEBUG_BUILD = "debug-build"
# With -G, nvcc makes over 40% of the instructions moves on every chip; optimised code, under 20%.
_DEBUG_MOVES = 0.3
_TYPED_ACCESSES = ("LDG", "STG", "LDS", "STS")
# With fewer, a line's share is uncertain by over 5 points at 95% confidence.
ENOUGH_SAMPLES = 400
# With less DRAM load than this, the first touch of the data is a small part of the run.
_DRAM_MATTERS = 15.0
# Passes disagree by a little even on long kernels.
_IMPOSSIBLE_PERCENT, _PASSES_AGREE = 101.0, 1.05
_COLLECTIVE = re.compile(r"nccl|nvshmem", re.IGNORECASE)


def caveat(id: str, message: str, *readings: Reading) -> Caveat:
    return Caveat(id=id, message=message, evidence=[Evidence.of(r) for r in readings])


def has_peers(report: Report, launch: Launch) -> bool:
    settings = report.settings
    launched = starts_several_ranks(settings.program)
    return launch.info.rank is not None or "communicator" in settings.options or launched


def is_debug_build(profile: Profile) -> bool:
    """Unoptimised code copies every value and reaches memory through generic addresses."""
    generic, typed = _share(profile, "LD", "ST"), _share(profile, *_TYPED_ACCESSES)
    return generic > typed and _share(profile, "MOV") >= _DEBUG_MOVES


def _share(profile: Profile, *opcodes: str) -> float:
    account = profile.account
    return sum(account.runs_by_opcode.get(name, 0) for name in opcodes) / (account.runs or 1)


def has_failed(launch: Launch) -> bool:
    """`ncu` stores a launch whose replay failed with its counters listed but empty."""
    names = (*m.DURATION.names, *m.COMPUTE_TOTAL.names, *m.MEMORY_TOTAL.names)
    listed = [launch.metrics[name] for name in names if name in launch.metrics]
    return bool(listed) and all(metric.value is None for metric in listed)


def find_caveats(
    report: Report,
    profile: Profile,
    program: Program | None = None,
    *,
    against_other_timer: bool = False,
) -> list[Caveat]:
    """Most important first."""
    return [
        *failure_caveats(report, profile.launch),
        *_build(profile),
        *_position(report, profile, program),
        *_length(profile),
        *_cold_cache(profile, report.settings, against_other_timer),
        *_hardware(profile),
        *_sampling(profile),
    ]


def failure_caveats(report: Report, launch: Launch) -> Iterator[Caveat]:
    if report.losses:
        yield caveat(
            "incomplete-text",
            f"{report.losses} Totals and launch numbers cover only what was read. For the whole "
            "run, give the path of the report or of the saved output.",
        )
    if report.failure:
        yield caveat("failed-capture", f"The run logged an error. {report.failure}")
    elif has_failed(launch):
        yield caveat(
            "failed-capture",
            "Every counter is empty: replay failed for this launch. Check the kernel with "
            "`compute-sanitizer`, then capture fewer sections or use application replay.",
        )
    elif launch.info.duration_ns is None and any(info.duration_ns for info in report.launches):
        yield caveat(
            "failed-capture",
            "Other launches have a duration and this one has none, so its capture probably failed.",
        )


def _build(profile: Profile) -> Iterator[Caveat]:
    if is_debug_build(profile):
        yield caveat(
            DEBUG_BUILD,
            f"{_share(profile, 'MOV'):.0%} of the instructions are moves "
            "and memory is reached by generic addresses, as with `-G`. Such builds run "
            "several times slower, and the findings may vanish with optimisation.",
            *profile.readings(m.OPCODES),
        )


def _position(report: Report, profile: Profile, program: Program | None) -> Iterator[Caveat]:
    info = profile.launch.info
    group = group_of(report.launches, info)
    configuration = group.configuration_of(info)
    if configuration.warm_up == info:
        typical = configuration.typical.index
        yield caveat(
            "warm-up", f"This first launch is slower than the rest; launch {typical} is typical."
        )
    is_tuned, is_start_up = role_of(report, info, program)
    if is_tuned:
        yield caveat(
            "autotuning",
            f"This kernel ran in {len(group.configurations)} configurations, as under an autotuner "
            "or a sweep. This one may not be what production uses."
            if len(group.configurations) > 1
            else "This kernel was timed by an autotuner, and may not be what production uses.",
        )
    if is_start_up:
        yield caveat("initialisation", "This kernel seems to run only while the program starts up.")
    if cut := cut_short(report):
        yield caveat(CUT_SHORT, cut)
    if _COLLECTIVE.search(info.kernel) or profile.limit.waits_for_peers:
        yield caveat(
            "waits-for-peers",
            "A kernel that waits for other ranks shows idle units and few blocks by design, and "
            "its duration includes the wait. Use Nsight Systems for communication.",
        )


def _length(profile: Profile) -> Iterator[Caveat]:
    if profile.is_short:
        yield caveat(
            "short-kernel",
            "The launch itself takes much of this time, so confirm any gain with a timer.",
            *profile.readings(m.DURATION),
        )


def _cold_cache(profile: Profile, settings: CaptureSettings, asked: bool) -> Iterator[Caveat]:
    if settings.cache_control == "none":
        return
    moved, cache = profile.account.extent.dram_bytes, profile.value(m.device("l2_cache_size"))
    fits = bool(moved and cache and moved <= cache)
    matters = profile.is_short or (profile.loads.percent(Path.DRAM) or 0) >= _DRAM_MATTERS
    if asked or (fits and matters):
        when = (
            "Caches were flushed" if settings.cache_control else "`ncu` flushes caches by default"
        )
        traffic = ", and the data fits in L2" * fits
        yield caveat(
            "cold-cache",
            f"{when}{traffic}, so the kernel may be faster in the program. To keep them warm, "
            'capture with `measure="realistic"`.',
            *profile.readings(m.DRAM_RATE),
        )


def _hardware(profile: Profile) -> Iterator[Caveat]:
    rates = profile.readings(m.L1_HIT_RATE, m.L2_HIT_RATE, m.L2_READ_HIT_RATE, m.ACHIEVED_OCCUPANCY)
    if impossible := [r for r in (*rates, *profile.loads.totals) if r.value > _IMPOSSIBLE_PERCENT]:
        yield caveat(
            "unreliable-ratio",
            f"{code(impossible[0].name)} is above 100%, because the passes that measured it "
            "disagreed. Don't rely on it.",
            *impossible,
        )
    achieved, possible = map(profile.read, (m.ACHIEVED_OCCUPANCY, m.THEORETICAL_OCCUPANCY))
    if achieved and possible and achieved.value > possible.value * _PASSES_AGREE and not impossible:
        message = "Achieved occupancy is above what is possible. Don't rely on it."
        yield caveat("unreliable-ratio", message, achieved, possible)
    if (mps := profile.read(m.USES_MPS)) and mps.value:
        yield caveat(
            "mps", "Under MPS the counters cover every client, not this kernel alone.", mps
        )
    if is_integrated(profile.launch) and profile.loads.counters:
        yield caveat(
            "no-dram-counters",
            "This integrated GPU shares the host's memory and has no DRAM counters. Only L2's "
            "misses show DRAM's load, which is higher on a small module or beside a busy CPU. On "
            "Jetson, check the EMC load in `tegrastats`.",
            *profile.readings(m.SYSTEM_MEMORY_FILLS),
        )
    elif profile.loads.complete and profile.loads.of_path(Path.DRAM) is None:
        yield caveat("no-dram-counters", "DRAM's load is not in this file.")


def _sampling(profile: Profile) -> Iterator[Caveat]:
    samples = profile.read(m.PC_SAMPLES)
    if samples and samples.value < ENOUGH_SAMPLES:
        yield caveat(
            "few-samples",
            "There are too few samples to rank lines by time. `map_to_source` says how to get "
            "more.",
            samples,
        )
    elif samples and profile.idleness and (own := _maths_samples(profile)) < ENOUGH_SAMPLES:
        yield caveat(
            "few-samples",
            f"The warp that does the maths has only {own:.0f} PC samples, so the reasons why the "
            "tensor cores idle are rough.",
            samples,
        )


def _maths_samples(profile: Profile) -> float:
    account = profile.account
    return account.samples * account.share_of_time(account.times)
