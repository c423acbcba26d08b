"""Put an assessment into words: the hypothesis and its evidence."""

from collections import defaultdict
from collections.abc import Sequence

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.utilisation import LIMITING, SATURATED, Load, may_hide_dram
from ncu_mcp.account.waits.stalls import REASONS
from ncu_mcp.diagnose.assessment import Assessment, gains_little, needs_restructuring
from ncu_mcp.diagnose.caveats import has_failed, is_debug_build
from ncu_mcp.diagnose.figures.distance import DONE, Distance, find_distance
from ncu_mcp.diagnose.figures.time_shares import idle_sentence
from ncu_mcp.diagnose.limiter import is_grid_small, is_whole_graph
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Reading
from ncu_mcp.results.base import LineRef
from ncu_mcp.results.phrases import FLOORS, capitalised, duration, factor
from ncu_mcp.safe_text.quoting import place

_LEAST_STALL = 0.01
# A second unit this close to the first leaves a fix of the first alone nothing to gain.
_AS_BUSY = 5.0
_MOST = 0.5
# A full unit is no roof if the kernel is further than this from its floor.
_NEAR_A_ROOF = 1.5
_AIMS = {
    "memory": "stream its data once, at DRAM's full rate",
    "arithmetic": "issue little but that arithmetic, on every SM",
    "tensor": "keep the tensor cores busy, with their fastest instructions",
}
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


def hypothesis(profile: Profile, assessment: Assessment, lines: Sequence[LineRef] = ()) -> str:
    """The change to make, then why. `lines` are those of the first finding."""
    findings, distance = assessment.findings, find_distance(profile)
    is_far = needs_restructuring(profile, assessment)
    floor = _floor(distance, assessment) if distance and not is_debug_build(profile) else None
    leads = is_far or (distance and distance.is_done)
    sentences = (
        floor if leads else None,
        _restructure(assessment, distance) if distance and is_far else None,
        _lead(profile, assessment, lines),
        capitalised(f"{'in this build, ' * is_debug_build(profile)}{findings[0].summary}.")
        if findings
        else None,
        _limit(profile, assessment),
        idle_sentence(profile),
        None if leads else floor,
    )
    return " ".join(filter(None, sentences))


def _floor(distance: Distance, assessment: Assessment) -> str:
    floor = f"floor of {duration(distance.ns)}, which is set by {FLOORS[distance.kind]}"
    if not distance.is_done and distance.is_bound:
        return f"It takes up to {factor(distance.factor)} its floor."
    if not distance.is_done:
        return f"It takes {factor(distance.factor)} its {floor}."
    most = max((finding.speedup.ceiling or 1 for finding in assessment.findings), default=1)
    if max(most, distance.with_rounding) > DONE:
        return f"It is at its {floor}, so only other maths or a larger batch can gain much."
    return f"Stop tuning: it is within 10% of its {floor}."


def _restructure(assessment: Assessment, distance: Distance) -> str:
    aim = f"so restructure it to {_AIMS[distance.kind]}."
    if not assessment.plan:
        return f"No local fix was found, {aim}"
    left = distance.factor / (assessment.plan[-1].expected or 1)
    return f"After the fixes below it would still take {factor(left)}, {aim}"


def _lead(profile: Profile, assessment: Assessment, lines: Sequence[LineRef]) -> str | None:
    if is_debug_build(profile):
        return "Rebuild without `-G` first: this looks like a debug build."
    if is_whole_graph(profile.launch):
        return "This result is a whole CUDA graph, so it can't show which of its kernels to change."
    if not assessment.findings:
        return _lead_without_findings(profile, assessment)
    first, last_step = assessment.findings[0], assessment.plan[-1]
    if first.fix == profile.toolchain.otherwise and not profile.toolchain.is_editable:
        return "You can't edit this kernel, so change how it is called."
    change = first.change + _where(lines) * profile.toolchain.is_editable
    if gains_little(first):
        if last_step.id == first.id or not last_step.expected:
            return "No change with a clear gain was found, only some waste."
        return (
            f"{change}. That gains little by itself, but about {factor(last_step.expected)} with "
            "the rest of the plan."
        )
    if profile.toolchain.goes:
        return f"{change}, which saves all of this kernel's time."
    if first.speedup.expected is None:
        return f"{change}, for a gain that can't be predicted."
    about = "perhaps" if first.confidence == "low" else "about"
    basis = " for each unit of work" * first.speedup.per_unit_of_work
    return f"{change}, for a speedup of {about} {factor(first.speedup.expected)}{basis}."


def _lead_without_findings(profile: Profile, assessment: Assessment) -> str | None:
    if assessment.not_measured or assessment.missing_sections:
        return "This report is not enough to name a change."
    if profile.limit.limiter == "unknown":
        return None
    if (distance := find_distance(profile)) and distance.is_done:
        return None
    if _is_at_roof(profile):
        return "Tuning won't help much, but doing less work will."
    if needs_restructuring(profile, assessment):
        return None
    return "No change that pays was found, although there may be one."


def _is_at_roof(profile: Profile) -> bool:
    """Only DRAM traffic and the arithmetic are necessary. Any other load can shrink."""
    load, distance = profile.limit.load, find_distance(profile)
    if distance and (
        distance.is_done or (distance.factor > _NEAR_A_ROOF and not distance.is_bound)
    ):
        return distance.is_done
    if not load or load.percent < SATURATED:
        return False
    return load.path is m.Path.DRAM or _filler(profile, load.path)[0] == _FILLERS["arithmetic"]


def _where(lines: Sequence[LineRef]) -> str:
    if not lines:
        return ""
    line = lines[0]
    return f"{'' if line.share > _MOST else ', starting'} at {place(line.file, line.line)}"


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
    limit = profile.limit
    if is_whole_graph(profile.launch) and (top := limit.load or profile.loads.top):
        return f"Over the whole graph, {top.meaning} is at {top.percent:.0f}% of its peak."
    if limit.load:
        return _unit_limit(profile, limit.load, assessment)
    if limit.limiter == "launch":
        if is_grid_small(profile.launch):
            return "The launch has too little work to fill the GPU."
        return "The kernel is so short that starting and ending it take much of its time."
    if limit.limiter == "latency":
        text = (
            "The kernel is limited by latency: its warps wait, and no unit passes "
            f"{profile.loads.peak:.0f}% of its peak."
        )
        reason, share = next(iter(_waits(profile).items()), (None, 0))
        if reason and not assessment.findings:
            text += f" The longest wait, {share:.0%} of their time, is for {REASONS[reason]}."
        return text
    return f"What limits the kernel is unknown: {_why_unknown(profile)}."


def _why_unknown(profile: Profile) -> str:
    loads = profile.loads
    if has_failed(profile.launch):
        return "the capture failed for this launch"
    if profile.limit.waits_for_peers:
        if profile.account.polls_memory:
            return (
                "the warps mostly poll a flag, so they wait for another GPU, the host or other "
                "blocks"
            )
        return "every unit is idle, as when a kernel waits for other ranks"
    if loads.complete and loads.peak < LIMITING and may_hide_dram(profile.launch, loads):
        return (
            f"no unit passes {loads.peak:.0f}% of its peak, which on an integrated GPU can mean "
            "latency or DRAM bandwidth"
        )
    if loads.complete and loads.peak < LIMITING:
        return (
            "every unit is nearly idle on average, which can mean latency, one overloaded L2 "
            "slice, or a wait for another GPU"
        )
    if (total := loads.untraced) and total.value < LIMITING:
        side, other = ("Compute", "Memory")[:: 1 if total.name in m.COMPUTE_TOTAL.names else -1]
        return f"{side} % is only {total.value:.0f}, and {other} % was not measured"
    if total:
        side = "compute pipe" if total.name in m.COMPUTE_TOTAL.names else "memory unit"
        return f"a {side} is at {total.value:.0f}% of its peak, but this file doesn't say which"
    if busiest := profile.read(m.BUSIEST_MEMORY_LINK):
        return (
            f"the busiest memory link is at {busiest.value:.0f}% of its peak, and the other units' "
            "loads were not measured"
        )
    return "the units' loads were not measured"


def _unit_limit(profile: Profile, load: Load, assessment: Assessment) -> str:
    shown = load.percent if load.path is m.Path.HOT_SLICE or load.is_derived else load.reading.value
    # A unit with room to spare, which the first change doesn't relieve, is not the cause.
    is_aside = assessment.findings and not assessment.explains_limit and load.pressure < SATURATED
    text = "The busiest unit is" if is_aside else "The kernel is limited by"
    text += f" {load.meaning}, at {shown:.0f}% of its peak"
    text += " while active" * load.reading.name.endswith(m.ACTIVE)
    if load.held_cycles > 1 and shown < LIMITING:
        fills = "saturates" if load.pressure >= SATURATED else "nearly fills"
        text += f", which {fills} it when updates of one address take turns" * (
            load.pressure >= LIMITING
        )
    text += " (the mean times the number of slices, as the code updates one address)" * (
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
        return f"{text} Whether that work is useful or wasted was not measured."
    filler, share = _filler(profile, load.path)
    if filler:
        text += f" {share:.0%} of that work is {filler}."
    return text + " It is at this roof, as none of that work is wasted." * _is_at_roof(profile)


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
