"""Seeded simulations of how often a comparison is wrong. `-s` prints the rates."""

import random

import pytest

from ncu_mcp.compare.pairing import pair_runs
from ncu_mcp.compare.run_change import compare_runs
from ncu_mcp.report.model import LaunchInfo, Report

TRIALS, NOISE = 2000, 0.03


def simulate(before_count, after_count, *, inputs=1, kernels=1, slowdown=1.0):
    """Two captures of a loop whose largest input takes `inputs` times as long as its smallest."""
    chance = random.Random(0)

    def capture(sizes, factor):
        launches = (
            LaunchInfo(
                index=index,
                kernel=f"k{index % kernels}",
                signature=f"k{index % kernels}",
                duration_ns=1e6 * size * factor * chance.gauss(1, NOISE),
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
def test_false_verdicts_are_rare_and_a_tenth_is_found(before, after, inputs, kernels, least_found):
    def runs(slowdown):
        return list(simulate(before, after, inputs=inputs, kernels=kernels, slowdown=slowdown))

    same = runs(1)
    assert rate("false verdicts", (run.verdict != "no_change" for run in same)) <= 0.065
    assert rate("false gate failures", (run.fails_gate(5) for run in same)) <= 0.02
    assert rate("slowdowns found", (run.verdict == "slower" for run in runs(1.1))) >= least_found
    assert rate("gains found", (run.verdict == "faster" for run in runs(1 / 1.1))) >= least_found
