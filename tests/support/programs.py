"""Programs for the stand-in `ncu`, which launch what those of examples/workloads/ would."""

import json
import sqlite3
from contextlib import closing

from tests.support import real

SLOW, FIXED = "nvidia:transposeCoalesced.ncu-rep", "nvidia:transposeNoBankConflicts.ncu-rep"
_ELEMENTWISE = "vectorized_elementwise_kernel"


def program(launches=(), report=SLOW, **more):
    return {"report": real.report(report), "launches": list(launches), **more}


def kernel(name, us, grid=1024, block=256, **more):
    return {"kernel": name, "ns": us * 1000, "grid": (grid, 1, 1), "block": (block, 1, 1), **more}


def elementwise(functor, us):
    signature = f"void at::native::{_ELEMENTWISE}<(int)4, at::native::{functor}<float>>(int, T2)"
    return kernel(_ELEMENTWISE, us, signature=signature)


RANDOM = kernel("distribution_elementwise_grid_stride_kernel", 90_000)
FILL = elementwise("FillFunctor", 80)
SOFTMAX = kernel("cunn_SoftMaxForward", 200)
GEMM = kernel("ampere_sgemm_128x64_tn", 900)


def training_loop():
    step = [kernel(GEMM["kernel"], 30, grid=8), GEMM, elementwise("AddFunctor", 40), GEMM]
    return program([RANDOM, FILL], loop=step)


def tuning(repeats):
    """As Triton does it, with a fill that clears the cache before each launch."""
    shapes = ((4096, 32, 900), (1024, 64, 400), (64, 256, 60), (256, 128, 150))
    candidates = [kernel("matmul", us, grid, block) for grid, block, us in shapes]
    return [launch for candidate in candidates for launch in [FILL, candidate] * repeats]


WINNER = kernel("matmul", 60, 64, 256)


def autotuned_matmul(repeats=4):
    return program([RANDOM, *tuning(repeats), *[WINNER] * 3])


def compiled_function():
    step = [
        kernel("triton_", 50, 4096, 128),
        kernel("triton_", 900, 64, 256),
        kernel("triton_", 12, 1024, 64),
    ]
    return program([RANDOM, *step * 3])


def several_kernels():
    norm, small = kernel("vectorized_layer_norm_kernel", 250), kernel(SOFTMAX["kernel"], 5, grid=64)
    return program([RANDOM, *[small, SOFTMAX, norm, elementwise("tanh_kernel", 180)] * 300])


def recorded(trace, target):
    """The program that a trace recorded. Its launches are too many for a scene, so go to a file."""
    query = """
        select name.value, signature.value, mangled.value, end - start, gridX, gridY, gridZ,
            blockX, blockY, blockZ, staticSharedMemory + dynamicSharedMemory
        from CUPTI_ACTIVITY_KIND_KERNEL join StringIds name on name.id = shortName
            join StringIds signature on signature.id = demangledName
            left join StringIds mangled on mangled.id = mangledName
        order by start"""
    keys = ("kernel", "signature", "mangled", "ns", "grid", "block", "shared")
    with closing(sqlite3.connect(f"file:{trace}?mode=ro", uri=True)) as database:
        rows = [(*row[:4], row[4:7], row[7:10], row[10]) for row in database.execute(query)]
    target.write_text(json.dumps([dict(zip(keys, row, strict=True)) for row in rows]))
    return program() | {"launches": str(target)}


def workloads():
    """For a scene's `programs`."""
    return {
        "training_loop.py": training_loop(),
        "several_kernels.py": several_kernels(),
        "autotuned_matmul.py": autotuned_matmul(),
        "compiled_function.py": compiled_function(),
        "cuda_graph.py": program([RANDOM, SOFTMAX, *[SOFTMAX | {"graph": 1}] * 300]),
        "nvtx_range.py": program([RANDOM, *[GEMM, SOFTMAX | {"nvtx": "step"}] * 3]),
        "child_process.py": program([RANDOM, *[SOFTMAX] * 300], child=True),
    }
