"""Two traces are compared by the time of a step."""

import itertools

import pytest

from ncu_mcp import api
from ncu_mcp.render.markdown.comparison import render_compare_reports
from tests.support import real
from tests.support.traces import Run


@pytest.fixture
def compare(session, tmp_path):
    paths = (tmp_path / f"{number}.sqlite" for number in itertools.count())
    return lambda *runs, **more: api.compare_reports(
        session, *(run.write(next(paths)) for run in runs), **more
    )


def test_fusion_over_another_number_of_steps(compare):
    before = Run().loop(20, ("conv", 600), ("norm", 250), ("relu", 150))
    result = compare(before, Run().loop(75, ("conv", 600), ("fused", 200)))
    assert (result.verdict, round(result.speedup, 2)) == ("faster", 1.25)
    parts = [(part.kernel, part.status) for part in result.configurations]
    assert parts == [("norm", "gone"), ("fused", "new"), ("relu", "gone")]
    assert "1.006 ms to 804 us for each step" in render_compare_reports(result)


def test_a_faster_kernel_that_the_host_hides_is_no_change(compare):
    result = compare(Run().loop(20, ("k", 400), wait=1600), Run().loop(20, ("k", 100), wait=1900))
    assert result.verdict == "no_change" and "still bound by the host" in result.summary


def test_removing_a_stall_in_every_few_steps_is_a_gain(compare):
    before = Run()
    for _ in range(40):
        before.loop(4, ("k", 998)).wait(4000)
    assert compare(before, Run().loop(160, ("k", 998))).speedup == pytest.approx(2, rel=0.05)


def test_a_phase_that_is_no_longer_the_longest_is_still_the_one_compared(compare):
    before, after = (Run().loop(20, ("train", us)).loop(50, ("score", 200)) for us in (998, 98))
    assert compare(before, after).speedup == pytest.approx(10)


def test_ten_steps_in_one_graph_are_ten_steps(compare):
    after = Run()
    for _, node in itertools.product(range(20), range(10)):
        after.kernel("a", 3, gap=1, node=2 * node + 1).kernel("b", 3, gap=1, node=2 * node + 2)
    result = compare(Run().loop(200, ("a", 3), ("b", 3), gap=5), after)
    assert result.speedup == pytest.approx(2)


def test_a_slower_step_fails_the_gate(compare):
    result = compare(Run().loop(9, ("k", 500)), Run().loop(9, ("k", 600)), fail_over_pct=5)
    assert (result.verdict, result.regression) == ("slower", True)


def test_operator_ranges_are_no_slowdown(session):
    names = ("resnet_train.sqlite", "resnet_train-operators.sqlite")
    result = api.compare_reports(session, *map(real.measured, names))
    assert result.verdict == "not_comparable" and "operator ranges" in result.summary
