from ncu_mcp import metrics as m
from ncu_mcp.analysis.balance import read_balance, why_balance_is_moot
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.metrics import Path

# Memory-bound SMs differ by up to 15% with equal work, from their distance to L2.
_LEAST_IDLE = 0.2


@rule("load-imbalance", "defect", needs=(m.WAVES, m.ACTIVE_CYCLES), suspected_under=("latency",))
def load_imbalance(profile: Profile) -> Outcome:
    """Some blocks run much longer than others, so SMs finish at different times.

    Fires when the average SM is idle for 20% of the busiest one's time, and neither a partial wave
    nor a hot L2 slice accounts for it.
    """
    balance = read_balance(profile)
    if balance is None:
        return None
    if moot := why_balance_is_moot(profile):
        return Absent(moot, balance.evidence)
    idle = 1 - balance.busy
    if idle < _LEAST_IDLE:
        return Absent(f"the average SM is idle for {idle:.0%} of the run", balance.evidence)
    if balance.has_partial_wave or profile.loads.of_path(Path.HOT_SLICE):
        return Absent("a partial wave or a hot L2 slice explains the idle SMs", balance.evidence)
    return Found(
        summary=f"uneven blocks leave the average SM idle for {idle:.0%} of the run",
        evidence=balance.evidence,
        severity=percent("idle SM time", idle, "1 - mean active cycles / the longest"),
        fix="Even out the work per block: split the long items, start the longest first, or let "
        "persistent blocks draw work from a queue.",
        relief=balance.relief,
        confidence="medium",
    )
