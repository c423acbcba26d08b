"""What the rules about one stall reason have in common."""

from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent
from ncu_mcp.analysis.speedup import Relief

# Restructuring overlaps about half of a wait; some of it is always exposed.
_SAVED = 0.5


def stall_symptom(
    profile: Profile, reason: str, least: float, waiting_for: str, fix: str
) -> Outcome:
    """A finding only if the stall takes `least` of the warps' time and the schedulers starve."""
    stall, issue = profile.stall(reason), profile.read(m.ISSUE_RATE)
    if harmless := profile.why_waits_are_harmless:
        return Absent(harmless, profile.readings(m.ISSUE_RATE))
    if not (stall and issue):
        return None
    if stall.share < least:
        return Absent(f"{stall.share:.0%} of warp time waits for {waiting_for}", (stall.reading,))
    return Found(
        summary=f"warps wait for {waiting_for} for {stall.share:.0%} of their time, and the "
        f"schedulers issue on {issue.value:.0f}% of cycles",
        evidence=(stall.reading, issue),
        severity=percent(f"{reason} share", stall.share, "this stall / all warp cycles"),
        fix=fix,
        relief=Relief(time_left=1 - _SAVED * stall.share, time_left_at_best=(1 - stall.share) / 2),
        confidence="medium",
    )
