"""Check FLOP/s on the corpus's GEMMs, and the answers on its tensor-core kernels.

Run: python -m tests.benchmarks.tensor_cases ORIGINALS
The expected answers are model-labelled, from the source pages and the authors' next changes.
"""

import sys
from pathlib import Path

from ncu_mcp import api
from ncu_mcp.render.markdown.diagnosis import render_diagnose
from ncu_mcp.session import Session


def _sized(products, names):
    return dict.fromkeys(names.split(), products)


# M x N x K, from each launch's grid and tile and its author's set-up.
GEMMS = {
    **_sized(
        1024**3,
        """fixes/rtx3080-sgemm-0-naive fixes/rtx3080-sgemm-2-tile16 fixes/rtx3080-sgemm-2b-tile32
        fixes/rtx3080-sgemm-4-1x4 fixes/rtx3080-sgemm-5-2x2 fixes/rtx3080-sgemm-6-4x4
        fixes/rtx3080-sgemm-7-transposed fixes/gtx1660s-sgemm-1-naive
        fixes/gtx1660s-sgemm-2-remapped""",
    ),
    **_sized(
        2048**3,
        """fixes/rtx3080-sgemm2048-6-4x4 fixes/rtx3080-sgemm2048-8-8x8-double-buffer
        fixes/rtx4090-sgemmb-1-1d-tiling fixes/rtx4090-sgemmb-2-2d-tiling
        reports/rtx4090-sgemm-1-naive reports/rtx4090-sgemm-2-coalesced
        reports/rtx4090-sgemm-3-shared reports/rtx4090-sgemm-4-2d-tiling
        reports/rtx4090-sgemm-2d-tiling-slow-local""",
    ),
    **_sized(
        8192**3,
        """reports/h100-sgemm-1-tiled reports/h100-sgemm-2-1d-register
        reports/h100-sgemm-3-2d-register reports/h100-sgemm-4-vectorised
        reports/h100-wgmma-pipeline-1-local reports/h100-wgmma-pipeline-2-epilogue-padded
        fixes/h100-wgmma-scaled-epilogue fixes/h100-wgmma-specialised-1-2stages
        fixes/h100-wgmma-specialised-3-two-consumers fixes/h100-wgmma-specialised-4-staged-epilogue
        fixes/h100-wgmma-tma-1-one-warpgroup fixes/h100-wgmma-tma-2-two-warpgroups""",
    ),
    **_sized(
        16384**2 * 4096,
        """fixes/a100-mma-copy-0-4byte-cpasync fixes/a100-mma-copy-1-sync
        fixes/a100-mma-copy-2-cpasync fixes/a100-mma-copy-3-depth2 fixes/a100-mma-copy-4-depth3
        reports/a100-mma-align-1-16b reports/a100-mma-align-2-128b
        reports/a100-mma-localarray-1-local reports/a100-mma-localarray-2-registers""",
    ),
    "fixes/a100-wmma-naive": 4096**3,
    "reports/a100-cutlass-gemm": 384**3,
    "reports/rtx5090-matmul-padding-backfires": 512**3,
    # 32 groups of 128 rows, with N and K among the kernel's template arguments.
    **_sized(
        32 * 128 * 4096 * 6144, "fixes/b200-deepgemm-moe-1-bm128 fixes/b200-deepgemm-moe-source-set"
    ),
}
LAUNCHES = {"reports/a100-cutlass-gemm": 0}  # its check of the result takes longer


def ids(result):
    return [finding.id for finding in result.findings]


def finding(result, id):
    return next((f for f in (*result.findings, *result.wont_pay) if f.id == id), None)


def region(result, kind):
    return next((one.share for one in result.regions if one.kind == kind), None)


def says(result, words):
    return words in render_diagnose(result)


def is_urged(result, id):
    return bool(finding(result, id)) and finding(result, id).speedup.expected >= 1.15


# report: {what must hold: a test of the diagnosis and of `map_to_source`}
CASES = {
    "fixes/h100-wgmma-specialised-5-padded": {
        "351 TFLOP/s": lambda d, _: abs(d.achieved.flops_per_s / 351e12 - 1) < 0.01,
        "has a producer": lambda d, _: region(d, "producer"),
        "few warps are by design": lambda d, _: "low-occupancy" not in ids(d),
    },
    "fixes/a100-mma-copy-1-sync": {
        "waits for data": lambda d, _: d.tensor_idle[0].cause == "data",
        "cp.async comes first": lambda d, _: "`cp.async`" in d.findings[0].fix,
        "gains about 2.9x": lambda d, _: abs(d.findings[0].speedup.expected / 2.89 - 1) < 0.15,
    },
    "fixes/a100-mma-copy-2-cpasync": {
        "a second stage is not urged": lambda d, _: not is_urged(d, "load-latency")
    },
    "fixes/a100-mma-copy-3-depth2": {
        "a third stage is not urged": lambda d, _: not is_urged(d, "load-latency"),
        "it would cost a block": lambda d, _: says(d, "from 2 to 1"),
    },
    "fixes/a100-mma-copy-4-depth3": {
        "less shared memory comes first": lambda d, _: "shared memory" in d.findings[0].fix
    },
    "fixes/h100-wgmma-scaled-epilogue": {
        "the epilogue comes first": lambda d, _: ids(d)[0] == "exposed-epilogue",
        "it takes about 37%": lambda d, _: abs(region(d, "epilogue") - 0.37) < 0.02,
    },
    "fixes/h100-wgmma-specialised-2-5stages": {
        "the epilogue comes first": lambda d, _: ids(d)[0] == "exposed-epilogue",
        "gains about 1.29x": lambda d, _: abs(d.findings[0].speedup.expected / 1.286 - 1) < 0.15,
    },
    "fixes/h100-wgmma-tma-1-one-warpgroup": {
        "has no producer": lambda d, _: not region(d, "producer") and not says(d, "producer"),
        "waits for its copies": lambda d, _: ids(d)[0] == "load-latency",
    },
    "reports/rtx5090-flash-attention-mma": {
        "its blocks are unequal": lambda d, _: ids(d)[0] == "load-imbalance",
        "it has no tail": lambda d, _: "tail-wave" not in ids(d),
        "the softmax is named": lambda d, _: says(d, "softmax"),
    },
    "fixes/a100-mma-raster-1-conventional": {
        "reads its data 385 times": lambda d, _: "385" in finding(d, "cache-thrashing").summary
    },
    "fixes/a100-mma-raster-2-10x10": {
        "is not told to do less": lambda d, _: d.tensor_idle and not says(d, "fewer operations")
    },
    "fixes/h100-wgmma-specialised-3-two-consumers": {
        "thrashing is placed at the TMA loads": lambda _, lines: (
            lines("cache-thrashing").ranked_by == "TMA loads"
        )
    },
    "fixes/b200-deepgemm-moe-2-bm32": {
        "the maths pipe is at 9%": lambda d, _: any(
            load.unit == "tensor" and round(load.percent) == 9 for load in d.loads
        ),
        "waiting epilogue warps are no epilogue": lambda d, _: region(d, "epilogue") < 0.05,
    },
    "fixes/b200-flashmla-decode-source-set": {
        "the top lines are the kernel's own": lambda _, lines: all(
            line.file.endswith("kernel.cuh") for line in lines(None).lines
        )
    },
}


def main(originals):
    with Session() as session:
        errors = {}
        for name, products in GEMMS.items():
            result = api.diagnose(
                session, str(originals / f"{name}.ncu-rep"), launch=LAUNCHES.get(name)
            )
            operations = (result.achieved.flops_per_s or 0) * result.duration_ns / 1e9
            errors[name] = abs(operations / (2 * products) - 1)
        worst = max(errors, key=errors.get)
        within = sum(error <= 0.03 for error in errors.values())
        print(
            f"\nFLOP/s within 3%: {within} of {len(errors)}. Worst: {errors[worst]:.1%}, {worst}."
        )
        held = []
        for name, checks in CASES.items():
            path = str(originals / f"{name}.ncu-rep")
            result = api.diagnose(session, path)

            def lines(id, path=path):
                return api.map_to_source(session, path, finding=id)

            for what, holds in checks.items():
                held.append(bool(holds(result, lines)))
                if not held[-1]:
                    print(f"{name}: not so: {what}")
        print(f"Tensor-core cases: {sum(held)} of {len(held)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
