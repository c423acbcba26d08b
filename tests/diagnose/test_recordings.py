"""Our own examples, as an H100 ran them. These need no corpus."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from ncu_mcp import api
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.diagnose.gains import modelled_ns
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.render.markdown.diagnosis import render_diagnose
from ncu_mcp.report.counters import STALL_PREFIX

ROOT = Path(__file__).parents[2]
FOLDERS = (ROOT / "tests/fixtures/recordings", ROOT / "examples/reports")
REAL_GAINS = {
    "fp64-arithmetic": 6.73,
    "narrow-loads": 3.9,
    "remote-memory": 30.7,
    "uncoalesced-global": 7.31,
}
each_example = pytest.mark.parametrize("id", REAL_GAINS)


def path(id):
    name = f"{id.replace('-', '_')}.ncu-rep"
    return str(next(folder / name for folder in FOLDERS if (folder / name).exists()))


def slowed(profile, factor):
    """The same counts over a longer time, with other samples."""

    def value(name, old):
        if name.startswith(("gpu__time_duration", "smsp__pcsamp")):
            return old * factor
        if ".pct_of_peak" in name or name.endswith(".per_cycle_active"):
            return old / factor
        is_cycles = "__cycles_elapsed" in name or "__cycles_active" in name
        return old * factor if is_cycles and not name.endswith("per_second") else old

    def resampled(instruction):
        kept = {n: x for n, x in instruction.counters.items() if not n.startswith(STALL_PREFIX)}
        return replace(instruction, counters=kept | {STALL_PREFIX + "barrier": 50})

    metrics = {
        name: replace(one, value=value(name, one.value))
        if isinstance(one.value, int | float)
        else one
        for name, one in profile.launch.metrics.items()
    }
    code = replace(profile.code, instructions=tuple(map(resampled, profile.code.instructions)))
    return Profile(replace(profile.launch, metrics=metrics), code)


@each_example
def test_the_fault_comes_first_and_its_fix_stays_under_the_ceiling(session, id):
    first = api.diagnose(session, path(id)).findings[0]
    assert first.id == id
    assert 3 < first.speedup.expected <= first.speedup.ceiling >= REAL_GAINS[id]


@each_example
def test_the_modelled_time_is_near_the_measured_one(session, id):
    diagnosis = api.diagnose(session, path(id))
    assert diagnosis.modelled_ns == pytest.approx(diagnosis.duration_ns, rel=0.2)


@each_example
@pytest.mark.parametrize("factor", [1.5, 7])
def test_the_modelled_time_sees_no_duration_load_or_sample(session, id, factor):
    profile = load_profile(session, session.reports.open(path(id)), 0)
    slower = slowed(profile, factor)
    assert slower.duration_ns == factor * profile.duration_ns
    assert modelled_ns(slower) == pytest.approx(modelled_ns(profile), rel=1e-6)


def test_a_reply_says_how_far_the_floor_is_and_what_is_moved_in_vain(session):
    diagnosis = api.diagnose(session, path("uncoalesced-global"))
    floors, reply = {one.kind: one.ns for one in diagnosis.floors}, render_diagnose(diagnosis)
    assert floors["arithmetic"] < floors["memory"] < diagnosis.duration_ns / 7.31
    assert f"It takes {diagnosis.duration_ns / floors['memory']:.1f}x its floor" in reply
    assert diagnosis.bytes_moved.l2 > 4 * diagnosis.bytes_moved.needed
    assert "L2 serves" in reply


def test_blocks_that_end_at_once_are_found(session):
    diagnosis = api.diagnose(session, path("narrow-loads"))
    assert "tiny-blocks" in [finding.id for finding in diagnosis.findings]
