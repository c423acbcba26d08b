from msgspec.structs import replace

from ncu_mcp.account.utilisation import blocks_per_sm
from ncu_mcp.diagnose.figures.occupancy import Step, next_step, resize_step
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.gpu.residency import Block, Sm, binding_limits, read_block, read_sm
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.results.base import Derived

# Three quarters of the warp slots hide nearly all that the whole of them would.
_ENOUGH = 0.75
_LARGE_BLOCK, _USUAL_BLOCK = 512, 256
# Where several blocks share an SM, their starts and ends leave about a tenth of the slots empty.
_USUAL_FILL = 0.9
# A lone block's warps finish one after another, so a quarter of its slots are empty on average.
_LONE_FILL = 0.75
# Its warps all load at once, then all store at once. Blocks out of step halve those queues.
_QUEUES_LEFT = 0.5
_QUEUES = ("long_scoreboard", "lg_throttle", "mio_throttle", "drain", "barrier")
# The block size is the easiest thing to change, so it comes first if it fits a quarter more warps.
_WORTH_RESIZING = 1.25
_KEEP_ITEMS = " If its threads combine their values, keep a block's items, with several for each."
_RESIZE_ARRAYS = " Resize any shared array that is indexed by thread."


@rule(
    "low-occupancy",
    "symptom",
    Edit.BLOCK_SIZE,
    answers=("TheoreticalOccupancy", "AchievedOccupancy"),
    suspected_under=("latency",),
)
def low_occupancy(inquiry: Inquiry) -> Outcome:
    """Too few warps are resident to cover each other's waits.

    It fires when another block size, fewer registers or less shared memory would fit more warps,
    the grid has blocks to spare, and the schedulers issue poorly. It also fires for one large
    block on each SM, whatever the occupancy: the SM empties before the next block starts. High
    occupancy is never taken as a sign of health. A kernel whose warps have different jobs has few
    of them by design, and one with WGMMA is only ever asked to use less shared memory.
    """
    profile = inquiry.profile
    inquiry.need(m.REGISTERS)
    inquiry.need(m.ACHIEVED_OCCUPANCY)
    inquiry.need(m.COMPUTE_TOTAL)
    sm, block = read_sm(profile.launch), read_block(profile.launch)
    per_sm = blocks_per_sm(profile.launch)
    if not (sm and block and per_sm) or not 0 < sm.resident_blocks(block) < per_sm:
        return None
    if profile.issues_well or profile.may_hide_jobs or profile.account.layout.is_specialised:
        return None
    return _lone_block(inquiry, sm, block) or _capped(inquiry, sm, block, per_sm)


def _lone_block(inquiry: Inquiry, sm: Sm, block: Block) -> Found | None:
    if inquiry.profile.has_asynchronous_maths:
        return None
    if sm.resident_blocks(block) > 1 or block.threads <= _LARGE_BLOCK:
        return None
    # A block's shared memory usually holds a tile of its own size.
    shared = block.shared_bytes * _USUAL_BLOCK // block.threads
    smaller = replace(block, threads=_USUAL_BLOCK, shared_bytes=shared)
    account = inquiry.profile.account
    measured = inquiry.profile.value(m.ACHIEVED_OCCUPANCY)
    present = measured / 100 * sm.max_warps if measured else block.warps * _LONE_FILL
    # A sum over the block rests on its size, so that alone can't change.
    combines = account.trees or (account.of_kind("barrier") and account.of_kind("warp exchange"))
    return Found(
        summary=f"each SM holds one block of {block.threads:,} threads, and empties before the "
        "next one starts",
        evidence=inquiry.cite(m.BLOCK_SIZE, m.ACHIEVED_OCCUPANCY, m.THEORETICAL_OCCUPANCY),
        severity=_empty_slots(present, sm),
        fix="Use smaller blocks.",
        headline=f"Use blocks of {_USUAL_BLOCK} threads",
        note=f"With {_USUAL_BLOCK} threads, {sm.resident_blocks(smaller)} blocks share an SM, and "
        "one works while another starts or ends."
        + (_KEEP_ITEMS if combines else _RESIZE_ARRAYS * bool(shared)),
        change=Change(
            warps=max(sm.resident_warps(smaller) * _USUAL_FILL / present, 1),
            spread=1 / account.extent.busy if not inquiry.profile.is_short else 1,
            stalls=dict.fromkeys(_QUEUES, _QUEUES_LEFT),
        ),
        kind="defect",
        confidence="low" if combines else "medium" if block.shared_bytes else "high",
    )


def _capped(inquiry: Inquiry, sm: Sm, block: Block, per_sm: float) -> Found | None:
    launch, present = inquiry.profile.launch, sm.resident_warps(block)
    freedom = inquiry.profile.freedom
    step: Step | None = resize_step(launch, freedom)
    if not step or step.warps < _WORTH_RESIZING * present or block.shared_bytes:
        step = next_step(launch, freedom)
    shallower = _one_stage_fewer(inquiry, sm, block)
    if shallower and shallower.warps >= (step.warps if step else 0):
        step = shallower
    if not step or present >= _ENOUGH * sm.max_warps:
        return None
    more = min(step.warps, per_sm * block.warps) / present
    cuts_registers = step.block.registers < block.registers
    # A smaller tile or fewer stages cost something too, unless a scheduler has only one warp.
    is_trade = cuts_registers or (
        step.block.shared_bytes < block.shared_bytes and present > m.SCHEDULERS
    )
    binding = binding_limits(sm.limits_in_use(block))
    used = {
        "registers": f" ({block.registers} per thread)",
        "shared memory": f" ({block.shared_bytes:,} bytes per block)",
        "block slots": f" ({sm.max_blocks} per SM)",
    }
    limits = " and ".join(name + used.get(name, "") for name in binding)
    return Found(
        summary=f"{limits} leave{'s' * (binding == ['shared memory'])} room for "
        f"only {present} of an SM's {sm.max_warps} warps",
        evidence=inquiry.cite(
            m.THEORETICAL_OCCUPANCY, *(m.BLOCK_LIMITS[name] for name in binding), m.ISSUE_RATE
        ),
        severity=_empty_slots(present, sm),
        fix="Cap the registers with `__launch_bounds__`." * cuts_registers,
        headline=f"Use {step.text}",
        note=f"With {step.text}, {step.warps} warps fit{step.condition}."
        + _RESIZE_ARRAYS * bool(block.shared_bytes and step.block.threads != block.threads)
        + " Check that no spills appear." * cuts_registers,
        edit=Edit.RESOURCES if step.block.threads == block.threads else None,
        # Spills and recomputing take back some of what fewer registers gain.
        change=Change(warps=more**inquiry.sizes.dearer_warps if cuts_registers else more),
        kind=None if is_trade else "defect",
        confidence="medium" if is_trade else "high",
    )


def _one_stage_fewer(inquiry: Inquiry, sm: Sm, block: Block) -> Step | None:
    """If that fits another block, and still leaves the two stages that overlap needs."""
    stage = inquiry.profile.stage
    if not (stage and stage.bytes) or stage.is_shallow or stage.way == "registers":
        return None
    smaller = replace(block, shared_bytes=block.shared_bytes - stage.bytes)
    warps = replace(sm, carveout=None).resident_warps(smaller)
    text = f"one pipeline stage fewer ({smaller.shared_bytes:,} bytes of shared memory per block)"
    return Step(smaller, warps, text) if warps > sm.resident_warps(block) else None


def _empty_slots(warps: float, sm: Sm) -> Derived:
    return percent(
        "empty warp slots", max(1 - warps / sm.max_warps, 0), "1 - resident warps / slots"
    )
