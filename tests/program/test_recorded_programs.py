"""Traces and surveys of real programs on an H100."""

import json
import re

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.frontends.tools import TOOLS
from ncu_mcp.render.markdown.overview import render_import_report
from ncu_mcp.watcher import Watcher
from tests.benchmarks.programs import misses
from tests.support import real
from tests.support.installs import CORPUS


def recorded_cases():
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=pytest.mark.needs_corpus)]
    cases = json.loads((CORPUS / "measured" / "programs.json").read_text())
    return [pytest.param(its, id=its["trace"]) for its in cases if "/" not in its["trace"]]


@pytest.mark.parametrize("case", recorded_cases())
def test_the_step_its_bound_and_its_top_kernel(session, case):
    assert list(misses(case, api.import_report(session, real.measured(case["trace"])))) == []


def test_llamas_gap_is_put_before_its_attention(session):
    overview = api.import_report(session, real.measured("llm_generate.sqlite"))
    assert (overview.program.wait.family, round(overview.program.wait.share, 1)) == (
        "attention",
        0.7,
    )
    reply = render_import_report(overview)
    assert "at most 1.04x" in reply and "Nsight Systems" in reply


def test_resnets_groups(session):
    groups = api.import_report(session, real.measured("resnet_train.sqlite")).program.groups
    shares = {group.name: round(group.share, 1) for group in groups[:3]}
    assert shares == {"batch norm": 0.4, "convolutions": 0.2, "elementwise kernels": 0.2}


def test_the_autotuners_choice_is_the_typical_launch(session):
    top = api.import_report(session, real.measured("triton_service.sqlite")).kernels[0]
    main = top.configurations[0]
    assert (top.tags, main.grid[0], main.block[0]) == (["autotuning"], 4096, 128)


def test_a_failed_trace_is_not_an_idle_gpu(session):
    with pytest.raises(NcuMcpError, match=r"no kernel records.*445 CUDA calls"):
        api.import_report(session, real.measured("jax_step.sqlite"))


@pytest.mark.parametrize(
    ("survey", "kernel", "us", "is_cut"),
    [
        ("auto/jax_step/jax_step-survey.ncu-rep", "loop_add_fusion", 181, False),
        ("auto/jax_step/jax_step-survey.raw.csv", "loop_add_fusion", 181, False),
        ("auto/llm_generate/llm_generate-survey.raw.csv", "nvjet_sm90_tst_256x128", 175, True),
        ("auto/resnet_train/resnet_train-survey.raw.csv", "", None, True),
        ("check/autotuned-matmul/autotuned_matmul-survey.ncu-rep", "matmul", 37, False),
        ("check/torch-compile/compiled_function-survey.ncu-rep", "triton_", 86, False),
    ],
)
def test_every_tool_takes_one_launch_of_a_survey(session, survey, kernel, us, is_cut):
    path = real.measured(survey)
    overview, diagnosis = api.import_report(session, path), api.diagnose(session, path)
    inspection = api.inspect_kernel(session, path, view="memory")
    assert overview.kernels[0].typical_launch == diagnosis.launch == inspection.launch
    assert re.search(rf"`launch={diagnosis.launch}`", overview.next_steps[0])
    assert overview.next_capture.arguments == diagnosis.next_capture.arguments
    assert diagnosis.kernel.startswith(kernel)
    assert us is None or diagnosis.duration_ns / 1000 == pytest.approx(us, rel=0.05)
    for caveats in (overview.caveats, diagnosis.caveats):
        assert ("cut-short" in [caveat.id for caveat in caveats]) == is_cut
    assert ("cut short" in inspection.selection) == is_cut


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("query_metrics", {"pattern": "gpu__time_duration"}),
        ("check_claims", {"text": "gpu__time_duration.sum = 180 us"}),
        ("export_raw", {"out_dir": "exports"}),
    ],
)
def test_the_other_tools_say_that_a_survey_was_cut(session, tmp_path, monkeypatch, name, arguments):
    monkeypatch.chdir(tmp_path)
    report = real.measured("auto/llm_generate/llm_generate-survey.raw.csv")
    (tool,) = (its for its in TOOLS if its.name == name)
    assert "cut short at 500" in tool.call(session, {"report": report} | arguments, Watcher())[1]
