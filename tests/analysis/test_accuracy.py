"""The accuracy benchmark's targets."""

import statistics

import pytest

from ncu_mcp import api
from tests.benchmarks.accuracy import faults, score_pair
from tests.support import real


@pytest.mark.parametrize("case", real.cases("diagnoses"), ids=lambda case: case and case["report"])
def test_diagnosis(session, case):
    diagnosis = api.diagnose(session, real.report(case["report"]), launch=case["launch"])
    assert faults(case, diagnosis.model_dump()) == []


def test_verdicts_gains_and_ceilings(session):
    real.corpus()
    scores = [score_pair(session, case) for case in real.cases("pairs")]
    assert [score.verdict for score in scores] == [score.case["verdict"] for score in scores]
    assert statistics.median(score.error for score in scores) <= 0.12
    headroom = [score.ceiling / score.case["speedup"] for score in scores]
    assert min(headroom) >= 1
    assert statistics.median(headroom) <= 2
