"""Compiled kernels that tensor cores could take over get a finding and a floor; others don't."""

import pytest

from ncu_mcp.diagnose.rules.base import Inquiry
from ncu_mcp.diagnose.rules.tensor_cores_unused import tensor_cores_unused
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.perf.floors import find_floors
from ncu_mcp.report import metrics as m
from tests.support import labelled

pytestmark = pytest.mark.lengthy
KERNELS = labelled.kernels("products.cu")
FEW_BYTES = {m.DRAM_READ_BYTES: 1e7, m.DRAM_WRITE_BYTES: 1e7}
OUTPUTS, SMS = 1024 * 1024, 100  # at 1 GHz
# It unpacks FP8 in software, with branches and loops.
MISSED = {("direct_fp8", "sm_80")}


def profile(name, architecture="sm_90", values=FEW_BYTES, **options):
    return KERNELS[name].profile(architecture, issue=70, fma=30, values=values, **options)


def finding(subject):
    return tensor_cores_unused.check(Inquiry(subject))


def floors(subject):
    return find_floors(subject.account, subject.what_if.work)


@pytest.mark.parametrize("architecture", labelled.ARCHITECTURES)
def test_matrix_products_are_told_from_the_rest(architecture):
    def kind(name):
        # Long loops over so few bytes would make anything a product.
        options = {} if KERNELS[name].label else {"trips": 3}
        product = profile(name, architecture, **options).account.product
        return product.type.lower() if product and product.is_of_matrices else None

    names = [name for name in KERNELS if (name, architecture) not in MISSED]
    assert {name: kind(name) for name in names} == {name: KERNELS[name].label for name in names}


@pytest.mark.parametrize(
    ("name", "terms_per_cycle", "words", "accuracy"),
    [
        ("direct_double", 128, "FP64 as it is", "kept"),
        ("direct_float", 1024, "round the inputs", "narrower"),
        ("direct_half", 2048, "16-bit inputs as they are", "kept"),
        ("direct_bfloat", 2048, "16-bit inputs as they are", "kept"),
        ("tiled_half_kept_as_float", 2048, "16-bit inputs as they are", "kept"),
        ("floats_times_bytes", 2048, "round the inputs", "narrower"),
        ("direct_char", 4096, "8-bit integers", "kept"),
        ("packed_char", 4096, "8-bit integers", "kept"),
        ("direct_fp8", 4096, "8-bit floats", "kept"),
    ],
)
def test_each_type_has_its_own_rate_and_advice(name, terms_per_cycle, words, accuracy):
    subject = profile(name)
    found, least = finding(subject), floors(subject)
    assert words in found.fix
    assert found.accuracy == accuracy
    assert least.rounds_inputs == (accuracy == "narrower")
    cycles = subject.account.product.terms / terms_per_cycle / SMS
    assert least.times["tensor"] - PARAMETERS.least_launch_ns == pytest.approx(cycles, rel=0.01)


def test_weights_in_constant_memory_suit_tensor_cores_but_are_no_tile():
    subject = profile("convolution_from_constants")
    assert finding(subject)
    assert not subject.account.multiplies_matrices


def test_every_term_is_counted():
    assert profile("flat_index", trips=500).account.product.terms == 500 * OUTPUTS
    assert profile("batched_unrolled").account.product.terms == 16 * 256 * 20_000


def test_a_term_that_every_thread_repeats_is_needed_once():
    subject = profile("scores_in_every_thread", trips=1024)
    needed = 2 * 16 * 1024 * 1024 * 64  # two products in each of 16 heads
    running = floors(subject).times["tensor"] - PARAMETERS.least_launch_ns
    assert running == pytest.approx(needed / 1024 / SMS, rel=0.01)


def test_fp64_has_no_tensor_floor_on_a_chip_that_lacks_those_cores():
    subject = profile("direct_double", "sm_120")
    assert finding(subject) is None
    assert "tensor" not in floors(subject).times


@pytest.mark.parametrize("name", ["long_filter", "depthwise_in_strips"])
def test_a_filter_has_the_floor_of_a_product_but_not_its_advice(name):
    subject = profile(name, trips=16)
    assert finding(subject) is None
    assert "tensor" in floors(subject).times


@pytest.mark.parametrize("name", ["gravity", "horner", "reaction_rates", "direct_int"])
def test_other_arithmetic_has_no_tensor_floor(name):
    assert "tensor" not in floors(profile(name)).times


@pytest.mark.parametrize("name", ["matrix_times_vector", "batched_vectors", "sparse_rows"])
def test_data_that_was_already_in_l2_does_not_make_a_vector_a_matrix(name):
    assert finding(profile(name, values=dict.fromkeys(FEW_BYTES, 1e3), trips=4)) is None
