"""The arithmetic operations that each instruction does, and in which type."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.gpu.peaks import Work
from ncu_mcp.report import metrics as m
from ncu_mcp.sass.operation import Operation

_SCALAR_TYPES = {"F": "FP32", "D": "FP64", "H": "FP16"}
_BY_MODIFIER = {"BF16": "BF16", "TF32": "TF32", "S4": "INT4", "U4": "INT4"}
_BY_FAMILY = {"H": "FP16", "D": "FP64", "Q": "FP8", "O": "FP4", "I": "INT8", "B": "INT1"}
_WARPS_OF_A_GROUP = 4
# Volta splits four 8x8x4 products into four steps with FP32 sums, and two with FP16 sums.
_VOLTA_PRODUCTS = {"F32": 1, "F16": 2}
# `tcgen05` takes 32 bytes of K. Its instruction descriptor has M, N, the types and the sparsity.
_TCGEN_DEPTHS = {"TF32": 8, "FP16": 16, "BF16": 16, "FP8": 32, "INT8": 32, "FP4": 64}
_TCGEN_HALF_TYPES = {0: "FP16", 1: "BF16", 2: "TF32"}
_TCGEN_ROWS = (32, 64, 128, 256)
_IMMEDIATE = re.compile(r"0x[0-9a-f]+")


def count_operations(ledger: Ledger) -> dict[Work, float] | None:
    """A multiply-add is two. None if a matrix instruction's shape is unknown."""
    counts: dict[Work, float] = defaultdict(float)
    for entry in ledger.entries:
        if entry.kind == "tensor instruction":
            if not (product := _product(ledger, entry)):
                return None
            counts[product[0]] += product[1] * _warps_taking_part(entry)
        elif each := _for_each_thread(entry.operation):
            is_brain = any(name.startswith("BF16") for name in entry.operation.modifiers)
            kind = "BF16" if is_brain else _SCALAR_TYPES[entry.operation.opcode[0]]
            counts[Work(kind)] += each * entry.threads
    return {work: count for work, count in counts.items() if count}


def _for_each_thread(operation: Operation) -> int:
    # `HADD2.F32` converts one value, and `HFMA2.MMA` is mostly a move.
    if not operation.is_float_math or operation.modifiers[:1] == ("F32",):
        return 0
    values = 2 if operation.is_paired or operation.opcode[0] == "H" else 1
    return values * (2 if "FMA" in operation.opcode else 1)


def _warps_taking_part(entry: Entry) -> float:
    operation = entry.operation
    is_predicated = operation.guard and not operation.is_in_tensor_memory
    return entry.threads / m.WARP_SIZE if is_predicated else entry.runs


def _product(ledger: Ledger, entry: Entry) -> tuple[Work, float] | None:
    """The operations of one warp's instruction. Sparse ones count the zeros too, as `ncu` does."""
    operation = entry.operation
    family = _BY_FAMILY.get(operation.opcode.removeprefix("UTC")[0])
    if family and operation.is_in_tensor_memory:
        shapes = {_described(family, value) for value in _descriptors(ledger, entry)} - {None}
        return shapes.pop() if len(shapes) == 1 else None
    if not (family and operation.shape):
        return None
    kind = next(
        (_BY_MODIFIER[name] for name in operation.modifiers if name in _BY_MODIFIER), family
    )
    operations = 2.0 * math.prod(operation.shape)
    if operation.is_async_maths:
        operations /= _WARPS_OF_A_GROUP
    elif any(name.startswith("STEP") for name in operation.modifiers):
        operations *= _VOLTA_PRODUCTS.get(operation.modifiers[1], 1)
    return Work(kind, True, "SP" in operation.modifiers), operations


def _descriptors(ledger: Ledger, entry: Entry) -> Iterator[int]:
    """The constants that the descriptor is made from. Others only add a scale's place to it."""
    named = (o[len("idesc[") : -1] for o in entry.operation.operands if o.startswith("idesc["))
    for source in ledger.sources(ledger.setting(entry, set(named))):
        if source.operation.is_move or "LOP3" in source.operation.opcode:
            yield from (int(o, 16) for o in source.operation.operands if _IMMEDIATE.fullmatch(o))


def _described(family: str, descriptor: int) -> tuple[Work, float] | None:
    rows, columns = (descriptor >> 24 & 31) * 16, (descriptor >> 17 & 63) * 8
    kind = _TCGEN_HALF_TYPES.get(descriptor >> 7 & 7) if family == "FP16" else family
    if rows not in _TCGEN_ROWS or not columns or kind not in _TCGEN_DEPTHS:
        return None
    is_sparse = bool(descriptor & 4)
    return Work(kind, True, is_sparse), 2.0 * rows * columns * _TCGEN_DEPTHS[kind] * (1 + is_sparse)
