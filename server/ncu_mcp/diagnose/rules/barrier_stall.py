import math

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.evidence.totals import has_shared_memory
from ncu_mcp.account.measures import Blamed, executed
from ncu_mcp.account.structure.trees import Tree
from ncu_mcp.account.utilisation import LIMITING
from ncu_mcp.diagnose.rules.base import Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit
from ncu_mcp.gpu.residency import warps_of
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Concept
from ncu_mcp.results.base import Confidence, Derived
from ncu_mcp.sass.operation import SHARED

# Five shuffles and five adds, then a store, a barrier and their tests. The first warp repeats them.
_SHUFFLED_SUM = 16
# A scan also guards each add, and afterwards adds the earlier warps' total.
_SHUFFLED_SCAN = 32
# Without the code: a tree has a barrier among every few instructions, and stores half of what it
# loads. A tiled product loads far more than it stores.
_TREE_BARRIERS, _MOST_LOADS_PER_STORE, _TREE_LEFT = 0.04, 3, 0.3
_BARRIERS_PER_ACCESS = 0.25
# Tiled kernels that synchronise twice per tile spend 10 to 20% of their time at barriers.
_LEAST_WAIT = 0.25
# Spreading a step over twice the warps halves the others' wait.
_WAIT_LEFT = 0.5
# Where the counts show that a few warps do the step, all of them can share it.
_LEAST_SERIAL = 1 / 3
# So few blocks of this size fit on an SM that one barrier idles most of it.
_LARGE_BLOCK = 512
_TREE_FIX = (
    "Do the steps within a warp by shuffles (`__shfl_down_sync`), and keep one barrier to combine "
    "the warps. It also helps if each thread first adds several elements." + REORDERS_SUMS
)


def _steps(account: Account) -> list[Entry]:
    return [entry for tree in account.trees for entry in tree.entries if not entry.function]


def _in_the_way(account: Account) -> list[Entry]:
    return account.where(lambda e: e.kind != "tensor instruction" and e not in account.bystanders)


@rule(
    "barrier-stall",
    "symptom",
    Edit.REDUCTION,
    blames=(
        executed("instructions of barrier trees", _steps, "shared"),
        Blamed("samples waiting at barriers", "barrier", _in_the_way),
        Blamed("samples waiting at barriers", "barrier"),
    ),
    suspected_under=("latency", "l1"),
)
def barrier_stall(inquiry: Inquiry) -> Outcome:
    """A block passes values through memory with a barrier at each step, or its warps sit at
    `__syncthreads()` while a few others finish.

    A reduction or scan tree is removable work, so it is a finding at any issue rate. While the
    schedulers issue poorly, so are steps that few warps run, from a third of a block's time, and
    mere waiting, from 25% of the warps' time.
    """
    account = inquiry.account
    barriers = account.where(lambda entry: entry.operation.opcode == "BAR")
    if account.grade in ("counted", "totals") and not account.of_kind("barrier"):
        return Absent("no barrier ran", inquiry.cite(m.stall("barrier"), m.OPCODES))
    if account.grade == "counters":
        found = _tree_by_loads(inquiry)
    else:
        found = _tree(inquiry) if account.has_code else _tree_by_opcodes(inquiry, barriers)
    return found or _serial(inquiry) or _waiting(inquiry)


def _tree(inquiry: Inquiry) -> Found | None:
    account = inquiry.account
    if not account.trees:
        return None
    main = max(account.trees, key=lambda tree: total_runs(tree.entries))
    share = account.share_of_runs(_steps(account))
    return Found(
        summary=f"a {'reduction tree' if main.thins_out else 'scan or exchange'} with "
        f"{main.barriers:.0f} barriers takes {share:.0%} of the instructions",
        evidence=inquiry.cite(m.stall("barrier"), Path.L1_REQUESTS, m.ISSUE_RATE),
        severity=_severity(share),
        fix=_TREE_FIX,
        change=Change(
            runs={e: _left(tree) for tree in account.trees for e in tree.entries if not e.function}
        ),
        # An interleaved tree has a simpler cure, which is to pick its threads in order.
        confidence="high" if main.thins_out and not main.is_interleaved else "medium",
        kind="rewrite",
    )


def _left(tree: Tree) -> float:
    steps = total_runs(entry for entry in tree.entries if not entry.function) / tree.passes
    return min((_SHUFFLED_SUM if tree.thins_out else _SHUFFLED_SCAN) / steps, 1.0)


def _tree_by_opcodes(inquiry: Inquiry, barriers: list[Entry]) -> Found | None:
    account = inquiry.account
    loads, stores = (total_runs(account.of_kind(kind)) for kind in SHARED[:2])
    is_dense = account.share_of_runs(barriers) >= _TREE_BARRIERS
    threads = inquiry.profile.value(m.BLOCK_SIZE) or 0
    warps = (inquiry.profile.value(m.GRID_SIZE) or 0) * warps_of(threads)
    is_deep = total_runs(barriers) >= warps * math.log2(m.WARP_SIZE)
    if not (is_dense and is_deep and stores < loads <= _MOST_LOADS_PER_STORE * stores):
        return None
    return _unplaced_tree(inquiry, "the opcode mix", m.OPCODES, "medium")


def _tree_by_loads(inquiry: Inquiry) -> Found | None:
    """Barriers go through the ADU, which a tree keeps about a third as busy as the LSU."""
    profile = inquiry.profile
    barriers, accesses = profile.value(m.BARRIER_LOAD), profile.value(m.LOAD_STORE_LOAD)
    if not (barriers and accesses and has_shared_memory(profile.launch)):
        return None
    is_tree = accesses >= LIMITING and barriers >= _BARRIERS_PER_ACCESS * accesses
    return _unplaced_tree(inquiry, "the units' loads", m.BARRIER_LOAD, "low") if is_tree else None


def _unplaced_tree(inquiry: Inquiry, sign: str, cited: Concept, confidence: Confidence) -> Found:
    account = inquiry.account
    steps = account.where(lambda e: e.kind in (*SHARED, "barrier") or e.role == "overhead")
    return Found(
        summary=f"judging by {sign}, this looks like a tree with a barrier at each step",
        evidence=inquiry.cite(m.stall("barrier"), Path.L1_REQUESTS, cited),
        severity=_severity(account.share_of_runs(steps)),
        fix=_TREE_FIX,
        change=Change(runs=dict.fromkeys(steps, _TREE_LEFT)),
        confidence=confidence,
        kind="rewrite",
    )


def _severity(share: float) -> Derived:
    return percent("tree instructions", share, "instructions of barrier trees / all")


def _serial(inquiry: Inquiry) -> Found | None:
    account, profile, sizes = inquiry.account, inquiry.profile, inquiry.sizes
    if not account.has_code or profile.issues_well:
        return None
    if not account.of_kind("barrier") or (share := profile.what_if.share_alone) < _LEAST_SERIAL:
        return None
    # The warps that wait still run the control of each step.
    loops = {entry.loop for entry in account.of_kind("barrier") if entry.loop}
    control = account.where(lambda entry: entry.loop in loops and entry.role == "overhead")
    return Found(
        summary=f"a few warps work while the others wait at a barrier, for {share:.0%} of a "
        "block's time",
        evidence=inquiry.cite(m.stall("barrier"), m.sampled_stall("barrier"), m.ISSUE_RATE),
        severity=percent("barrier share", share, "time of the steps that few warps run / all"),
        fix="Spread that step over all warps, or let each warp do it for itself and drop the "
        "barrier. Blocks of fewer warps also leave fewer waiting.",
        edit=Edit.BARRIERS,
        change=Change(runs=dict.fromkeys(control, sizes.set_up), alone=sizes.serial_steps),
        kind="rewrite",
    )


def _waiting(inquiry: Inquiry) -> Found | None:
    account, profile = inquiry.account, inquiry.profile
    stall = profile.stall("barrier")
    # A wait for WGMMA counts as one at a barrier too, and only samples tell the two apart.
    is_mixed = profile.may_hide_jobs or (profile.has_asynchronous_maths and not account.has_samples)
    if not stall or profile.issues_well or is_mixed:
        return None
    barriers = _in_the_way(account)
    share = account.share_of_time(barriers, "barrier") if account.has_samples else stall.share
    if share < _LEAST_WAIT:
        return None
    fix = (
        "Spread the work before each barrier over all warps, and use warp shuffles where only one "
        "warp's data is involved."
    )
    if (threads := profile.value(m.BLOCK_SIZE) or 0) >= _LARGE_BLOCK:
        fix += f" Blocks smaller than {threads:.0f} threads would let others run meanwhile."
    return Found(
        summary=f"warps wait at barriers for {share:.0%} of their time",
        evidence=(stall.reading, *profile.readings(m.ISSUE_RATE)),
        severity=percent("barrier share", share, "this stall / all warp cycles"),
        fix=fix,
        edit=Edit.BARRIERS,
        change=Change(stalls={"barrier": _WAIT_LEFT}),
        confidence="medium",
    )
