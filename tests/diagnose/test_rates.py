"""FLOP/s and bytes/s, against figures worked out by hand and against `ncu`'s roofline."""

import pytest

from ncu_mcp import api
from ncu_mcp.diagnose.figures.arithmetic import from_instructions
from ncu_mcp.diagnose.figures.rates import describe_rates, describe_roofline
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from tests.benchmarks.tensor_cases import GEMMS, LAUNCHES
from tests.support import real, textbook
from tests.support.launches import HEALTHY, profile

NO_ROOFLINE = dict.fromkeys(concept for concept in HEALTHY if concept.section == m.ROOFLINE)
HOPPER = {m.device("compute_capability_major"): 9, m.device("compute_capability_minor"): 0}


def test_shapes_in_the_opcode_mix_give_the_rate():
    mix = {"HGMMA.64x128x16.F32.BF16": 16_777_216, "IADD3": 10**8}
    values = NO_ROOFLINE | HOPPER | {m.DURATION: 3.136e6, m.SM_COUNT: 132, m.CLOCK: 1.5e9}
    achieved = describe_rates(profile(values, opcodes=mix, tensor=43))
    assert (achieved.precision, achieved.flops_estimated) == ("tensor BF16", False)
    assert achieved.flops_per_s == pytest.approx(351e12, rel=0.002)
    assert achieved.peak_flops_per_s == 4096 * 132 * 1.5e9


def test_a_chip_whose_peak_depends_on_its_model_takes_it_from_the_pipes_load():
    mix = {"HMMA.16816.F32": 10**6}
    achieved = describe_rates(profile(textbook.GPU | NO_ROOFLINE, opcodes=mix, tensor=25))
    assert achieved.peak_flops_per_s == pytest.approx(4 * achieved.flops_per_s)


@pytest.mark.parametrize("mix", [{"HMMA": 10**6}, None])
def test_products_of_unknown_shape_give_no_rate(mix):
    achieved = describe_rates(profile(opcodes=mix, tensor=50))
    assert achieved.flops_per_s is None and achieved.dram_bytes_per_s == 2e11


def test_a_default_capture_counts_products_by_the_pipes_load():
    subject = textbook.triaged("gemm_one_buffer", architecture="sm_90a", tensor=50, values=HOPPER)
    achieved = describe_rates(subject)
    assert achieved.flops_estimated and achieved.flops_per_s == 4096 * 100 * 1e9 / 2


def test_paired_operations_are_in_the_counters_rate():
    pairs = {m.operations_per_cycle("ffma2"): 100.0}
    assert describe_rates(profile(pairs)).flops_per_s == (2 * 100 + 50 + 50 + 4 * 100) * 1e9


@pytest.mark.parametrize(("moves", "precision"), [(100, None), (2000, "FP16")])
def test_an_integer_kernels_moves_make_no_fp16_roofline(moves, precision):
    halves = {m.operations_per_cycle("hfma"): moves, m.peak_per_cycle("hfma"): 6400}
    subject = profile(NO_ROOFLINE | halves | textbook.GPU, issue=60)
    roofline = describe_roofline(describe_rates(subject))
    assert describe_rates(subject).precision == (roofline and roofline.precision) == precision


def test_without_the_code_halves_beside_fp32_arithmetic_are_taken_as_conversions():
    mix = {"HADD2": 22_000, "FFMA": 15_000, "IMAD": 63_000}
    assert describe_rates(profile(NO_ROOFLINE, opcodes=mix)).precision == "FP32"


@pytest.mark.parametrize("name", [name for name in GEMMS if name.startswith("reports/")])
def test_a_gemm_does_2mnk_operations(session, name):
    result = api.diagnose(session, real.report(f"{name}.ncu-rep"), launch=LAUNCHES.get(name))
    if result.achieved.flops_per_s is None:  # these copies hold no code, and some no opcodes
        assert name in ("reports/a100-cutlass-gemm", "reports/rtx5090-matmul-padding-backfires")
    else:
        expected = 2 * GEMMS[name] / result.duration_ns * 1e9
        assert result.achieved.flops_per_s == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("name", ["sobelFloat", "sobelDouble", "addConstDouble"])
def test_counting_the_code_agrees_with_ncus_roofline(session, name):
    reader = session.reports.open(real.report(f"nvidia:{name}.ncu-rep")).reader
    subject = Profile(reader.launch(0), reader.code(0))
    counted = max(kind.per_s for kind in from_instructions(subject))
    assert counted == pytest.approx(describe_rates(Profile(subject.launch)).flops_per_s, rel=0.03)
