from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.evidence.estimate import atomic_operations
from ncu_mcp.account.measures import Counted
from ncu_mcp.account.utilisation import (
    ATOMIC_CYCLES,
    LIMITING,
    atomics_on_one_slice,
    may_hide_hot_slice,
)
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.base import Confidence

# A warp adds up its values with five shuffles before one thread stores the sum.
_REDUCTION_STEPS = 6
# A warp's combined update takes one turn, where two or more lanes took one each.
_LEAST_WAVEFRONTS = 2


@rule(
    "atomic-contention",
    "defect",
    Edit.ATOMICS,
    blames=(
        Counted(
            "atomic operations",
            lambda entry: entry.threads,
            ((counters.THREADS,),),
            lambda account: account.of_kind("atomic", "shared atomic"),
        ),
    ),
    suspected_under=("l2",),
)
def atomic_contention(inquiry: Inquiry) -> Outcome:
    """Atomics on a few addresses take turns at one L2 slice or one shared-memory bank.

    Updates of one address follow each other every third cycle, so a slice is full at 33% of its
    peak, and the mean over the slices can be under 1%. Where the report has only that mean, the
    code shows whether the address is fixed.
    """
    account = inquiry.account
    if found := inquiry.best(_in_global(inquiry), _in_shared(inquiry)):
        return found
    if account.grade in ("counted", "totals") and not account.of_kind("atomic", "shared atomic"):
        return Absent("no atomic ran", inquiry.cite(m.ATOMIC_LOAD, m.OPCODES))
    return None


def _in_global(inquiry: Inquiry) -> Found | None:
    account, launch = inquiry.account, inquiry.profile.launch
    atomics, pressures = account.of_kind("atomic"), account.pressures
    mean, hot = account.loads.of_path(Path.L2_ATOMIC), account.loads.of_path(Path.HOT_SLICE)
    has_atomics = atomics or (mean and mean.percent)
    suspected = may_hide_hot_slice(launch, account.loads) and atomics_on_one_slice(launch)
    pressure = pressures.get(Path.L2_ATOMIC, 0)
    confidence: Confidence = "high"
    if has_atomics and hot and (hot.held_cycles > 1 or not account.has_code):
        pressure, summary = (
            hot.pressure / 100,
            f"atomics on a few addresses take turns at one L2 slice, and keep it "
            f"{hot.percent:.0f}% busy",
        )
    elif suspected:
        pressure, confidence = suspected.pressure / 100, "medium"
        summary = "there are enough atomics to fill one L2 slice, if they share an address"
    elif pressure >= LIMITING / 100:
        busy = f"{mean.percent:.0f}% busy" if mean else "busy"
        summary = f"atomics keep L2's atomic units {busy}, and updates of one address take turns"
    elif (waited := account.share_of_time(atomics)) >= NEGLIGIBLE:
        summary, confidence = f"global atomics take {waited:.0%} of the warps' time", "medium"
    else:
        return None
    fixed = [entry for entry in atomics if entry in account.at_fixed_addresses]
    return Found(
        summary=summary,
        evidence=inquiry.cite(m.BUSIEST_ATOMIC_LOAD, m.ATOMIC_LOAD, Path.HOT_SLICE)[:2],
        severity=percent(
            "atomic load", pressure, f"the busiest slice's load x {ATOMIC_CYCLES}, at most 100"
        ),
        fix=_fix(account, atomics, fixed) + REORDERS_SUMS * _may_be_float(account, atomics),
        change=_combined(inquiry, atomics, fixed),
        confidence=confidence,
    )


def _fix(account: Account, atomics: list[Entry], fixed: list[Entry]) -> str:
    most = total_runs(atomics) / 2
    if total_runs(fixed) <= most:
        return (
            "Combine before going to global memory: keep a copy for each block in shared memory, "
            "or add up within the warp (`__shfl_down_sync`), then update each address once. If "
            "a block reaches too many addresses for that, sort the items by address first."
        )
    if total_runs(entry for entry in fixed if account.direct_users(entry)) > most:
        return (
            "All threads update one address and use the result, as when they reserve slots. Count "
            "in shared memory first, and let one thread reserve the whole block's range."
        )
    if total_runs(entry for entry in fixed if entry.loop) > most:
        return (
            "All threads update one address, inside a loop. Keep the sum in a register through the "
            "whole loop. Then add up within the warp (`__shfl_down_sync`), and issue one atomic."
        )
    return (
        "All threads update one address. Add up within the warp (`__shfl_down_sync`) and the "
        "block, and issue one atomic for each block."
    )


def _combined(inquiry: Inquiry, atomics: list[Entry], fixed: list[Entry]) -> Change:
    account = inquiry.account
    threads = account.launch.value(m.BLOCK_SIZE) or m.WARP_SIZE
    left = 1 / threads if len(fixed) == len(atomics) > 0 else inquiry.sizes.private_atomics
    updates = sum(map(atomic_operations, atomics))
    others = sum(entry.ideal_sectors for entry in account.entries if entry.kind != "atomic")
    share = updates / (updates + others) if updates else 1.0
    # In a loop a register holds the sum, so only a lone atomic is replaced by more instructions.
    runs = {entry: 0.0 if entry.loop else _REDUCTION_STEPS for entry in fixed}
    demands = account.demands.get(Path.L1_DATA, {})
    return Change(
        runs=runs,
        traffic={e: min(runs.get(e, 1) * e.runs / max(demands[e].cycles, 1), 1) for e in atomics},
        waits=dict.fromkeys(atomics, left),
        paths=dict.fromkeys((Path.HOT_SLICE, Path.L2_ATOMIC), left)
        | dict.fromkeys((Path.L2, Path.L1_TO_L2), 1 - share * (1 - left)),
    )


def _in_shared(inquiry: Inquiry) -> Found | None:
    account = inquiry.account
    atomics = account.of_kind("shared atomic")
    wavefronts = sum(entry.wavefronts for entry in atomics)
    ways = wavefronts / total_runs(atomics) if atomics else 0
    adding = {entry.loop for entry in account.entries if entry.operation.is_float_math}
    retried = {e.loop for e in atomics if e.loop and "CAST" in e.operation.modifiers} & adding
    if ways < _LEAST_WAVEFRONTS and not retried:
        return None
    # A floating-point update is a loop that repeats until no other lane got there first.
    retries = account.where(lambda entry: entry.loop in retried)
    if (share := account.share_of_time({*atomics, *retries})) < NEGLIGIBLE:
        return None
    left = {entry: min(entry.runs / max(entry.wavefronts, 1), 1) for entry in atomics}
    return Found(
        summary="shared-memory atomics are retried in a loop while other threads get there first"
        if retried
        else f"a shared-memory atomic takes {ways:.1f} turns, as threads update the same bank",
        evidence=inquiry.cite(m.SHARED_ATOMIC_LOAD, m.SHARED_ATOMICS, Path.L1_DATA),
        severity=percent("time in shared atomics", share, "their share of the warps' time"),
        fix="Add up within the warp first, with `__shfl_down_sync`, or give each warp its own copy."
        + REORDERS_SUMS * bool(retried or not account.has_code),
        change=Change(
            runs=dict.fromkeys(retries, _REDUCTION_STEPS / m.WARP_SIZE),
            traffic={e: part for e, part in left.items() if e.loop not in retried},
            waits={e: part for e, part in left.items() if e.loop not in retried},
        ),
        confidence="high" if retried else "medium",
    )


def _may_be_float(account: Account, atomics: list[Entry]) -> bool:
    return not account.has_code or any(entry.operation.is_float_atomic for entry in atomics)
