from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.measures import executed
from ncu_mcp.diagnose.confidence import LEVELS
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Found, Inquiry, Outcome, factor, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report.metrics import Path

# Tuned kernels keep their arithmetic at least two thirds as busy as the path of its operands.
_LEAST_IMBALANCE = 1.5
# Doubling one side of a tile leaves 3/4 of the loads for each output, and both sides 1/2.
_LEFT = (3 / 4 * 1 / 2) ** 0.5
_DRAM_IDLE = 35.0
_CACHE_PATHS = (Path.L1_DATA, Path.L1_REQUESTS, Path.CONTROL)  # the last serves constants
_PIPES = (Path.FMA, Path.FP64, Path.TENSOR, Path.ALU)
_MULTIPLYING = ("FMA", "MUL", "MMA", "IMAD", "IDP")
_SHARED_TILES = (
    "Reuse what neighbouring outputs share: stage tiles in shared memory, and compute several "
    "outputs per thread from registers."
)
_REGISTER_TILES = (
    "Compute more outputs in each thread, as a 2D tile in registers, so that each value read from "
    "shared memory is used several times."
)
_FIRST_STEP = "The figure is for three times the outputs per thread; larger tiles can gain more."


@rule(
    "low-reuse",
    "rewrite",
    Edit.REUSE,
    blames=(executed("repeated loads", lambda account: account.reuse.reread),),
    suspected_under=("l1", "l2"),
)
def low_reuse(inquiry: Inquiry) -> Outcome:
    """Each operand is loaded again for every use, so the loads take longer than the arithmetic.

    It fires when the loads that feed arithmetic fetch each byte three times or more, and would
    keep L1 half as busy again as the arithmetic pipe even with no conflict or excess. The gain is
    for a tile of about three times the outputs.
    """
    account = inquiry.account
    is_guess = account.grade == "counters"
    reread = _guessed(inquiry) if is_guess else account.reuse.reread
    if not reread or inquiry.profile.has_asynchronous_maths:
        return None
    operands = [*reread, *account.where(lambda e: e.kind == "constant load" and e.role == "memory")]
    loading = max(_needed_load(account, path, operands) for path in _CACHE_PATHS)
    arithmetic = account.where(lambda entry: entry.role == "arithmetic")
    computing, pipe = max(
        ((_needed_load(account, p, arithmetic), p) for p in _PIPES), key=lambda pair: pair[0]
    )
    if not computing or loading < max(_LEAST_IMBALANCE * computing, NEGLIGIBLE):
        return None
    busiest = max(_CACHE_PATHS, key=lambda path: account.pressures.get(path, 0))
    is_limiting = account.pressures.get(busiest, 0) >= account.pressures.get(Path.ISSUE, 0)
    is_tiled = total_runs(e for e in reread if e.kind == "shared load") > total_runs(reread) / 2
    # Values that are only added up, as in a scan, aren't shared between outputs.
    if is_tiled and account.has_code and not _are_multiplied(account, reread):
        return None
    loops = {entry.loop.nest[-1] for entry in reread if entry.loop}
    around = account.where(
        lambda e: (
            e.role != "arithmetic"
            and (e.loop.nest[-1] in loops if e.loop else not loops and e.kind != "store")
        )
    )
    # Tiles suit sums in a loop, and cost instructions of their own, which tells where issue limits.
    doubts = [not loops, not is_limiting, pipe is Path.ALU, is_guess]
    times = account.reuse.rereads
    space = "shared" if is_tiled else "global"
    repeated = (
        "" if is_guess else f"each value in {space} memory is read about {times:,.0f} times, and "
    )
    return Found(
        summary=f"{repeated}the loads take {loading / computing:.1f} times as long as the "
        "arithmetic",
        evidence=inquiry.cite(busiest, pipe, Path.DRAM),
        severity=factor("loads over arithmetic", loading / computing, "cache load / pipe load"),
        fix=_REGISTER_TILES if is_tiled else _SHARED_TILES,
        note=_FIRST_STEP,
        change=Change(
            runs=dict.fromkeys((*reread, *around), _LEFT),
            paths=dict.fromkeys((Path.L1_TO_L2, Path.L2), _LEFT),
        ),
        confidence=LEVELS[min(doubts.count(True), len(LEVELS) - 1)],
    )


def _are_multiplied(account: Account, loads: list[Entry]) -> bool:
    users = (user for user in account.users(loads) if user.role == "arithmetic")
    products = [u for u in users if any(part in u.operation.opcode for part in _MULTIPLYING)]
    return total_runs(products) >= total_runs(loads) / 4


def _guessed(inquiry: Inquiry) -> list[Entry]:
    """A cache that limits while DRAM idles must be serving the same data again and again."""
    profile = inquiry.profile
    dram, arithmetic = profile.loads.percent(Path.DRAM), profile.loads.percent(Path.FMA)
    if profile.limit.limiter != "l1" or dram is None or dram >= _DRAM_IDLE or not arithmetic:
        return []
    return profile.account.of_kind("load", "shared load")


def _needed_load(account: Account, path: Path, entries: list[Entry]) -> float:
    """The load that these entries put on a path, less their conflicts and scatter."""
    demands = account.demands.get(path, {})
    needed = sum(
        demands[e].per_instruction + min(demands[e].per_data, e.ideal_lines + e.ideal_wavefronts)
        for e in entries
        if e in demands
    )
    total = sum(demand.cycles for demand in demands.values())
    return account.pressures.get(path, 0) * needed / total if needed else 0.0
