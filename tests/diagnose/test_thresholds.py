"""Both sides of the thresholds, and the constants, that the golden figures don't reach."""

from dataclasses import replace

import pytest

from ncu_mcp.account.demands import demands_of
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.evidence.estimate import path_cycles
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Found, Inquiry
from ncu_mcp.gpu.chip import Chip
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Launch
from ncu_mcp.sass.operation import parse_sass
from tests.diagnose.faults import FOR_LOADS, ONE_BIG_BLOCK, TILES
from tests.support import textbook
from tests.support.launches import launch, profile, without

IDLE = dict.fromkeys(("dram", "l2", "l1", "lsu", "fma", "issue"), 1)
HOT = {"lts__t_sectors" + m.BUSIEST: 90.0}
SHARED = {m.SHARED_STATIC: 1024}


def found(id, subject):
    outcome = next(rule for rule in RULES if rule.id == id).check(Inquiry(subject))
    return outcome if isinstance(outcome, Found) else None


def says(id, subject, words):
    return words in found(id, subject).fix


def stalled(reason, percent, values=None):
    return profile({m.stall(reason): percent} | (values or {}))


def tree_mix(barriers=5, loads=10):
    """Of each hundred instructions."""
    mix = {"BAR": barriers, "LDS": loads, "STS": 5, "IADD3": 95 - barriers - loads}
    return profile(SHARED, opcodes={opcode: 1e6 * n for opcode, n in mix.items()})


def conflicts(percent):
    uncounted = {m.SHARED_WAVEFRONTS: None, m.IDEAL_WAVEFRONTS: None}
    return profile(uncounted | {m.SHARED_CONFLICTS: percent, m.SHARED_PIPE_WAVEFRONTS: 100})


def requests_of(sectors):
    return profile({m.GLOBAL_SECTORS: None, m.l1_traffic("sectors", "global", "ld"): sectors * 1e6})


def eliminated(l2):
    values = {m.MEMORY_TOTAL: 75.0, "gpu__dram_throughput" + m.ELAPSED: None}
    values |= {"lts__throughput" + m.ELAPSED: l2, "l1tex__throughput" + m.ACTIVE: 40.0}
    return profile(values).limit.limiter == "dram"


def waits_for_peers(percent=1, duration=1e6):
    idle = launch({m.DURATION: duration}, **IDLE | {"l2": percent})
    return Profile(idle, has_peers=True).limit.waits_for_peers


def has_total_of_l2(parts):
    names = [c.stem for c in m.COUNTERS if c.unit == "l2" and c.stem != "lts__throughput"]
    values = {name + m.ELAPSED: 5.0 if n < parts else None for n, name in enumerate(names)}
    loads = profile(values | {"lts__throughput" + m.ELAPSED: 9.0}).loads.counters
    return any(load.reading.name.startswith("lts__throughput") for load in loads)


def trees(trips):
    return textbook.counted("sum_by_halves", trips=trips).account.trees


def tree_with_steps_of(length):
    step = ["LDS R4, [R2]", *["FADD R4, R4, R4"] * (length - 4), "STS [R2], R4", "BAR.SYNC 0x0"]
    text = ["S2R R2, SR_TID.X", *step, "@P0 BRA 0x10", "EXIT"]
    return textbook.counted(text, trips=8).account.trees


def stencil(points):
    loads = [f"LDG.E R{10 + n}, [R2.64+{4 * n:#x}]" for n in range(points)]
    sums = [f"FADD R4, R4, R{10 + n}" for n in range(points)]
    values = {m.DRAM_READ_BYTES: 16.384e6 * points / 2, m.DRAM_WRITE_BYTES: 16.384e6}
    index = ["S2R R2, SR_TID.X", "S2R R5, SR_CTAID.X", "IMAD R2, R5, 0x100, R2"]
    text = [*index, *loads, *sums, "STG.E [R2.64], R4", "EXIT"]
    return textbook.counted(text, values=values).account.reuse.reread


def loops(first, second, opcode):
    """The instructions in the main loop, of two loops with these many of an opcode."""
    text = [*[f"{opcode} R4, R4, R5"] * first, "@P0 BRA 0x0", *[f"{opcode} R6, R6, R5"] * second]
    subject = textbook.counted([*text, f"@P1 BRA {16 * (first + 1):#x}", "EXIT"], trips=1000)
    return list(subject.account.layout.regions.values()).count("loop")


def has_a_loop_over_tiles(others):
    """Whether an epilogue follows an inner loop of 80 products, and then these others."""
    inner = ["MOV R2, R3", *["HMMA R4, R4, R5"] * 80, "@P0 BRA 0x10"]
    text = [*inner, *["HMMA R6, R6, R5"] * 2 * others, "FADD R6, R6, R5", "@P1 BRA 0x0", "EXIT"]
    layout = textbook.counted(text, trips=2).account.layout
    return any(entry.operation.opcode == "FADD" for entry in layout.within("epilogue"))


# name: (a test of a value, a value for which it fails, and a nearby one for which it holds)
THRESHOLDS = {
    "fast FP64": (lambda ratio: Chip((8, 0), 64, ratio).has_fast_fp64, 4.5, 4),
    "a hot slice": (
        lambda mean: profile(HOT, l2=mean).loads.of_path(Path.HOT_SLICE),
        31,
        29,
    ),
    "the shared pipe's own load": (
        lambda own: profile({m.SHARED_PIPE + m.ELAPSED: own}, tensor=70).limit.load.percent > 70,
        71.4,
        71.6,
    ),
    "a total in place of its parts": (has_total_of_l2, 4, 3),
    "DRAM by elimination": (eliminated, 70.5, 69.5),
    "atomics that could fill one slice": (
        lambda mean: profile(**IDLE, atomic=mean).limit.limiter == "unknown",
        0.55,
        0.65,
    ),
    "idle among ranks": (waits_for_peers, 2.1, 1.9),
    "idle for long among ranks": (lambda ns: waits_for_peers(duration=ns), 95_000, 105_000),
    "tensor cores in use": (lambda load: profile(tensor=load).uses_tensor_cores, 0.45, 0.55),
    "the shallowest tree": (trees, 2, 3),
    "the deepest tree": (trees, 25, 24),
    "the longest step of a tree": (tree_with_steps_of, 52, 46),
    "a stencil": (stencil, 4, 5),
    "a second main loop": (lambda length: loops(79, length, "FADD") > 80, 17, 21),
    "one loop with the matrix work": (has_a_loop_over_tiles, 22, 18),
    "barriers among opcodes": (lambda n: found("barrier-stall", tree_mix(barriers=n)), 3.8, 4.2),
    "loads among opcodes": (lambda n: found("barrier-stall", tree_mix(loads=n)), 16, 14),
    "barriers among loads": (
        lambda load: found("barrier-stall", profile(SHARED | {m.BARRIER_LOAD: load}, lsu=80)),
        19,
        21,
    ),
    "waits at barriers": (lambda n: found("barrier-stall", stalled("barrier", n)), 24, 26),
    "a large block at a barrier": (
        lambda n: says("barrier-stall", stalled("barrier", 50, {m.BLOCK_SIZE: n}), "smaller"),
        480,
        512,
    ),
    "FP64": (lambda load: found("fp64-arithmetic", profile(fp64=load)), 9.5, 10.5),
    "fetches": (lambda n: found("instruction-cache", stalled("no_instruction", n)), 19, 21),
    "loads that hit": (
        lambda n: says("load-latency", stalled("long_scoreboard", 60, {m.L1_HIT_RATE: n}), "L1"),
        78,
        82,
    ),
    "local traffic": (lambda n: found("local-memory", profile({m.LOCAL_SECTORS: n})), 115e3, 130e3),
    "adjacent elements": (
        lambda n: found("narrow-loads", textbook.counted("scale_words", wavefronts={"G.E": n})),
        0.7,
        0.8,
    ),
    "a large block in a small grid": (
        lambda n: says("small-grid", profile({m.GRID_SIZE: 10, m.BLOCK_SIZE: n}), "smaller than"),
        480,
        512,
    ),
    "sectors for each request": (lambda n: found("uncoalesced-global", requests_of(n)), 21, 22),
    "conflicts by the hardware": (lambda n: found("shared-bank-conflicts", conflicts(n)), 24, 26),
    "a column walk": (lambda n: says("shared-bank-conflicts", conflicts(n), "column"), 86, 88),
}


@pytest.mark.parametrize("name", THRESHOLDS)
def test_both_sides(name):
    holds, outside, inside = THRESHOLDS[name]
    assert (bool(holds(outside)), bool(holds(inside))) == (False, True)


@pytest.mark.parametrize(
    ("sass", "path", "cycles"),
    [("LDS R1, [R2]", Path.MIO, 2 / 3), ("HGMMA.64x128x16.F32 R24", Path.TENSOR, 16)],
)
def test_the_cycles_of_one_instruction(sass, path, cycles):
    operation = parse_sass(sass)
    entry = Entry(operation=operation, kind=operation.kind, runs=1, threads=32)
    assert demands_of(Chip((8, 6), 128, 64), entry)[path].cycles == pytest.approx(cycles)


def test_without_any_count_a_loop_over_an_argument_gets_32_rounds():
    whole = textbook.timed("harmonic_series", None)
    entries = whole.account.entries
    assert max(entry.runs for entry in entries) == 32 * entries[0].runs


def test_without_any_load_a_kernel_gets_a_usual_mix():
    account = Profile(Launch(launch().info, {})).account
    assert account.share_of_runs(account.of_kind("load", "store")) == pytest.approx(0.2)
    assert account.share_of_runs(account.where(lambda e: e.role == "arithmetic")) == 0.3


def test_scattered_atomics_share_eight_slices_if_their_number_is_unknown():
    subject = textbook.triaged("histogram_in_global", issue=4)
    account = subject.account
    atomic = replace(account.of_kind("atomic")[0], span=1e6)

    def cycles(its):
        return path_cycles([atomic], its, account.extent, account.chip)[Path.L2_ATOMIC]

    unknown = without(subject.launch, m.device("l2s_count").names)
    assert cycles(unknown) / cycles(subject.launch) == pytest.approx(40 / 8)


def test_an_asynchronous_copy_leaves_an_eighth_of_the_waits_for_a_tile():
    counts = {"trips": 8, "stalls": {"STS": {"long_scoreboard": 900}}}
    change = found("load-latency", textbook.counted("product_in_tiles", **TILES, **counts)).change
    assert min(change.waits.values()) == 1 / 8


def test_a_lone_block_of_unmeasured_occupancy_fills_three_quarters_of_its_slots():
    values = ONE_BIG_BLOCK | {m.ACHIEVED_OCCUPANCY: None}
    subject = textbook.counted("sum_by_shuffles", block=(1024, 1, 1), values=values, **FOR_LOADS)
    assert found("low-occupancy", subject).severity.value == 100 * (1 - 24 / 48)
