from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.account.structure.products import Product
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.gpu.peaks import share_of_best_rate
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.floors import tensor_time
from ncu_mcp.report.metrics import Path

# Without the code: even a naive matrix product spends a fifth of its instructions on multiply-adds,
# and has almost no lone adds or multiplies, of which stencils and physics have many.
_LEAST_SHARE, _LEAST_OF_ARITHMETIC = 0.2, 0.8
# A warp with a tile of 32 x 32 outputs loads this many values for each term.
_VALUES_PER_TERM = 1 / 16
# The measured `mma` kernels keep the tensor cores up to this busy.
_SUSTAINED = 0.4
_ROUNDED = "They round the inputs to TF32, BF16 or FP16, which changes the results."
_INPUTS = {
    "FP8": "They take these 8-bit floats as they are, or as FP16, and add in FP32.",
    "FP16": "They take these 16-bit inputs as they are, and add in FP32.",
    "INT8": "They take 8-bit integers and add them exactly.",
    "FP64": "This GPU's take FP64 as it is.",
}


def _products(account: Account) -> list[Entry]:
    return account.product.entries if account.product else []


@rule(
    "tensor-cores-unused",
    "rewrite",
    Edit.TENSOR_CORES,
    blames=(executed("multiply-adds", _products),),
    suspected_under=("math", "issue"),
)
def tensor_cores_unused(inquiry: Inquiry) -> Outcome:
    """The kernel sums products of reused values, as a matrix product does, without tensor cores.

    It fires for any type that this GPU's tensor cores take: FP32 as TF32, FP16, BF16, FP8, INT8 or
    FP64, and for squared distances. Each value of one factor must meet several of the other, which
    isn't so with a vector or a single filter. The gain is for a hand-written `mma` kernel, and the
    ceiling for the tensor cores' peak.
    """
    account, profile = inquiry.account, inquiry.profile
    product, least = account.product, tensor_time(account)
    if account.grade == "counters" or profile.uses_tensor_cores or not (product and least):
        return None
    if not _has_two_matrices(account, product):
        return None
    share, rounds = account.share_of_runs(product.entries), product.rounds_inputs
    inputs = _ROUNDED if rounds else _INPUTS[product.type]
    operands = product.operands or set(account.reuse.reread)
    values = sum(entry.bytes for entry in operands) / product.value_bytes
    left = min(_VALUES_PER_TERM * product.terms / (values or 1), 1)
    loops = {entry.loop for entry in product.entries}
    feeding = account.where(lambda e: e.role == "overhead" and e.loop in loops)
    staging = account.where(lambda e: e.kind in ("load", "shared store", "barrier"))
    return Found(
        summary=f"{share:.0%} of the instructions sum products of reused values, and the tensor "
        "cores are idle",
        evidence=inquiry.cite(Path.FP64 if product.type == "FP64" else Path.FMA, Path.TENSOR),
        severity=percent("multiply-add share", share, "multiply-adds / all instructions"),
        fix=f"Write it as a matrix product, with cuBLAS, CUTLASS or `mma`. {inputs}",
        edit=Edit.TENSOR_CORES if rounds else Edit.TENSOR_CORES_EXACTLY,
        change=Change(
            runs=dict.fromkeys((*operands, *feeding), left)
            | dict.fromkeys(product.entries, _VALUES_PER_TERM),
            waits=dict.fromkeys(set(staging) - operands, 1 / 2),
            paths=dict.fromkeys((Path.L1_TO_L2, Path.L2), max(left, 1 / 4)),
            added_ns={Path.TENSOR: least / _SUSTAINED / share_of_best_rate(account.chip)},
        ),
        confidence="medium" if account.has_code else "low",
        accuracy="narrower" if rounds else "kept",
    )


def _has_two_matrices(account: Account, product: Product) -> bool:
    if not account.has_code:
        arithmetic = total_runs(account.where(lambda entry: entry.role == "arithmetic"))
        is_pure = total_runs(product.entries) >= _LEAST_OF_ARITHMETIC * arithmetic
        is_most = account.share_of_runs(product.entries) >= _LEAST_SHARE
        return is_pure and is_most and bool(account.reuse.reread)
    return product.is_of_matrices
