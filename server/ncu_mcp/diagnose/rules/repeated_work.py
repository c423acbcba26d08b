from collections import Counter

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.account.structure.repeats import Across
from ncu_mcp.account.structure.reuse import repacks
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

_LEAST_TIMES, _LEAST_SHARE = 4, 0.15
_WORDS: dict[Across, tuple[str, str]] = {
    "threads": (
        "the threads of a block",
        "Let each thread work out a different one and share them through shared memory, or "
        "compute them once in an earlier kernel.",
    ),
    "blocks": (
        "different blocks",
        "Compute them once into a table, in an earlier kernel or on the host, or let each block "
        "keep them for several items.",
    ),
    "iterations": (
        "the rounds of an outer loop",
        "Compute them once before that loop and keep them, or swap the loops.",
    ),
}
_FROM_ARGUMENTS = (
    "all threads",
    "They depend on no index, so compute them on the host and pass them in. For a division, pass "
    "the reciprocal and multiply by it.",
)


def _repeated(account: Account) -> list[Entry]:
    """Index arithmetic is another rule's."""
    return [
        entry
        for entry, repeat in account.repeats.items()
        if repeat.likely >= _LEAST_TIMES
        and entry not in account.bystanders
        and (
            (entry.role == "expansion" and "integer" not in (entry.function or ""))
            or (entry.role == "arithmetic" and entry.operation.is_float_math)
            or (entry.role == "arithmetic" and entry.operation.opcode == "MUFU")
        )
    ]


@rule(
    "repeated-work",
    "rewrite",
    Edit.COMPUTE_ONCE,
    blames=(executed("repeated instructions", _repeated),),
    suspected_under=("math", "issue", "fp64"),
)
def repeated_work(inquiry: Inquiry) -> Outcome:
    """Many threads, blocks or iterations compute the same values.

    It follows which indices reach each instruction's operands, and fires when floating-point work
    that is done four times or more takes 15% of the instructions. It follows an index through `/`
    and `%`, but a report doesn't hold the arguments, so it can't count the repeats behind those.
    """
    account = inquiry.account
    repeated = _repeated(account)
    # A table saves nothing over unpacking a value, and a branch has no value to keep.
    working = (entry for entry in repeated if not (repacks(entry) or entry.kind == "branch"))
    if account.share_of_runs(working) < _LEAST_SHARE:
        return None
    share = account.share_of_runs(repeated)
    runs: Counter[Across] = Counter()
    for entry in repeated:
        runs[account.repeats[entry].across] += round(entry.runs)
    who, fix = _WORDS[runs.most_common(1)[0][0]]
    if all(account.repeats[entry].times >= entry.threads for entry in repeated):
        who, fix = _FROM_ARGUMENTS
    inner = set(repeated)
    results = {e for e in repeated if not inner.issuperset(account.direct_users(e))}
    # A load takes the place of each last step.
    left = {e: 1 / account.repeats[e].likely for e in repeated if e not in results}
    return Found(
        summary=f"{who} compute the same values {_how_often(account, repeated)}, which takes "
        f"{share:.0%} of the instructions",
        evidence=inquiry.cite(m.ISSUE_RATE, Path.XU, m.EXECUTED),
        severity=percent("repeated instructions", share, "instructions that repeat a value / all"),
        fix=fix,
        change=Change(runs=left),
        confidence="high" if _least_times(account, repeated) >= _LEAST_TIMES else "medium",
    )


def _least_times(account: Account, repeated: list[Entry]) -> float:
    return total_runs(repeated) / sum(e.runs / account.repeats[e].times for e in repeated)


def _how_often(account: Account, repeated: list[Entry]) -> str:
    times = _least_times(account, repeated)
    if all(account.repeats[e].likely == account.repeats[e].times for e in repeated):
        return f"about {times:,.0f} times over"
    if times >= _LEAST_TIMES:
        return f"at least {times:,.0f} times over"
    return "from one part of an index that is split by `/` or `%`"
