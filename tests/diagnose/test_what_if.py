"""The model, against times worked out by hand. The launch takes 1 ms, of which 3 us are fixed."""

from itertools import pairwise

import pytest

from ncu_mcp.diagnose.advice import narrative
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from tests.diagnose.faults import FAULTS, FOR_LOADS, TILES, waits
from tests.support import textbook
from tests.support.launches import profile, without

BODY = 0.997


def gain(subject, **change):
    return subject.what_if.predict(Change(**change)).gain


@pytest.mark.parametrize("name", FAULTS)
def test_no_change_gains_nothing(name):
    assert gain(FAULTS[name].counted()) == pytest.approx(1)
    assert gain(FAULTS[name].triaged()) == pytest.approx(1)


def test_halving_the_work_of_a_saturated_unit_halves_the_time():
    subject = textbook.counted("scale_vectors", dram=95, l2=1, l1=1, lsu=1, fma=1, issue=1)
    assert gain(subject, paths={Path.DRAM: 0.5}) == pytest.approx(1 / (0.003 + BODY / 2), rel=0.01)


def test_the_next_unit_takes_over_and_reaches_92_percent():
    subject = textbook.counted("scale_vectors", l2=91.8, dram=46, issue=1)
    prediction = subject.what_if.predict(Change(paths={Path.L2: 0.1}))
    assert (prediction.gain, prediction.busiest) == (pytest.approx(2, rel=0.01), Path.DRAM)


def test_waits_and_the_busiest_unit_add_as_cubes():
    subject = textbook.counted("scale_vectors", dram=46 * BODY, issue=1, **FOR_LOADS)
    waiting = (1 - 0.5**3) ** (1 / 3)
    body = (0.5**3 + (waiting / 2) ** 3) ** (1 / 3)
    assert gain(subject, warps=2) == pytest.approx(1 / (0.003 + BODY * body))


def test_a_launchs_fixed_cost_stays():
    quiet = dict.fromkeys(("dram", "l2", "l1", "lsu", "fma", "issue"), 0.01)
    subject = profile({m.DURATION: 12_000}, **quiet)
    assert gain(subject, warps=1000) == pytest.approx(12 / 3, rel=0.01)
    assert subject.what_if.predict(Change(warps=1000)).is_mostly_fixed


def test_two_changes_to_one_instruction_multiply():
    load = textbook.counted("scale_words").account.of_kind("load")[0]
    both = Change(runs={load: 0.5}, warps=2).then(Change(traffic={load: 0.25}, warps=1.5))
    assert (both.runs[load], both.traffic_left(load), both.waits_left(load)) == (0.5, 0.125, 0.5)
    assert both.warps == 2


@pytest.mark.parametrize(("kernel", "unit"), [("scale_words", "dram"), ("product_in_tiles", "fma")])
@pytest.mark.parametrize("percent", [25, 50, 80])
def test_no_ceiling_implies_more_than_the_chips_peak(kernel, unit, percent):
    values = {m.DRAM_READ_BYTES: 16e6, m.DRAM_WRITE_BYTES: 16e6}
    subject = textbook.counted(kernel, trips=8, values=values, **{"dram": 1, unit: percent})
    needed = percent / 100 * (0.85 if unit == "fma" else 1)  # addressing has a part of that pipe
    for change in (Change(warps=64), Change(spread=64, per_unit_of_work=True)):
        assert subject.what_if.ceiling(change) <= 1 / needed


@pytest.mark.parametrize("name", FAULTS)
def test_a_plan_starts_with_the_first_finding_and_each_step_adds_to_the_gain(name):
    assessment = assess(FAULTS[name].counted())
    steps = [step.id for step in assessment.plan]
    assert steps[0] == assessment.findings[0].id
    assert len(set(steps)) == len(steps) <= 3
    assert set(steps) <= {finding.id for finding in assessment.findings}
    gains = [step.expected for step in assessment.plan]
    assert all(later >= 1.04 * earlier for earlier, later in pairwise(gains))


def two_limits():
    """Divisions fill the schedulers, while conflicts fill L1."""
    counts = {"wavefronts": {"LDS": 8, "STS": 8}, "trips": 8} | waits("LDS", "mio_throttle", 20)
    return textbook.counted("sum_by_remainder", issue=91, l1=91, xu=60, **TILES, **counts)


def test_where_two_units_limit_the_plan_gains_what_neither_step_does_alone():
    subject = two_limits()
    assessment = assess(subject)
    alone = max(finding.speedup.expected for finding in assessment.findings)
    assert assessment.plan[-1].expected > 1.3 * alone
    hypothesis = narrative.hypothesis(subject, assessment)
    assert ", and by " in hypothesis
    assert "at this roof" not in hypothesis


def test_a_full_unit_with_no_finding_is_a_roof_only_if_its_work_is_necessary():
    def hypothesis(kernel, **loads):
        subject = textbook.counted(kernel, **loads)
        return narrative.hypothesis(subject, assess(subject))

    assert "at this roof" in hypothesis("scale_vectors", dram=92, issue=1)
    assert "at this roof" in hypothesis("hash_rounds", issue=95, trips=100)
    filled = hypothesis("scale_vectors", l2=95, issue=1)
    assert "although there may be one" in filled
    assert "at this roof" not in filled


def test_on_an_integrated_gpu_excess_sectors_are_not_necessary_work():
    def ceiling(wavefronts):
        values = {m.device("integrated"): 1}
        whole = textbook.counted(
            "scale_words", l2=60, issue=1, wavefronts={"G.E": wavefronts}, values=values
        )
        kept = without(whole.launch, [name for name in whole.launch.metrics if "dram" in name])
        return Profile(kept, whole.code).what_if.ceiling(Change())

    assert ceiling(1) == pytest.approx(1 / 0.602, rel=0.01)
    assert ceiling(4) == pytest.approx(1 / 0.152, rel=0.01)
