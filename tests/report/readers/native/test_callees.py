"""With separate compilation, a kernel calls functions that can be loaded anywhere."""

import copy
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report.model import Instruction, KernelCode
from ncu_mcp.report.readers.native.code import kernel_address
from ncu_mcp.report.readers.native.cubin import VOLTA, Cubin
from ncu_mcp.report.readers.native.disassembly import disassemble
from ncu_mcp.sass.flow import Flow
from tests.support import textbook

SOURCE = """
extern "C" __device__ __noinline__ float series(float x, int n) {
    for (int i = 0; i < n; ++i) x = x * x + 1;
    return x;
}
extern "C" __global__ void caller(float* data, int n) {
    if (n < 0) data[0] = series(data[1], -n);
    data[threadIdx.x] = series(data[threadIdx.x], n);
}
"""
LOADED = {"series": 0x10000, "caller": 0x20000}


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("separate")
    (folder / "k.cu").write_text(SOURCE)
    options = ["-cubin", "-rdc=true", "-arch=sm_75", "-o", "k.cubin", "k.cu"]
    subprocess.run(["nvcc", *options], cwd=folder, check=True)
    return Cubin((folder / "k.cubin").read_bytes())


def listing(cubin):
    texts = disassemble(cubin, LOADED)
    kernel_first = sorted(texts, key=lambda pc: (pc < LOADED["caller"], pc))
    return KernelCode(tuple(Instruction(pc, {}, texts[pc]) for pc in kernel_first))


def test_the_kernel_need_not_be_the_first_function_that_ran():
    assert kernel_address("caller", list(LOADED.values()), LOADED, KernelCode()) == 0x20000


@pytest.mark.parametrize("is_volta", [False, True])
def test_a_function_below_the_kernel_is_its_subroutine(cubin, is_volta):
    image = copy.copy(cubin)
    image.architecture = VOLTA if is_volta else cubin.architecture
    flow = Flow(listing(image))
    (subroutine,) = flow.subroutines
    start = subroutine.body.start
    assert (flow.instructions[start].pc, len(subroutine.calls)) == (LOADED["series"], 2)
    offsets = [flow.offset(position) for position in range(len(flow.instructions))]
    assert offsets[0] == 0 and offsets == sorted(set(offsets))
    assert flow.relative_sass(subroutine.calls[0]).endswith(hex(offsets[start]))


def test_a_return_address_that_is_not_yet_linked_is_named(cubin):
    texts = list(disassemble(cubin, LOADED).items())
    after_calls = [pc + 16 - LOADED["caller"] for pc, text in texts if text.startswith("CALL")]
    operands = sorted(text.split()[-1] for _, text in texts if "32@" in text)
    assert len(after_calls) == 2
    assert operands == sorted(f"32@{h}(caller+{at:#x})" for at in after_calls for h in ("lo", "hi"))


def test_a_subroutines_loop_is_placed_at_a_call_that_ran(cubin):
    code = listing(cubin)
    flow = Flow(code)
    (subroutine,) = flow.subroutines

    def ran(position, instruction):
        runs = 0 if position == subroutine.calls[0] else 100 if flow.loops[position] else 1
        return replace(instruction, counters={"inst_executed": runs * 128_000})

    instructions = tuple(map(ran, range(len(code.instructions)), code.instructions))
    counted = KernelCode(instructions, frozenset({"inst_executed"}))
    profile = Profile(textbook.triaged("scale_words").launch, counted)
    assess(profile)
    assert "loop" in profile.account.layout.regions.values()
