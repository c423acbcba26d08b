from collections import defaultdict

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.diagnose.caveats import is_debug_build
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.sass.flow import Loop

# Well-unrolled kernels spend up to a quarter of their instructions on addresses and loops.
_LEAST_SHARE = 0.25


def _overhead(account: Account) -> list[Entry]:
    in_trees = {entry for tree in account.trees for entry in tree.entries}
    return account.where(
        lambda e: e.role == "overhead" and e not in in_trees and e not in account.bystanders
    )


@rule(
    "instruction-overhead",
    "rewrite",
    Edit.OVERHEAD,
    blames=(executed("addressing and control instructions", _overhead),),
    suspected_under=("issue", "math"),
)
def instruction_overhead(inquiry: Inquiry) -> Outcome:
    """Addressing, bounds tests and loop control outnumber the instructions that do the work.

    It fires when they are a quarter or more of the instructions. The code tells them from integer
    arithmetic, which works on loaded data or makes a stored value. Opcode totals can't, so those
    earn low confidence.
    """
    account = inquiry.account
    overhead = _overhead(account)
    share = account.share_of_runs(overhead)
    # In a debug build they are the build's, which its caveat says.
    if account.grade == "counters" or share < _LEAST_SHARE or is_debug_build(inquiry.profile):
        return None
    spent: dict[Loop | None, float] = defaultdict(float)
    needed: dict[Loop | None, float] = defaultdict(float)
    for entry in overhead:
        spent[entry.loop] += entry.runs
    for entry in account.where(lambda entry: entry.sectors):
        needed[entry.loop] += entry.runs  # a global access needs its address worked out
    least = {True: inquiry.sizes.loop_overhead, False: inquiry.sizes.set_up}
    is_in_loops = total_runs(e for e in overhead if e.loop) > total_runs(overhead) / 2
    return Found(
        summary=f"addressing, bounds tests and loop control take {share:.0%} of the instructions",
        evidence=inquiry.cite(m.ISSUE_RATE, Path.ALU, m.EXECUTED),
        severity=percent("overhead", share, "addressing and control instructions / all"),
        fix="Make sizes and trip counts compile-time constants so that the loops unroll, hoist "
        "index arithmetic and bounds tests out of them, and use 32-bit indices where they fit."
        if is_in_loops
        else "Give each thread several elements, so that they share its index arithmetic and "
        "bounds tests. Make sizes compile-time constants, and use 32-bit indices where they fit.",
        change=Change(
            runs={
                e: min(max(needed[e.loop] / spent[e.loop], least[bool(e.loop)]), 1)
                for e in overhead
            }
        ),
        # Much of it may run while WGMMA or `tcgen05` is at work.
        confidence="medium"
        if is_in_loops and not inquiry.profile.has_asynchronous_maths
        else "low",
    )
