from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.utilisation import blocks_per_sm, sm_count
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules.base import Absent, Found, Inquiry, Outcome, factor, rule
from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit
from ncu_mcp.gpu.residency import resident_blocks, usable_share
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m

# A fuller wave than this leaves too few slots to be worth another division of the work.
_MOST_WAVES = 0.75
# With this many waves, the first and the last are too small a part of the time to matter.
_MANY_WAVES = 10
_LARGE_BLOCK = 512


@rule(
    "small-grid",
    "defect",
    Edit.MORE_BLOCKS,
    answers=("LaunchConfiguration", "AchievedOccupancy", "WorkloadImbalance"),
    suspected_under=("launch", "latency"),
)
def small_grid(inquiry: Inquiry) -> Outcome:
    """The grid has too few blocks to occupy the GPU.

    It fires when the blocks fill at most three quarters of the places that the SMs have for them.
    The gain is for a full wave. For a launch of a few microseconds it is per unit of work.
    """
    profile = inquiry.profile
    blocks, stated_sms = inquiry.need(m.GRID_SIZE), inquiry.need(m.SM_COUNT)
    sms, per_sm = sm_count(profile.launch), blocks_per_sm(profile.launch)
    if not (blocks and sms and per_sm):
        return None
    shows_sms = (m.SM_COUNT,) if stated_sms else (m.ACTIVE_CYCLES, m.ELAPSED_CYCLES)
    evidence = profile.readings(m.GRID_SIZE, *shows_sms, m.WAVES)
    places, usable = resident_blocks(profile.launch), usable_share(profile.launch)
    wave = sms * (places or 1) * usable
    waves = blocks.value / wave
    if places and waves >= _MANY_WAVES:
        return Absent(f"there are {blocks.value:,.0f} blocks for {sms:.0f} SMs", evidence)
    # A library that sizes its grid by the SMs would launch no more blocks for a larger problem.
    is_capped = not profile.toolchain.is_editable and blocks.value % sms == 0
    if waves > _MOST_WAVES or is_capped:
        return None
    spread = max(min(sms, wave) / blocks.value, 1.0)
    batch = per_sm < 1 and profile.is_mostly_fixed_cost
    more = 1 / waves / spread
    # A smaller tile loads more for each product, and waits as often in its loop over K.
    # A scan can't be cut along its length, so its threads would have to share each step.
    is_hard = profile.uses_tensor_cores or _is_scan(profile.account)
    warps = more**inquiry.sizes.dearer_warps if is_hard and not batch else more
    count = f"{blocks.value:,.0f} block{'s' * (blocks.value != 1)}"
    return Found(
        summary=f"the grid has {count} for {'about ' * (not stated_sms)}{sms:.0f} SMs"
        + (f", which have room for {wave:,.0f}" if places else ""),
        evidence=evidence,
        severity=factor("room for more work", 1 / waves, "places for blocks / blocks"),
        fix=_fix(profile, batch, wave),
        edit=Edit.BATCHING if batch else None,
        change=Change(spread=spread, warps=warps, per_unit_of_work=batch),
        confidence="medium" if profile.uses_tensor_cores and per_sm > _MOST_WAVES else "high",
    )


def _carried(account: Account) -> list[Entry]:
    """The floating-point results that one round of a loop hands on to the next."""
    return account.where(
        lambda e: (
            e.role == "arithmetic"
            and e.operation.opcode[0] in "FDH"
            and any((user.position or 0) <= (e.position or 0) for user in account.direct_users(e))
        )
    )


def _is_scan(account: Account) -> bool:
    carried = _carried(account)
    loops = {entry.loop for entry in carried}
    return any(user.kind == "store" and user.loop in loops for user in account.users(carried))


def _fix(profile: Profile, batch: bool, wave: float) -> str:
    if batch:
        return (
            "This launch is mostly fixed cost, so more blocks alone won't shorten it: batch more "
            "work into it, or fuse it with a neighbour."
        )
    if profile.uses_tensor_cores:
        return (
            f"Get about {wave:,.0f} blocks: use smaller output tiles, batch problems, or split K."
            + REORDERS_SUMS
        )
    threads = profile.value(m.BLOCK_SIZE) or 0
    smaller = f"blocks smaller than {threads:.0f} threads, " if threads >= _LARGE_BLOCK else ""
    larger = ", or larger ones" * (threads < _LARGE_BLOCK)
    if _is_scan(profile.account):
        return (
            f"Launch {wave:,.0f} blocks or more. Each round of the loop needs the one before, so "
            "let several threads share a round's work, or scan chunks apart and then join them."
        )
    if _carried(profile.account):
        return (
            f"Launch {wave:,.0f} blocks or more{larger}, each for a part of the loop. Then combine "
            "their partial results, with atomics or a second kernel." + REORDERS_SUMS
        )
    if any(entry.loop for entry in profile.account.of_kind("load", "store")):
        return (
            f"Launch {wave:,.0f} blocks or more{larger}, with less work for each thread. If the "
            "threads loop over the items with the grid's stride, only the grid size has to change."
        )
    return (
        f"Launch {wave:,.0f} blocks or more: use {smaller}less work per thread or more "
        "independent items per launch. Or overlap it with other kernels on streams."
    )
