import pytest

from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.figures.occupancy import describe_occupancy
from ncu_mcp.diagnose.figures.rates import describe_rates, describe_roofline
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from tests.support import real
from tests.support.launches import launch, profile, without

SHARED_PIPE = {m.SHARED_PIPE + m.ELAPSED: 90.0, m.COMPUTE_TOTAL: 90.0}
NO_DRAM_LOAD = {
    m.MEMORY_TOTAL: 75.0,
    "gpu__dram_throughput" + m.ELAPSED: None,
    "lts__throughput" + m.ELAPSED: 30.0,
    "l1tex__throughput" + m.ACTIVE: 40.0,
}
IDLE = dict.fromkeys(("dram", "l2", "l1", "lsu", "fma", "issue"), 3)
HOT = {"lts__t_sectors" + m.BUSIEST: 92.0}

IF_NOT_GROWN = ", if the shared memory per block doesn't have to grow"


@pytest.mark.parametrize(
    ("values", "loads", "limiter"),
    [
        ({}, {"dram": 70}, "dram"),
        ({}, {"l2": 70}, "l2"),
        ({}, {"lsu": 70}, "l1"),
        ({}, {"xu": 70}, "math"),
        ({}, {"issue": 70}, "issue"),
        ({}, {"dram": 55}, "latency"),
        (SHARED_PIPE, {"tensor": 70, "fp64": 20}, "tensor"),
        (SHARED_PIPE, {"tensor": 20, "fp64": 70}, "fp64"),
        (SHARED_PIPE, {}, "math"),
        (HOT, {"l2": 4}, "l2"),
        (HOT, {"l2": 50}, "latency"),
        (HOT | {m.GRID_SIZE: 2}, {"l2": 4}, "launch"),
        ({m.DURATION: 3000}, {}, "launch"),
        ({m.GRID_SIZE: 97, m.WAVES: 0.97}, {}, "latency"),
        ({m.GRID_SIZE: 60, m.WAVES: 0.6}, {}, "launch"),
        ({"sm__pipe_xu_cycles_active" + m.ELAPSED: 80.0, m.COMPUTE_TOTAL: 80.0}, {}, "math"),
        ({m.BUSIEST_ATOMIC_LOAD: 33.3}, IDLE | {"atomic": 2.8}, "l2"),
        ({m.BUSIEST_ATOMIC_LOAD: 30.0}, {"atomic": 29, "dram": 88}, "dram"),
        ({m.COMPUTE_TOTAL: 85.0}, {}, "unknown"),
        ({m.ATOMIC_LOAD: None}, IDLE, "unknown"),
        ({}, IDLE, "latency"),
        ({"lts__cycles_active.max": 9e5, "lts__cycles_active.avg": 7e4}, IDLE, "l2"),
        (NO_DRAM_LOAD, {}, "dram"),
        (NO_DRAM_LOAD | {m.device("integrated"): 1}, {}, "unknown"),
        ({m.COMPUTE_TOTAL: None}, {}, "unknown"),
        ({m.COMPUTE_TOTAL: None}, {"dram": 92}, "dram"),
        ({m.MEMORY_TOTAL: float("nan"), m.COMPUTE_TOTAL: float("nan")}, {}, "unknown"),
    ],
)
def test_limiter(values, loads, limiter):
    assert profile(values, **loads).limit.limiter == limiter


def test_a_total_names_its_unit_when_the_busiest_part_has_no_counter():
    parts = {c.stem + m.ELAPSED: 20.0 for c in m.COUNTERS if c.path is m.Path.L2}
    values = parts | {"lts__throughput" + m.ELAPSED: 70.0, m.MEMORY_TOTAL: 70.0}
    assert profile(values).limit.limiter == "l2"


def test_half_of_the_tensor_peak_is_no_roof_on_any_chip():
    assert profile(tensor=48, gpu="NVIDIA GeForce RTX 4090").limit.limiter == "latency"


def test_an_idle_kernel_among_ranks_is_not_called_latency_bound():
    idle = launch({m.GRID_SIZE: 4}, dram=1, l2=1, l1=1, lsu=1, fma=0, issue=1)
    waiting = Profile(idle, has_peers=True)
    assert (waiting.limit.limiter, assess(waiting).findings) == ("unknown", [])


def test_a_high_load_without_access_patterns_asks_for_them():
    full = launch(dram=92)
    triage = Profile(without(full, {name for name in full.metrics if name.startswith("memory_")}))
    assert (assess(Profile(full)).confidence, assess(Profile(full)).missing_sections) == (
        "high",
        [],
    )
    assert assess(triage).confidence == "medium"
    assert "SourceCounters" in assess(triage).missing_sections


@pytest.mark.parametrize(
    ("values", "limited_by", "step", "reaches"),
    [
        (
            {m.BLOCK_LIMITS["registers"]: 4, m.REGISTERS: 64, m.THEORETICAL_OCCUPANCY: 50.0},
            "registers",
            "at most 48 registers per thread",
            62.5,
        ),
        (
            {
                m.BLOCK_LIMITS["shared memory"]: 3,
                m.THEORETICAL_OCCUPANCY: 37.5,
                m.SHARED_STATIC: 49_152,
                m.SHARED_DRIVER: 1024,
                m.device("max_shared_memory_per_multiprocessor"): 167_936,
            },
            "shared memory",
            "blocks of 1024 threads" + IF_NOT_GROWN,
            100.0,
        ),
        (
            {
                m.BLOCK_SIZE: 32,
                m.THEORETICAL_OCCUPANCY: 50.0,
                m.BLOCK_LIMITS["warp slots"]: 64,
                m.BLOCK_LIMITS["registers"]: 64,
                m.BLOCK_LIMITS["shared memory"]: 164,
            },
            "block slots",
            "blocks of 128 threads",
            100.0,
        ),
    ],
)
def test_next_occupancy_step(values, limited_by, step, reaches):
    occupancy = describe_occupancy(launch(values))
    assert (occupancy.limited_by, occupancy.next_step, occupancy.next_pct) == (
        [limited_by],
        step,
        reaches,
    )


def test_roofline_of_a_kernel_whose_intensity_is_known(session):
    """It adds a constant to each double: one operation for 16 bytes."""
    reader = session.reports.open(real.report("nvidia:addConstDouble.ncu-rep")).reader
    roofline = describe_roofline(describe_rates(Profile(reader.launch(0))))
    assert roofline.precision == "FP64"
    assert roofline.intensity == pytest.approx(1 / 16, rel=0.06)
    assert roofline.achieved_per_s < roofline.peak_per_s


def test_no_scalar_roofline_stands_in_for_uncounted_tensor_work():
    values = {m.peak_per_cycle("ffma"): 6400.0, m.DRAM_RATE: 2e11}
    assert describe_roofline(describe_rates(profile(values))).precision == "FP32"
    assert describe_roofline(describe_rates(profile(values, tensor=80))) is None
