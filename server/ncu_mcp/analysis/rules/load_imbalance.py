from ncu_mcp import metrics as m
from ncu_mcp.analysis.balance import read_balance
from ncu_mcp.analysis.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.metrics import Path

# Memory-bound SMs differ by up to 15% with equal work, from their distance to L2.
_LEAST_IDLE = 0.2


@rule("load-imbalance", "defect", answers=("WorkloadImbalance",), suspected_under=("latency",))
def load_imbalance(inquiry: Inquiry) -> Outcome:
    """Some blocks run much longer than others, so SMs finish at different times.

    It fires when the average SM is idle for 20% of the busiest one's time, and neither a partial
    wave nor a hot L2 slice accounts for it.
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
    if idle < _LEAST_IDLE or balance.has_partial_wave or profile.loads.of_path(Path.HOT_SLICE):
        return None
    return Found(
        summary=f"uneven blocks leave the average SM idle for {idle:.0%} of the run",
        evidence=balance.evidence,
        severity=percent("idle SM time", idle, "1 - mean active cycles / the longest"),
        fix="Even out the work per block: split the long items, start the longest first, or let "
        "persistent blocks draw work from a queue.",
        change=balance.change,
        confidence="medium",
    )
