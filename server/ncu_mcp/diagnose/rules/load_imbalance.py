from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.measures import Blamed
from ncu_mcp.diagnose.figures.balance import Balance, read_balance
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Memory-bound SMs differ by up to 15% with equal work, from their distance to L2.
_LEAST_IDLE = 0.2
# Blocks of equal work leave about a tenth of the slots empty, as they start and end.
_USUAL_FILL = 0.9


def _in_ragged_loops(account: Account) -> list[Entry]:
    """Those whose end was loaded beforehand, from a place that differs between rows."""
    if account.grade != "counted":
        return []
    ragged = {
        end.loop
        for end in account.where(lambda e: e.loop and e.position == e.loop.end)
        for source in account.sources([end])
        if source.kind == "load"
        and source.loop != end.loop
        and not (source in account.repeats and account.repeats[source].in_every_block)
    }
    return account.where(lambda entry: entry.loop and not ragged.isdisjoint(entry.loop.nest))


@rule(
    "load-imbalance",
    "defect",
    Edit.EVEN_BLOCKS,
    blames=(Blamed("samples in loops of loaded length", among=_in_ragged_loops),),
    answers=("WorkloadImbalance",),
    suspected_under=("latency",),
)
def load_imbalance(inquiry: Inquiry) -> Outcome:
    """Some blocks run much longer than others, so SMs finish at different times.

    It fires when the average SM is idle for 20% of the busiest one's time, and neither a partial
    wave nor a hot L2 slice accounts for it. It fires from 10%, even with a partial wave, when the
    SMs' work differs by more than equal blocks could explain. Where a loop's length is loaded, as
    for the rows of a sparse matrix, it also counts the warps and lanes that finish early.
    """
    profile = inquiry.profile
    inquiry.need(m.ACTIVE_CYCLES)
    inquiry.need(m.WAVES)
    inquiry.need(m.ACHIEVED_OCCUPANCY)
    balance = read_balance(profile)
    if balance is None:
        return None
    idle = 1 - balance.busy
    if found := _ragged_rows(inquiry, balance):
        return found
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
        is_of_the_launch=True,
    )


def _ragged_rows(inquiry: Inquiry, balance: Balance) -> Found | None:
    profile = inquiry.profile
    account, achieved = profile.account, profile.read(m.ACHIEVED_OCCUPANCY)
    possible, rows = profile.value(m.THEORETICAL_OCCUPANCY), _in_ragged_loops(account)
    if (
        not (achieved and achieved.value and possible and rows)
        or account.share_of_time(rows) < 1 / 2
    ):
        return None
    possible *= min(profile.value(m.WAVES) or 1, 1)
    filled = min(achieved.value / possible / _USUAL_FILL, 1)
    if (idle := 1 - balance.busy * filled) < _LEAST_IDLE:
        return None
    # A row's last round, and the sum over its lanes, are paid for once in each row.
    per_row = account.where(lambda e: not e.loop)
    lanes = {entry: max(entry.lanes / m.WARP_SIZE, 1 / m.WARP_SIZE) for entry in rows}
    rounds = max(entry.runs for entry in rows) / account.entries[0].runs
    return Found(
        summary=f"a loop's length is loaded for each row, and long rows leave {idle:.0%} of the "
        "warp slots idle",
        evidence=(achieved, *profile.readings(m.THEORETICAL_OCCUPANCY), *balance.evidence),
        severity=percent("idle SM time", idle, "1 - active share x achieved / possible occupancy"),
        fix="Split the long rows among blocks, or give each block an equal run of the items, "
        "whichever rows they are in. Then combine each row's parts." + REORDERS_SUMS,
        edit=Edit.EVEN_ROWS,
        change=Change(
            runs=lanes | dict.fromkeys(per_row if rounds < 2 else (), 1 / 2),
            traffic=dict.fromkeys(account.entries, 1.0),
            warps=1 / filled,
            spread=1 / balance.busy,
        ),
        kind="rewrite",
    )
