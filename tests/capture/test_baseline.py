"""`baseline` compares launches that do the same job, or says that it can't."""

from pathlib import Path

import pytest

from ncu_mcp import api
from tests.capture.helpers import error_of, values
from tests.support import programs as p
from tests.support.programs import kernel, program

HOT, WARM = kernel("hot", 600), kernel("warm", 300, grid=512)


@pytest.fixture
def again(collect, stand_in):
    def again(report, edited, **call):
        stand_in.play({"program": edited})
        return collect(baseline=report, **call)

    return again


def sizes(name="gemm", grid=1024):
    return program([kernel(name, 47), kernel(name, 47), kernel(name, 372, grid=grid), WARM] * 9)


@pytest.mark.parametrize(
    ("edited", "call"),
    [
        (sizes("gemm_v2"), {"kernel": "gemm_v2"}),
        (sizes("tiled"), {"kernel_regex": "^(gemm|tiled)$"}),
        (sizes(), {"kernel_regex": "gemm"}),
        (sizes(grid=2048), {}),
    ],
)
def test_the_large_size_is_found_whatever_its_name_and_shape(collect, both, again, edited, call):
    both(sizes())
    compared = again(collect(goal="auto").report, edited, **call).comparison
    assert (compared.verdict, compared.after.duration_ns) == ("no_change", 372_000)


def test_a_grid_that_passes_to_another_size(collect, both, again):
    def grids(least):
        return program([kernel("k", 40, grid=least), kernel("k", 600, grid=8 * least), WARM] * 9)

    both(grids(64))
    assert again(collect(goal="auto").report, grids(512)).comparison.verdict == "no_change"


def test_a_new_name_goes_to_the_kernel_that_it_resembles(collect, both, again):
    both(program([HOT, WARM] * 9))
    before = collect(goal="auto").report
    edited = program([HOT, kernel("warm_v2", 150, grid=512)] * 9)
    compared = again(before, edited, kernel="warm_v2").comparison
    assert (compared.before.kernel, compared.speedup) == ("warm", 2)
    assert "both names" in error_of(collect, baseline=before, kernel="tiled")


def test_kernels_of_one_name_are_paired_by_their_order(collect, stand_in, again):
    def generated(grid, us, *more):
        return program([kernel("triton_", us, grid=grid), kernel("triton_", 300, 128), *more] * 4)

    stand_in.play({"program": generated(8192, 900)})
    before = collect(kernel="triton_", per_shape=True, launch_skip=1, goal="diagnosis").report
    assert again(before, generated(4096, 100)).comparison.speedup == 9
    unclear = again(before, generated(4096, 100, kernel("triton_", 50, grid=7)))
    assert (unclear.status, unclear.comparison) == ("incomplete", None)
    assert "`after_launch`" in unclear.warnings[0]


def test_an_autotuners_new_candidates_are_not_guessed_among(collect, both, again):
    both(program([*p.tuning(9), *[p.WINNER] * 9]))
    edited = [its | {"grid": (3 * its["grid"][0], 1, 1)} for its in [*p.tuning(9), *[p.WINNER] * 9]]
    assert again(collect(goal="auto").report, program(edited)).comparison is None


def test_the_next_round_keeps_the_launch(collect, stand_in, session, again):
    def mixed(small):
        return program([*[kernel("k", small)] * 3, kernel("k", 600)] * 4)

    stand_in.play({"program": mixed(40)})
    second = again(collect(kernel="k", launch_skip=1, goal="diagnosis").report, mixed(40))
    assert api.diagnose(session, second.report).duration_ns == 40_000
    assert again(second.report, mixed(20)).comparison.before.duration_ns == 40_000


def test_an_export_is_aimed_like_its_report(collect, both, again):
    both(program([kernel("warm", 700), HOT, HOT] * 9))
    before, edited = collect(goal="auto"), program([kernel("warm", 700), kernel("hot", 300)] * 9)
    assert again(before.files["raw_csv"], edited).comparison.speedup == 2


def test_a_baseline_without_its_filter_says_so(again):
    export = Path(__file__).parents[2] / "examples/reports/transposeCoalesced.csv"
    result = again(str(export), program([kernel("transposeCoalesced", 900)] * 5))
    assert "doesn't record which" in result.warnings[0]


def test_a_skip_of_the_callers_own(collect, both):
    both(program([HOT, WARM] * 9))
    plan = collect(baseline=collect(goal="auto").report, launch_skip=3, dry_run=True)
    assert values(plan.argv, "--kernel-name") + values(plan.argv, "--launch-skip") == ["hot", "3"]


def test_kill_carries_over_only_to_the_same_command(collect, stand_in):
    stand_in.play({"program": program([HOT] * 9)})
    before = collect(kernel="hot", kill=True).report
    plans = [collect([name], baseline=before, dry_run=True) for name in ("./app", "./other")]
    assert [values(plan.argv, "--kill") for plan in plans] == [["yes"], []]


def test_whole_graphs_and_a_traces_window_carry_over(collect, both):
    both(program([HOT, WARM] * 9))
    for call, option in (
        ({"whole_graphs": True, "launch_count": 1}, "--graph-profiling"),
        ({"goal": "trace", "profiler_api": True}, "--capture-range=cudaProfilerApi"),
    ):
        assert option in collect(baseline=collect(**call).report, dry_run=True).argv
