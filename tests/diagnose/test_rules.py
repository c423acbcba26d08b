"""Each rule names its fault in our own compiled kernels, and clears only what was counted."""

import pytest
from msgspec.structs import replace

from ncu_mcp.diagnose.advice import narrative
from ncu_mcp.diagnose.advice.next_steps import next_steps
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Absent, Inquiry
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch
from tests.diagnose.faults import FAULTS, FOR_LOADS, IDLE, SERIES, STEPS, TILES, TREE, waits
from tests.support import textbook
from tests.support.installs import ROOT
from tests.support.launches import launch, profile, without
from tests.support.listings import ARCHITECTURES

each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


def ids(findings):
    return [finding.id for finding in findings]


def first(subject):
    return assess(subject).findings[0]


def denied(assessment):
    return ids([*assessment.ruled_out, *assessment.wont_pay])


def test_every_rule_has_a_fault():
    assert {fault.rule for fault in FAULTS.values()} == {rule.id for rule in RULES}


@each_architecture
@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_comes_first_with_its_own_fix(name, architecture):
    fault = FAULTS[name]
    subject = fault.counted(architecture)
    finding = first(subject)
    assert (subject.account.grade, finding.id) == ("counted", fault.rule)
    assert fault.words in finding.fix
    assert all(subject.launch.metrics[e.metric].value == e.value for e in finding.evidence)
    gain = finding.speedup
    assert gain.expected >= 1.05
    assert 1 <= gain.low <= gain.expected <= gain.high <= gain.ceiling


@each_architecture
@pytest.mark.parametrize("name", FAULTS)
def test_a_default_capture_suggests_the_fault_and_never_denies_it(name, architecture):
    fault = FAULTS[name]
    subject = fault.triaged(architecture)
    assessment = assess(subject)
    assert fault.rule not in denied(assessment)
    assert "SourceCounters" in assessment.missing_sections
    if fault.shows_in_triage:
        finding = assessment.findings[0]
        assert (subject.account.grade, finding.id) == ("estimated", fault.rule)
        assert fault.words in finding.fix
        assert finding.confidence != "high"


@each_architecture
@pytest.mark.parametrize(
    ("kernel", "shape", "rule"),
    [
        ("transpose_direct", TILES, "uncoalesced-global"),
        ("product_by_columns", TILES, "uncoalesced-global"),
        ("transpose_conflicting", TILES, "shared-bank-conflicts"),
        ("sum_by_atomics", {}, "atomic-contention"),
        ("sum_of_remainders", {}, "slow-math"),
        ("sum_by_halves", {}, "barrier-stall"),
        ("invert_bytes", {}, "narrow-loads"),
        ("scale_words", {"block": (1, 1, 1)}, "divergence"),
    ],
)
def test_the_code_and_the_shape_alone_suggest_a_change_without_a_figure(
    kernel, shape, rule, architecture
):
    assessment = assess(textbook.timed(kernel, None, architecture=architecture, **shape))
    finding = assessment.findings[0]
    assert (finding.id, finding.confidence, finding.speedup.expected) == (rule, "low", None)
    assert finding.summary.startswith("judging by the code")
    assert {"SpeedOfLight", "SourceCounters"} <= set(assessment.missing_sections)


@each_architecture
@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ("a column of a tile", "transpose_padded"),
        ("a tree", "sum_by_shuffles"),
        ("words", "scale_vectors"),
        ("a row for each thread", "scale_words"),
    ],
)
def test_the_cured_kernel_is_not_blamed_although_its_loads_are_the_same(fault, cure, architecture):
    cured = replace(FAULTS[fault], kernel=cure, launch=FAULTS[fault].launch | {"issue": 1})
    subject = cured.triaged(architecture)
    assert subject.account.grade == "estimated"
    assert cured.rule not in assess(subject).detected


def test_a_stream_at_the_dram_roof_has_no_finding():
    assessment = assess(textbook.counted("scale_vectors", dram=92, issue=1, **FOR_LOADS))
    assert (assessment.findings, assessment.missing_sections) == ([], [])
    assert {"uncoalesced-global", "atomic-contention", "barrier-stall"} <= set(denied(assessment))


@each_rule
def test_does_not_clear_what_was_not_measured(rule):
    inquiry = Inquiry(Profile(Launch(launch().info, {})))
    assert rule.check(inquiry) is None
    assert inquiry.missing_sections


@each_rule
def test_is_named_in_its_own_file_only(rule):
    naming = [
        path.stem for path in (ROOT / "server").rglob("*.py") if f'"{rule.id}"' in path.read_text()
    ]
    assert naming == [rule.id.replace("-", "_")]


def test_busy_schedulers_silence_a_symptom_without_ruling_it_out():
    id = "low-occupancy"
    fault = next(fault for fault in FAULTS.values() if fault.rule == id)
    assessment = assess(replace(fault, launch=fault.launch | {"issue": 70}).counted())
    assert id not in [*ids(assessment.findings), *denied(assessment)]


@pytest.mark.parametrize(("lanes", "is_cleared"), [(32, True), (28, False)])
def test_only_a_share_too_small_to_pay_clears_a_rule(lanes, is_cleared):
    rule = next(rule for rule in RULES if rule.id == "divergence")
    subject = textbook.counted("hash_rounds", lanes={"": lanes}, values={m.ACTIVE_THREADS: lanes})
    assert isinstance(rule.check(Inquiry(subject)), Absent) == is_cleared


def test_a_tree_picked_by_remainders_first_gets_the_simple_cure():
    subject = textbook.triaged("sum_by_remainder", issue=80, lsu=40, xu=60, grid=(100_000, 1, 1))
    assert first(subject).id == "divergence"
    assert "Halve `s` from half the block down to 1" in first(subject).fix


@pytest.mark.parametrize(("opcode", "is_tree"), [("FMUL", True), ("SHFL.BFLY", False)])
def test_a_step_that_already_shuffles_is_no_tree(opcode, is_tree):
    step = ["LDS R4, [R2]", f"{opcode} R4, R4, R4", "STS [R2], R4", "BAR.SYNC 0x0", "@P0 BRA 0x10"]
    subject = textbook.counted(["S2R R2, SR_TID.X", *step, "EXIT"], trips=8)
    assert bool(subject.account.trees) == is_tree


@pytest.mark.parametrize(("opcode", "is_found"), [("FMUL", True), ("FADD", False)])
def test_only_multiplied_operands_get_register_tiles(opcode, is_found):
    loop = ["LDS R4, [R2]", f"{opcode} R5, R5, R4", "@P0 BRA 0x20"]
    text = ["S2R R2, SR_TID.X", "STS [R2], R2", *loop, "STG.E [R2.64], R5", "EXIT"]
    subject = textbook.counted(text, trips=64, lsu=90, l1=50)
    assert ("low-reuse" in assess(subject).detected) == is_found


def test_a_serial_kernel_is_not_told_to_widen_its_block():
    subject = textbook.counted("hash_rounds", grid=(1, 1, 1), block=(1, 1, 1), lanes={"": 1})
    assert "divergence" not in assess(subject).detected


def test_asynchronous_copies_are_not_told_to_unroll():
    counts = {"trips": 8} | waits("LDGSTS", "long_scoreboard")
    findings = assess(textbook.counted("copy_words_async", issue=5, **counts)).detected
    assert "already asynchronous" in findings["load-latency"].fix


def test_a_defect_that_doesnt_load_the_limiter_is_not_called_its_cause():
    def hypothesis(**loads):
        fault = FAULTS["a column of a tile"]
        subject = replace(fault, launch=fault.launch | loads).counted()
        return narrative.hypothesis(subject, assess(subject))

    assert "is limited by the L1" in hypothesis()
    assert "The busiest unit is DRAM" in hypothesis(dram=65, l1=55)


def test_no_metric_is_cited_twice():
    for fault in FAULTS.values():
        names = [evidence.metric for evidence in first(fault.counted()).evidence]
        assert len(names) == len(set(names))


def test_an_atomics_sectors_are_not_also_called_uncoalesced():
    assert "uncoalesced-global" not in assess(FAULTS["a histogram"].counted()).detected


def test_a_division_of_doubles_is_cured_before_the_precision_is_lowered():
    findings = ids(assess(FAULTS["a division of doubles"].counted()).findings)
    assert findings.index("slow-math") < findings.index("fp64-arithmetic")


def test_fetches_that_take_most_of_the_time_are_a_finding_at_any_issue_rate():
    def findings(samples):
        counts = {"trips": 20, "stalls": {"": {"no_instructions": samples}}}
        return ids(assess(textbook.counted("hash_rounds", issue=66, **counts)).findings)

    assert "instruction-cache" in findings(25)
    assert "instruction-cache" not in findings(5)


def test_a_change_that_rounds_the_inputs_comes_after_a_clear_one_that_does_not():
    reuse, tensor, *_ = assess(FAULTS["one output for each thread"].counted()).findings
    assert (reuse.id, tensor.id) == ("low-reuse", "tensor-cores-unused")
    assert "8 x 8 would fit" in reuse.fix and "changes the results" in tensor.fix


@pytest.mark.parametrize("name", ["a tree", "one lane of each warp", "a shared sum"])
def test_a_fix_that_reorders_sums_says_so(name):
    assert "another order" in first(FAULTS[name].counted()).fix


def test_splitting_k_says_that_it_reorders_sums():
    fix = first(profile({m.GRID_SIZE: 10, m.WAVES: 0.01}, tensor=5)).fix
    assert "split K" in fix
    assert "another order" in fix


def test_float_atomics_get_no_integer_intrinsic():
    for name in ("one address at 1% of the mean", "a shared sum"):
        fix = first(FAULTS[name].counted()).fix
        assert "__reduce_add_sync" not in fix
        assert "changes their last bits" in fix
    assert "last bits" not in first(FAULTS["a histogram"].counted()).fix


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({m.SPILLS: 1e12}, "`__launch_bounds__` for fewer threads"),
        ({m.SPILLS: 0}, "not spills"),
        ({m.REGISTERS: 255}, "255 registers"),
    ],
)
def test_the_fix_for_local_memory_follows_its_source(values, advice):
    fault = FAULTS["an indexed array"]
    assert advice in first(replace(fault, launch=fault.launch | {"values": values}).counted()).fix


def test_a_grid_with_more_blocks_than_sms_is_told_how_many_fit():
    values = {m.SM_COUNT: 16, m.device("multiprocessor_count"): 16}
    finding = first(textbook.counted("hash_rounds", grid=(32, 1, 1), trips=20, values=values))
    assert finding.summary == "the grid has 32 blocks for 16 SMs, which have room for 96"


@pytest.mark.parametrize(("load", "is_debug"), [("LDG", False), ("LD", True)])
def test_a_debug_builds_overhead_is_not_the_codes(load, is_debug):
    subject = profile(opcodes={"MOV": 2e8, "IADD3": 1e8, "FADD": 2e7, load: 2e7}, issue=85)
    assert ("instruction-overhead" in assess(subject).detected) != is_debug


def test_excess_that_the_caches_absorb_wont_pay_at_the_dram_roof():
    absorbed = {m.DRAM_READ_BYTES: 16e6, m.DRAM_WRITE_BYTES: 16e6}
    subject = textbook.counted(
        "scale_words", dram=90, issue=1, wavefronts={"LDG": 3}, values=absorbed
    )
    assessment = assess(subject)
    assert (ids(assessment.findings), ids(assessment.wont_pay)) == ([], ["uncoalesced-global"])


def test_excess_that_reaches_dram_pays_at_the_dram_roof():
    values = {m.DRAM_READ_BYTES: 128e6, m.DRAM_WRITE_BYTES: 16e6}
    counts = {"wavefronts": {"LDG": 8}} | FOR_LOADS
    finding = first(textbook.counted("scale_words", dram=90, issue=1, values=values, **counts))
    assert finding.id == "uncoalesced-global"
    assert finding.speedup.expected > 2


def test_a_busy_neighbour_does_not_deny_a_defect():
    counts = {"wavefronts": {"LDS": 2}} | waits("LDS", "mio_throttle")
    subject = textbook.counted("transpose_conflicting", issue=95, l1=30, **TILES, **counts)
    assessment = assess(subject)
    assert "shared-bank-conflicts" in ids(assessment.findings)
    assert "shared-bank-conflicts" not in denied(assessment)


def test_waste_that_gains_little_is_not_called_the_cause():
    subject = textbook.counted("hash_rounds", issue=95, trips=100, wavefronts={"STG": 2})
    assessment = assess(subject)
    assert ids(assessment.findings) == ["uncoalesced-global"]
    assert "No change with a clear gain" in narrative.hypothesis(subject, assessment)
    assert "uncoalesced-global" not in " ".join(next_steps(subject, assessment))


class TestWithoutCode:
    """Exports and pasted text have kernel-wide counters, and sometimes opcode totals."""

    def test_opcode_totals_show_divisions(self):
        opcodes = {"FCHK": 1e7, "MUFU": 1e7, "FFMA": 6e7, "BRA": 2e7, "BSSY": 1e7, "IADD3": 2e7}
        subject = profile(opcodes=opcodes, **SERIES)
        assert (subject.account.grade, first(subject).id) == ("totals", "slow-math")

    def test_opcode_totals_show_a_tree(self):
        tree = textbook.counted("sum_by_halves", **TREE, **STEPS)
        opcodes = {}
        for entry in tree.account.entries:
            opcodes[entry.operation.opcode] = opcodes.get(entry.operation.opcode, 0) + entry.runs
        finding = first(Profile(replace(tree.launch, opcodes=opcodes)))
        assert (finding.id, finding.confidence) == ("barrier-stall", "medium")

    def test_the_hardware_conflict_counter_alone_asks_for_source_counters(self):
        values = {m.SHARED_WAVEFRONTS: None, m.IDEAL_WAVEFRONTS: None, m.IDEAL_SECTORS: None}
        values |= {m.SHARED_CONFLICTS: 7e7, m.SHARED_PIPE_WAVEFRONTS: 8e7}
        assessment = assess(profile(values, l1=90))
        assert assessment.detected["shared-bank-conflicts"].confidence == "low"
        assert "SourceCounters" in assessment.missing_sections

    def test_a_few_shared_atomics_dont_take_the_blame_for_all_conflicts(self):
        values = {m.SHARED_WAVEFRONTS: 80e6, m.SHARED_ATOMICS: 100}
        counts = {"ld": 0, "st": 0, "atom": 50}
        values |= {m.shared_by_access("bank_conflicts", kind): n for kind, n in counts.items()}
        assert first(profile(values, l1=90)).id == "shared-bank-conflicts"

    def test_arbitration_is_not_a_bank_conflict(self):
        values = {m.SHARED_CONFLICTS: 4e7, m.SHARED_PIPE_WAVEFRONTS: 8e7}
        assert "shared-bank-conflicts" not in assess(profile(values, l1=90)).detected

    @pytest.mark.parametrize(("sectors", "fires"), [(16e6, False), (32e6, True)])
    def test_sixteen_sectors_per_request_may_be_coalesced_vectors(self, sectors, fires):
        values = {m.GLOBAL_SECTORS: None, m.l1_traffic("sectors", "global", "ld"): sectors}
        assessment = assess(profile(values, l1=90))
        assert ("uncoalesced-global" in assessment.detected) == fires
        assert "uncoalesced-global" not in denied(assessment)

    def test_without_code_the_waits_of_a_tma_kernel_may_be_by_design(self):
        values = {m.stall("barrier"): 45.0, m.stall("long_scoreboard"): 45.0, m.TMA_LOADS: 1000}
        values |= {m.THEORETICAL_OCCUPANCY: 25.0, m.REGISTERS: 128, m.ACTIVE_THREADS: 20.0}
        assert assess(profile(values, tensor=25)).findings == []

    def test_high_occupancy_does_not_excuse_a_kernel(self):
        values = {m.ACHIEVED_OCCUPANCY: 99.0, m.stall("long_scoreboard"): 80.0}
        assert "load-latency" in ids(assess(profile(values)).findings)

    def test_a_persistent_kernel_has_no_small_grid(self):
        assert assess(profile({m.GRID_SIZE: 100, m.WAVES: 0.25}, tensor=90)).findings == []

    def test_a_partial_wave_needs_idle_sms_to_confirm_it(self):
        assert "tail-wave" not in assess(profile({m.GRID_SIZE: 880, m.WAVES: 1.1})).detected

    def test_fast_fp64_is_a_choice_and_slow_fp64_a_defect(self):
        ratio = m.device("single_to_double_precision_perf_ratio")
        kinds = [first(profile({ratio: n}, fp64=70)).kind for n in (2, 64)]
        assert kinds == ["rewrite", "defect"]

    def test_partial_warps_get_a_block_size_fix(self):
        values = {m.ACTIVE_THREADS: 16.0, m.BLOCK_SIZE: 16}
        assert "multiple of 32" in first(profile(values, issue=80)).fix

    def test_local_traffic_is_not_mistaken_for_low_reuse(self):
        findings = ids(assess(profile({m.LOCAL_SECTORS: 60e6}, l2=80)).findings)
        assert findings[0] == "local-memory"
        assert "low-reuse" not in findings

    @pytest.mark.parametrize(("others", "is_found"), [(3, True), (20, False)])
    def test_a_mean_atomic_load_suggests_a_hot_slice_only_in_an_idle_kernel(self, others, is_found):
        loads = dict.fromkeys(("dram", "l2", "l1", "lsu", "fma", "issue"), others)
        assessment = assess(profile({m.device("l2s_count"): 64}, atomic=1.5, **loads))
        assert ("atomic-contention" in ids(assessment.findings)) == is_found
        assert "atomic-contention" not in denied(assessment)


@pytest.mark.parametrize(("wavefronts", "is_struct"), [(2, True), (8, False)])
def test_adjacent_fields_are_told_from_a_walk_along_rows(wavefronts, is_struct):
    code = [
        "S2R R0, SR_TID.X",
        "IMAD.WIDE R2, R0, R7, c[0x0][0x160]",
        "LDG.E R4, desc[UR4][R2.64]",
        "LDG.E R5, desc[UR4][R2.64+0x4]",
        "FADD R4, R4, R5",
        "STG.E desc[UR4][R8.64], R4",
        "EXIT",
    ]
    finding = first(textbook.counted(code, wavefronts={"LDG": wavefronts}, l1=90, issue=2))
    assert finding.id == "uncoalesced-global"
    assert ("2 adjacent values" in finding.fix) is is_struct


def test_code_without_atomics_cannot_hide_a_slice_that_atomics_fill():
    def doubts(kernel):
        subject = textbook.counted(kernel, **IDLE)
        launch = without(subject.launch, m.BUSIEST_SLICE.names)
        return " ".join(assess(Profile(launch, subject.code)).uncertainty)

    assert "atomics" not in doubts("scale_words")
    assert "atomics" in doubts(["S2R R0, SR_TID.X", "RED.E.ADD.STRONG.GPU [R2.64], R0", "EXIT"])


@pytest.mark.parametrize(
    ("updates", "words"),
    [
        (["RED.E.ADD.STRONG.GPU [R2.64], R0"], "one atomic for each block"),
        (["RED.E.ADD.STRONG.GPU [R2.64], R0", "@P0 BRA 0x30"], "through the whole loop"),
        (["ATOMG.E.ADD.STRONG.GPU PT, R4, [R2.64], R0", "STS [R4], R0"], "reserve"),
    ],
)
def test_the_fix_for_one_address_suits_the_use_of_the_atomic(updates, words):
    code = ["S2R R0, SR_TID.X", "MOV R2, c[0x0][0x160]", "MOV R3, c[0x0][0x164]", *updates, "EXIT"]
    fault = replace(FAULTS["one address at 1% of the mean"], kernel=code)
    assert words in first(fault.counted()).fix


def test_a_larger_block_is_never_told_to_keep_its_shared_memory():
    values = {m.SHARED_STATIC: 256, m.THEORETICAL_OCCUPANCY: None}
    subject = textbook.counted("scale_words", block=(32, 1, 1), issue=5, values=values, **FOR_LOADS)
    finding = assess(subject).detected["low-occupancy"]
    assert finding.change == "Use blocks of 128 threads"
    assert "Resize any shared array" in finding.fix and "grow" not in finding.fix


@pytest.mark.parametrize(("opcode", "is_too_narrow"), [("LDG.E.U8", True), ("LDG.E", False)])
def test_sixteen_threads_are_too_few_for_a_row_of_bytes(opcode, is_too_narrow):
    code = ["S2R R0, SR_TID.X", f"{opcode} R4, [R2.64]", "STG.E [R8.64], R4", "EXIT"]
    subject = textbook.counted(code, block=(16, 16, 1), wavefronts={"LDG": 8}, l1=90, issue=2)
    fix = assess(subject).detected["uncoalesced-global"].fix
    assert ("widen the block" in fix) is is_too_narrow
