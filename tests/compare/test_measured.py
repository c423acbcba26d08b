"""Comparisons of recordings from an H100, and of the causes of noise that they show."""

from itertools import combinations
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.compare import noise
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.comparison import render_compare_reports
from ncu_mcp.report import metrics as m
from tests.benchmarks import verdicts
from tests.support import real
from tests.support.runs import timed


def example(session, name):
    folder = Path(real.measured(f"check/{name}"))
    paths = (str(next(folder.glob(f"*-{kind}.ncu-rep"))) for kind in ("diagnosis", "triage"))
    return api.compare_reports(session, *paths)


@pytest.mark.parametrize("name", ["shared-bank-conflicts", "local-memory", "load-latency"])
def test_a_triage_capture_cannot_tell_what_was_fixed(session, name):
    result = example(session, name)
    assert result.verdict == "faster"
    assert result.summary.startswith("The reports can't tell")
    assert f"`{name}`" in result.summary.partition("because")[0]
    wanted = result.next_capture.arguments
    assert (wanted["goal"], wanted["kernel"]) == ("diagnosis", result.after.kernel)
    assert '"goal": "diagnosis"' in render_compare_reports(result)


def test_a_finding_that_triage_can_judge_needs_no_other_capture(session):
    result = example(session, "tail-wave")
    assert result.summary.startswith("The change reduced `tail-wave`, which explains the gain.")
    assert result.next_capture is None


@pytest.mark.parametrize("edit", ["several", "wide", "token_tiles"])
def test_other_code_under_one_name_is_not_noise(session, edit):
    base = verdicts.series()["ml_fp8_group_quant"]
    path, its = real.measured(base["report"]), base["variants"][edit]
    result = api.compare_reports(session, path, path, base["launch"], its["launch"])
    assert (result.verdict, result.next_capture) == ("faster", None)
    assert result.speedup == pytest.approx(its["speedup"], rel=0.02)


def test_other_code_is_not_noise_against_another_report_either(session):
    before, after = (real.measured(f"ml_fp8_group_quant{end}.ncu-rep") for end in ("-full", ""))
    assert api.compare_reports(session, before, after, 0, 2).verdict == "faster"


def test_real_repeats_in_one_report_do_show_the_noise(session, save):
    path = save(*timed(1080, 1000, 950, 1050, 1100, values={m.WARP_INSTRUCTIONS: 10**6}))
    assert api.compare_reports(session, path, path, 0, 1).total.is_too_noisy


def test_one_launch_against_one_of_another_capture_is_no_change(session):
    folder = Path(real.measured("check/passes"))
    goals = [verdicts.launches(session, path)[0] for path in folder.glob("*.ncu-rep")]
    pairs = [*verdicts.same_code(session)["two captures"], *combinations(goals, 2)]
    assert len(pairs) == 50
    assert {noise.per_launch([a], [b]).verdict() for a, b in pairs} == {"no_change"}


def test_a_csv_gets_the_margin_of_its_report(session, tmp_path):
    reports = [
        real.measured(f"check/passes/vector_add-256-{goal}.ncu-rep") for goal in ("full", "triage")
    ]
    copies = [tmp_path / "before.csv", tmp_path / "after.csv"]
    for report, copy in zip(reports, copies, strict=True):
        copy.write_text(real.run_ncu("--import", report, "--page", "raw", "--csv"))
    native, exported = (api.compare_reports(session, *map(str, its)) for its in (reports, copies))
    assert (native.verdict, exported.verdict) == ("no_change", "no_change")
    assert exported.noise == pytest.approx(native.noise, abs=1e-4)


def test_the_widest_gap_between_two_captures_is_no_change(session, save):
    paths = save(*timed(1000)), save(*timed(966))
    assert api.compare_reports(session, *paths).verdict == "no_change"


@pytest.mark.parametrize(
    ("time", "clock", "verdict"),
    [
        (1 / 1.07, 1.07, "no_change"),
        (1.07, 1 / 1.07, "no_change"),
        (1 / 1.3, 1.3, "not_comparable"),
        (1.07, 1.07, "slower"),
        (1 / 1.2, 1.07, "faster"),
    ],
)
@pytest.mark.parametrize("count", [1, 5])
def test_what_the_clocks_explain_is_not_a_change(session, save, count, time, clock, verdict):
    before = save(*timed(*[1000] * count, values={m.CLOCK: 1.5e9}))
    after = save(*timed(*[1000 * time] * count, values={m.CLOCK: 1.5e9 * clock}))
    result = api.compare_reports(session, before, after)
    assert result.verdict == verdict
    assert ("The clocks alone" in result.summary) == (verdict == "not_comparable")


def test_a_slow_launch_that_cancels_a_slowdown_is_not_no_change(session, save):
    paths = save(*timed(1000, 1000, 1500, 1000, 1000)), save(*timed(*[1100] * 5))
    assert api.compare_reports(session, *paths).verdict == "not_comparable"


def test_a_survey_that_was_cut_short_says_so_beside_itself(session):
    survey = real.measured("auto/resnet_train/resnet_train-survey.ncu-rep")
    with pytest.raises(NcuMcpError, match="stopped at its limit of 500"):
        api.compare_reports(session, survey, survey)
    shapes = api.compare_reports(session, survey, survey, kernel="nhwcAddPaddingKernel")
    assert "stopped at its limit of 500" in str(shapes.differences)
