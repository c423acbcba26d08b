from ncu_mcp.diagnose.figures.balance import read_balance
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Memory-bound SMs differ by up to 15% with equal work, from their distance to L2.
_LEAST_IDLE = 0.2


@rule(
    "load-imbalance",
    "defect",
    Edit.EVEN_BLOCKS,
    answers=("WorkloadImbalance",),
    suspected_under=("latency",),
)
def load_imbalance(inquiry: Inquiry) -> Outcome:
    """Some blocks run much longer than others, so SMs finish at different times.

    It fires when the average SM is idle for 20% of the busiest one's time, and neither a partial
    wave nor a hot L2 slice accounts for it. It fires from 10%, even with a partial wave, when the
    SMs' work differs by more than equal blocks could explain.
    """
    profile = inquiry.profile
    inquiry.need(m.ACTIVE_CYCLES)
    inquiry.need(m.WAVES)
    balance = read_balance(profile)
    if balance is None:
        return None
    idle = 1 - balance.busy
    if idle < NEGLIGIBLE and balance.has_many_waves:
        return Absent(f"the average SM is idle for {idle:.0%} of the run", balance.evidence)
    is_tail = balance.has_partial_wave and not balance.unequal
    threshold = _LEAST_IDLE / 2 if balance.unequal else _LEAST_IDLE
    if idle < threshold or is_tail or profile.loads.of_path(Path.HOT_SLICE):
        return None
    summary = f"uneven blocks leave the average SM idle for {idle:.0%} of the run"
    fix = (
        "Even out the work per block: split the long items, start the longest first, or let "
        "persistent blocks draw work from a queue."
    )
    least, most = (reading.value for reading in balance.unequal) if balance.unequal else (0, 0)
    if most and not least:
        summary += ", and some SMs get none of the work"
    elif most:
        summary += f", and one SM does only {least / most:.0%} of the busiest one's work"
        has_softmax = profile.account.where(lambda entry: entry.operation.opcode == "MUFU")
        if profile.uses_tensor_cores and has_softmax:
            fix += " Under a causal mask, the last queries are the longest."
    return Found(
        summary=summary,
        evidence=(*(balance.unequal or ()), *balance.evidence),
        severity=percent("idle SM time", idle, "1 - mean active cycles / the longest"),
        fix=fix,
        change=balance.change,
        confidence="high" if balance.unequal else "medium",
    )
