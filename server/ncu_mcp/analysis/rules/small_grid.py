from ncu_mcp import metrics as m
from ncu_mcp.analysis.limiter import is_grid_small
from ncu_mcp.analysis.loads import blocks_per_sm
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, factor, rule
from ncu_mcp.analysis.speedup import LAUNCH_NS, WARP_SCALING, Relief

# Below twice the launch cost, spreading the same work can't halve the time. Only batching helps.
_TOO_SHORT_TO_SPREAD_NS = 2 * LAUNCH_NS


@rule(
    "small-grid", "defect", needs=(m.GRID_SIZE, m.SM_COUNT), suspected_under=("launch", "latency")
)
def small_grid(profile: Profile) -> Outcome:
    """The grid has too few blocks to occupy the GPU.

    Fires with fewer blocks than SMs, or when nothing else limits and half a wave or less fills at
    most a quarter of the warp slots. A persistent kernel with a block on every SM is exempt while
    it keeps a unit busy. For a launch of a few microseconds the gain is per unit of work.
    """
    per_sm, duration = blocks_per_sm(profile.launch), profile.duration_ns
    if per_sm is None:
        return None
    evidence = profile.readings(m.GRID_SIZE, m.SM_COUNT, m.WAVES)
    blocks, sms = evidence[0].value, evidence[1].value
    sparse = is_grid_small(profile.launch) and profile.limit.limiter == "launch"
    if profile.limit.waits_for_peers or not (per_sm < 1 or sparse):
        return Absent(f"{blocks:,.0f} blocks on {sms:.0f} SMs", evidence)
    filled = per_sm if per_sm < 1 else (profile.value(m.WAVES) or 1.0) ** WARP_SCALING
    batch = duration is not None and duration < _TOO_SHORT_TO_SPREAD_NS
    return Found(
        summary=f"{blocks:,.0f} block{'s' * (blocks != 1)} can't fill {sms:.0f} SMs",
        evidence=evidence,
        severity=factor("room for more work", 1 / filled, "SMs / blocks, or from the waves"),
        fix=_fix(profile, batch, sms),
        relief=Relief(time_left=filled, per_unit_of_work=batch),
    )


def _fix(profile: Profile, batch: bool, sms: float) -> str:
    if batch:
        return (
            "This launch is mostly fixed cost, so more blocks alone won't shorten it: batch more "
            "work into it, or fuse it with a neighbour."
        )
    if profile.uses_tensor_cores:
        return (
            f"Use smaller output tiles or split K, so that at least {sms:.0f} blocks run; or "
            "batch problems."
        )
    threads = profile.value(m.BLOCK_SIZE) or 0
    smaller = f"blocks smaller than {threads:.0f} threads, " if threads >= 512 else ""
    return (
        f"Launch several blocks for each of the {sms:.0f} SMs: use {smaller}less work per "
        "thread or more independent items per launch. Or overlap it with other kernels on streams."
    )
