import math

from ncu_mcp import metrics as m
from ncu_mcp.analysis.balance import read_balance, why_balance_is_moot
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule

# Evenly loaded SMs finish within a tenth of each other.
_LEAST_IDLE = 0.1


@rule("tail-wave", "defect", needs=(m.WAVES, m.ACTIVE_CYCLES), suspected_under=("latency",))
def tail_wave(profile: Profile) -> Outcome:
    """The last wave of blocks is partial, so most SMs idle while it finishes.

    Fires when the wave count leaves a tenth or more of the slots empty and the SMs' active cycles
    confirm it. Blocks are scheduled one by one, so the wave count alone proves nothing.
    """
    balance = read_balance(profile)
    if balance is None:
        return None
    if moot := why_balance_is_moot(profile):
        return Absent(moot, balance.evidence)
    idle = 1 - balance.busy
    if idle < _LEAST_IDLE or not balance.has_partial_wave:
        return Absent("no partial wave leaves SMs idle", balance.evidence)
    blocks = profile.value(m.GRID_SIZE) or 0
    per_wave = round(blocks / balance.waves)
    whole = math.floor(balance.waves)
    return Found(
        summary=f"{balance.waves:.2f} waves leave the average SM idle for {idle:.0%} of the run",
        evidence=balance.evidence,
        severity=percent("idle SM time", idle, "1 - mean active cycles / the longest"),
        fix=f"A wave is about {per_wave:,} blocks. Fit the work into {whole * per_wave:,} or "
        f"{(whole + 1) * per_wave:,} blocks, or use many smaller ones or a persistent loop.",
        relief=balance.relief,
        confidence=balance.confidence,
    )
