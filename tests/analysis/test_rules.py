"""Each rule fires, stays silent, and admits that it lacks its metrics."""

import pytest

from ncu_mcp import metrics as m
from ncu_mcp.analysis.assessment import assess
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules import RULES
from ncu_mcp.analysis.rules.base import Absent, Found
from ncu_mcp.model import Launch
from tests.support.launches import launch, profile

ATOMIC_MAX = "lts__d_atomic_input_cycles_active" + m.BUSIEST
FEW_WARPS = {m.THEORETICAL_OCCUPANCY: 25.0, m.BLOCK_LIMITS["registers"]: 2, m.REGISTERS: 128}
UNEVEN = {m.ACTIVE_CYCLES: 0.6e6}
GEMM = {m.operations_per_cycle("ffma"): 4000.0}
SCATTERED = {m.GLOBAL_SECTORS: 48e6}

FIRES = {
    "uncoalesced-global": (SCATTERED, {"l1": 90}, "threadIdx.x"),
    "shared-bank-conflicts": ({m.SHARED_WAVEFRONTS: 80e6}, {"l1": 90}, "[N][N + 1]"),
    "local-memory": ({m.LOCAL_SECTORS: 6e6, m.REGISTERS: 255}, {"l2": 80}, "255 registers"),
    "fp64-arithmetic": ({}, {"fp64": 88}, "0.5f"),
    "slow-math": ({}, {"xu": 90}, "__expf"),
    "divergence": ({m.ACTIVE_THREADS: 8.0}, {"issue": 80}, "same path"),
    "atomic-contention": ({ATOMIC_MAX: 95.0}, {"atomic": 2}, "one atomic per block"),
    "small-grid": ({m.GRID_SIZE: 10, m.WAVES: 0.01}, {"dram": 5}, "100 SMs"),
    "tail-wave": (UNEVEN | {m.GRID_SIZE: 880, m.WAVES: 1.1}, {}, "800 or 1,600 blocks"),
    "load-imbalance": (UNEVEN, {}, "queue"),
    "low-reuse": ({}, {"lsu": 90, "issue": 50}, "tiles"),
    "tensor-cores-unused": (GEMM, {"issue": 70, "fma": 62}, "cuBLAS"),
    "cache-thrashing": ({m.DRAM_READ_BYTES: 4e9}, {"dram": 90}, "square groups"),
    "low-occupancy": (FEW_WARPS, {}, "at most 80 registers per thread"),
    "load-latency": ({m.stall("long_scoreboard"): 80.0}, {}, "in flight"),
    "narrow-loads": (
        {m.l1_traffic("sectors", "global", "ld"): 1e6, m.stall("long_scoreboard"): 30.0},
        {},
        "uchar4",
    ),
    "barrier-stall": ({m.stall("barrier"): 60.0}, {}, "shuffles"),
    "instruction-cache": ({m.stall("no_instruction"): 50.0}, {}, "unroll less"),
}
each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)


def ids(findings):
    return [finding.id for finding in findings]


@each_rule
def test_fires_first_with_its_own_fix(rule):
    values, loads, advice = FIRES[rule.id]
    subject = profile(values, **loads)
    first = assess(subject).findings[0]
    assert first.id == rule.id
    assert advice in first.fix
    assert 1.05 <= first.speedup.expected <= first.speedup.ceiling
    assert all(subject.launch.metrics[e.metric].value == e.value for e in first.evidence)


@each_rule
def test_is_silent_on_a_healthy_kernel(rule):
    assert isinstance(rule.check(profile()), Absent)


@each_rule
def test_does_not_clear_what_was_not_measured(rule):
    assert rule.check(Profile(Launch(launch().info, {}))) is None


@each_rule
def test_documents_itself(rule):
    assert "Fires when" in rule.check.__doc__ or "Fires with" in rule.check.__doc__


@pytest.mark.parametrize(
    "id", ["low-occupancy", "load-latency", "barrier-stall", "instruction-cache"]
)
@pytest.mark.parametrize("busy", [{"issue": 55}, {"dram": 80}], ids=["issuing", "near-peak"])
def test_stalls_and_occupancy_need_starved_schedulers(id, busy):
    assessment = assess(profile(FIRES[id][0], **busy))
    assert id not in assessment.detected
    assert id in ids(assessment.ruled_out)


def test_warp_specialised_kernels_wait_by_design():
    waits = {m.stall("barrier"): 45.0, m.stall("long_scoreboard"): 45.0, m.TMA_LOADS: 1000}
    assert assess(profile(FEW_WARPS | waits | {m.ACTIVE_THREADS: 20.0}, tensor=25)).findings == []


def test_tensor_kernels_trade_occupancy_for_tiles():
    assert "low-occupancy" not in assess(profile(FEW_WARPS, tensor=45)).detected


def test_stray_tensor_cycles_are_not_tensor_work():
    assert ids(assess(profile(GEMM, issue=70, fma=62, tensor=0.004)).findings) == [
        "tensor-cores-unused"
    ]


def test_high_occupancy_does_not_excuse_a_kernel():
    values = {m.ACHIEVED_OCCUPANCY: 99.0, m.stall("long_scoreboard"): 80.0}
    assert ids(assess(profile(values)).findings) == ["load-latency"]


def test_a_persistent_kernel_has_no_small_grid():
    assert assess(profile({m.GRID_SIZE: 100, m.WAVES: 0.25}, tensor=90)).findings == []


def test_a_partial_wave_needs_idle_sms_to_confirm_it():
    assert assess(profile({m.GRID_SIZE: 880, m.WAVES: 1.1})).findings == []


def test_excess_that_the_caches_absorb_wont_pay_at_the_dram_roof():
    absorbed = SCATTERED | {m.DRAM_READ_BYTES: 96e6, m.DRAM_WRITE_BYTES: 96e6}
    assessment = assess(profile(absorbed, dram=90))
    assert (ids(assessment.findings), ids(assessment.wont_pay)) == ([], ["uncoalesced-global"])


def test_excess_that_reaches_dram_pays_at_the_dram_roof():
    values = SCATTERED | {m.DRAM_READ_BYTES: 48e6 * 32, m.ACCESSIBLE_BYTES: 2e9}
    values |= {m.stall(reason): 1.0 for reason in ("lg_throttle", "drain", "mio_throttle")}
    values |= {m.stall("long_scoreboard"): 80.0}
    first = assess(profile(values, dram=90)).findings[0]
    assert first.id == "uncoalesced-global"
    assert first.speedup.expected > 3


def test_the_hardware_conflict_counter_alone_asks_for_source_counters():
    values = {m.SHARED_WAVEFRONTS: None, m.IDEAL_WAVEFRONTS: None}
    values |= {m.SHARED_CONFLICTS: 7e7, m.SHARED_PIPE_WAVEFRONTS: 8e7}
    assessment = assess(profile(values, l1=90))
    assert (assessment.findings[0].id, assessment.findings[0].confidence) == (
        "shared-bank-conflicts",
        "low",
    )
    assert "SourceCounters" in assessment.missing_sections


def test_arbitration_is_not_a_bank_conflict():
    values = {m.SHARED_CONFLICTS: 4e7, m.SHARED_PIPE_WAVEFRONTS: 8e7}
    assert "shared-bank-conflicts" not in assess(profile(values, l1=90)).detected


@pytest.mark.parametrize(("sectors", "fires"), [(16e6, False), (32e6, True)])
def test_sixteen_sectors_per_request_may_be_coalesced_vectors(sectors, fires):
    values = {m.GLOBAL_SECTORS: None, m.l1_traffic("sectors", "global", "ld"): sectors}
    outcome = RULES[0].check(profile(values))
    assert isinstance(outcome, Found) if fires else outcome is None


def test_saturated_full_rate_fp64_is_the_roof():
    values = {m.device("single_to_double_precision_perf_ratio"): 2}
    assert assess(profile(values, fp64=92)).findings == []
    assert assess(profile(values, fp64=70)).findings[0].kind == "rewrite"


def test_partial_warps_get_a_block_size_fix():
    values = {m.ACTIVE_THREADS: 16.0, m.BLOCK_SIZE: 16}
    assert "multiple of 32" in assess(profile(values, issue=80)).findings[0].fix


def test_defects_come_before_symptoms_with_larger_gains():
    values = {m.GLOBAL_SECTORS: 9e6, m.stall("long_scoreboard"): 80.0}
    defect, symptom = assess(profile(values)).findings
    assert (defect.id, symptom.id) == ("uncoalesced-global", "load-latency")
    assert defect.speedup.expected < symptom.speedup.expected


def test_local_traffic_is_not_mistaken_for_low_reuse():
    assert ids(assess(profile({m.LOCAL_SECTORS: 60e6}, l2=80)).findings) == ["local-memory"]


@pytest.mark.parametrize(("others", "found"), [(3, ["atomic-contention"]), (20, [])])
def test_a_mean_atomic_load_suggests_a_hot_slice_only_in_an_idle_kernel(others, found):
    loads = dict.fromkeys(("dram", "l2", "l1", "lsu", "fma", "issue"), others)
    assert ids(assess(profile({m.device("l2s_count"): 64}, atomic=1.5, **loads)).findings) == found


def test_a_gain_from_assumed_stalls_asks_for_the_real_ones():
    assessment = assess(profile(SCATTERED | {m.CYCLES_PER_ISSUE: None}, l1=90))
    assert assessment.findings[0].confidence == "medium"
    assert assessment.missing_sections == ["WarpStateStats"]
