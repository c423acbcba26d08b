"""Which questions a report's metrics can answer, and what would answer the rest."""

from msgspec.structs import replace

from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.sampling.pm_sampling import sampled_metrics
from ncu_mcp.report import metrics as m

_STALLS = replace(m.PC_SAMPLES, names=(*m.CYCLES_PER_ISSUE.names, *m.PC_SAMPLES.names))
_TRAFFIC = "how much data moves"
_ROOFLINE = "where it is on the roofline"
_TIMELINE = "how load varies during the kernel"
_BEYOND_NCU = "CPU time, copies, start-up and stream overlap"
UNIT = "which unit limits"
LINES = "which source line is to blame"
LINE_INFO = "a build with `-lineinfo`"
# A diagnosis needs none of these.
SIDE_QUESTIONS = (_TRAFFIC, _ROOFLINE, _TIMELINE, _BEYOND_NCU)


def coverage(
    profile: Profile, *, has_lines: bool, has_instructions: bool
) -> tuple[list[str], dict[str, str]]:
    launch, loads = profile.launch, profile.loads
    # A text export has the two totals, but often not the counter that is behind the higher one.
    knows_loads = profile.limit.limiter != "unknown" or (loads.complete and not loads.untraced)
    for_lines = LINE_INFO if has_instructions else f"goal diagnosis, on {LINE_INFO}"
    answers = (
        ("how long each kernel takes", launch.info.duration_ns is not None, "goal survey"),
        (UNIT, knows_loads, "goal triage"),
        ("what limits occupancy", launch.read(m.THEORETICAL_OCCUPANCY), "goal triage"),
        (_TRAFFIC, launch.read(m.DRAM_READ_BYTES), "goal memory"),
        ("whether accesses coalesce or conflict", launch.read(m.IDEAL_SECTORS), "goal diagnosis"),
        ("why warps stall", launch.read(_STALLS), "goal diagnosis"),
        (_ROOFLINE, launch.read(m.peak_per_cycle("ffma")), f"section {m.ROOFLINE}"),
        (LINES, has_lines and has_instructions, for_lines),
        (_TIMELINE, sampled_metrics(launch), "goal timeline"),
        (_BEYOND_NCU, False, "goal trace"),
    )
    can = [question for question, known, _ in answers if known]
    return can, {question: remedy for question, known, remedy in answers if not known}
