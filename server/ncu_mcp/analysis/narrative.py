"""Put an assessment into words: the hypothesis, its evidence, and what to do next."""

from ncu_mcp import metrics as m
from ncu_mcp.analysis.assessment import Assessment
from ncu_mcp.analysis.caveats import has_failed, is_debug_build
from ncu_mcp.analysis.kernels import is_library_kernel
from ncu_mcp.analysis.limiter import is_grid_small
from ncu_mcp.analysis.loads import LIMITING, SATURATED, Load
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.model import Reading

STALL_REASONS = {
    "long_scoreboard": "global or local loads",
    "short_scoreboard": "shared memory or special functions",
    "wait": "the previous instruction's result",
    "barrier": "barriers",
    "membar": "memory fences",
    "lg_throttle": "room in the global-access queue",
    "mio_throttle": "room in the shared-memory queue",
    "tex_throttle": "room in the texture and FP64 queue",
    "math_pipe_throttle": "a busy arithmetic pipe",
    "drain": "their last stores",
    "no_instruction": "instruction fetches",
    "imc_miss": "constants",
    "branch_resolving": "branches",
    "dispatch_stall": "dispatch",
    "sleeping": "a sleep or a yield",
    "gmma": "warpgroup matrix operations",
    "not_selected": "their turn",
    "selected": "nothing",
}
_LEAST_STALL = 0.01
_LESS_WORK = {
    "dram": "moving fewer bytes: fuse it with its producer or consumer, store a narrower type, or "
    "reuse data on the chip",
    "l2": "fewer L2 requests: larger tiles, or reuse in shared memory",
    "l1": "fewer or wider loads: reuse values from registers, and use 16-byte accesses",
    "tensor": "fewer operations or a narrower input type",
    "fp64": "fewer FP64 operations or lower precision",
    "math": "fewer operations on that pipe, or lower precision",
    "issue": "fewer instructions: hoist index and bounds arithmetic, use vector accesses, or give "
    "each thread more outputs",
}


def stall_shares(profile: Profile) -> dict[str, float]:
    stalls = {reason: profile.stall(reason) for reason in STALL_REASONS}
    shares = {
        reason: round(s.share, 3) for reason, s in stalls.items() if s and s.share >= _LEAST_STALL
    }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def hypothesis(profile: Profile, assessment: Assessment) -> str:
    debug = "This looks like a debug build (`-G`), which is the first thing to fix. "
    parts = [_limit(profile, assessment)]
    if assessment.findings:
        first = assessment.findings[0]
        lead = {"defect": "Cause", "rewrite": "Opportunity", "symptom": "Likely cause"}[first.kind]
        if first.confidence == "low" and first.kind != "rewrite":
            lead = "Possible cause"
        parts.append(f"{lead}: {first.summary}.")
    return debug * is_debug_build(profile.launch) + " ".join(parts)


def limiter_evidence(profile: Profile) -> tuple[Reading, ...]:
    """The limiting counter, and the runner-up that would cap a fix."""
    units = [load.reading for load in profile.unit_loads[:2]]
    match profile.limit.limiter:
        case "launch":
            return profile.readings(m.GRID_SIZE, m.SM_COUNT, m.DURATION)
        case "latency":
            return (*profile.loads.totals, *profile.readings(m.ISSUE_RATE))
        case "unknown":
            return profile.loads.totals or (*units, *profile.readings(m.DURATION))
    return tuple(units)


def next_steps(profile: Profile, assessment: Assessment) -> list[str]:
    steps = []
    if is_debug_build(profile.launch):
        steps.append(
            "Rebuild with `-O3 -lineinfo` instead of `-G`, and profile again before any edit."
        )
    elif is_library_kernel(profile.launch.info):
        steps.append(
            "This is a library kernel, so change the call: larger or aligned shapes, a narrower "
            "type, a contiguous layout, or fusion with its neighbours."
        )
    elif assessment.findings:
        first = assessment.findings[0]
        verb = "Confirm, then fix" if first.confidence == "low" else "Fix"
        steps.append(f"{verb} `{first.id}`, capture again, and check it with `compare_reports`.")
    elif step := _without_findings(profile, assessment):
        steps.append(step)
    if assessment.missing_sections:
        steps.insert(0 if not assessment.findings else len(steps), "Run the next capture.")
    return steps


def _limit(profile: Profile, assessment: Assessment) -> str:
    limit, loads = profile.limit, profile.loads
    if limit.load:
        return _unit_limit(limit.load, assessment)
    if limit.limiter == "launch":
        if is_grid_small(profile.launch):
            return "Limited by its launch: there is too little work to fill the GPU."
        return "Limited by its launch: starting and draining take much of so short a kernel."
    if limit.limiter == "latency":
        text = f"Limited by latency: no unit passes {loads.peak:.0f}% of its peak."
        reason, share = next(iter(_waits(profile).items()), (None, 0))
        if reason and not assessment.findings:
            text += f" Warps wait most ({share:.0%}) for {STALL_REASONS[reason]}."
        return text
    if has_failed(profile.launch):
        return "Unknown: the capture failed for this launch."
    if limit.waits_for_peers:
        return "Unknown: every unit is idle, as when a kernel waits for other ranks."
    if loads.complete and loads.peak < LIMITING:
        return "Unknown: every unit is nearly idle on average, from latency or one hot L2 slice."
    if total := loads.untraced:
        side = "compute pipe" if total.name in m.COMPUTE_TOTAL.names else "memory unit"
        return (
            f"Unknown: a {side} is at {total.value:.0f}% of its peak, but this file doesn't say "
            "which."
        )
    return "Unknown: the units' loads were not measured."


def _unit_limit(load: Load, assessment: Assessment) -> str:
    shown = load.percent if load.path is m.Path.HOT_SLICE else load.reading.value
    text = f"Limited by {load.meaning}, at {shown:.0f}% of its peak"
    text += " while active." if load.reading.name.endswith(m.ACTIVE) else "."
    if load.half_rate:
        text += " On this chip the roof is probably 50%."
    if assessment.findings:
        return text
    if assessment.not_measured or assessment.missing_sections:
        return f"{text} Whether that is useful work or waste was not measured."
    if load.percent >= SATURATED:
        return f"{text} The kernel is at this roof, and no measured waste loads it."
    return f"{text} No measured defect is worth fixing."


def _waits(profile: Profile) -> dict[str, float]:
    return {r: s for r, s in stall_shares(profile).items() if r not in ("selected", "not_selected")}


def _without_findings(profile: Profile, assessment: Assessment) -> str | None:
    limiter = profile.limit.limiter
    if limiter in _LESS_WORK:
        lead = (
            "If it finds no waste, what helps is"
            if assessment.missing_sections
            else "What helps now is"
        )
        return f"{lead} {_LESS_WORK[limiter]}."
    if limiter == "launch":
        return "Give each launch more work: batch, fuse with a neighbour, or use a CUDA graph."
    if limiter == "latency" and profile.is_warp_specialised:
        return (
            "Keep the tensor cores fed: try more pipeline stages, larger tiles or an "
            "overlapped epilogue."
        )
    if limiter == "latency" and not assessment.missing_sections:
        return (
            "Call `map_to_source` for the lines that warps wait on, and give each thread "
            "independent work there."
        )
    if profile.limit.waits_for_peers:
        return "Trace the ranks with `nsys profile --trace=cuda,nvtx,mpi --stats=true PROGRAM`."
    return None
