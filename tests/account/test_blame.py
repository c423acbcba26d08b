import pytest

from ncu_mcp.account.measures import TIME
from ncu_mcp.report.counters import STALL_PREFIX
from ncu_mcp.report.model import Frame, Instruction, KernelCode
from ncu_mcp.sass.operation import parse_sass
from ncu_mcp.source.inlining import Owner, owner_of
from tests.support.launches import by_line


@pytest.mark.parametrize(
    ("sass", "writes", "reads"),
    [
        ("LDG.E.128 R4, desc[UR4][R2.64+0x10]", "R4 R5 R6 R7", "UR4 UR5 R2 R3"),
        ("LDG.E.SYS R0, [R2]", "R0", "R2 R3"),
        ("@!P0 STS.64 [R1.X4+UR6], R8", "", "P0 R1 UR6 R8 R9"),
        ("DFMA R2, -R4, |R6|, c[0x0][0x8]", "R2 R3", "R4 R5 R6 R7"),
        ("IMAD.WIDE.U32 R2, R4, R5, R6", "R2 R3", "R4 R5 R6 R7"),
        ("ISETP.GE.AND P0, PT, R0.reuse, UR4, !P1", "P0", "R0 UR4 P1"),
        ("IADD3 R0, P1, R2, 0x1, RZ", "R0 P1", "R2"),
        ("SHFL.DOWN PT, R3, R2, 0x10, 0x1f", "R3", "R2"),
        ("ATOMG.E.ADD.F64 PT, R4, [R2.64], R6", "R4 R5", "R2 R3 R6 R7"),
        ("F2F.F32.F64 R0, R2", "R0", "R2 R3"),
        ("I2F.F64.U16 R2, R4", "R2 R3", "R4"),
        ("LDSM.16.M88.4 R8, [R0]", "R8 R9 R10 R11", "R0"),
        ("HMMA.16816.F32 R0, R4, R8, RZ", "R0 R1 R2 R3", "R4 R5 R6 R7 R8 R9"),
        ("LDCU.64 UR4, c[0x0][0x358]", "UR4 UR5", ""),
        ("S2R R0, SR_TID.X ;", "R0", ""),
        ("VOTE.ANY R0, PT, P1", "R0", "P1"),
        ("", "", ""),
    ],
)
def test_registers(sass, writes, reads):
    operation = parse_sass(sass)
    assert (operation.writes, operation.reads) == (set(writes.split()), set(reads.split()))


def blamed(*rows):
    """Row N is on line N, at address 16 N. It is SASS, or SASS and its counters."""
    instructions = []
    for line, row in enumerate(rows, 1):
        sass, counters = row if isinstance(row, tuple) else (row, {})
        named = {n if "memory_" in n else STALL_PREFIX + n: v for n, v in counters.items()}
        instructions.append(Instruction(16 * line, named, sass, (Frame("k.cu", line),)))
    collected = frozenset(name for instruction in instructions for name in instruction.counters)
    ranking = by_line(KernelCode(tuple(instructions), collected)).rank([TIME])
    return {line.frame.line: round(line.amount) for line in ranking.lines}


def test_a_wait_follows_a_predicate_and_a_uniform_register():
    wait = {"short_scoreboard": 10}
    assert blamed("DSETP.GT.AND P0, PT, R2, R4, PT", ("@P0 EXIT", wait)) == {1: 10}
    assert blamed("LDCU.64 UR4, c[0x0][0x0]", "NOP", ("IADD3 R0, R1, UR5, RZ", wait)) == {1: 10}


def test_each_scoreboard_goes_to_its_own_kind_of_producer():
    use = ("FADD R0, R2, R3", {"long_scoreboard": 30, "short_scoreboard": 10})
    assert blamed("LDG.E R2, [R8.64]", "MUFU.RCP R3, R4", use) == {1: 30, 2: 10}


def test_a_load_that_was_already_used_is_not_blamed():
    use = ("FADD R0, R2, R3", {"long_scoreboard": 8})
    assert blamed("LDG.E R2, [R8.64]", "FMUL R5, R2, R2", "LDG.E R3, [R6.64]", use) == {3: 8}


def test_overwriting_an_operand_waits_for_the_store_that_reads_it():
    assert blamed("STG.E [R2.64], R4", ("MOV R4, RZ", {"long_scoreboard": 5})) == {1: 5}


def test_a_deferred_barrier_is_blamed_from_further_on():
    wait = ("LDS R0, [R1]", {"barrier": 4})
    assert blamed("BAR.SYNC.DEFER_BLOCKING 0x0", "MOV R1, RZ", wait) == {1: 4}


def test_a_stall_with_no_cause_in_sight_stays():
    assert blamed("MOV R2, RZ", ("FADD R0, R2, R2", {"long_scoreboard": 5})) == {2: 5}


def test_a_throttle_is_split_by_the_work_that_each_puts_in_the_queue():
    waves = "memory_l1_wavefronts_shared"
    victim = ("S2R R0, SR_TID.X", {"mio_throttle": 100})
    rows = victim, ("STS [R1], R0", {waves: 10}), ("LDS R2, [R3]", {waves: 90})
    assert blamed(*rows) == {2: 10, 3: 90}


def test_an_epilogue_is_not_blamed_on_the_main_loop():
    load = ("LDG.E R0, [R2.64]", {"memory_l1_tag_requests_global": 1000})
    assert blamed(load, "@P0 BRA 0x10", ("STG.E [R4.64], R0", {"lg_throttle": 7})) == {3: 7}


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        ("/packages/cuda/12.6.0/targets/x86_64-linux/include/cuda/pipeline", Owner.TOOLKIT),
        (r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v12.4\include\mma.h", Owner.TOOLKIT),
        ("/usr/include/device_atomic_functions.hpp", Owner.TOOLKIT),
        ("/env/lib/python3.12/site-packages/triton/language/standard.py", Owner.LIBRARY),
        ("/work/cutlass/include/cutlass/arch/memory.h", Owner.LIBRARY),
        ("/home/me/cuda/include/barrier.h", Owner.USER),
        ("/usr/local/src/app/kernel.cu", Owner.USER),
    ],
)
def test_whose_file_it_is(path, owner):
    assert owner_of(path) is owner
