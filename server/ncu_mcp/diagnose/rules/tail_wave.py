import math

from ncu_mcp.diagnose.figures.balance import read_balance
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.report import metrics as m

# Evenly loaded SMs finish within a tenth of each other.
_LEAST_IDLE = 0.1


@rule(
    "tail-wave",
    "defect",
    Edit.WHOLE_WAVES,
    answers=("LaunchConfiguration", "WorkloadImbalance"),
    suspected_under=("latency",),
)
def tail_wave(inquiry: Inquiry) -> Outcome:
    """The last wave of blocks is partial, so most SMs idle while it finishes.

    It fires when the wave count leaves a tenth or more of the slots empty and the SMs' active
    cycles confirm it. Blocks are scheduled one by one, so the wave count alone proves nothing.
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
    if idle < _LEAST_IDLE or not balance.has_partial_wave or balance.unequal:
        return None
    blocks = profile.value(m.GRID_SIZE) or 0
    per_wave = round(blocks / balance.waves)
    whole = math.floor(balance.waves)
    rounds = "waves of blocks" if (profile.value(m.WAVES) or 0) > 1 else "blocks for each SM"
    return Found(
        summary=f"the grid has {balance.waves:.2f} {rounds}, so the average SM is idle for "
        f"{idle:.0%} of the run",
        evidence=balance.evidence,
        severity=percent("idle SM time", idle, "1 - mean active cycles / the longest"),
        fix="Fit the work into whole waves, or use many smaller blocks or a persistent loop.",
        note=f"{whole * per_wave:,} or {(whole + 1) * per_wave:,} blocks would divide evenly over "
        "the SMs.",
        change=balance.change,
        confidence=balance.confidence,
    )
