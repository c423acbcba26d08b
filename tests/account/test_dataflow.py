"""Which instructions may have set the registers that another reads."""

import pytest

from ncu_mcp.sass.dataflow import Dataflow
from ncu_mcp.sass.flow import Flow
from tests.support.listings import code


def dataflow(*lines):
    return Dataflow(Flow(code([*lines, "EXIT"])))


def test_a_value_comes_round_a_loop_and_past_a_branch():
    data = dataflow(
        "MOV R0, RZ",
        "FADD R1, R0, R2",
        "@P0 BRA 0x40",
        "FMUL R0, R1, R1",
        "@P1 BRA 0x10",
        "STG.E [R4.64], R0",
    )
    assert data.sources[1] == data.sources[5] == {0, 3}


def test_opposite_predicates_replace_a_value_and_one_alone_does_not():
    start = "MOV R0, RZ", "@P2 BRA 0x20", "@P0 MOV R0, R1"
    assert dataflow(*start, "FADD R3, R0, R0").sources[3] == {0, 2}
    assert dataflow(*start, "@!P0 MOV R0, R2", "FADD R3, R0, R0").sources[4] == {2, 3}


@pytest.mark.parametrize("branches", [False, True])
def test_a_long_series_of_conditional_updates_stays_linear_and_connected(branches):
    lines = ["MOV R0, RZ"]
    for _ in range(3000):
        skip = f"@P0 BRA {16 * (len(lines) + 2):#x}"
        lines += (
            [skip, "FADD R0, R0, R1"]
            if branches
            else ["@P0 FADD R0, R0, R1", "ISETP.GT P0, PT, R2, R3, PT"]
        )
    data = dataflow(*lines, "STG.E [R4.64], R0")
    assert max(map(len, data.sources.values())) < 300
    updates = {i for i, line in enumerate(lines) if " R0," in line}
    assert updates <= data.feeding([len(lines)], lambda _: True)
