"""The model's figures for many launches of our own kernels, against figures.txt.

They are not known to be right: the accuracy benchmark judges that. They make any change to the
model show as a diff. `--update-golden` rewrites the file.
"""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from tests.diagnose.faults import FAULTS
from tests.support import listings, textbook

FIGURES = Path(__file__).parent / "figures.txt"
VARIATIONS = 14
UNITS = ("dram", "l2", "l1", "lsu", "fma", "xu", "fp64", "issue", "atomic", "tensor")
REASONS = ("long_scoreboard", "barrier", "no_instruction", "wait")


def without_code(subject, *, keeps_opcodes):
    opcodes = Counter()
    for entry in subject.account.entries if keeps_opcodes else ():
        opcodes[entry.operation.opcode] += entry.runs
    return Profile(replace(subject.launch, opcodes=opcodes))


def varied(fault, chance):
    """The same kernel on another chip, in another shape, or with other loads."""

    def about(value):
        return value * chance.choice((1, 1, 2 ** chance.uniform(-2, 1)))

    launch = dict(fault.launch)
    for unit in UNITS:
        if unit in launch or chance.random() < 0.1:
            launch[unit] = min(about(launch.get(unit, 40)), 97)
    if chance.random() < 0.3:
        launch["grid"] = (round(2 ** chance.uniform(4, 13)), 1, 1)
    if chance.random() < 0.2:
        launch["block"] = (chance.choice((24, 48, 64, 448, 576, 640, 1024)), 1, 1)
    duration = chance.choice((1e6, 1e6, 2 ** chance.uniform(12, 15)))
    minor, ratio = chance.choice(((6, 64), (6, 64), (0, 2), (0, None)))
    launch["values"] = {
        m.device("compute_capability_minor"): minor,
        m.device("single_to_double_precision_perf_ratio"): ratio,
        m.DURATION: duration,
        m.ELAPSED_CYCLES: duration,
        m.BUSIEST_SM_CYCLES: chance.choice((duration, None)),
        m.WAVES: 2 ** chance.uniform(-2, 5),
        m.REGISTERS: chance.choice((32, 32, 48, 56, 96, 168)),
        m.L1_HIT_RATE: chance.uniform(0, 100),
        **{key: value and about(value) for key, value in launch.get("values", {}).items()},
        m.ACTIVE_CYCLES: duration * chance.choice((0.99, chance.uniform(0.4, 1))),
    }
    counts = dict(fault.counts)
    counts["wavefronts"] = {
        part: 2 ** chance.uniform(0, 3) for part in counts.get("wavefronts", ["LDG"])
    }
    counts["lanes"] = counts.get("lanes") or {"": chance.choice((32, 32, chance.uniform(16, 32)))}
    stalls = {m.stall(reason): about(20.0) for reason in REASONS}
    return replace(fault, launch=launch, counts=counts), stalls


def graded(fault, stalls, architecture, grade):
    if grade == "triaged":
        return fault.triaged(architecture)
    if grade == "timed":
        return textbook.timed(fault.kernel, 1e5, architecture=architecture, **fault.launch)
    values = fault.launch.get("values", {}) | (stalls if grade != "counted" else {})
    subject = replace(fault, launch=fault.launch | {"values": values}).counted(architecture)
    return subject if grade == "counted" else without_code(subject, keeps_opcodes=grade == "totals")


def figures(subject):
    assessment = assess(subject)
    parts = [f"{subject.limit.limiter} ({assessment.confidence}), {len(assessment.ruled_out)} out"]
    for finding in assessment.detected.values():
        gain = finding.speedup
        stated = f" {gain.expected:.3g}/{gain.ceiling:.3g}" if gain.expected else ""
        parts.append(f"{finding.id[:8]}{stated} {finding.confidence[0]}")
    if len(assessment.plan) > 1 and assessment.plan[-1].expected:
        parts.append(f"plan {assessment.plan[-1].expected:.3g}")
    return "; ".join(parts)


def table():
    grades = ("counted", "triaged", "totals", "counters", "counted", "triaged", "timed")
    for name, fault in FAULTS.items():
        chance = random.Random(name)
        yield f"{name}: {figures(fault.counted())}"
        for n in range(VARIATIONS):
            grade, architecture = grades[n % len(grades)], listings.ARCHITECTURES[n % 2]
            yield f"  {grade}: {figures(graded(*varied(fault, chance), architecture, grade))}"


def test_figures(request):
    if request.config.getoption("--update-golden"):
        FIGURES.write_text("\n".join(table()) + "\n")
    for line, golden in zip(table(), FIGURES.read_text().splitlines(), strict=True):
        assert line == golden, "see --update-golden"
