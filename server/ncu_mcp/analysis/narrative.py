"""Put an assessment into words: the hypothesis and its evidence."""

from collections import defaultdict

from ncu_mcp import metrics as m
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.loads import LIMITING, SATURATED, Load
from ncu_mcp.account.stalls import REASONS
from ncu_mcp.analysis.assessment import Assessment, gains_little
from ncu_mcp.analysis.caveats import has_failed, is_debug_build
from ncu_mcp.analysis.limiter import is_grid_small
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.time_shares import idle_sentence
from ncu_mcp.model import Reading

_LEAST_STALL = 0.01
# A second unit this close to the first leaves a fix of the first alone nothing to gain.
_AS_BUSY = 5.0
_FILLERS = {
    "arithmetic": "the algorithm's own arithmetic",
    "overhead": "addressing and control",
    "expansion": "divisions and precise functions",
    "synchronisation": "synchronisation",
    "waiting": "polling of memory barriers",
}


def stall_shares(profile: Profile) -> dict[str, float]:
    stalls = {reason: profile.stall(reason) for reason in REASONS}
    shares = {
        reason: round(s.share, 3) for reason, s in stalls.items() if s and s.share >= _LEAST_STALL
    }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def hypothesis(profile: Profile, assessment: Assessment) -> str:
    debug = "This looks like a debug build (`-G`), which is the first thing to fix. "
    parts = list(filter(None, (_limit(profile, assessment), idle_sentence(profile))))
    if assessment.findings:
        first = assessment.findings[0]
        lead = {"defect": "Cause", "rewrite": "Opportunity", "symptom": "Likely cause"}[first.kind]
        if first.confidence == "low" and first.kind != "rewrite":
            lead = "Possible cause"
        if not assessment.explains_limit:
            lead = "Opportunity"
        if gains_little(first):
            is_alone = len(assessment.plan) == 1
            lead = "Waste that gains little by itself" if is_alone else "First of several steps"
        parts.append(f"{lead}: {first.summary}.")
    return debug * is_debug_build(profile) + " ".join(parts)


def limiter_evidence(profile: Profile) -> tuple[Reading, ...]:
    """The limiting counter, and the runner-up that would cap a fix."""
    units = [load.reading for load in profile.unit_loads[:2]]
    match profile.limit.limiter:
        case "launch":
            return profile.readings(m.GRID_SIZE, m.SM_COUNT, m.DURATION)
        case "latency":
            return (*profile.loads.totals, *profile.readings(m.ISSUE_RATE))
        case "unknown":
            others = profile.readings(m.BUSIEST_MEMORY_LINK, m.DURATION)
            return profile.loads.totals or (*units, *others)
    return tuple(units)


def _limit(profile: Profile, assessment: Assessment) -> str:
    limit, loads = profile.limit, profile.loads
    if limit.load:
        return _unit_limit(profile, limit.load, assessment)
    if limit.limiter == "launch":
        if is_grid_small(profile.launch):
            return "Limited by its launch: there is too little work to fill the GPU."
        return "Limited by its launch: starting and draining take much of so short a kernel."
    if limit.limiter == "latency":
        text = f"Limited by latency: no unit passes {loads.peak:.0f}% of its peak."
        reason, share = next(iter(_waits(profile).items()), (None, 0))
        if reason and not assessment.findings:
            text += f" Warps wait most ({share:.0%}) for {REASONS[reason]}."
        return text
    if has_failed(profile.launch):
        return "Unknown: the capture failed for this launch."
    if limit.waits_for_peers:
        if profile.account.polls_memory:
            return (
                "Unknown: the warps mostly poll a flag, so they wait for another GPU, the host or "
                "other blocks."
            )
        return "Unknown: every unit is idle, as when a kernel waits for other ranks."
    if loads.complete and loads.peak < LIMITING:
        return (
            "Unknown: every unit is nearly idle on average, from latency, one hot L2 slice, or a "
            "wait for another GPU."
        )
    if (total := loads.untraced) and total.value < LIMITING:
        side, other = ("Compute", "Memory")[:: 1 if total.name in m.COMPUTE_TOTAL.names else -1]
        return f"Unknown: {side} % is only {total.value:.0f}, and {other} % was not measured."
    if total:
        side = "compute pipe" if total.name in m.COMPUTE_TOTAL.names else "memory unit"
        return (
            f"Unknown: a {side} is at {total.value:.0f}% of its peak, but this file doesn't say "
            "which."
        )
    if busiest := profile.read(m.BUSIEST_MEMORY_LINK):
        return (
            f"Unknown: the busiest memory link is at {busiest.value:.0f}% of its peak, and the "
            "other units' loads were not measured."
        )
    return "Unknown: the units' loads were not measured."


def _unit_limit(profile: Profile, load: Load, assessment: Assessment) -> str:
    shown = load.percent if load.path is m.Path.HOT_SLICE or load.is_derived else load.reading.value
    text = f"Limited by {load.meaning}, at {shown:.0f}% of its peak"
    text += " while active" * load.reading.name.endswith(m.ACTIVE)
    text += ", which is all that updates of one address can reach" * (
        load.pressure >= SATURATED and shown < LIMITING and load.path is m.Path.HOT_SLICE
    )
    text += " (inferred from the mean, as the code shows one address)" * (
        load.path is m.Path.HOT_SLICE and load.reading.name in m.ATOMIC_LOAD.names
    )
    others = (other for other in profile.loads.counters if other.unit not in (load.unit, "tmem"))
    rival = next(
        (other for other in others if other.percent >= max(SATURATED, shown - _AS_BUSY)), None
    )
    text += f", and by {rival.meaning} at {rival.percent:.0f}%." if rival else "."
    if assessment.findings or profile.is_underfed:
        return text
    if assessment.not_measured or assessment.missing_sections:
        return f"{text} Whether that is useful work or waste was not measured."
    filler, share = _filler(profile, load.path)
    if filler:
        text += f" {share:.0%} of that load is {filler}."
    # Anything but the bytes that must move and the arithmetic is filled by something that can go.
    is_necessary = load.path is m.Path.DRAM or filler == _FILLERS["arithmetic"]
    if is_necessary and load.percent >= SATURATED:
        return f"{text} The kernel is at this roof, and no measured waste loads it."
    return f"{text} No rule found a change that pays, which doesn't show that there is none."


def _filler(profile: Profile, path: m.Path) -> tuple[str | None, float]:
    """The kind of instruction that loads a path most, and its share of the load."""
    if profile.account.grade == "counters":
        return None, 0.0
    cycles: dict[str, float] = defaultdict(float)
    for entry, demand in profile.account.demands.get(path, {}).items():
        cycles[_name(entry)] += demand.cycles
    name = max(cycles, key=cycles.__getitem__, default=None)
    return (name, cycles[name] / sum(cycles.values())) if name and cycles[name] else (None, 0.0)


def _name(entry: Entry) -> str:
    plural = "es" if entry.kind.endswith("s") else "s"
    return _FILLERS.get(entry.role) or entry.kind + plural


def _waits(profile: Profile) -> dict[str, float]:
    return {r: s for r, s in stall_shares(profile).items() if r not in ("selected", "not_selected")}
