from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.gpu.residency import read_block, read_sm
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.time import starting_ns
from ncu_mcp.report import metrics as m

# From here the SMs are short of blocks for part of the time.
_LEAST_SHARE = 0.8
# Beyond this, the chip starts blocks faster than the one that was measured.
_MOST_SHARE = 1.1
# Starting blocks no longer shows once it takes a quarter of the time that the rest needs.
_HEADROOM = 4


@rule("tiny-blocks", "defect", Edit.LARGER_BLOCKS, suspected_under=("latency",))
def tiny_blocks(inquiry: Inquiry) -> Outcome:
    """Blocks end faster than the GPU can start them, so the SMs stay partly empty.

    A GPU starts about one block in each cycle, however many SMs it has. The rule fires when
    starting the grid's blocks takes 80% of the duration.
    """
    profile = inquiry.profile
    blocks, duration = inquiry.need(m.GRID_SIZE), inquiry.need(m.DURATION)
    clock = inquiry.need(m.CLOCK)
    if not (blocks and duration and duration.value and clock and clock.value):
        return None
    starting = starting_ns(blocks.value, clock.value / 1e9)
    if not _LEAST_SHARE <= starting / duration.value <= _MOST_SHARE:
        return None
    share = min(starting / duration.value, 1)
    rest = max(profile.what_if.modelled.busy, starting / m.WARP_SIZE)
    joined = 2 ** (round(_HEADROOM * starting / rest) - 1).bit_length()
    sm, block = read_sm(profile.launch), read_block(profile.launch)
    # Blocks of one warp also run out of block slots before they fill the warp slots.
    slots = sm.max_warps / (sm.max_blocks * block.warps) if sm and block else 1
    return Found(
        summary=f"starting {blocks.value:,.0f} blocks takes {share:.0%} of the time, as each has "
        "too little to do",
        evidence=inquiry.cite(m.GRID_SIZE, m.DURATION, m.ACHIEVED_OCCUPANCY),
        severity=percent("starting blocks", share, "blocks x the time to start one / duration"),
        fix="Launch fewer blocks: use more threads in each, or let each loop over several items.",
        note=f"Aim for {joined} times the work in each block.",
        change=Change(blocks=1 / joined, warps=max(slots, 1)),
    )
