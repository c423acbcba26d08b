"""The operations that an SM can do in a cycle, for reports without `ncu`'s roofline sections."""

from typing import NamedTuple

from ncu_mcp.gpu.chip import Chip

# Dense FP16 products. Other chips aren't listed: GeForce models of them halve some of their rates.
_TENSOR_PEAKS = {(7, 0): 1024, (8, 0): 2048, (9, 0): 4096, (10, 0): 8192}
_BESIDE_FP16 = {"FP16": 1, "BF16": 1, "TF32": 1 / 2, "FP8": 2, "INT8": 2, "FP4": 4}
# These have 128 lanes for pairs of halves, and the others 64.
_WIDE_FP16 = ((8, 0), (9, 0))
_FP16_LANES = 64


class Work(NamedTuple):
    type: str  # of the inputs
    is_tensor: bool = False
    is_sparse: bool = False


def peak_per_cycle(chip: Chip, work: Work) -> float | None:
    if not any(chip.capability):
        return None
    if work.is_tensor:
        dense = _TENSOR_PEAKS.get(chip.capability, 0) * _BESIDE_FP16.get(work.type, 0)
        return dense * (1 + work.is_sparse) or None
    if work.type == "FP64":
        return 2 * chip.fp32_lanes / chip.fp64_ratio if chip.fp64_ratio else None
    if work.type == "FP32":
        return 2 * chip.fp32_lanes
    return 4 * _FP16_LANES * (1 + (chip.capability in _WIDE_FP16))
