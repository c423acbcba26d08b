"""The model and the rules, against kernels and edits that were timed on an H100."""

import json
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.diagnose.gains import state_gain
from ncu_mcp.diagnose.rules.base import Inquiry
from ncu_mcp.diagnose.rules.load_latency import load_latency
from ncu_mcp.program.libraries import is_library_kernel
from ncu_mcp.render.markdown.diagnosis import gain, render_diagnose
from tests.benchmarks import series
from tests.support import real

pytestmark = pytest.mark.lengthy


def base(session, name):
    its = series.every()[name]
    return api.diagnose(session, real.measured(its["report"]), launch=its["launch"])


def in_range(session, report, name):
    return api.diagnose(session, real.measured(report), nvtx_range=name)


def test_the_series_keep_their_scores(session):
    scores = [series.score(session, its, with_variants=False) for its in series.every().values()]
    figures = {name: value for name, (value, _) in series.summary(scores).items()}
    assert figures["time error"] <= 0.1 and figures["times within 35%"] >= 0.9
    assert figures["best first"] >= 0.85 and figures["top three"] >= 0.9
    assert figures["gain error"] <= 0.13 < figures["gain error of a constant"]
    assert figures["in range"] >= 0.75 and figures["high over low"] <= 1.5
    assert figures["beaten"] == 0 and figures["ceiling over best"] <= 2.5
    assert figures["duds urged"] <= 0.15
    assert max(len(render_diagnose(score.diagnosis).encode()) for score in scores) <= 4000


@pytest.mark.parametrize(
    ("name", "id", "words", "line"),
    [
        ("hpc_batched_lu", "low-reuse", "in registers", None),
        ("mat_flash_simt", "low-reuse", "8 x 8 would fit", 33),
        ("ml_causal_softmax", "low-reuse", "later passes", None),
        ("tri_moe_matmul", "low-reuse", "times the outputs", None),
        ("hpc_spmv_powerlaw", "load-imbalance", "long rows", None),
        ("tri_cross_entropy", "narrow-loads", "alignment", None),
        ("ml_selective_scan", "low-reuse", "into shared memory", 26),
    ],
)
def test_the_restructuring_that_won_comes_first(session, name, id, words, line):
    first = base(session, name).findings[0]
    assert first.id == id and words in first.fix
    assert first.lines
    assert line in (None, *(one.line for one in first.lines))


def test_a_scan_is_not_told_to_cut_its_loop(session):
    fixes = {finding.id: finding.fix for finding in base(session, "ml_selective_scan").findings}
    assert "needs the one before" in fixes["small-grid"]


def test_steps_with_loops_of_their_own_are_no_reduction_tree(session):
    findings = {finding.id: finding for finding in base(session, "hpc_batched_lu").findings}
    assert "a few warps work" in findings["barrier-stall"].summary
    assert "tree" not in findings["divergence"].change + findings["divergence"].fix


def test_a_stage_that_costs_a_block_is_predicted_to_lose(session):
    opened = session.reports.open(real.measured("mat_mma_pipeline.ncu-rep"))
    profile = load_profile(session, opened, 0)
    speedup = state_gain(profile, load_latency.check(Inquiry(profile)).change)
    assert speedup.expected < 0.95  # a fourth stage really gave 0.83x
    assert gain(speedup).startswith("likely to lose")


def test_the_plan_finds_a_cause_that_its_first_step_uncovers(session):
    report = real.measured("check/uncoalesced-global/uncoalesced_global-slow-diagnosis.ncu-rep")
    diagnosis = api.diagnose(session, report)
    assert [step.id for step in diagnosis.plan[:2]] == ["uncoalesced-global", "narrow-loads"]
    later = diagnosis.findings[-1]
    assert later.summary.startswith("after the plan's earlier steps")
    launch = session.reports.open(report).reader.launch(0)
    assert all(one.value == launch.value(one.metric) for one in later.evidence)


def test_a_full_link_leaves_no_waits_behind(session):
    report = real.measured("check/remote-memory/remote_memory-slow-diagnosis.ncu-rep")
    assert api.diagnose(session, report).findings[0].speedup.expected > 15  # it gained 31x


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
    measured = next(check["figures"]["real_gain"] for check in checks if check["name"] == id)
    assert first.id == id and measured <= 1.05 * first.speedup.ceiling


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


@pytest.mark.parametrize(
    ("slow", "fast"),
    [
        ("matmul-bf16-odd-size", "matmul-bf16"),
        ("attention-flash", "attention-cudnn"),
        ("attention-efficient", "attention-cudnn"),
    ],
)
def test_a_call_that_gets_another_kernel_has_that_kernels_gain(session, slow, fast):
    before, after = (in_range(session, "libraries.ncu-rep", name) for name in (slow, fast))
    speedup = before.findings[0].speedup
    assert speedup.low <= before.duration_ns / after.duration_ns <= speedup.high
    assert len(before.plan) == 1


def test_a_grid_that_a_library_sized_for_the_gpu_is_not_called_too_small(session):
    findings = in_range(session, "libraries.ncu-rep", "index-add").findings
    assert "small-grid" not in [finding.id for finding in findings]


def test_the_floor_of_scattered_stores_holds_for_the_same_stores_in_order(session):
    scattered, in_order = (
        in_range(session, "sweeps.ncu-rep", f"strided-stores apart={apart}") for apart in (32, 1)
    )
    assert scattered.bytes_moved.needed <= 1.02 * in_order.bytes_moved.dram


def test_a_layout_conversion_is_told_to_go(session):
    diagnosis = api.diagnose(session, real.measured("libraries.ncu-rep"), kernel="nhwcToNchwKernel")
    assert "channels-last layout, which saves all of this kernel's time" in diagnosis.hypothesis


def test_a_program_that_the_host_bounds_is_not_told_to_tune_a_kernel(session):
    diagnosis = api.diagnose(session, real.measured("llm_generate.sqlite"))
    assert "bound by the host" in diagnosis.hypothesis and "at most 1.04x" in diagnosis.hypothesis
    assert diagnosis.uncertainty[0].startswith("The trace measured the program's bound.")
    assert diagnosis.uncertainty[1:] == ["This file has times only, and no counters."]
    assert "anyway" in diagnosis.next_capture.reason
    assert api.diagnose(session, diagnosis.report_id, launch=5).hypothesis == diagnosis.hypothesis


def test_a_traced_kernel_has_the_same_time_in_both_tools(session):
    trace = real.measured("resnet_train.sqlite")
    diagnosis, first = api.diagnose(session, trace), api.import_report(session, trace).kernels[0]
    assert diagnosis.duration_ns == first.typical_ns and "bound by" not in diagnosis.hypothesis


def test_every_kernel_of_a_stock_model_is_a_librarys(session):
    for name in ("resnet_train.sqlite", "resnet_train-operators.sqlite"):
        launches = session.reports.open(real.measured(name)).reader.report.launches
        assert [one.signature for one in launches if not is_library_kernel(one)] == []


def test_the_user_of_jax_is_told_to_change_the_model(session):
    diagnosis = api.diagnose(session, real.measured("auto/jax_step/jax_step-survey.ncu-rep"))
    assert diagnosis.toolchain == "library" and "XLA made" in " ".join(diagnosis.next_steps)


def test_many_library_calls_before_one_kernel_of_ones_own_are_not_start_up(session):
    diagnosis = api.diagnose(session, real.measured("libraries.ncu-rep"))
    assert diagnosis.kernel == "cunn_SpatialSoftMaxForward"  # 45% of the time
