"""Look up each name in the toolchains' advice in the installed packages, or try it on the compiler.

Run: python -m tests.benchmarks.toolchain_names SITE_PACKAGES
That folder needs triton, torch, numba-cuda, nvidia-cutlass and nvidia-cutlass-dsl, and gcc must be
on the path. CUDA.jl and NVIDIA's HPC compilers are not checked.
"""

import re
import subprocess
import sys
from pathlib import Path

from ncu_mcp.diagnose.toolchains import callers, cutlass, directives, threads
from ncu_mcp.diagnose.toolchains.triton import TRITON

PACKAGES = (
    (TRITON, "triton", "*.py"),
    (callers.compiled(None, None), "torch", "*.py"),
    (callers.LIBRARY, "torch", "*.py"),
    (threads.NUMBA, "numba_cuda", "*.py"),
    (cutlass.CUTLASS, "cutlass_library/source/include", "*.h*"),
    (cutlass.CUTE_DSL, "nvidia_cutlass_dsl", "*.py"),
)
OWN_LINE_INFO = (TRITON, threads.NUMBA, cutlass.CUTE_DSL)
# Every clause that the advice names, in use.
DIRECTIVES = (
    (
        directives.OPENACC,
        "-fopenacc",
        "acc enter data copyin(a[:n])",
        "acc parallel loop vector num_gangs(8) vector_length(32) collapse(2) private(t) "
        "reduction(+:s)",
        "acc parallel loop tile(8, 8)",
    ),
    (
        directives.OPENMP,
        "-fopenmp",
        "omp target enter data map(to: a[:n])",
        "omp target teams distribute parallel for num_teams(8) thread_limit(32) collapse(2) "
        "private(t) reduction(+:s)",
    ),
)
_LOOP = "for (int i = 0; i < n; ++i) for (int j = 0; j < n; ++j) { t = a[i]; s += t; }"


def names(toolchain, *, with_line_info=True):
    texts = [*toolchain.words.values(), toolchain.otherwise, toolchain.remark]
    text = " ".join(filter(None, [*texts, toolchain.line_info * with_line_info]))
    return sorted(
        {n for span in re.findall("`(.+?)`", text) for n in re.findall(r"[A-Za-z_][\w-]+", span)}
    )


def missing_from_package(toolchain, folder, pattern):
    wanted = set(names(toolchain, with_line_info=toolchain in OWN_LINE_INFO))
    for path in folder.rglob(pattern):
        wanted -= set(re.findall(r"[\w-]+", path.read_text(errors="replace")))
    return sorted(wanted)


def missing_from_compiler(toolchain, flag, *pragmas):
    body = "".join(f"\n#pragma {pragma}\n{_LOOP}" for pragma in pragmas)
    source = f"void f(float *restrict a, int n) {{ float s = 0, t;{body}\n}}"
    options = [flag, "-Werror=unknown-pragmas", "-fsyntax-only", "-xc", "-"]
    subprocess.run(["gcc", *options], input=source, text=True, check=True)
    return [name for name in names(toolchain, with_line_info=False) if name not in source]


if __name__ == "__main__":
    for toolchain, package, pattern in PACKAGES:
        missing = missing_from_package(toolchain, Path(sys.argv[1], package), pattern)
        print(f"{package}: {len(names(toolchain))} names; not found: {missing}")
    for toolchain, *build in DIRECTIVES:
        print(f"{toolchain.name}: not tried: {missing_from_compiler(toolchain, *build)}")
