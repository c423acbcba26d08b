"""How far to trust a diagnosis.

Each doubt costs one level. Every test is written so that a missing metric counts as a doubt:
removing data can then never raise the confidence.
"""

from ncu_mcp.account.utilisation import LIMITING, blocks_per_sm, may_hide_hot_slice
from ncu_mcp.diagnose.limiter import is_whole_graph
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.base import Confidence

LEVELS: tuple[Confidence, ...] = ("high", "medium", "low")
# This close to the threshold, "limited by that unit" and "limited by latency" both fit.
_BORDERLINE = 5.0


def lower_of(first: Confidence, second: Confidence) -> Confidence:
    return max(first, second, key=LEVELS.index)


def rate_confidence(profile: Profile) -> tuple[Confidence, list[str]]:
    loads = profile.loads
    if is_whole_graph(profile.launch):
        return "low", ["These loads are means over all the graph's kernels and the gaps between."]
    if not profile.launch.metrics:
        return "low", ["This file has times only, and no counters."]
    if profile.duration_ns is None and profile.launch.info.duration_ns:
        return "low", ["The duration was not measured, but worked out from a count and its rate."]
    if not loads.complete or profile.duration_ns is None:
        return "low", ["Memory %, Compute % or the duration was not measured."]
    if loads.untraced and loads.untraced.value >= LIMITING:
        return "low", ["This file doesn't say which unit is behind Memory % or Compute %."]
    if profile.has_peers and profile.totals_peak < 2 * _BORDERLINE:
        return "low", ["A kernel that waits for other ranks also shows idle units."]
    has_no_atomics = profile.account.grade != "counters" and not profile.account.of_kind("atomic")
    if may_hide_hot_slice(profile.launch, loads) and not has_no_atomics:
        return "low", [
            "These loads are averages, which would hide one L2 slice overloaded by atomics."
        ]
    doubts = list(filter(None, (_too_short(profile), _unclear(profile), _unexplained(profile))))
    return LEVELS[min(len(doubts), 2)], doubts


def _too_short(profile: Profile) -> str | None:
    return "Counters are less exact in a kernel under 20 us." if profile.is_short else None


def _unclear(profile: Profile) -> str | None:
    loads = profile.loads
    if abs(profile.totals_peak - LIMITING) < _BORDERLINE:
        return (
            f"The highest load, {profile.totals_peak:.0f}% of the whole duration, is near the "
            f"{LIMITING:.0f}% from which a unit limits."
        )
    if (dram := loads.of_path(Path.DRAM)) is None or dram.is_derived:
        return "DRAM's load was not measured."
    if loads.untraced or len(profile.readings(m.ACTIVE_CYCLES, m.ELAPSED_CYCLES)) < 2:
        return "Some units' counters are missing."
    if loads.of_path(Path.TENSOR) is None and profile.totals_peak < LIMITING:
        return "The compute pipes were not measured one by one."
    return None


def _unexplained(profile: Profile) -> str | None:
    if (blocks_per_sm(profile.launch) or 1) <= 0.5:
        return None  # the grid alone explains it
    if not (profile.read(m.IDEAL_SECTORS) and profile.read(m.IDEAL_WAVEFRONTS)):
        return "Access patterns were not measured, so a busy unit may be doing wasted work."
    if profile.totals_peak < LIMITING and not profile.has_stalls:
        return "Stall reasons were not measured."
    return None
