"""What a dry run makes of our own kernels, against values worked out from their source."""

import random

import pytest
from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import KernelCode
from ncu_mcp.sass.dry_run.walk import dry_run
from ncu_mcp.sass.flow import Flow
from tests.support import listings, real, textbook

each_architecture = pytest.mark.parametrize("architecture", listings.ARCHITECTURES)
GRID, ROW, TILE = (100, 100, 1), (256, 1, 1), (32, 8, 1)
WARPS = 100 * 100 * 8


def walk(kernel, architecture, block):
    code = listings.code(kernel, architecture)
    flow = Flow(code, [1.0] * len(code.instructions))
    return flow, dry_run(flow, GRID, block)


def per_run(kernel, architecture, block, opcode, amount):
    flow, run = walk(kernel, architecture, block)
    tallies = [t for i, t in run.tallies.items() if flow.operations[i].opcode.startswith(opcode)]
    return sum(getattr(t, amount) for t in tallies) / sum(t.runs for t in tallies if t.threads)


@each_architecture
@pytest.mark.parametrize(
    ("kernel", "block", "opcode", "amount", "expected"),
    [
        ("scale_words", ROW, "LDG", "sectors", 4),
        ("scale_words", ROW, "LDG", "lines", 1),
        ("scale_vectors", ROW, "STG", "sectors", 16),
        ("scale_vectors", ROW, "STG", "ideal_sectors", 16),
        ("invert_bytes", ROW, "LDG", "sectors", 1),
        ("transpose_direct", TILE, "LDG", "sectors", 4),
        ("transpose_direct", TILE, "STG", "sectors", 32),
        ("transpose_direct", TILE, "STG", "ideal_sectors", 4),
        ("transpose_direct", (8, 32, 1), "STG", "sectors", 8),
        ("sum_row_per_thread", ROW, "LDG", "lines", 32),
        ("transpose_conflicting", TILE, "STS", "wavefronts", 1),
        ("transpose_conflicting", TILE, "LDS", "wavefronts", 32),
        ("transpose_padded", TILE, "LDS", "wavefronts", 1),
        ("sum_by_atomics", ROW, "RED", "sectors", 1),
        ("sum_by_one_thread", ROW, "LDG", "threads", 1),
        ("scale_words", (48, 1, 1), "STG", "threads", 24),
    ],
)
def test_access_patterns(kernel, block, opcode, amount, expected, architecture):
    assert per_run(kernel, architecture, block, opcode, amount) == expected


@each_architecture
@pytest.mark.parametrize("kernel", ["sum_by_halves", "sum_by_halves_unrolled", "sum_by_remainder"])
def test_a_tree_over_256_items_has_eight_steps_and_255_additions(kernel, architecture):
    flow, run = walk(kernel, architecture, ROW)
    opcodes = {i: flow.operations[i].opcode for i in run.tallies}
    assert sum(t.runs for i, t in run.tallies.items() if opcodes[i] == "BAR") == 9 * WARPS
    added = sum(t.threads for i, t in run.tallies.items() if opcodes[i] == "FADD")
    assert (added, run.open_loops) == (255 * WARPS / 8, frozenset())


@each_architecture
def test_a_loop_over_an_argument_gets_the_trips_that_explain_the_instructions(architecture):
    def divisions(issue):
        subject = textbook.triaged("harmonic_series", architecture=architecture, issue=issue)
        assert subject.account.runs == pytest.approx(subject.account.extent.instructions)
        return sum(e.runs for e in subject.account.entries if e.operation.opcode == "FCHK")

    assert divisions(80) / divisions(40) == pytest.approx(2, rel=0.02)


def test_a_dry_run_that_misses_most_instructions_is_not_used():
    assert textbook.triaged("scale_words", issue=1).account.grade == "estimated"
    assert textbook.triaged("scale_words", issue=80).account.grade == "counters"


def test_an_assumed_stride_yields_to_the_measured_load_of_l1():
    def excess(l1):
        account = textbook.triaged("sum_row_per_thread", l1=l1, lsu=6, issue=5).account
        return sum(entry.excess_sectors for entry in account.entries)

    assert excess(1) == 0 < excess(90)


@pytest.mark.parametrize("name", real.SAMPLES)
def test_it_agrees_with_the_counters_of_real_reports(session, name):
    reader = session.reports.open(real.report(f"nvidia:{name}")).reader
    launch, code = reader.launch(0), reader.code(0)
    bare = KernelCode(tuple(replace(one, counters={}) for one in code.instructions))
    counted, estimated = Account(launch, code), Account(launch, bare)
    assert (counted.grade, estimated.grade) == ("counted", "estimated")
    # The Sobel kernels' accesses rest on the image's width and on bounds tests.
    factor = 2 if name.startswith("sobel") else 1.05
    for amount in ("runs", "sectors", "ideal_sectors", "wavefronts"):
        true, guessed = (sum(getattr(e, amount) for e in a.entries) for a in (counted, estimated))
        assert true / factor <= guessed <= true * factor, amount


@each_architecture
def test_no_order_of_instructions_crashes_the_analysis(architecture):
    """Unknown opcodes, jumps to nowhere and endless loops must all end in an answer."""
    chance = random.Random(architecture)
    kernels = listings.listings(architecture)
    lines = [line for kernel in kernels.values() for line in kernel] + ["NEW.OP R1, [R2+]", "BRA"]
    for name in kernels:
        whole = textbook.triaged(name, architecture=architecture, values={m.DURATION: 5e4})
        mixed = tuple(
            replace(one, sass=chance.choice(lines)) if chance.random() < 0.2 else one
            for one in whole.code.instructions
        )
        for finding in assess(Profile(whole.launch, KernelCode(mixed))).findings:
            assert finding.evidence
