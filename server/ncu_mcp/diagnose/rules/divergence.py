from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.measures import Counted
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit
from ncu_mcp.gpu.residency import warps_of
from ncu_mcp.perf.change import Change
from ncu_mcp.report import counters
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.sass.operation import MEMORY

# Without the code, branches that aren't taken and the compiler's own predicates idle this many.
_USUAL_IDLE = 0.25
# With fewer lanes on average, most instructions run for one or two.
_FEW_LANES = 12


def _idle(account: Account) -> dict[Entry, float]:
    """The instructions that could run for fewer warps, and the fraction of their lanes in use."""
    # A tree's steps idle most lanes whichever threads do them, unless a remainder picks those.
    in_trees = {
        entry for tree in account.trees if not tree.is_interleaved for entry in tree.entries
    }
    blocks = account.launch.value(m.GRID_SIZE) or 0
    used, active = {}, float(m.WARP_SIZE)
    for entry in account.entries:
        # The predicate of a branch or of an expanded sequence's correction idles nothing.
        is_test = entry.operation.guard and (entry.kind == "branch" or entry.function)
        active = active if entry.operation.guard else entry.lanes
        lanes = active if is_test or not entry.threads else entry.lanes
        is_once_per_block = entry.runs <= blocks and lanes < account.entries[0].lanes
        is_by_design = (
            entry in account.bystanders
            or entry.operation.is_bulk_copy
            or entry.role == "waiting"
            or (account.layout.has_one_maths_warp and entry in account.layout.nest)
        )
        if 0 < lanes < m.WARP_SIZE and not (is_once_per_block or is_by_design or entry in in_trees):
            used[entry] = lanes / m.WARP_SIZE
    return used


@rule(
    "divergence",
    "defect",
    Edit.SAME_PATH,
    blames=(
        Counted("divergent branches", lambda entry: entry.divided, ((counters.DIVERGENT,),)),
        Counted(
            "idle lanes",
            lambda entry: entry.runs * m.WARP_SIZE - entry.threads,
            ((counters.THREADS,),),
            _idle,
        ),
    ),
    answers=("ThreadDivergence",),
    suspected_under=("issue", "math", "latency"),
)
def divergence(inquiry: Inquiry) -> Outcome:
    """Many lanes idle: threads branch apart, a predicate turns them off, or blocks leave warps
    partly empty.

    It counts the lanes that are on after predication. A result that one thread of each block
    writes is exempt, and so are warps in which one elected thread issues copies or `tcgen05`
    products.
    """
    account, profile = inquiry.account, inquiry.profile
    threads = profile.value(m.BLOCK_SIZE) or m.WARP_SIZE
    launched = threads / (warps_of(threads) * m.WARP_SIZE)
    if threads == profile.value(m.GRID_SIZE) == 1:
        return None  # a serial kernel; its grid is the finding
    used = _idle(account)
    idle = sum(e.runs * (1 - part) for e, part in used.items()) / account.runs if used else 0.0
    lanes = (
        (m.THREADS_ON, m.EXECUTED) if profile.read(m.THREADS_ON) else (m.LANES_ON, m.ACTIVE_THREADS)
    )
    counted = profile.readings(*lanes)
    mean = sum(entry.threads for entry in account.entries) / account.runs if account.runs else 0
    if counted and mean > m.WARP_SIZE * (1 - NEGLIGIBLE):
        return Absent(f"{mean:.0f} of a warp's 32 threads are at work", counted)
    is_partial = launched <= 1 - _USUAL_IDLE
    is_unplaced = not account.has_code and (idle < _USUAL_IDLE or profile.may_hide_jobs)
    if idle < NEGLIGIBLE or is_unplaced:
        return None
    interleaved = [tree for tree in account.trees if tree.is_interleaved]
    by_data = not (is_partial or interleaved) and _rests_on_data(account)
    filled = inquiry.sizes.lanes_filled if by_data else 1
    left = {e: part / (part + (1 - part) * filled) for e, part in used.items()}
    # Scattered accesses stay scattered, whichever warp makes them.
    traffic = {e: 1 - e.runs / max(e.lines, e.runs) * (1 - part) for e, part in left.items()}
    for entry in (entry for tree in interleaved for entry in tree.entries):
        if entry.function:  # with neighbouring threads at work, no remainder is needed
            left[entry] = 0.0
        elif entry.operation.guard:  # every warp still issues a step this short
            left[entry] = 1.0
    headline = None
    if is_partial:
        headline = "Use blocks of whole warps, such as 128 threads"
        fix = f"Blocks of {threads:.0f} thread{'s' * (threads != 1)} leave warps partly "
        fix += (
            "empty: give each thread its own item, in blocks of 128, 256 or another multiple of 32."
        )
    elif interleaved:
        headline = "Let neighbouring threads do each step of the tree"
        fix = (
            "The tree picks its threads by a remainder, as in `tid % (2 * s) == 0`, so every warp "
            "keeps a few. Halve `s` from half the block down to 1 instead, and `if (tid < s)` "
            "combine `x[tid]` with `x[tid + s]`." + REORDERS_SUMS
        )
    elif mean < _FEW_LANES and not (by_data and _all_enter(account, used)):
        fix = (
            "Most of the work is done by a few threads of each warp, as in a serial loop. Let a "
            "whole warp share each row or list, and combine sums by shuffles." + REORDERS_SUMS
        )
    elif by_data:
        fix = (
            "Give the threads of a warp the same path and trip count. Sort or compact the items so "
            "that neighbours need the same work, or let a whole warp share each long one."
            + REORDERS_SUMS
        )
    else:
        fix = (
            "A test leaves threads idle, as when tiles overhang the data. Choose block and tile "
            "sizes that fit the data, or give the work to neighbouring threads."
        )
    return Found(
        summary=f"on average, only {mean:.1f} of a warp's 32 threads take part in an instruction",
        evidence=inquiry.cite(m.BLOCK_SIZE, *lanes) if is_partial else inquiry.cite(*lanes),
        severity=percent("idle lanes", 1 - mean / m.WARP_SIZE, "1 - lanes on / 32"),
        fix=fix,
        headline=headline,
        change=Change(
            runs=left,
            traffic=traffic,
            blocks=launched if is_partial else 1,
            paths=dict.fromkeys((Path.L1_TO_L2, Path.L2), max(launched, 4 / m.SECTOR_BYTES)),
        ),
        confidence="high" if is_partial or interleaved else "medium",
    )


def _all_enter(account: Account, used: dict[Entry, float]) -> bool:
    """Whether the busiest loop starts with most lanes, and so loses them on the way."""
    loop = max(used, key=lambda entry: entry.runs).loop
    before = [e for e in account.entries if loop and (e.position or 0) < loop.start]
    return any(entry.lanes > m.WARP_SIZE / 2 for entry in before[-1:])


def _rests_on_data(account: Account) -> bool:
    """Whether the busiest branch that divides warps tests loaded or computed values."""
    dividing = account.where(lambda entry: entry.divided)
    if not (account.has_code and dividing):
        return not account.has_code
    sources = account.sources([max(dividing, key=lambda entry: entry.divided)])
    return any(source.kind in MEMORY or source.operation.is_float_math for source in sources)
