from collections.abc import Iterable

from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.idle import exposed_epilogue, find_idleness
from ncu_mcp.account.measures import Blamed, executed
from ncu_mcp.diagnose.figures.stages import Stage
from ncu_mcp.diagnose.rules.base import NEGLIGIBLE, Absent, Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.sizes import Sizes
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Halving a shorter wait wouldn't gain 5%. Healthy kernels wait for up to a fifth of their time.
_LEAST_SHARE, _HEALTHY = 0.1, 0.2
# Where the schedulers have other warps to issue, most of a wait is hidden.
_LEAST_BESIDE_WORK = 1 / 3
_ONCE_IN_A_ROUND = ("overhead", "synchronisation")
# With this many hits the wait is a chain of dependent loads, not the trip to DRAM.
_MOSTLY_HITS = 80.0
_ASYNC_COPIES_FROM, _TMA_FROM = (8, 0), (9, 0)


def _awaited(account: Account, exposed: Iterable[Entry]) -> list[Entry]:
    """The loads of an exposed epilogue are that finding's."""
    others = {*account.bystanders, *account.layout.within("helper"), *exposed}
    return [entry for entry in account.awaiting_data if entry not in others]


def _in_the_way(account: Account) -> list[Entry]:
    return _awaited(account, exposed_epilogue(account, find_idleness(account)))


@rule(
    "load-latency",
    "symptom",
    Edit.LOADS_IN_FLIGHT,
    blames=(
        Blamed("samples waiting for memory", "long_scoreboard", _in_the_way),
        Blamed("samples waiting for memory", "long_scoreboard"),
        executed("global loads", lambda account: account.of_kind("load"), "global"),
    ),
    suspected_under=("latency",),
)
def load_latency(inquiry: Inquiry) -> Outcome:
    """Too few loads are in flight: warps wait for each one while bandwidth goes unused.

    It fires when waiting for global loads or copies takes 10% of the time, or a third of it while
    the schedulers issue well. A producer warp's waits don't count. Tiles that go to shared memory
    through registers get asynchronous copies as their fix, and those that have them get another
    stage, less what that costs in blocks on an SM.
    """
    account, profile, sizes = inquiry.account, inquiry.profile, inquiry.sizes
    stall, awaited = profile.stall("long_scoreboard"), _awaited(account, profile.exposed)
    following = account.share_of_time(account.entries, "barrier")
    share = _time_waiting(account, awaited)
    if stall and max(stall.share, share) < NEGLIGIBLE * (1 - following):
        return Absent(f"warps wait for loads {stall.share:.0%} of the time", (stall.reading,))
    # With neither stalls nor code, loads are only the likeliest reason that no unit is full.
    is_guess = not (stall or account.has_code)
    if is_guess and profile.limit.limiter not in ("latency", "dram"):
        return None
    if (load := profile.limit.load) and load.path is Path.DRAM and load.is_derived:
        return None  # that load is a lower bound, so no bandwidth is known to be left
    least = _LEAST_BESIDE_WORK if profile.issues_well else _LEAST_SHARE
    if share < least or profile.may_hide_jobs:
        return None
    found = Found(
        summary="bandwidth goes unused, which most often means that warps wait for global loads"
        if is_guess
        else f"warps wait for global loads for {share:.0%} of their time",
        evidence=(stall.reading, *profile.readings(m.ISSUE_RATE))
        if stall
        else inquiry.cite(m.ISSUE_RATE, Path.DRAM),
        severity=percent("waiting for loads", share, "waits for global loads / all warp cycles"),
        fix=_plain_fix(profile.value(m.L1_HIT_RATE) or 0),
        change=_more_in_flight(account, awaited, sizes),
        confidence="low" if is_guess else "medium",
    )
    if profile.uses_tensor_cores and not account.has_code:
        return _unplaced(found)
    stage = profile.stage
    tiles = [e for e in awaited if stage and (e.role == "waiting" or e in stage.copies)]
    if not stage or (waited := _time_waiting(account, tiles)) <= share / 2:
        return found
    if stage.way == "registers":
        return _through_registers(account, found, stage, sizes)
    waiters = "the maths warps" if account.layout.is_specialised else "warps"
    others = " or for the warps that prepare them" * bool(account.layout.within("helper"))
    # A stage that doesn't fit needs smaller tiles, whose cost is unknown.
    change = Change(waits=dict.fromkeys(tiles, sizes.another_stage), warps=stage.blocks_kept or 1)
    note = stage.cost
    fix = "Add a pipeline stage, and start each copy as soon as its buffer is free."
    if stage.blocks_kept < 1 and stage.is_shallow:
        # Stages of half the size keep half as many more bytes in flight.
        change = Change(waits=dict.fromkeys(tiles, (1 + sizes.another_stage) / 2))
        fix = "Use more stages, and start each copy as soon as its buffer is free."
        note = f"Make each half as deep in K, so that twice as many take no more room. {note}"
    elif stage.has_room:
        loops = {entry.loop for entry in stage.copies}
        steps = account.where(lambda e: e.loop in loops and e.role in _ONCE_IN_A_ROUND)
        change = Change(
            runs=dict.fromkeys(steps, sizes.deeper_stages),
            waits=dict.fromkeys(tiles, sizes.deeper_stages),
        )
        note = "Shared memory has room for four times the bytes in flight: also make each stage "
        note += "deeper in K."
    return replace(
        found,
        summary=f"{waiters} wait for {stage.way} copies{others} for {waited:.0%} of their time",
        fix=f"These copies are already asynchronous, but start too late. {fix}",
        note=note,
        edit=Edit.STAGES,
        change=change,
        confidence="medium" if stage.blocks_kept and not others else "low",
        kind="rewrite",
        is_always_shown=bool(profile.idleness) and share >= _HEALTHY,
    )


def _more_in_flight(account: Account, awaited: list[Entry], sizes: Sizes) -> Change:
    """A warp whose lanes have mostly run out of work has little more to load."""
    waits = {e: 1 - (1 - sizes.in_flight) * e.lanes / m.WARP_SIZE for e in awaited}
    if not account.has_code or any(entry.loop for entry in awaited):
        return Change(waits=waits)
    set_up = account.where(lambda entry: entry.role == "overhead" and not entry.loop)
    return Change(runs=dict.fromkeys(set_up, sizes.set_up), waits=waits, blocks=sizes.in_flight)


def _unplaced(found: Found) -> Found:
    return replace(
        found,
        fix="If the main loop waits for its tiles, fetch them ahead with `cp.async` or TMA, or add "
        "a pipeline stage.",
        note="The waits may also be in the epilogue, which the code would show.",
        edit=Edit.STAGES,
    )


def _time_waiting(account: Account, entries: list[Entry]) -> float:
    polling = sum(account.times.get(entry, 0) for entry in entries if entry.role == "waiting")
    loads = (entry for entry in entries if entry.role != "waiting")
    return polling + account.share_of_time(loads, "long_scoreboard")


def _plain_fix(hit_rate: float) -> str:
    if _MOSTLY_HITS <= hit_rate <= 100:
        return (
            f"L1 serves {hit_rate:.0f}% of these loads, so each is probably used as soon as it is "
            "issued: unroll, and keep reused values in registers."
        )
    return (
        "Put more loads in flight: give each thread several elements, and issue all their "
        "loads before the first use (unroll, `__restrict__`)."
    )


def _through_registers(account: Account, found: Found, stage: Stage, sizes: Sizes) -> Found:
    chip = account.chip.capability
    has_copies = chip >= _ASYNC_COPIES_FROM or not any(chip)
    copy = f"Copy it with `cp.async`{' or TMA' * (chip >= _TMA_FROM)}, or load"
    return replace(
        found,
        fix="Each tile goes through registers to shared memory, and the maths waits for it. "
        f"{copy if has_copies else 'Load'} the next tile while this one is used.",
        note=stage.cost,
        edit=Edit.STAGES,
        change=Change(
            waits=dict.fromkeys(account.of_kind("load"), sizes.in_flight)
            | dict.fromkeys(stage.copies, sizes.copied_ahead)
        ),
        confidence="high",
        kind="rewrite",
    )
