"""The residency model and the next step, against literal figures, NVIDIA's calculator and GPUs."""

import importlib
import math
import random
import re

import pytest
from msgspec import Struct
from msgspec.structs import asdict, replace

from ncu_mcp.diagnose.figures.occupancy import Step, describe_occupancy, next_step
from ncu_mcp.gpu.residency import Block, Sm, read_block, read_sm, reported_limits
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Concept, Launch, LaunchInfo, Metric
from tests.support import real
from tests.support.launches import without

KIB = 1024
BARRIERS = "launch__barrier_count"
# Warps, blocks, KiB of shared memory, reserved bytes, and the blocks that fit with 4 barriers each.
CHIPS = {
    (7, 0): (64, 32, 96, 0, None),
    (7, 2): (64, 32, 96, 0, None),
    (7, 5): (32, 16, 64, 0, None),
    (8, 0): (64, 32, 164, 1024, None),
    (8, 6): (48, 16, 100, 1024, None),
    (8, 7): (48, 16, 164, 1024, None),
    (8, 9): (48, 24, 100, 1024, None),
    (9, 0): (64, 32, 228, 1024, 16),
    (10, 0): (64, 32, 228, 1024, 16),
    (10, 3): (64, 32, 228, 1024, 16),
    (11, 0): (48, 24, 228, 1024, 6),
    (12, 0): (48, 24, 100, 1024, 6),
    (12, 1): (48, 24, 100, 1024, 6),
}
VOLTA, TURING, A100, GA10X, H100, GB20X = (7, 0), (7, 5), (8, 0), (8, 6), (9, 0), (12, 0)

IF_NOT_GROWN = ", if the shared memory per block doesn't have to grow"


def launch(chip, threads, registers, shared, values=None):
    major, minor = chip or (None, None)
    figures = {
        m.device("compute_capability_major"): major,
        m.device("compute_capability_minor"): minor,
        m.BLOCK_SIZE: threads,
        m.REGISTERS: registers,
        m.SHARED_DYNAMIC: shared,
    } | (values or {})
    named = {k.names[0] if isinstance(k, Concept) else k: v for k, v in figures.items()}
    metrics = {name: Metric(name, value) for name, value in named.items() if value is not None}
    return Launch(LaunchInfo(index=0, kernel="kernel", signature="kernel()"), metrics)


def section(percent, *limits):
    """The Occupancy section, with the limits in the order of `BLOCK_LIMITS`."""
    by_concept = dict(zip(m.BLOCK_LIMITS.values(), limits, strict=False))
    return by_concept | {m.THEORETICAL_OCCUPANCY: percent}


@pytest.mark.parametrize("chip", CHIPS)
def test_the_compute_capability_gives_the_sm(chip):
    warps, blocks, shared_kib, reserved, by_barriers = CHIPS[chip]
    assert read_sm(launch(chip, 128, 32, 0, {BARRIERS: 4})) == Sm(
        max_warps=warps,
        max_blocks=blocks,
        shared_bytes=shared_kib * KIB,
        reserved_bytes=reserved,
        barrier_limit=by_barriers,
    )


@pytest.mark.parametrize("chip", [(13, 0), A100, None])
def test_device_attributes_come_before_the_compute_capability(chip):
    attributes = {
        m.device("max_warps_per_multiprocessor"): 96,
        m.device("max_blocks_per_multiprocessor"): 40,
        m.device("max_shared_memory_per_multiprocessor"): 300 * KIB,
        m.device("reserved_shared_memory_per_block"): 2 * KIB,
    }
    assert read_sm(launch(chip, 128, 32, 0, attributes)) == Sm(
        max_warps=96, max_blocks=40, shared_bytes=300 * KIB, reserved_bytes=2 * KIB
    )


@pytest.mark.parametrize(
    ("chip", "block", "resource", "blocks"),
    [
        (A100, (33, 32, 0), "warp slots", 32),
        (A100, (1024, 32, 0), "warp slots", 2),
        (A100, (1025, 32, 0), "warp slots", 0),
        (A100, (32, 32, 0), "registers", 64),
        (A100, (32, 33, 0), "registers", 48),  # granted as 40
        (A100, (32, 143, 0), "registers", 12),  # the SM would hold 14, a scheduler holds 3
        (A100, (32, 255, 0), "registers", 8),
        (A100, (32, 256, 0), "registers", 0),
        (A100, (1024, 65, 0), "registers", 0),
        (A100, (32, 32, 0), "shared memory", 164),
        (A100, (32, 32, 1), "shared memory", 145),
        (A100, (32, 32, 163 * KIB), "shared memory", 1),
        (A100, (32, 32, 163 * KIB + 1), "shared memory", 0),
        (VOLTA, (32, 32, 0), "shared memory", 32),
        (VOLTA, (32, 32, 1), "shared memory", 384),
    ],
)
def test_limits(chip, block, resource, blocks):
    assert read_sm(launch(chip, *block)).limits(Block(*block))[resource] == blocks


@pytest.mark.parametrize(
    ("chip", "block", "warps", "text"),
    [
        (A100, (32, 32, 0), 64, "blocks of 128 threads"),
        (GA10X, (1024, 32, 0), 48, "blocks of 512 threads"),
        (TURING, (256, 255, 0), 12, "blocks of 128 threads and at most 168 registers per thread"),
        (TURING, (256, 143, 0), 16, "at most 128 registers per thread"),
        (A100, (128, 167, 65_664), 12, f"blocks of 192 threads{IF_NOT_GROWN}"),  # a tie
        (A100, (576, 96, 0), 20, "blocks of 128 threads"),  # a second block would spill
        (A100, (256, 64, 0), 40, "at most 48 registers per thread"),
        (A100, (32, 143, 0), 16, "at most 128 registers per thread"),  # four more blocks, not one
        (A100, (256, 213, 0), 16, "at most 128 registers per thread"),  # the deepest cut asked for
        (A100, (256, 214, 0), 12, "blocks of 128 threads and at most 168 registers per thread"),
        (GA10X, (1024, 64, 0), 36, "blocks of 128 threads and at most 56 registers per thread"),
        (A100, (256, 32, 48 * KIB), 64, f"blocks of 1024 threads{IF_NOT_GROWN}"),
        (H100, (1024, 32, 150_000), 64, "at most 115,712 bytes of shared memory per block"),
        (
            A100,
            (128, 254, 66_048),
            12,
            "at most 168 registers per thread and at most 54,912 bytes of shared memory per block",
        ),
        (
            H100,
            (384, 168, 231_632),
            16,
            f"blocks of 512 threads and at most 128 registers per thread{IF_NOT_GROWN}",
        ),
    ],
)
def test_next_step(chip, block, warps, text):
    subject = launch(chip, *block)
    step, sm = next_step(subject), read_sm(subject)
    assert (step.warps, step.text + step.condition) == (warps, text)
    assert sm.resident_warps(step.block) == warps
    occupancy = describe_occupancy(subject)
    assert (occupancy.next_step, occupancy.next_pct) == (text, round(100 * warps / sm.max_warps, 1))


def test_the_model_shows_a_smaller_block_fitting_more_warps():
    sm = read_sm(launch(TURING, 256, 143, 0))
    assert [sm.resident_warps(Block(threads, 143, 0)) for threads in (256, 128)] == [8, 12]


def test_full_occupancy_has_no_limit_and_no_step():
    occupancy = describe_occupancy(launch(A100, 256, 32, 0))
    assert (occupancy.theoretical_pct, occupancy.limited_by, occupancy.next_step) == (100, [], None)


def test_without_the_occupancy_section_the_launch_is_the_evidence():
    occupancy = describe_occupancy(launch(VOLTA, 32, 32, 0))
    assert (occupancy.theoretical_pct, occupancy.limited_by) == (50, ["block slots"])
    assert [evidence.value for evidence in occupancy.evidence] == [32, 32, 0]


@pytest.mark.parametrize("reported", [{}, section(25.0, 4, 4, 1, 32)])
def test_a_carveout_that_costs_blocks_is_named(reported):
    subject = launch(A100, 512, 32, 20 * KIB, reported | {m.SHARED_CARVEOUT: 32 * KIB})
    text = "a shared-memory carve-out of at least 86,016 bytes"
    assert next_step(subject) == Step(Block(512, 32, 20 * KIB), 64, text)
    assert describe_occupancy(subject).limited_by == ["shared memory"]


def test_a_carveout_that_the_driver_fitted_is_no_limit():
    values = section(25.0, 8, 2, 2, 32) | {m.SHARED_CARVEOUT: 132 * KIB}
    occupancy = describe_occupancy(launch(H100, 256, 90, 65_552, values))
    assert occupancy.limited_by == ["registers"]
    assert occupancy.next_step == "at most 80 registers per thread"


def test_the_carveout_that_old_versions_report_is_ignored():
    assert read_sm(launch(VOLTA, 128, 32, 8 * KIB, {m.SHARED_CARVEOUT: 48 * KIB})).carveout is None


def test_barriers_limit_blocks():
    occupancy = describe_occupancy(launch(GB20X, 128, 32, 0, {BARRIERS: 4}))
    assert (occupancy.limited_by, occupancy.next_step) == (["barriers"], "blocks of 256 threads")


@pytest.mark.parametrize(
    ("printed", "carveout", "meant"),
    [
        (32_770, 65_540, 32_768),
        (14_340, 65_540, 14_336),
        (3_590, 65_540, 3_590),  # 3,584 would print as 3.58
        (1_020, 65_540, 1_024),
        (900, 65_540, 900),  # printed in bytes
        (32_770, 65_536, 32_770),
    ],
)
def test_sizes_rounded_by_a_text_page(printed, carveout, meant):
    subject = launch(TURING, 128, 32, printed, {m.SHARED_CARVEOUT: carveout})
    assert read_block(subject).shared_bytes == meant


def test_a_page_that_names_no_chip_gets_the_smallest_that_matches():
    values = section(66.67, 1, 2, 8, 16) | {m.SHARED_DRIVER: 1020, m.SHARED_CARVEOUT: 8190}
    subject = launch(None, 1024, 32, 0, values)
    assert read_sm(subject) == read_sm(launch(GA10X, 1024, 32, 0))
    assert next_step(subject).warps == 48


def test_the_occupancy_section_alone_bounds_the_block():
    subject = launch(GB20X, 128, None, None, section(16.67, 12, 5, 2, 24, 24))
    assert read_block(subject) == Block(128, 96, 50_176)


def test_a_rounded_percentage_still_gets_a_step():
    assert next_step(launch(A100, 32, 32, 0, section(49.992, 64, 64, 164, 32))).warps == 64


def test_a_report_that_the_model_cannot_reproduce_gets_no_step():
    occupancy = describe_occupancy(launch(A100, 32, 32, 0, section(49.985, 64, 64, 164, 32)))
    assert (occupancy.theoretical_pct, occupancy.limited_by) == (49.985, ["block slots"])
    assert occupancy.next_step is None


@pytest.mark.parametrize(
    "figures",
    [(None, 128, 32, 0), (A100, None, 32, 0), (A100, 128, None, 0), (A100, 128, 32, None)],
)
def test_too_few_figures_give_no_answer(figures):
    assert (describe_occupancy(launch(*figures)), next_step(launch(*figures))) == (None, None)


def test_missing_and_absurd_figures_never_crash():
    values = section(25.0, 8, 2, 2, 32, 16) | {
        m.SHARED_CARVEOUT: 132 * KIB,
        m.SHARED_DRIVER: KIB,
        BARRIERS: 4,
        m.device("max_warps_per_multiprocessor"): 64,
        m.device("max_shared_memory_per_multiprocessor"): 228 * KIB,
    }
    whole, chance = launch(H100, 256, 90, 65_552, values), random.Random(0)
    for _ in range(1000):
        metrics = {
            name: replace(metric, value=metric.value * chance.choice((-1, 0, 0.01, 100, *[1] * 12)))
            for name, metric in whole.metrics.items()
            if chance.random() < 0.8
        }
        occupancy = describe_occupancy(replace(whole, metrics=metrics))
        if occupancy and occupancy.next_pct:
            assert occupancy.next_pct <= 100


class Case(Struct, frozen=True):
    threads: int
    registers: int
    shared: int
    barriers: int
    carveout: int


class Calculator:
    """NVIDIA's occupancy calculator for one chip."""

    def __init__(self, chip):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(real.nsight() / "extras" / "python")
            self.module = importlib.import_module("ncu_occupancy")
        self.chip, self.facts = chip, self.module.get_gpu_data(*chip)
        self.native = self.module.OccupancyCalculator(*chip)
        self.carveouts = sorted(self.facts["shared_mem_size_configs"])

    def warps(self, case, **changes):
        c = asdict(case) | changes
        parameters = self.module.OccupancyParameters(
            c["carveout"], c["threads"], c["registers"], c["shared"], c["barriers"]
        )
        return round(
            self.native.get_sm_occupancy(parameters) * self.facts["max_warps_per_sm"] / 100
        )

    def cases(self, count):
        """Launchable cases. One in five has a carve-out that the program chose."""
        chance, largest = random.Random(str(self.chip)), self.carveouts[-1]
        while count:
            threads = chance.choice((2 ** chance.randint(5, 10), chance.randint(1, 1024)))
            registers = chance.randint(16, chance.choice((64, 128, 255)))
            # Whole words: one byte past an allocation unit, the calculator fits a block too many.
            most = chance.choice((0, 8 * KIB, 48 * KIB, largest - KIB))
            shared = chance.randrange(0, most + 1, 4)
            case = Case(threads, registers, shared, chance.choice((0, 1, 1, 1, 3, 16)), largest)
            if self.warps(case):
                count -= 1
                fitting = [size for size in self.carveouts if size >= shared + KIB]
                chosen = chance.choice(fitting) if chance.random() < 0.2 else largest
                costs_blocks = self.warps(case, carveout=chosen) < self.warps(case)
                yield replace(case, carveout=chosen) if costs_blocks else case

    def launch(self, case):
        """With the carve-out that a report would show: the least that holds the blocks."""
        fitting = (size for size in self.carveouts if size >= case.shared + CHIPS[self.chip][3])
        shown = next(s for s in fitting if self.warps(case, carveout=s) == self.warps(case))
        values = {m.SHARED_CARVEOUT: shown, BARRIERS: case.barriers}
        return launch(self.chip, case.threads, case.registers, case.shared, values)

    def follow(self, case, text):
        """The case after doing what the text says."""
        patterns = {
            "threads": r"blocks of (\d+) threads",
            "registers": r"(\d+) registers",
            "shared": r"(\d+) bytes of shared",
            "carveout": r"carve-out of at least (\d+)",
        }
        found = {key: re.search(p, text.replace(",", "")) for key, p in patterns.items()}
        case = replace(case, **{key: int(match[1]) for key, match in found.items() if match})
        return replace(case, carveout=next(s for s in self.carveouts if s >= case.carveout))

    def by_block_size(self, case):
        return max(self.warps(case, threads=threads) for threads in range(32, 1025, 32))

    def by_one_change(self, case):
        """The most warps from a block size, the carve-out, or the least cut that helps."""
        now = self.warps(case)
        caps = range(case.registers // 8 * 8, math.ceil(0.6 * case.registers) - 1, -8)
        by_registers = (self.warps(case, registers=cap) for cap in caps)
        by_shared = now + math.ceil(case.threads / 32) if self.warps(case, shared=0) > now else now
        return max(
            self.by_block_size(case),
            self.warps(case, carveout=self.carveouts[-1]),
            next((warps for warps in by_registers if warps > now), now),
            by_shared,
        )

    def has_step(self, case):
        lean = replace(case, registers=16, shared=0, carveout=self.carveouts[-1])
        return self.by_block_size(lean) > self.warps(case)


@pytest.mark.filterwarnings("ignore:builtin type Swig")
@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.lengthy
def test_steps_agree_with_nvidias_calculator(chip):
    calculator = Calculator(chip)
    for case in calculator.cases(200):
        subject, now = calculator.launch(case), calculator.warps(case)
        assert read_sm(subject).resident_warps(read_block(subject)) == now, case
        step = next_step(subject)
        assert bool(step) == calculator.has_step(case), case
        if step:
            after = calculator.follow(case, step.text)
            assert step.block == Block(after.threads, after.registers, after.shared), case
            assert now < step.warps == calculator.warps(after), case
            assert step.warps >= calculator.by_one_change(case), case
            if step.warps == calculator.by_block_size(case):
                assert after == replace(case, threads=after.threads), case


def launches_with_limits(session, name):
    reader = session.reports.open(real.report(name)).reader
    distinct = {(info.signature, info.block): info.index for info in reader.report.launches}
    return [one for one in map(reader.launch, distinct.values()) if reported_limits(one)]


@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_the_model_reproduces_real_block_limits(session, name):
    for whole in launches_with_limits(session, name):
        kept = re.compile(r"device__attribute_|launch__(?!occupancy)")
        cut = without(whole, {metric for metric in whole.metrics if not kept.match(metric)})
        sm, block, reported = read_sm(cut), read_block(cut), reported_limits(whole)
        assert sm.resident_blocks(block) == min(reported.values())
        for resource in ("warp slots", "registers", "block slots"):
            assert sm.limits(block)[resource] == reported[resource]
        percent = whole.value(m.THEORETICAL_OCCUPANCY)
        assert describe_occupancy(cut).theoretical_pct == pytest.approx(percent)
        assert next_step(cut) == next_step(whole)


@pytest.mark.parametrize(
    "name",
    [
        "euro-spaces-2020-text-dgemm.txt",
        "gui-csv-h800-cutedsl-softmax.csv",
        "new-text-hopper-pytorch-silu.txt",
        "windows-utf16-triton-details.txt",
    ],
)
def test_real_text_pages_get_a_step(session, name):
    occupancies = map(describe_occupancy, launches_with_limits(session, f"exports/{name}"))
    steps = [occupancy.next_step for occupancy in occupancies if occupancy.theoretical_pct < 100]
    assert steps and all(steps)
