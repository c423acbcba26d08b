from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Even a naive matrix product spends a fifth of its instructions on multiply-adds.
_LEAST_SHARE = 0.2
# Dot products have almost no lone adds or multiplies; stencils and physics have many.
_LEAST_OF_ARITHMETIC = 0.8
# With fewer multiply-adds for each byte from DRAM, faster arithmetic would only wait for it.
_LEAST_INTENSITY = 4


def _products(account: Account) -> list[Entry]:
    fused = account.where(
        lambda e: e.operation.opcode in ("FFMA", "FFMA2", "HFMA2") and e.role == "arithmetic"
    )
    if not account.has_code:
        return fused
    on_loads = account.users(account.of_kind("load", "shared load"))
    return [entry for entry in fused if entry.loop and entry in on_loads]


@rule(
    "tensor-cores-unused",
    "rewrite",
    Edit.TENSOR_CORES,
    blames=(executed("multiply-adds", _products),),
    suspected_under=("math", "issue"),
)
def tensor_cores_unused(inquiry: Inquiry) -> Outcome:
    """The kernel is almost pure multiply-add, as a matrix product is, and the tensor cores idle.

    It fires when multiply-adds on reused operands are a fifth of the instructions and nearly all
    of the arithmetic. The result would be another kernel, in another precision, so the rule gives
    no figure for its gain.
    """
    account, profile = inquiry.account, inquiry.profile
    # The GTX 16 series reports the tensor counters but has no tensor cores.
    lacks_them = "GTX" in (profile.launch.info.gpu or "")
    if account.grade == "counters" or profile.uses_tensor_cores or lacks_them:
        return None
    products = _products(account)
    share = account.share_of_runs(products)
    arithmetic = total_runs(account.where(lambda entry: entry.role == "arithmetic"))
    is_pure = total_runs(products) >= _LEAST_OF_ARITHMETIC * arithmetic
    is_dense = sum(e.threads for e in products) >= _LEAST_INTENSITY * (account.dram_bytes or 0)
    if share < _LEAST_SHARE or not (is_pure and is_dense and account.reuse.reread):
        return None
    return Found(
        summary=f"{share:.0%} of the instructions are multiply-adds, and the tensor cores are idle",
        evidence=inquiry.cite(Path.FMA, Path.TENSOR, m.OPCODES),
        severity=percent("multiply-add share", share, "multiply-adds / all instructions"),
        fix="If this is a matrix product or convolution, use cuBLAS, CUTLASS or `mma`. They round "
        "the inputs to TF32, BF16 or FP16, which changes the results.",
        change=None,
        confidence="low",
        changes_results=True,
    )
