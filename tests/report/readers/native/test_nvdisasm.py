import copy

from ncu_mcp.report.readers.native.cubin import VOLTA
from ncu_mcp.report.readers.native.nvdisasm import disassemble
from ncu_mcp.sass.operation import parse_sass
from tests.source.compiled import cubin


def test_voltas_route_through_bare_code_gives_the_same_instructions_and_jumps():
    """Today's nvcc has no Volta target, so Turing's code stands in for it."""
    turing = cubin("sm_75")
    volta = copy.copy(turing)
    volta.architecture = VOLTA
    addresses = {name: (i + 1) << 20 for i, name in enumerate(turing.functions)}

    def decoded(image):
        operations = {pc: parse_sass(text) for pc, text in disassemble(image, addresses).items()}
        return {pc: (o.opcode, o.opcode == "BRA" and o.target) for pc, o in operations.items()}

    assert (turing.architecture, len(decoded(turing)) > 100) == (75, True)
    assert decoded(volta) == decoded(turing)
