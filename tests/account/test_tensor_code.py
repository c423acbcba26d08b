"""Hopper's and Blackwell's instructions and warp roles, in our own kernels."""

import math
import re

import pytest

from ncu_mcp.account.flops import Work, count_operations
from ncu_mcp.report import metrics as m
from ncu_mcp.sass.operation import parse_sass
from tests.support import listings, textbook

SHAPES = [
    (architecture, name)
    for architecture in ("sm_86", "sm_90a", "sm_100a", "sm_120a")
    for name in listings.listings(architecture)
    if re.search(r"_\d+x\d+x\d+", name)
]


def account(name, architecture, **options):
    return textbook.counted(name, architecture=architecture, **options).account


def one(its, opcode):
    return next(entry for entry in its.entries if entry.operation.opcode == opcode)


def regions(its, opcode):
    return {its.layout.regions[e] for e in its.entries if e.operation.opcode == opcode}


@pytest.mark.parametrize(("architecture", "name"), SHAPES)
def test_a_product_does_the_operations_of_its_shape(architecture, name):
    family, kind, shape, *sparse = name.split("_")
    threads = 128 if family == "wgmma" else 32
    counts = count_operations(account(name, architecture, grid=(1, 1, 1), block=(threads, 1, 1)))
    expected = 2 * math.prod(map(int, shape.split("x")))
    assert counts[Work(kind.upper(), True, bool(sparse))] == expected


def test_a_descriptor_that_is_an_argument_gives_no_count():
    assert count_operations(account("tcgen_any_shape", "sm_100a")) is None


def test_paired_instructions_count_both_values():
    its = account("paired_fp32", "sm_100a", grid=(1, 1, 1), block=(32, 1, 1))
    assert count_operations(its) == {Work("FP32"): 32 * (4 + 2 + 2)}


def test_moves_and_conversions_are_no_fp16_arithmetic():
    text = ["HFMA2.MMA R5, -RZ, RZ, 0, 2.384185791015625e-07", "HADD2.F32 R0, -RZ, R0.H0_H0"]
    assert count_operations(account([*text, "EXIT", "NOP"], "sm_86")) == {}


@pytest.mark.parametrize(
    ("text", "kind", "written", "read"),
    [
        ("LDTM.x32 R36, tmem[0x190]", "tensor-memory access", 32, 0),
        ("LDTM.16dp256bit.x2 R16, tmem[UR7]", "tensor-memory access", 8, 1),
        ("STTM.x4 tmem[UR6], R8", "tensor-memory access", 0, 5),
        ("STAS [R4.64], R2", "shared store", 0, 3),
        ("UBLKCP.S.G [UR6], [UR4], UR8", "load", 0, 3),
        ("UBLKCP.G.S [UR4], [UR6], UR7", "store", 0, 3),
        ("UTCBAR [UR4], URZ", "barrier", 0, 1),
        ("LDG.E.ENL2.256 R8, R4, desc[UR4][R4.64]", "load", 8, 4),
        ("STG.E.ENL2.256 desc[UR4][R2.64], R4, R8", "store", 0, 12),
        ("FFMA2 R6, R4.F32x2.HI_LO, R8.F32, R4.F32x2.HI_LO", "instruction", 2, 3),
        ("HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24", "tensor instruction", 64, 66),
        ("HGMMA.64x128x16.F16 R24, R4, gdesc[UR4], RZ", "tensor instruction", 32, 6),
        ("QMMA.16832.F32.E4M3.E4M3 R8, R12, R6, RZ", "tensor instruction", 4, 6),
    ],
)
def test_kinds_and_registers(text, kind, written, read):
    operation = parse_sass(text)
    assert (operation.kind, len(operation.writes), len(operation.reads)) == (kind, written, read)


@pytest.mark.parametrize(
    ("name", "waiter", "reason", "cause", "kind"),
    [
        ("rescale_sums", "FMUL R9", "short_scoreboard", "LDTM", "tensor-memory access"),
        ("copy_32_bytes", "FADD", "long_scoreboard", "LDG", "load"),
        ("bulk_copy", "STS", "long_scoreboard", "UBLKCP", "store"),
    ],
)
def test_a_wait_is_blamed_on_what_it_waits_for(name, waiter, reason, cause, kind):
    its = account(name, "sm_100a", stalls={waiter: {reason: 9000}})
    blamed = max(its.entries, key=lambda entry: its.share_of_time([entry], reason))
    assert (blamed.operation.opcode, blamed.kind) == (cause, kind)


def test_one_warpgroup_with_tma_has_no_producer():
    its = account("gemm_one_buffer", "sm_90a", trips=8)
    assert not its.layout.is_specialised and not its.bystanders
    assert regions(its, "UTMALDG") == regions(its, "HGMMA") == {"loop"}


@pytest.mark.parametrize(
    ("name", "architecture", "product", "storing"),
    [
        ("gemm_specialised", "sm_90a", "HGMMA", "epilogue"),
        ("gemm_persistent", "sm_90a", "HGMMA", "epilogue"),
        ("gemm_tensor_memory", "sm_100a", "UTCHMMA", "epilogue"),
        ("gemm_epilogue_warps", "sm_100a", "UTCHMMA", "helper"),
    ],
)
def test_warps_have_the_jobs_that_their_code_shows(name, architecture, product, storing):
    its = account(name, architecture, trips=8)
    found = [regions(its, opcode) for opcode in ("UTMALDG", product, "STG")]
    assert found == [{"producer"}, {"loop"}, {storing}]


def test_the_cases_of_a_switch_are_reached():
    roles = ["BRX R2 -0x10", "UTMALDG.2D [UR8], [UR4]", "@P1 BRA 0x20", "EXIT"]
    text = ["S2R R2, SR_TID.X", *roles, "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24", "@P2 BRA 0x50"]
    its = account([*text, "EXIT", "NOP"], "sm_90a", trips=8)
    assert [regions(its, o) for o in ("S2R", "UTMALDG")] == [{"prologue"}, {"producer"}]


def test_an_epilogue_inside_the_main_loop_is_told_by_how_seldom_it_runs():
    text = [
        "HMMA.16816.F32 R4, R8, R12, R4",
        "@P0 BRA 0x40",
        "FMUL R0, R4, R5",
        "STG.E [R2.64], R0",
    ]
    subject = textbook.counted(
        [*text, "@P1 BRA 0x0", "EXIT", "NOP"], trips=64, rare=("FMUL", "STG")
    )
    assert [regions(subject.account, o) for o in ("HMMA", "FMUL")] == [{"loop"}, {"epilogue"}]


def test_a_wait_for_the_products_is_no_wait_for_data():
    its = account("gemm_one_warp", "sm_100a", trips=8)
    product = one(its, "UTCHMMA").position
    inline = [e for e in its.entries if e.operation.polls_barrier and product - 30 < e.position]
    for_tile, for_products = inline[:2]
    assert for_tile in its.awaiting_data and for_products not in its.awaiting_data


def test_tma_copies_get_the_bytes_that_were_measured():
    its = account(
        "bulk_copy", "sm_90a", values={m.TMA_BYTES["load"]: 6e6, m.TMA_BYTES["store"]: 2e6}
    )
    copies = its.where(lambda entry: entry.operation.is_bulk_copy)
    assert [(entry.kind, entry.bytes) for entry in copies] == [("load", 6e6), ("store", 2e6)]
