"""The SASS of our own kernels, as nvcc compiled them. Run this module to compile them again."""

import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from ncu_mcp.report.model import INSTRUCTION_BYTES, Instruction, KernelCode
from ncu_mcp.report.readers.native.cubin import Cubin
from ncu_mcp.report.readers.native.disassembly import Disassembly

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "kernels"
ARCHITECTURES = ["sm_86", "sm_120a"]  # for which the textbook kernels are compiled
_SOURCES = {
    "sm_86": ("textbook.cu", "tensor.cu"),
    "sm_90a": ("tensor.cu",),
    "sm_100a": ("tensor.cu",),
    "sm_120a": ("textbook.cu", "tensor.cu"),
}


@cache
def listings(architecture):
    """Each kernel's instructions, by its name."""
    parts = (FOLDER / f"{architecture}.sass").read_text().split("\n\n")
    return {lines[0]: lines[1:] for lines in map(str.splitlines, parts)}


def code(kernel, architecture="sm_86"):
    """A kernel by its name, or a list of instructions, as in a report with no counters for them."""
    lines = enumerate(listings(architecture)[kernel] if isinstance(kernel, str) else kernel)
    return KernelCode(tuple(Instruction(i * INSTRUCTION_BYTES, {}, text) for i, text in lines))


def compile_cubin(source, architecture, *extra):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernels.cubin")
        options = ["-cubin", f"-arch={architecture}", *extra, "-o", output]
        subprocess.run(["nvcc", *options, FOLDER / source], check=True)
        return Cubin(output.read_bytes())


def compile_kernels(source, architecture):
    """Each kernel's name and instructions."""
    cubin = compile_cubin(source, architecture)
    with closing(Disassembly(cubin.architecture, cubin.functions.values())) as disassembly:
        listings = {name: disassembly.texts(cubin, {name: 0}) for name in sorted(cubin.functions)}
    for name, listing in listings.items():
        texts = list(listing.values())
        while texts[-1] == "NOP":  # padding
            texts.pop()
        yield name, texts


def compile_listings(architecture):
    kernels = (
        one for source in _SOURCES[architecture] for one in compile_kernels(source, architecture)
    )
    return "\n\n".join("\n".join([name, *texts]) for name, texts in kernels) + "\n"


if __name__ == "__main__":
    for architecture in _SOURCES:
        (FOLDER / f"{architecture}.sass").write_text(compile_listings(architecture))
