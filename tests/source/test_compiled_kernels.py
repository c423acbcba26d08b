import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncu_mcp.account.measures import TIME
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.report.counters import STALL_PREFIX
from ncu_mcp.report.readers.native.cubin import Cubin
from ncu_mcp.report.readers.native.nvdisasm import find_nvdisasm
from tests.source.compiled import ARCHITECTURES, KERNELS, LINE, cubin, kernel
from tests.support.launches import by_line

pytestmark = pytest.mark.parametrize("architecture", ARCHITECTURES)
both_methods = pytest.mark.parametrize("as_text", [False, True], ids=["scoreboards", "registers"])
BY_FINDING = {rule.id: rule.blames for rule in RULES}
SECTORS = "memory_l2_theoretical_sectors_global"
SCATTERED = {SECTORS: 12, SECTORS + "_ideal": 4}


def stall(reason, opcode, line=None):
    def counters(instruction):
        is_there = line is None or instruction.frames[-1].line == LINE[line]
        return {STALL_PREFIX + reason: 100} if is_there and opcode in instruction.sass else {}

    return counters


def ranked(code, measures=(TIME,)):
    return [line.frame.line for line in by_line(code).rank(measures).lines]


@both_methods
def test_a_wait_for_any_register_of_a_quad_goes_to_the_load(architecture, as_text):
    code = kernel(architecture, "quad", stall("long_scoreboard", "FMUL"), as_text=as_text)
    assert ranked(code)[0] == LINE["quad-load"]


@both_methods
def test_a_wait_goes_round_the_loop_to_a_later_load(architecture, as_text):
    counters = stall("long_scoreboard", "FFMA", "carried-use")
    code = kernel(architecture, "pipelined", counters, as_text=as_text)
    assert ranked(code) == [LINE["carried-load"]]
    (wait,) = by_line(code).waits_on(by_line(code).rank([TIME]).lines[0].frame)
    assert (wait.victim.line, wait.cause, wait.is_guess) == (LINE["carried-use"], "load", False)


def test_a_drain_goes_to_the_stores_and_a_split_is_a_guess(architecture):
    assert ranked(kernel(architecture, "quad", stall("drain", "EXIT"))) == [LINE["quad-store"]]
    profile = by_line(kernel(architecture, "counts", stall("drain", "EXIT")))
    lines = profile.rank([TIME]).lines
    assert [line.amount for line in lines] == [50, 50]
    assert all(profile.waits_on(line.frame)[0].is_guess for line in lines)


@both_methods
def test_a_wait_for_an_asynchronous_copy_goes_to_the_copy(architecture, as_text):
    code = kernel(architecture, "staged", stall("long_scoreboard", "DEPBAR.LE"), as_text=as_text)
    assert ranked(code) == [LINE["copy"]]


def test_a_barrier_stall_goes_to_the_barrier(architecture):
    sass = kernel(architecture, "staged").instructions
    after = next(i.pc for i in sass if i.sass.startswith("BAR")) + 16
    code = kernel(architecture, "staged", lambda i: {STALL_PREFIX + "barrier": 9 * (i.pc == after)})
    assert ranked(code, BY_FINDING["barrier-stall"]) == [LINE["barrier"]]


def test_consecutive_calls_of_one_toolkit_function_keep_their_own_lines(architecture):
    code = kernel(architecture, "counts", lambda _: {"thread_inst_executed_true": 32})
    lines = by_line(code).rank(BY_FINDING["atomic-contention"]).lines
    assert [line.frame.line for line in lines] == [LINE["first-atomic"], LINE["second-atomic"]]
    assert all(line.parts[0].placement.chain[0].file.endswith(".hpp") for line in lines)


def test_a_helper_keeps_its_own_index_and_a_bare_wrapper_charges_its_caller(architecture):
    code = kernel(architecture, "helpers", lambda i: SCATTERED if "LDG" in i.sass else {})
    helper, *callers = by_line(code).rank(BY_FINDING["uncoalesced-global"]).lines
    assert helper.frame.line == LINE["column"]
    sites = {part.placement.callers[0].line for part in helper.parts}
    assert sites <= {LINE["first-column"], LINE["second-column"]}
    assert [line.frame.line for line in callers] == [LINE["dense-fetch"], LINE["strided-fetch"]]


def test_a_returned_conversion_and_a_division_routine_go_to_their_callers(architecture):
    code = kernel(architecture, "doubles", lambda i: {SECTORS: 1} if ".U8" in i.sass else {})
    assert ranked(code, BY_FINDING["fp64-arithmetic"]) == [LINE["divide"], LINE["widen-call"]]
    assert ranked(code, BY_FINDING["narrow-loads"]) == [LINE["widen"]]


@pytest.mark.parametrize(
    ("finding", "line"),
    [("slow-math", "sine"), ("local-memory", "spill")],
)
def test_findings_that_are_counted_by_opcode(architecture, finding, line):
    lines = ranked(kernel(architecture, "mixed"), BY_FINDING[finding])
    assert LINE[line] in lines
    assert set(lines) <= {LINE[line], LINE["sine"], LINE["spill"]}


def test_the_line_table_agrees_with_nvdisasm(architecture, tmp_path):
    compiled = cubin(architecture)
    (tmp_path / "k.cubin").write_bytes(compiled.image)
    function = compiled.functions["helpers"]
    whole = subprocess.check_output([find_nvdisasm(), "-c", "-gi", tmp_path / "k.cubin"], text=True)
    sections = re.split(r"\.section\s+", whole)
    (listing,) = (section for section in sections if section.startswith(".text.helpers,"))
    printed = re.findall(r"((?:\s*//## File.*\n)+)(?:\S+:\n)?\s*/\*(\w+)\*/", listing)
    chains = compiled.chains(function)
    assert any("inlined at" in chain for chain, _ in printed)
    for chain, offset in printed:
        expected = [int(line) for line in re.findall(r'## File "[^"]*", line (\d+)', chain)]
        assert [frame.line for frame in chains[int(offset, 16)]] == expected
    assert compiled.source_sizes[KERNELS.as_posix()] == KERNELS.stat().st_size


@given(st.randoms(use_true_random=False))
def test_a_damaged_cubin_is_refused_or_read(architecture, random):
    image = bytearray(cubin(architecture).image)
    for _ in range(40):
        image[random.randrange(6, len(image))] = random.randrange(256)
    try:
        damaged = Cubin(bytes(image))
    except ValueError:
        return
    for function in damaged.functions.values():
        assert all(offset < len(function.code) for offset in damaged.chains(function))
