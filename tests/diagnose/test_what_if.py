"""What changes gain on a launch of 1 ms."""

from itertools import pairwise

import pytest

from ncu_mcp.diagnose.advice import narrative
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from tests.diagnose.faults import FAULTS, TILES, waits
from tests.support import textbook
from tests.support.launches import without


def gain(subject, **change):
    return subject.what_if.predict(Change(**change)).gain


@pytest.mark.parametrize("name", FAULTS)
def test_no_change_gains_nothing(name):
    assert gain(FAULTS[name].counted()) == pytest.approx(1)
    assert gain(FAULTS[name].triaged()) == pytest.approx(1)


def test_halving_the_work_of_a_saturated_unit_nearly_halves_the_time():
    subject = textbook.counted("scale_vectors", dram=92, l2=1, l1=1, lsu=1, fma=1, issue=1)
    assert 1.9 < gain(subject, paths={Path.DRAM: 0.5}) < 2


def test_the_next_unit_takes_over():
    subject = textbook.counted("scale_vectors", l2=97, dram=46, l1=1, lsu=1, fma=1, issue=1)
    prediction = subject.what_if.predict(Change(paths={Path.L2: 0.1}))
    assert (prediction.gain, prediction.busiest) == (pytest.approx(1.9, rel=0.05), Path.DRAM)


def test_more_warps_gain_only_until_a_unit_is_full():
    subject = textbook.counted("scale_vectors", dram=30, l2=1, l1=1, lsu=1, fma=1, issue=1)
    gains = [gain(subject, warps=warps) for warps in (0.5, 1, 2, 4, 1000)]
    assert gains == sorted(gains) and gains[0] < 1
    assert gains[-1] == pytest.approx(PARAMETERS.dram_roof / 0.3, rel=0.05)


def test_two_changes_to_one_instruction_multiply():
    load = textbook.counted("scale_words").account.of_kind("load")[0]
    both = Change(runs={load: 0.5}, warps=2).then(Change(traffic={load: 0.25}, warps=1.5))
    assert (both.runs[load], both.traffic_left(load), both.waits_left(load)) == (0.5, 0.125, 0.5)
    assert both.warps == 2


@pytest.mark.parametrize(("kernel", "unit"), [("scale_words", "dram"), ("hash_rounds", "issue")])
@pytest.mark.parametrize("percent", [25, 50, 80])
def test_no_ceiling_implies_more_than_the_chips_peak(kernel, unit, percent):
    values = {m.DRAM_READ_BYTES: 16e6, m.DRAM_WRITE_BYTES: 16e6}
    subject = textbook.counted(kernel, trips=8, values=values, **{"dram": 1, unit: percent})
    needed = percent / 100 * (0.6 if unit == "issue" else 1)  # the loop's control has a part of it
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
        values = {m.DRAM_READ_BYTES: 65e6, m.DRAM_WRITE_BYTES: 65e6}  # what its threads ask for
        subject = textbook.counted(kernel, values=values, **loads)
        return narrative.hypothesis(subject, assess(subject))

    assert "at this roof" in hypothesis("scale_vectors", dram=92, issue=1)
    assert "at this roof" in hypothesis("hash_rounds", issue=95, trips=100)
    filled = hypothesis("scale_vectors", l2=95, issue=1)
    assert "restructure it" in filled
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
