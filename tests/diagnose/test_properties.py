"""What must hold for any subset of a real report's metrics."""

import random

import pytest
from msgspec.structs import replace

from ncu_mcp.diagnose.advice import narrative
from ncu_mcp.diagnose.advice.duration_gap import explain_gap
from ncu_mcp.diagnose.advice.ncu_estimates import reject_estimates
from ncu_mcp.diagnose.advice.next_steps import next_steps
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.caveats import find_caveats
from ncu_mcp.diagnose.confidence import LEVELS
from ncu_mcp.diagnose.figures.occupancy import describe_occupancy
from ncu_mcp.diagnose.figures.rates import describe_rates, describe_roofline
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.program.kernels import group_kernels
from tests.support import real
from tests.support.launches import without

REPORTS = [*(f"nvidia:{name}" for name in real.SAMPLES), *real.corpus_files("reports")]
TRIALS = 12


def analyse(report, launch):
    profile = Profile(launch)
    assessment = assess(profile)
    narrative.hypothesis(profile, assessment)
    next_steps(profile, assessment)
    find_caveats(report, profile)
    reject_estimates(profile, assessment)
    describe_roofline(describe_rates(profile))
    describe_occupancy(launch)
    explain_gap(profile, report.settings, 1000.0)
    for finding in assessment.detected.values():
        gain = finding.speedup
        assert (gain.expected, gain.ceiling) == (None, None) or 0 < gain.expected <= gain.ceiling
        assert all(launch.metrics[e.metric].value == e.value for e in finding.evidence)
    return assessment


def top_launch(session, name):
    reader = session.reports.open(real.report(name)).reader
    return reader.report, reader.launch(group_kernels(reader.report.launches)[0].typical.index)


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.lengthy
def test_removing_metrics_never_crashes_or_raises_confidence(session, name):
    report, whole = top_launch(session, name)
    chance = random.Random(name)
    best = LEVELS.index(analyse(report, whole).confidence)
    for _ in range(TRIALS):
        launch, level = whole, best
        for _ in range(3):
            rate = chance.choice((0.02, 0.1, 0.3, 0.7))
            launch = without(launch, {n for n in sorted(launch.metrics) if chance.random() < rate})
            previous, level = level, LEVELS.index(analyse(report, launch).confidence)
            assert level >= previous


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.lengthy
def test_zeros_and_disagreeing_passes_never_crash(session, name):
    report, whole = top_launch(session, name)
    chance = random.Random(name)
    for _ in range(TRIALS):
        metrics = {
            key: replace(metric, value=metric.value * chance.choice((0, 0.01, 1, 1, 1, 1, 100)))
            for key, metric in sorted(whole.metrics.items())
            if isinstance(metric.value, int | float)
        }
        assert analyse(report, replace(whole, metrics=metrics)).confidence in LEVELS


@pytest.mark.parametrize("name", REPORTS[:6])
def test_a_kernels_name_never_picks_the_answer(session, name):
    _, launch = top_launch(session, name)
    renamed = replace(launch.info, kernel="gemm_bank_conflict", signature="at::native::nccl()")
    assert answer(replace(launch, info=renamed)) == answer(launch)


def answer(launch):
    """All but the advice, which is for whoever can edit the kernel."""
    whole = assess(Profile(launch))
    for findings in (whole.findings, whole.wont_pay):
        findings[:] = [finding.model_copy(update={"fix": "", "change": ""}) for finding in findings]
    return whole
