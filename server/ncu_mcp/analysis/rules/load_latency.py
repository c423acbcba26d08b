from ncu_mcp import metrics as m
from ncu_mcp.account.measures import Blamed, executed
from ncu_mcp.analysis.change import Change
from ncu_mcp.analysis.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.metrics import Path

# Healthy kernels wait on loads for up to a fifth of their time.
_LEAST_SHARE = 0.2
# Two loads in flight in place of one.
_OVERLAPPED_LEFT = 0.5
# An asynchronous copy of a tile is waited for once, not once for each of its eight or so parts.
_STAGED_LEFT = 1 / 8
# With this many hits the wait is a chain of dependent loads, not the trip to DRAM.
_MOSTLY_HITS = 80.0


@rule(
    "load-latency",
    "symptom",
    blames=(
        Blamed("samples waiting for memory", "long_scoreboard"),
        executed("global loads", lambda account: account.of_kind("load"), "global"),
    ),
    suspected_under=("latency",),
)
def load_latency(inquiry: Inquiry) -> Outcome:
    """Too few loads are in flight: warps wait for each one while bandwidth goes unused.

    It fires when waiting for global loads takes 20% of the warps' time and the schedulers issue
    poorly. Tiles that go to shared memory through registers get asynchronous copies as their fix.
    """
    account, profile = inquiry.account, inquiry.profile
    stall, loads = profile.stall("long_scoreboard"), account.of_kind("load")
    following = account.share_of_time(account.entries, "barrier")
    if stall and stall.share < NEGLIGIBLE * (1 - following):
        return Absent(f"{stall.share:.0%} of the warps' time waits for loads", (stall.reading,))
    share = account.share_of_time(loads, "long_scoreboard")
    # With neither stalls nor code, loads are only the likeliest reason that no unit is full.
    is_guess = not (stall or account.has_code)
    if is_guess and profile.limit.limiter not in ("latency", "dram"):
        return None
    if share < _LEAST_SHARE or profile.why_waits_are_harmless:
        return None
    staged = [e for e in account.reuse.staging if e.loop and e.operation.opcode != "LDGSTS"]
    is_staged = account.share_of_time(staged, "long_scoreboard") > share / 2
    copies = [entry for entry in loads if entry.operation.opcode == "LDGSTS"]
    hit_rate = profile.value(m.L1_HIT_RATE) or 0
    if is_staged:
        fix = (
            "Each tile goes through registers to shared memory before any maths starts. Copy it "
            "with `cp.async` (Ampere on), or load the next tile while this one is used."
        )
    elif account.share_of_time(copies, "long_scoreboard") > share / 2:
        fix = "These copies are already asynchronous: add a pipeline stage, or start them earlier."
    elif _MOSTLY_HITS <= hit_rate <= 100:
        fix = (
            f"L1 serves {hit_rate:.0f}% of these loads, so each is probably used as soon as it is "
            "issued: unroll, and keep reused values in registers."
        )
    else:
        fix = (
            "Put more loads in flight: give each thread several elements, and issue all their "
            "loads before the first use (unroll, `__restrict__`)."
        )
    return Found(
        summary="bandwidth goes unused, which most often means that warps wait for global loads"
        if is_guess
        else f"warps wait for global loads for {share:.0%} of their time",
        evidence=(stall.reading, *profile.readings(m.ISSUE_RATE))
        if stall
        else inquiry.cite(m.ISSUE_RATE, Path.DRAM),
        severity=percent("waiting for loads", share, "waits for global loads / all warp cycles"),
        fix=fix,
        change=Change(
            waits=dict.fromkeys(loads, _OVERLAPPED_LEFT) | dict.fromkeys(staged, _STAGED_LEFT)
        ),
        confidence="low" if is_guess else "high" if is_staged else "medium",
        kind="rewrite" if is_staged else None,
    )
