"""Which questions a report's metrics can answer, and what would answer the rest."""

from dataclasses import replace

from ncu_mcp import metrics as m
from ncu_mcp.analysis.pm_sampling import sampled_metrics
from ncu_mcp.model import Launch

_STALLS = replace(m.PC_SAMPLES, names=(*m.CYCLES_PER_ISSUE.names, *m.PC_SAMPLES.names))
_QUESTIONS = (
    ("which unit limits", m.COMPUTE_TOTAL, "goal triage"),
    ("what limits occupancy", m.THEORETICAL_OCCUPANCY, "goal triage"),
    ("how much data moves", m.DRAM_READ_BYTES, "goal memory"),
    ("whether accesses coalesce or conflict", m.IDEAL_SECTORS, "goal diagnosis"),
    ("why warps stall", _STALLS, "goal diagnosis"),
    ("where it is on the roofline", m.peak_per_cycle("ffma"), f"section {m.ROOFLINE}"),
)
_TIMES = "how long each kernel takes"
_LINES = "which source line is to blame"
_TIMELINE = "how load varies during the kernel"
_BEYOND_NCU = {
    "CPU time, copies, start-up and stream overlap": "`nsys profile --stats=true PROGRAM`"
}


def coverage(
    launch: Launch, *, has_lines: bool, has_instructions: bool
) -> tuple[list[str], dict[str, str]]:
    answers = [(_TIMES, launch.info.duration_ns is not None, "goal survey")]
    answers += [
        (question, bool(launch.read(concept)), remedy) for question, concept, remedy in _QUESTIONS
    ]
    for_lines = (
        "a build with `-lineinfo`" if has_instructions else "goal diagnosis, on a `-lineinfo` build"
    )
    answers += [
        (_LINES, has_lines and has_instructions, for_lines),
        (_TIMELINE, bool(sampled_metrics(launch)), "goal timeline"),
    ]
    can = [question for question, known, _ in answers if known]
    return can, {question: remedy for question, known, remedy in answers if not known} | _BEYOND_NCU
