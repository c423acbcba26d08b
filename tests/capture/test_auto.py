"""`auto` without a trace, and the aim after a survey, on a stand-in that honours every filter."""

import pytest

from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.api.overview import import_report
from ncu_mcp.render.markdown.capture import render_collect_profile
from tests.capture.helpers import corrected_call, error_of, values
from tests.support import programs as p
from tests.support import real
from tests.support.programs import kernel, program


@pytest.fixture
def play(stand_in):
    return lambda *programs: stand_in.play(*({"program": its} for its in programs))


def test_it_surveys_and_then_diagnoses_the_top_kernel(collect, session, stand_in, play, diagnosed):
    play(program([p.RANDOM, kernel("hot", 700), *[kernel("cold", 90), kernel("hot", 500)] * 3]))
    result = collect(goal="auto")
    assert [step.goal for step in result.steps] == ["survey", "diagnosis"]
    assert (result.status, result.next_capture) == ("done", None)
    (warning,) = result.warnings
    assert "used a survey" in warning and "no idle time" in warning
    assert (result.argv, result.program_runs) == (stand_in.calls[1], 2)
    assert diagnosed(result) == ("hot", 1024, 500)
    assert diagnose(session, result.report_id).findings[0].id == "shared-bank-conflicts"
    assert "`launch=0`" in render_collect_profile(result)
    assert "(reuse-first)" in error_of(collect, goal="auto")
    assert len(stand_in.calls) == 2


def test_an_earlier_survey_is_used_and_labelled(collect, stand_in, play):
    play(program([kernel("k", 50)] * 2))
    collect(goal="survey")
    result = collect(goal="auto", max_runs=2)
    assert [step.reused for step in result.steps] == [True, False]
    assert "earlier capture" in render_collect_profile(result)


@pytest.mark.parametrize(
    ("call", "launches", "us"),
    [
        ({"kernel": "k"}, 3, 50),
        ({"kernel": "k"}, 1, 90),
        ({"kernel": "k", "launch_skip": 2, "launch_count": 500}, 3, 40),
        ({"kernel_id": "::k:3"}, 3, 40),
    ],
)
def test_a_named_kernel_takes_one_run(collect, stand_in, play, diagnosed, call, launches, us):
    play(program([kernel("other", 900), *(kernel("k", n) for n in (90, 50, 40)[:launches])]))
    result = collect(goal="auto", max_runs=1, **call)
    assert (len(stand_in.calls), result.program_runs, result.status) == (1, 1, "done")
    assert diagnosed(result) == ("k", 1024, us)


@pytest.mark.parametrize("repeats", [2, 30])
def test_after_autotuning_it_reaches_the_winner_whatever_the_counts(
    collect, play, diagnosed, repeats
):
    play(p.autotuned_matmul(), p.autotuned_matmul(repeats))
    result = collect(goal="auto")
    assert diagnosed(result) == ("matmul", 64, 60)
    assert "aim missed" not in str(result.warnings)


def test_an_autotuner_that_the_survey_misled_is_corrected(collect, play, diagnosed):
    play(program([*p.tuning(3), *[kernel("matmul", 400, 1024, 64)] * 9]))
    result = collect(goal="auto")
    assert diagnosed(result) == ("matmul", 64, 60) and "disturbs" in str(result.warnings)


SLOW_TILE = kernel("matmul", 400, 1024, 64)


def timed(*candidates):
    return [launch for its in candidates for launch in [its, *[p.FILL, its] * 6]]


@pytest.mark.parametrize("loser", [SLOW_TILE, kernel("matmul", 400, 1024, 256)])
def test_two_candidates_are_noticed_by_their_timing_loops(collect, play, diagnosed, loser):
    tuned = program([*timed(loser, p.WINNER), *[p.WINNER] * 3])
    play(tuned, program([*timed(loser) * 9, *tuned["launches"]]))
    result = collect(goal="auto")
    assert (diagnosed(result), len(result.warnings)) == (("matmul", 64, 60), 1)


@pytest.mark.parametrize(
    ("launches", "grid"),
    [
        ([*timed(p.WINNER, SLOW_TILE), *[SLOW_TILE] * 3], 64),  # a misled autotuner
        ([SLOW_TILE] * 7 + [p.WINNER] * 10, 1024),  # two phases of a program
        (timed(kernel("matmul", 400, 1024, 256), p.WINNER), 1024),  # a benchmark of two sizes
        ([p.FILL, SLOW_TILE, p.FILL, p.WINNER] * 9, 1024),
    ],
)
def test_a_faster_shape_is_chosen_only_after_autotuning(collect, play, launches, grid):
    play(program(launches))
    survey = collect(goal="survey")
    assert survey.program_kernels[0].configurations[0].grid[0] == grid
    assert ("the faster grid (64, 1, 1)" in str(survey.warnings)) == (grid == 64)


def test_a_filter_hides_no_timing_loop_from_a_trace(collect, both, diagnosed):
    both(program([*timed(p.WINNER, kernel("matmul", 400, 1024, 256)), *[p.WINNER] * 3]))
    assert diagnosed(collect(goal="auto", kernel_regex="mat")) == ("matmul", 64, 60)


def test_an_endless_autotuned_program_is_ended_once_no_new_shape_comes(collect, play, diagnosed):
    play(program(p.tuning(2), loop=[p.WINNER]))
    result = collect(goal="auto", kill=True, launch_count=30)
    assert (result.status, diagnosed(result)) == ("done", ("matmul", 64, 60))
    assert "stopped while" not in str(result.warnings)


def test_generic_names_are_different_kernels(collect, play, diagnosed):
    play(p.compiled_function())
    result = collect(goal="auto")
    assert diagnosed(result) == ("triton_", 64, 900)
    assert "TORCHINDUCTOR" in str(result.warnings) and "autotuner" not in str(result.warnings)


def test_template_instances_are_told_apart(collect, play, diagnosed):
    add, multiply = p.elementwise("AddFunctor", 20), p.elementwise("MulFunctor", 300)
    play(program([add, multiply] * 3), program([add] * 9 + [multiply] * 3))
    assert diagnosed(collect(goal="auto"))[2] == 300
    play(program([add, multiply] * 3))
    named = render_collect_profile(collect(goal="auto", kernel=add["kernel"]))
    assert all(text in named for text in ("AddFunctor", "MulFunctor", "several shapes or template"))


def test_a_survey_that_skips_still_aims_by_name(collect, play, diagnosed):
    step = [kernel("cold", 10), kernel("hot", 500)]
    play(program([p.FILL] * 9 + step * 4), program([p.FILL] * 10 + step * 4))
    assert diagnosed(collect(goal="auto", launch_skip=10))[0] == "hot"


def test_it_says_when_it_captured_another_launch(collect, play):
    play(program([kernel("k", 500, grid=64)] * 2), program([kernel("k", 9, grid=2)] * 2))
    result = collect(goal="auto")
    warning = result.warnings[0]
    assert result.status == "incomplete" and "The aim missed" in warning
    assert "grid (64, 1, 1)" in warning and "grid (2, 1, 1)" in warning


@pytest.mark.parametrize("start_up", [[p.RANDOM, p.FILL] * 15, p.tuning(4)])
def test_a_survey_that_never_left_start_up_says_how_to_go_on(
    collect, stand_in, play, diagnosed, start_up
):
    play(program([*start_up, *[p.WINNER] * 9]))
    stuck = collect(goal="auto", launch_count=28)
    assert (stuck.status, stuck.hypothesis, len(stand_in.calls)) == ("incomplete", None, 1)
    assert "never left start-up" in stuck.warnings[0]
    assert diagnosed(collect(**stuck.next_capture.arguments)) == ("matmul", 64, 60)


def test_a_survey_gives_an_aimed_next_capture(collect, session, play, diagnosed):
    small, large = kernel("k", 10, grid=4), kernel("k", 500)
    play(program([p.RANDOM, *[small, small, large] * 3]))
    survey = collect(goal="survey", name="first")
    assert "collect_profile" in render_collect_profile(survey)
    assert survey.next_capture.arguments["goal"] == "diagnosis"
    for capture in (survey.next_capture, import_report(session, survey.report).next_capture):
        assert diagnosed(collect(rerun=True, **capture.arguments)) == ("k", 1024, 500)


def test_the_next_capture_after_a_kernel_id_has_no_skip(collect, session, play, diagnosed):
    play(program([kernel("a", 5), kernel("k", 90), kernel("a", 5), kernel("k", 50)]))
    triage = collect(kernel_id=":::2", launch_count=2)
    again = collect(**diagnose(session, triage.report).next_capture.arguments)
    assert (diagnosed(again), values(again.argv, "--launch-skip")) == (("k", 1024, 50), [])


@pytest.mark.parametrize(
    "call",
    [
        {"kernel": "MatMul"},
        {"kernel_regex": "MatM"},
        {"kernel_id": "::matmull:2"},
        {"kernel": "matmul", "launch_skip": 3},
        {"kernel_regex": "^mat", "launch_skip": 3},
    ],
    ids=str,
)
def test_a_missed_filter_gets_a_call_that_reaches_the_kernel(collect, play, call):
    play(program([p.FILL, *[p.WINNER] * 3]))
    assert collect(**corrected_call(error_of(collect, **call))).kernels[0].name == "matmul"


def test_a_missed_range_is_not_blamed_on_the_name(collect, play):
    play(program([p.WINNER | {"nvtx": "step"}]))
    message = error_of(collect, kernel_regex="mat", nvtx_range="Step")
    assert "NVTX filter" in message and "Corrected call" not in message


@pytest.mark.parametrize(
    ("call", "is_doubtful"),
    [({"goal": "auto"}, True), ({"launch_skip": 1}, True), ({"nvtx_range": "step"}, False)],
)
def test_a_triton_kernels_first_launches_may_be_a_candidate(collect, play, call, is_doubtful):
    play(program([{"of": 1, "nvtx": "step"}] * 3, "reports/gh200-triton-silu.ncu-rep"))
    result = collect(["python", "triton_silu.py"], kernel="silu_kernel_non_strided", **call)
    assert ("If it is autotuned" in str(result.warnings)) == is_doubtful


def test_auto_takes_the_samples_that_it_is_given_settings_for(collect, no_ncu):
    plan = collect(goal="auto", kernel="k", pm_sampling_interval=20000, dry_run=True)
    assert "PmSampling" in values(plan.argv, "--section")


def test_a_late_timeout_names_the_survey_that_it_keeps(collect, stand_in):
    stand_in.play({"report": real.report(p.SLOW)}, {"seconds": 60})
    message = error_of(collect, goal="auto", timeout_s=12)
    assert "timed out after 12 s" in message and "survey's report `r-" in message


def test_only_a_plan_says_what_auto_will_do_next(collect, play):
    play(program([*[p.RANDOM, p.FILL] * 15, *[p.WINNER] * 9]))
    assert "After this survey" in str(collect(goal="auto", dry_run=True).notes)
    stopped = collect(goal="auto", launch_count=28)
    assert [step.goal for step in stopped.steps] == ["survey"]
    assert "After this survey" not in str(stopped.notes) and "kill=true" not in str(stopped.notes)
