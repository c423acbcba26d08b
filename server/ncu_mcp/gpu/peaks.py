"""The operations that an SM can do in a cycle, for reports without `ncu`'s roofline sections."""

from typing import Literal, NamedTuple

from ncu_mcp.gpu.chip import Chip, read_chip
from ncu_mcp.report.model import Launch

FloorKind = Literal["memory", "arithmetic", "tensor"]  # the peak behind a least time

# Dense FP16 products. Other chips aren't listed: GeForce models of them halve some of their rates.
_TENSOR_PEAKS = {(7, 0): 1024, (8, 0): 2048, (9, 0): 4096, (10, 0): 8192}
# The best that any model of those others does.
_MOST_TENSOR = dict.fromkeys(((7, 2), (7, 5), (8, 6), (8, 9), (12, 0), (12, 1)), 1024)
_MOST_TENSOR |= {(8, 7): 2048, (10, 1): 8192, (10, 3): 8192, (11, 0): 8192} | _TENSOR_PEAKS
_FP64_TENSOR = {(8, 0): 128, (9, 0): 256, (10, 0): 128}
_TAKEN_FROM = {"INT8": (7, 2), "TF32": (8, 0), "FP8": (8, 9)}  # before that, FP16 stands in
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


def most_per_cycle(launch: Launch, work: Work) -> float:
    """For a floor: what the tensor cores do at best. 0 if they can't take this type."""
    capability = read_chip(launch).capability
    if "GTX" in (launch.info.gpu or ""):  # the 16 series has their counters, but not the cores
        return 0
    if work.type == "FP64":
        return _FP64_TENSOR.get(capability, 0)
    kind = work.type if capability >= _TAKEN_FROM.get(work.type, (0, 0)) else "FP16"
    return _MOST_TENSOR.get(capability, 0) * _BESIDE_FP16.get(kind, 0) * (1 + work.is_sparse)


def share_of_best_rate(chip: Chip) -> float:
    """To count on, where some models of a chip halve the rate."""
    return 1 if chip.capability in _TENSOR_PEAKS else 1 / 2
