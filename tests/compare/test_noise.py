"""Seeded simulations of how often a comparison is wrong. `-s` prints the rates."""

import random

import pytest

from ncu_mcp.compare.pairing import pair_runs
from ncu_mcp.compare.run_change import compare_runs
from ncu_mcp.report.model import LaunchInfo, Report

TRIALS, NOISE = 2000, 0.03


def simulate(before_count, after_count, *, inputs=1, kernels=1, slowdown=1.0, **spread):
    """Two captures of a loop whose largest input takes `inputs` times as long as its smallest."""
    chance = random.Random(0)

    def disturbance(noise=NOISE, hiccups=0):
        is_held_up = hiccups and chance.random() < hiccups
        return chance.gauss(1, noise) * (chance.uniform(1.3, 3) if is_held_up else 1)

    def capture(sizes, factor):
        launches = (
            LaunchInfo(
                index=index,
                kernel=f"k{index % kernels}",
                signature=f"k{index % kernels}",
                duration_ns=1e6 * size * factor * disturbance(**spread),
            )
            for index, size in enumerate(sizes)
        )
        return Report(format="raw-csv", launches=tuple(launches))

    for _ in range(TRIALS):
        sizes = [inputs ** chance.random() for _ in range(max(before_count, after_count) * kernels)]
        before = capture(sizes[: before_count * kernels], 1)
        after = capture(sizes[: after_count * kernels], slowdown)
        yield compare_runs(pair_runs(before.launches, after.launches), (), before, after, {})


def rate(label, outcomes):
    share = sum(outcomes) / TRIALS
    print(f"\n{label}: {share:.1%}")
    return share


@pytest.mark.parametrize(
    ("before", "after", "inputs", "kernels", "least_found"),
    [
        (3, 3, 1, 1, 0.45),
        (5, 5, 1, 1, 0.93),
        (10, 10, 1, 1, 0.99),
        (5, 12, 1, 1, 0.99),
        (5, 5, 10, 1, 0.85),
        (10, 10, 10, 1, 0.99),
        (5, 12, 10, 1, 0.85),
        (5, 5, 1, 8, 0.99),
    ],
)
@pytest.mark.lengthy
def test_false_verdicts_are_rare_and_a_tenth_is_found(before, after, inputs, kernels, least_found):
    def runs(slowdown):
        return list(simulate(before, after, inputs=inputs, kernels=kernels, slowdown=slowdown))

    same = runs(1)
    assert rate("false verdicts", (run.verdict != "no_change" for run in same)) <= 0.065
    assert rate("false gate failures", (run.fails_gate(5) for run in same)) <= 0.02
    assert rate("slowdowns found", (run.verdict == "slower" for run in runs(1.1))) >= least_found
    assert rate("gains found", (run.verdict == "faster" for run in runs(1 / 1.1))) >= least_found


@pytest.mark.parametrize(("before", "after"), [(1, 1), (3, 3), (5, 5), (5, 12)])
@pytest.mark.lengthy
def test_the_noise_of_a_real_gpu_is_seldom_a_verdict(before, after):
    def runs(slowdown):
        return simulate(before, after, slowdown=slowdown, noise=0.01)

    assert rate("false verdicts", (run.verdict != "no_change" for run in runs(1))) <= 0.025
    assert rate("slowdowns found", (run.verdict == "slower" for run in runs(1.1))) >= 0.99


@pytest.mark.parametrize(
    ("before", "after", "kernels"), [(3, 3, 1), (5, 5, 1), (10, 10, 1), (5, 12, 1), (5, 5, 8)]
)
@pytest.mark.lengthy
def test_occasional_slow_launches_neither_make_a_change_nor_hide_one(before, after, kernels):
    def runs(slowdown):
        return simulate(before, after, kernels=kernels, slowdown=slowdown, noise=0.01, hiccups=0.05)

    def denies_it(run):
        return run.verdict == "faster" or not (run.verdict == "slower" or run.total.is_too_noisy())

    assert rate("false verdicts", (run.verdict in ("faster", "slower") for run in runs(1))) <= 0.05
    assert rate("slowdowns denied", map(denies_it, runs(1.1))) <= 0.03
