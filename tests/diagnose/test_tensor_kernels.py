"""Why the tensor cores idle, and what to change, in our own kernels with made-up counters."""

import pytest

from ncu_mcp.diagnose.advice import narrative
from ncu_mcp.diagnose.advice.next_steps import next_steps
from ncu_mcp.diagnose.assessment import Assessment, assess
from ncu_mcp.diagnose.figures.stages import find_stage
from ncu_mcp.diagnose.figures.time_shares import idle_shares, region_shares
from ncu_mcp.report import metrics as m
from tests.diagnose.faults import FOR_LOADS, waits
from tests.support import textbook
from tests.support.launches import profile

HOPPER = {m.device("compute_capability_major"): 9, m.device("compute_capability_minor"): 0}
KIB = 1024
TRIPS = 64


def gemm(name, shared_kib, stalls, *, architecture="sm_90a", tensor=40, values=None, **options):
    """Each round fetches 16 KiB."""
    shared = {m.SHARED_STATIC: 0, m.SHARED_DYNAMIC: shared_kib * KIB, m.THEORETICAL_OCCUPANCY: None}
    chip = {} if architecture == "sm_86" else HOPPER
    fetched = {m.TMA_BYTES["load"]: 16_000 * TRIPS * 16 * KIB}
    return textbook.counted(
        name,
        architecture=architecture,
        block=(128, 1, 1),
        tensor=tensor,
        values=chip | shared | fetched | (values or {}),
        stalls=stalls,
        **{"trips": TRIPS} | options,
    )


def idle(subject):
    return {one.cause: one.share for one in idle_shares(subject)}


def at_first_wait(name, architecture, region, samples=9000):
    """Stalls at the first test of a memory barrier in that region."""
    account = textbook.counted(name, architecture=architecture, trips=TRIPS).account
    wait = next(e for e in account.layout.within(region) if e.operation.polls_barrier)
    return {wait.position: {"long_scoreboard": samples}}


def test_the_idle_shares_and_the_pipes_load_make_up_the_time():
    stalls = at_first_wait("gemm_one_buffer", "sm_90a", "loop") | {"BAR": {"barrier": 3000}}
    shares = idle(gemm("gemm_one_buffer", 16, stalls))
    assert sum(shares.values()) == pytest.approx(0.6, abs=0.01)
    assert list(shares)[:2] == ["data", "barriers"]


def test_a_wait_for_tma_is_the_bottleneck_of_a_kernel_without_a_producer():
    subject = gemm(
        "gemm_one_buffer",
        16,
        at_first_wait("gemm_one_buffer", "sm_90a", "loop"),
        values={m.REGISTERS: 160},
    )
    finding = assess(subject).detected["load-latency"]
    assert finding.speedup.expected > 1.15 and "wait for TMA copies" in finding.summary
    assert "producer" not in narrative.hypothesis(subject, assess(subject))


@pytest.mark.parametrize(("region", "fires"), [("producer", False), ("loop", True)])
def test_only_a_consumers_wait_is_a_finding(region, fires):
    subject = gemm("gemm_specialised", 200, at_first_wait("gemm_specialised", "sm_90a", region))
    assert ("load-latency" in assess(subject).detected) == fires


@pytest.mark.parametrize(
    ("shared_kib", "words"),
    [
        (33, "of about 16 KiB, fits without costing a block"),
        (48, "would cut the blocks on an SM from 2 to 1"),
        (96, "doesn't fit in shared memory"),
    ],
)
def test_what_another_stage_costs(shared_kib, words):
    registers = {m.REGISTERS: 255}  # two blocks fit
    subject = gemm("gemm_async_copies", shared_kib, {}, architecture="sm_86", values=registers)
    assert words in find_stage(subject.account).cost


def test_a_stage_that_keeps_a_second_block_out_is_dropped():
    values = {m.REGISTERS: 255, m.ACHIEVED_OCCUPANCY: 8}
    subject = gemm("gemm_async_copies", 64, {}, architecture="sm_86", values=values)
    assert "one pipeline stage fewer" in assess(subject).detected["low-occupancy"].fix


def test_a_stage_that_costs_a_block_is_warned_of_and_not_urged():
    stalls = {"BAR": {"long_scoreboard": 900}}
    subject = gemm("gemm_async_copies", 48, stalls, architecture="sm_86")
    assessment = assess(subject)
    assert assessment.detected["load-latency"].speedup.expected < 1.05
    assert "from 2 to 1" in assessment.detected["load-latency"].fix
    quiet = gemm("gemm_async_copies", 48, {}, architecture="sm_86")
    assert "from 2 to 1" in next_steps(quiet, assess(quiet))[-1]


@pytest.mark.parametrize(("shared_kib", "is_exposed"), [(200, True), (100, False)])
def test_an_epilogue_is_exposed_only_with_one_block_on_an_sm(shared_kib, is_exposed):
    stalls = {"STG": {"lg_throttle": 20_000}, "HGMMA": {"gmma": 3000}}
    subject = gemm("gemm_specialised", shared_kib, stalls)
    assert ("exposed-epilogue" in assess(subject).detected) == is_exposed
    if is_exposed:
        spent = next(one.share for one in region_shares(subject) if one.kind == "epilogue")
        assert idle(subject)["epilogue"] == pytest.approx(spent, abs=0.01)
        gain = assess(subject).detected["exposed-epilogue"].speedup.expected
        assert gain == pytest.approx(1 / (1 - spent / 2), 0.02)


def test_an_epilogue_that_runs_beside_another_warpgroups_products_is_not_exposed():
    stalls = {"STG": {"lg_throttle": 2000}, "HGMMA": {"gmma": 3000}}
    for tensor, is_exposed in ((40, True), (80, False)):
        subject = gemm("gemm_persistent", 200, stalls, tensor=tensor, trips=8)
        assert ("exposed-epilogue" in assess(subject).detected) == is_exposed


def test_epilogue_warps_that_wait_for_the_products_are_no_epilogue_time():
    stalls = at_first_wait("gemm_epilogue_warps", "sm_100a", "helper", 10**6)
    shares = region_shares(gemm("gemm_epilogue_warps", 200, stalls, architecture="sm_100a"))
    assert sum(one.share for one in shares) == pytest.approx(1, abs=0.01)
    assert next(one.share for one in shares if one.kind == "epilogue") < 0.05


def test_a_tcgen05_warp_that_waits_between_tiles_waits_for_the_epilogue():
    stalls = at_first_wait("gemm_epilogue_warps", "sm_100a", "prologue", 10**5)
    first = assess(gemm("gemm_epilogue_warps", 200, stalls, architecture="sm_100a")).findings[0]
    assert first.id == "exposed-epilogue" and "two accumulators" in first.fix


def test_the_main_loops_other_work_is_named():
    subject = gemm("attention", 0, waits("MUFU", "wait")["stalls"], architecture="sm_86")
    assert "softmax" in idle_shares(subject)[0].meaning


def test_tensor_cores_below_their_roof_are_not_told_to_do_less():
    subject = textbook.counted("attention", trips=8, tensor=61, issue=61)
    (step,) = next_steps(subject, Assessment("high", []))
    assert "lose most time in the main loop" in step and "fewer operations" not in step
    assert "idle for 39%" in narrative.hypothesis(subject, assess(subject))


@pytest.mark.parametrize(
    ("least", "most", "cause"), [(30, 60, "tail-wave"), (23, 66, "load-imbalance")]
)
def test_unequal_blocks_are_told_from_a_partial_wave(least, most, cause):
    stem = "sm__pipe_tensor_cycles_active"
    values = {m.WAVES: 1.5, m.ACTIVE_CYCLES: 0.7e6, stem + m.IDLEST: least, stem + m.BUSIEST: most}
    detected = assess(profile(values, tensor=41)).detected
    assert {"tail-wave", "load-imbalance"} & detected.keys() == {cause}


@pytest.mark.parametrize(("clusters", "is_small"), [(None, True), (9, False)])
def test_a_grid_that_has_all_the_clusters_that_fit_is_not_small(clusters, is_small):
    shape = {m.GRID_SIZE: 72, m.WAVES: 0.72, m.CLUSTER_SIZE: 8, m.MOST_CLUSTERS: clusters}
    subject = profile(shape | HOPPER | {m.SHARED_DYNAMIC: 200 * KIB, m.SHARED_STATIC: 0}, tensor=40)
    assert ("small-grid" in assess(subject).detected) == is_small


def test_spills_under_setmaxnreg_are_not_blamed_on_the_launchs_registers():
    text = [
        "USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0xd8",
        "LDL R4, [R1]",
        "STG.E [R2.64], R4",
        "EXIT",
        "NOP",
    ]
    finding = assess(textbook.counted(text, l1=80, **FOR_LOADS)).detected["local-memory"]
    assert "at most 216 registers" in finding.fix


@pytest.mark.parametrize(("control", "limiter"), [(95, "tensor"), (99, "tmem")])
def test_blackwells_control_pipe_is_not_the_maths(control, limiter):
    subject = profile({"sm__pipe_tc_cycles_active" + m.ELAPSED: control}, tensor=87)
    assert subject.limit.limiter == limiter
    assert subject.loads.of_unit("tensor").percent == 87


def test_warps_that_poll_a_flag_wait_for_another_gpu():
    subject = textbook.counted("wait_for_peer", trips=100, **waits("ISETP", "long_scoreboard"))
    assert not assess(subject).findings
    assert "another GPU" in narrative.hypothesis(subject, assess(subject))


@pytest.mark.parametrize(("integrated", "fires"), [(0, True), (1, False)])
def test_an_integrated_gpus_memory_is_not_remote(integrated, fires):
    values = {m.REMOTE_SECTORS["peer"]: 9e5, m.device("integrated"): integrated}
    finding = assess(profile(values)).detected.get("remote-memory")
    assert bool(finding and "another GPU's memory" in finding.summary) == fires


@pytest.mark.parametrize(("copied", "is_listed"), [(0, True), (800e6, False)])
def test_without_code_narrow_loads_are_not_blamed_for_what_tma_moves(copied, is_listed):
    loads = {m.l1_traffic(what, "global", "ld"): 4e6 for what in ("sectors", "requests")}
    subject = profile(
        loads | {m.TMA_BYTES["load"]: copied, m.stall("long_scoreboard"): 20}, dram=70
    )
    assert any(finding.id == "narrow-loads" for finding in assess(subject).findings) == is_listed


@pytest.mark.parametrize(("stalled", "words"), [("FFMA", "its own loads"), ("STG", "Shorten it")])
def test_an_epilogue_that_waits_for_loads_is_not_blamed_on_its_stores(stalled, words):
    code = [
        "S2R R0, SR_TID.X",
        "HMMA.16816.F32 R8, R12, R16, R8",
        "@P0 BRA 0x10",
        "LDG.E R4, [R2.64]",
        "FFMA R5, R4, R6, R8",
        "STG.E [R2.64], R5",
        "EXIT",
    ]
    stalls = {stalled: {"long_scoreboard" if stalled == "FFMA" else "drain": 2000}}
    subject = gemm(code, 90, stalls, architecture="sm_86")
    assert words in assess(subject).detected["exposed-epilogue"].fix


def test_twice_the_blocks_with_smaller_tiles_gain_less_than_twice():
    def gain(kernel, **loads):
        subject = textbook.counted(kernel, grid=(300, 1, 1), trips=8, issue=5, **loads)
        return assess(subject).detected["small-grid"].speedup.expected

    assert gain("gemm_async_copies", tensor=5) < 1.45 < 1.8 < gain("hash_rounds")
