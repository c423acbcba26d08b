import pytest

from ncu_mcp.api.capture import capture_status, collect_profile
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.render.markdown.capture import render_collect_profile
from ncu_mcp.watcher import Watcher
from tests.capture.helpers import error_of, values
from tests.support import real

MANY = "reports/a10-linear-105-launches.ncu-rep"
BASIC = "reports/rtx5090-matmul-padding-backfires.ncu-rep"
FULL = "nvidia:transposeCoalesced.ncu-rep"


@pytest.fixture
def play(stand_in):
    return lambda *names: stand_in.play(*({"report": real.report(name)} for name in names))


def test_it_surveys_triages_and_adds_what_the_diagnosis_lacks(own_session, stand_in, play):
    play(MANY, BASIC, FULL)
    job = collect_profile(own_session, ["./app"], "auto", watcher=Watcher(patience_s=0))
    result = capture_status(own_session, job.job_id)
    survey, triage, deep = stand_in.calls
    assert "--section" not in survey and len(values(triage, "--section")) == 3
    top = diagnose(own_session, real.report(MANY)).kernel
    assert values(triage, "--kernel-name") == values(deep, "--kernel-name") == [top]
    assert values(triage, "--launch-skip") == values(deep, "--launch-skip")
    assert int(values(triage, "--launch-skip")[0]) >= 1
    lacking = diagnose(own_session, real.report(BASIC)).missing_sections
    assert lacking and set(values(deep, "--section")) == {*values(triage, "--section"), *lacking}
    assert [step.passes for step in result.steps] == [9, 9, 42]
    assert (result.status, result.argv, result.next_capture) == ("done", deep, None)
    assert result.hypothesis == diagnose(own_session, result.report_id).hypothesis
    assert len(render_collect_profile(result)) < 5000


def test_it_stops_when_triage_is_enough_and_is_not_repeated(collect, stand_in, play):
    play(FULL)
    assert [step.goal for step in collect(goal="auto").steps] == ["survey", "triage"]
    assert "(reuse-first)" in error_of(collect, goal="auto")
    assert len(stand_in.calls) == 2


def test_it_keeps_to_its_runs_and_labels_an_earlier_survey(collect, stand_in, play):
    play(BASIC)
    collect(goal="survey")
    result = collect(goal="auto", max_runs=2)
    assert [step.reused for step in result.steps] == [True, False]
    assert "earlier capture" in render_collect_profile(result)
    assert "all 2 runs are used" in result.warnings[-1] and result.next_capture


def test_a_late_timeout_names_the_reports_it_keeps(collect, stand_in):
    stand_in.play({"report": real.report(BASIC)}, {"seconds": 60})
    message = error_of(collect, goal="auto", timeout_s=4)
    assert "timed out after 4 s" in message and "survey `r-" in message
