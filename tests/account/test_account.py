"""The account of our own compiled kernels: roles, expansions, trees, reuse and regions."""

from collections import Counter

import pytest
from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.report.counters import EXECUTED
from ncu_mcp.report.model import Instruction, KernelCode
from tests.support import launches, listings, textbook

each_architecture = pytest.mark.parametrize("architecture", listings.ARCHITECTURES)


def account(kernel, architecture="sm_86", **options):
    return textbook.counted(kernel, architecture=architecture, **options).account


def roles(entries, opcode):
    return {entry.role for entry in entries if entry.operation.opcode == opcode}


def test_each_report_gets_the_best_grade_that_it_allows():
    counted = textbook.counted("scale_words", issue=1)
    with_totals = replace(counted.launch, opcodes={"LDG": 10})
    assert [
        counted.account.grade,
        Account(with_totals).grade,
        textbook.triaged("scale_words", issue=1).account.grade,
        Account(counted.launch).grade,
    ] == ["counted", "totals", "estimated", "counters"]


@each_architecture
def test_roles_of_a_stream(architecture):
    entries = account("scale_words", architecture).entries
    assert [roles(entries, opcode) for opcode in ("FADD", "LDG", "IMAD", "ISETP")] == [
        {"arithmetic"},
        {"memory"},
        {"overhead"},
        {"overhead"},
    ]


@each_architecture
def test_integer_work_on_values_is_arithmetic_and_on_indices_overhead(architecture):
    def overhead(kernel):
        its = account(kernel, architecture, trips=20)
        return its.share_of_runs(its.where(lambda entry: entry.role == "overhead"))

    assert overhead("hash_rounds") < 0.25
    assert overhead("blur_with_bounds_tests") > 0.7


@each_architecture
@pytest.mark.parametrize(
    ("kernel", "function", "least_share"),
    [
        ("sum_of_remainders", "integer division or modulo", 0.7),
        ("harmonic_series", "division", 0.5),
        ("sine_series", "sine or cosine", 0.6),
        ("power_series", "power", 0.3),
        ("root_series", "square root", 0.5),
        ("logarithm_series", "logarithm", 0.6),
        ("exponential_series", "exponential", 0.3),
        ("double_root_series", "FP64 square root", 0.2),
        ("double_exponential_series", "FP64 sine, logarithm, exponential or power", 0.2),
        ("relax_doubles", "FP64 division", 0.15),
    ],
)
def test_expansions(kernel, function, least_share, architecture):
    its = account(kernel, architecture, trips=20)
    expanded = its.where(lambda entry: entry.function)
    assert {entry.function for entry in expanded} == {function}
    assert {entry.role for entry in expanded} == {"expansion"}
    assert least_share <= its.share_of_runs(expanded) < 0.95


@each_architecture
@pytest.mark.parametrize(
    "kernel", ["fast_sine_series", "hash_rounds", "product_in_tiles", "blur_with_bounds_tests"]
)
def test_intrinsics_and_plain_arithmetic_are_no_expansions(kernel, architecture):
    assert account(kernel, architecture, trips=20).where(lambda entry: entry.function) == []


@each_architecture
@pytest.mark.parametrize(
    ("kernel", "trees"),
    [
        ("sum_by_remainder", [(8, True, True)]),
        ("sum_by_halves", [(8, True, False)]),
        ("sum_in_global", [(8, True, False)]),
        ("scan_by_doubling", [(16, False, False)]),
        ("sum_by_shuffles", []),
        ("product_in_tiles", []),
        ("copy_words_async", []),
    ],
)
def test_trees(kernel, trees, architecture):
    found = textbook.timed(kernel, None, architecture=architecture).account.trees
    assert [(round(t.barriers), t.thins_out, t.is_interleaved) for t in found] == trees


@each_architecture
def test_a_tiled_product_stages_its_tiles_and_reads_each_word_16_times(architecture):
    its = account("product_in_tiles", architecture, block=(16, 16, 1), trips=8)
    reuse = its.reuse
    assert reuse.staging == its.of_kind("load")
    assert ({entry.kind for entry in reuse.reread}, reuse.rereads) == ({"shared load"}, 16)


@each_architecture
@pytest.mark.parametrize(("kernel", "fixed"), [("sum_by_atomics", 1), ("histogram_in_global", 0)])
def test_atomics_on_one_address(kernel, fixed, architecture):
    assert len(account(kernel, architecture).at_fixed_addresses) == fixed


@each_architecture
def test_regions_lie_around_the_main_loop(architecture):
    its = account("harmonic_series", architecture, trips=20)
    by_opcode = {entry.operation.opcode: region for entry, region in its.layout.regions.items()}
    assert [by_opcode[o] for o in ("S2R", "FCHK", "STG")] == ["prologue", "loop", "epilogue"]
    assert account("scale_words", architecture).layout.regions == {}


def test_code_that_only_copies_and_never_computes_is_the_producers():
    texts = [
        ("@P0 BRA 0x50", 8),
        ("UTMALDG.2D [UR8], [UR4]", 400),
        ("IADD3 R2, R2, 0x1, RZ", 400),
        ("@P1 BRA 0x10", 400),
        ("EXIT", 4),
        ("HGMMA.64x128x16.F32 R24, gdesc[UR4], R24", 400),
        ("@P2 BRA 0x50", 400),
        ("STG.E [R4.64], R24", 4),
        ("EXIT", 4),
    ]
    name = EXECUTED.names[0]
    code = tuple(Instruction(16 * i, {name: runs}, text) for i, (text, runs) in enumerate(texts))
    its = Account(launches.launch(), KernelCode(code, collected=frozenset({name})))
    assert Counter(its.layout.regions.values()) == {
        "prologue": 1,
        "producer": 4,
        "loop": 2,
        "epilogue": 2,
    }


def test_a_wait_is_charged_to_the_load_and_not_to_its_user():
    its = account("scale_words", stalls={"FADD": {"long_scoreboard": 900}})
    assert its.share_of_time(its.of_kind("load"), "long_scoreboard") > 0.8
    assert its.share_of_time(its.entries) == pytest.approx(1)
