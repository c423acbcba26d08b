"""Capture an earlier report's launch again in the same way, so that the two can be compared."""

from dataclasses import dataclass, replace
from typing import Any

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.aim import follows_other_shapes
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.suggest import request_for
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.kernels import find_again
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.metrics import SOURCE_COUNTERS
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.report.store import OpenReport
from ncu_mcp.report.trace import is_operator

_REPEATS = 5  # enough to show their spread
_NAMES = ("kernel", "kernel_regex", "kernel_id", "name_base")


@dataclass(frozen=True, slots=True)
class Baseline:
    opened: OpenReport
    launch: LaunchInfo | None  # None for a trace, which is compared as a whole
    request: Request
    comes_last: bool = False  # among those that the request captures

    def counterpart(self, after: Report) -> LaunchInfo:
        """The launch in the same place of the program, whatever the edit did to its shape."""
        assert self.launch
        if self.request.per_shape:
            same_shape = find_again(self.launch, after.launches)
            return same_shape or select_launch(after).launch
        own = [info for info in after.launches if info.rank == self.launch.rank] or after.launches
        if not self.comes_last:
            return own[0]
        # An autotuner may have tried other shapes this time, or none.
        return find_again(self.launch, own[-1:]) or find_again(self.launch, own) or own[-1]


def like_baseline(given: Request, opened: OpenReport) -> Baseline:
    """What the caller gave overrules what the baseline says."""
    report = opened.reader.report
    if report.trace:
        has_operators = any(is_operator(r) for ranges in report.trace.range_sets for r in ranges)
        request = replace(given, goal="trace", operators=given.operators or has_operators)
        return Baseline(opened, None, request)
    if report.from_nsight_systems or given.goal == "trace":
        raise NcuMcpError(
            "A capture can only be compared with a baseline of the same kind.",
            "Give a report of ncu as `baseline` to compare a kernel, or a trace to compare steps.",
        )
    names = {info.kernel for info in report.launches} | {i.signature for i in report.launches}
    is_renamed = given.kernel is not None and not any(given.kernel in name for name in names)
    launch = select_launch(report, None if is_renamed else given.kernel).launch
    # A diagnosis, since the reply gives the next change.
    sections = [*goals.SECTIONS.get(given.goal, ()), SOURCE_COUNTERS, *given.sections]
    is_realistic = given.measure == "realistic" or (
        report.settings.cache_control == "none" and report.settings.replay_mode == "application"
    )
    same = request_for(report, launch, sections, realistic=is_realistic, launch_count=_REPEATS)
    own: dict[str, Any] = given.arguments() | {"env": given.env, "rerun": True}
    for name in ("sections", *(() if given.goal == "full" else ("goal",))):
        own.pop(name, None)
    if given.kernel and not is_renamed:
        del own["kernel"]
    if own.keys() & _NAMES:
        own = dict.fromkeys(_NAMES) | own
    comes_last = bool(same.kernel_id and follows_other_shapes(launch, report))
    return Baseline(opened, launch, replace(same, **own), comes_last)
