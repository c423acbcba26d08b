"""Tell a kernel's toolchain from its name, its files, its code and the program that ran it."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from ncu_mcp.diagnose.toolchains import callers, cutlass, directives, threads
from ncu_mcp.diagnose.toolchains.base import Toolchain
from ncu_mcp.diagnose.toolchains.triton import TRITON
from ncu_mcp.program.libraries import is_library_kernel
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import UNNAMED_KERNEL, KernelCode, Launch

_COMPILED = re.compile(r"triton_(?:(poi|red|per|tem|for|spl)(?:_fused_*(\w*?))?)?_*(?:\d+[a-z]*)*")
_NUMBA = re.compile(r"cudapy|B\d+v\d+B\d+cw|\[(?:abi:)?v\d+[\],]")
_BY_NAME = (
    (re.compile(r"__omp_offloading_"), directives.CLANG_OPENMP),
    (re.compile(r"nvkernel_"), directives.OPENMP),
    (re.compile(r"\w+_\d+_gpu(?:__red)?$"), directives.OPENACC),
    (re.compile(r"(?:loop|input)_[a-z_]+_fusion(?:_\d+)?$"), callers.XLA),
    (re.compile(r"kernel_cutlass_"), cutlass.CUTE_DSL),
    (re.compile(r"julia_\w+_\d{3,}\b|.*\bCuDeviceArray<"), threads.JULIA),
)
_CUTLASS_KERNEL = re.compile(r"(?:void )?(?:cutlass::)?(?:Kernel2?|device_kernel)<.*(?:Gemm|Conv)")
_CUTE_TYPES = re.compile(r"\b(?:cutlass|cute)::|\bTiledMMA<")
_CUTE_HEADERS = re.compile(r"/(?:cutlass/gemm|cute/atom)/")
_C_FILES = (".cu", ".cuh", ".cpp", ".hpp", ".h")


def find_toolchain(
    launch: Launch, code: KernelCode, program: Sequence[str], *, uses_tensor_cores: bool
) -> Toolchain:
    info = launch.info
    files = {frame.file for i in code.instructions for frame in i.frames}
    files |= {*code.sources, *code.source_sizes}
    suffixes = {PurePosixPath(file).suffix for file in files}
    if is_library_kernel(info):
        return callers.library(info.kernel, uses_tensor_cores=uses_tensor_cores)
    if match := _COMPILED.fullmatch(info.kernel):
        return callers.compiled(*match.groups())
    if _NUMBA.search(f"{info.mangled} {info.signature}"):
        return threads.NUMBA
    if named := next((one for name, one in _BY_NAME if name.match(info.signature)), None):
        return named
    if ".jl" in suffixes or any(word.startswith("julia") for word in _names(program)[:1]):
        return threads.JULIA
    if ".py" in suffixes:
        return TRITON
    if _CUTLASS_KERNEL.match(info.signature):
        return cutlass.CUTLASS
    has_cute = _CUTE_TYPES.search(info.signature) or any(map(_CUTE_HEADERS.search, files))
    if has_cute and uses_tensor_cores:
        return cutlass.CUTE
    if not suffixes.isdisjoint(_C_FILES) or not _could_be_triton(launch, code):
        return threads.CUDA
    if program and not is_python(program):
        return threads.CUDA
    # CuPy's and PyCUDA's kernels look just the same.
    return TRITON if "triton" in " ".join((info.kernel, *program)).lower() else threads.UNKNOWN


def is_python(program: Sequence[str]) -> bool:
    return any(word.endswith(".py") or word.startswith("python") for word in _names(program))


def _names(program: Sequence[str]) -> list[str]:
    return [PurePosixPath(word.replace("\\", "/")).name for word in program]


def _could_be_triton(launch: Launch, code: KernelCode) -> bool:
    """It has a plain name, one row of 2^n warps, only dynamic shared memory, and line info."""
    info, threads_per_block = launch.info, round(launch.value(m.BLOCK_SIZE) or m.WARP_SIZE)
    return (
        (info.signature.isidentifier() or info.kernel == UNNAMED_KERNEL)
        and not (info.mangled or "").startswith("_Z")
        and (info.block or (1, 1, 1))[1:] == (1, 1)
        and threads_per_block >= m.WARP_SIZE
        and threads_per_block.bit_count() == 1
        and not launch.value(m.SHARED_STATIC)
        and not any(instruction.sass for instruction in code.instructions)
    )
