"""Our own kernels, compiled by the real nvcc. Only the counters, which need a GPU, are made up."""

import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace

from ncu_mcp.report.model import KernelCode
from ncu_mcp.report.readers.native.code import with_cubin
from ncu_mcp.report.readers.native.cubin import Cubin
from ncu_mcp.report.readers.native.disassembly import disassemble

KERNELS = Path(__file__).with_name("kernels.cu")
ARCHITECTURES = ["sm_80", "sm_90", "sm_120"]
LINE = {
    match[1]: number
    for number, text in enumerate(KERNELS.read_text().splitlines(), 1)
    if (match := re.search(r"// @([\w-]+)$", text))
}


@cache
def cubin(architecture):
    nvcc = shutil.which("nvcc")
    listed = nvcc and subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    if architecture not in (listed or ()):
        pytest.skip(f"needs an nvcc that compiles for {architecture}")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernels.cubin")
        options = ["-cubin", "-lineinfo", f"-arch={architecture}", "-o", output]
        subprocess.run([nvcc, *options, KERNELS], check=True)
        return Cubin(output.read_bytes())


@cache
def _listing(architecture):
    addresses = {name: (i + 1) << 20 for i, name in enumerate(cubin(architecture).functions)}
    return addresses, disassemble(cubin(architecture), addresses)


def kernel(architecture, name, counters=lambda instruction: {}, *, as_text=False):
    """Every instruction ran once. `as_text` drops the control bits, as a CSV export does."""
    addresses, sass = _listing(architecture)
    code = with_cubin(KernelCode(), cubin(architecture), {name: addresses[name]})
    instructions = []
    for instruction in code.instructions:
        instruction = replace(instruction, sass=sass[instruction.pc])
        instruction = replace(instruction, counters={"inst_executed": 1} | counters(instruction))
        instructions.append(replace(instruction, holds=(), awaits=None) if as_text else instruction)
    collected = frozenset(name for instruction in instructions for name in instruction.counters)
    return replace(code, instructions=tuple(instructions), collected=collected)
