"""The accuracy benchmark's targets."""

import statistics

import pytest

from ncu_mcp import api
from tests.benchmarks.accuracy import faults, score_pair
from tests.support import real


@pytest.mark.parametrize("case", real.cases("diagnoses"), ids=lambda case: case and case["report"])
def test_diagnosis(session, case, request):
    if "localarray-1" in case["report"]:
        reason = "the model misses that pointers kept in a local array lose their address space"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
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


def diagnose_input(session, name):
    return api.diagnose(session, real.report(f"inputs/{name}"))


def test_blocks_of_one_thread_are_found_in_a_paste(session):
    assert diagnose_input(session, "one-thread-blocks.txt").findings[0].id == "divergence"


@pytest.mark.parametrize(
    ("name", "limiter"),
    [
        ("edited-gemm-128-blocks-132-sms.csv", "latency"),
        ("edited-rtx5090-tensor-45-percent.csv", "latency"),
        ("edited-gb110-xu-pipe.csv", "math"),
    ],
)
def test_limiters_that_hardware_details_could_hide(session, name, limiter):
    assert diagnose_input(session, name).limiter == limiter
