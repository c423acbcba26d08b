"""The model and the rules, against kernels and edits that were timed on an H100."""

import json
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.render.markdown.diagnosis import render_diagnose
from tests.benchmarks import series
from tests.support import real


def base(session, name):
    its = series.parts()["fitted"][name]
    return api.diagnose(session, real.measured(its["report"]), launch=its["launch"])


def in_range(session, report, name):
    return api.diagnose(session, real.measured(report), nvtx_range=name)


@pytest.mark.lengthy
def test_the_series_keep_their_scores(session):
    every = (its for part in series.parts().values() for its in part.values())
    scores = [series.score(session, its, with_variants=False) for its in every]
    figures = {name: value for name, (value, _) in series.summary(scores).items()}
    assert figures["time error"] <= 0.1 and figures["times within 35%"] >= 0.9
    assert figures["best first"] >= 0.85 and figures["top three"] >= 0.9
    assert figures["gain error"] <= 0.16 < figures["gain error of a constant"]
    assert figures["in range"] >= 0.75 and figures["high over low"] <= 1.5
    assert figures["beaten"] == 0 and figures["ceiling over best"] <= 2.5
    assert figures["duds urged"] <= 0.15
    assert max(len(render_diagnose(score.diagnosis).encode()) for score in scores) <= 4000


@pytest.mark.parametrize(
    ("name", "id", "words", "line"),
    [
        ("hpc_batched_lu", "low-reuse", "in registers", None),
        ("mat_flash_simt", "low-reuse", "4 x 4 outputs", 33),
        ("ml_causal_softmax", "low-reuse", "later passes", None),
        ("tri_moe_matmul", "low-reuse", "4 times the outputs", None),
        ("hpc_spmv_powerlaw", "load-imbalance", "long rows", None),
        ("tri_cross_entropy", "narrow-loads", "alignment", None),
        ("ml_selective_scan", "small-grid", "needs the one before", None),
    ],
)
def test_the_restructuring_that_won_comes_first(session, name, id, words, line):
    first = base(session, name).findings[0]
    assert first.id == id and words in first.fix
    assert first.lines or id == "small-grid"
    assert line in (None, *(one.line for one in first.lines))


def test_a_kernel_at_its_floor_is_told_to_stop(session):
    assert base(session, "hpc_byte_histogram").hypothesis.startswith("Stop tuning")


def test_a_kernel_that_the_fixes_leave_far_from_its_floor_is_told_to_restructure(session):
    opening = base(session, "hpc_smith_waterman").hypothesis.split(". ")
    assert "its floor" in opening[0] and "restructure" in opening[1]


@pytest.mark.parametrize("name", ["hpc_heston_mc", "ml_moe_topk"])
def test_two_limits_side_by_side_are_said_to_pay_together(session, name):
    assert "pay together" in " ".join(base(session, name).next_steps)


def test_only_products_have_a_tensor_floor(session):
    def kinds(name):
        return [floor.kind for floor in base(session, name).floors]

    assert "tensor" in kinds("mat_sgemm_regtile") and "tensor" in kinds("mat_flash_simt")
    assert "tensor" not in kinds("hpc_heston_mc") + kinds("ml_int4_gemv")


@pytest.mark.parametrize("id", ["fp64-arithmetic", "instruction-cache", "barrier-stall"])
def test_our_own_examples_lead_with_their_faults(session, id):
    report = real.measured(f"check/{id}/{id.replace('-', '_')}-slow-diagnosis.ncu-rep")
    first = api.diagnose(session, report).findings[0]
    checks = json.loads(Path(real.measured("check/summary.json")).read_text())["checks"]
    gain = next(check["figures"]["real_gain"] for check in checks if check["name"] == id)
    assert first.id == id and gain <= 1.05 * first.speedup.ceiling


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("matmul-bf16-odd-size", "Pad the matrices' sizes"),
        ("add-transposed", "transposed"),
        ("softmax-columns", "last dimension"),
        ("attention-flash", "attention backend"),
        ("attention-efficient", "attention backend"),
    ],
)
def test_a_caller_is_told_what_the_call_can_change(session, name, words):
    assert words in in_range(session, "libraries.ncu-rep", name).findings[0].change


def test_a_layout_conversion_is_told_to_go(session):
    diagnosis = api.diagnose(session, real.measured("libraries.ncu-rep"), kernel="nhwcToNchwKernel")
    assert "channels-last" in diagnosis.findings[0].change
