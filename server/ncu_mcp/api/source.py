"""From a finding to the line to edit."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, LaunchArg, NvtxRangeArg, ReportArg, SourceRootArg
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.program.selection import select_launch
from ncu_mcp.render.text import REPLY_BUDGET
from ncu_mcp.results.base import LineRef
from ncu_mcp.results.source import SourceMap
from ncu_mcp.session import Session
from ncu_mcp.source.cache import SourceCache
from ncu_mcp.source.checkout import Checkout, choose_root
from ncu_mcp.source.mapping import brief_lines, check_finding, map_launch, within_budget

_DEFAULT_TOP = 5
_DEFAULT_CONTEXT = 1


def map_to_source(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    launch: LaunchArg = None,
    finding: Annotated[str | None, Field(description="A finding id from diagnose")] = None,
    source_root: SourceRootArg = None,
    nvtx_range: NvtxRangeArg = None,
    top: Annotated[int, Field(ge=1, le=200, description="Lines to list")] = _DEFAULT_TOP,
    context: Annotated[
        int, Field(ge=0, le=50, description="Source lines on each side")
    ] = _DEFAULT_CONTEXT,
    sass: Annotated[bool, Field(description="Add each line's SASS")] = False,
) -> SourceMap:
    """Name the source lines to edit. Call it after diagnose, for the root cause or before a code
    change. Ranks by the finding's own counters, or else by time, with each stall moved from the
    line that waits to the line that causes it. Gives callers, loops, the index and the declaration.
    """
    if finding is not None:
        check_finding(finding)
    checkout = _checkout(session, source_root)
    opened = session.reports.open(report)
    selection = select_launch(opened.reader.report, kernel, launch, nvtx_range)
    profile = load_profile(session, opened, selection.launch.index)
    result = map_launch(
        opened.id,
        opened.reader.report,
        selection,
        profile.account,
        profile.toolchain,
        checkout=checkout,
        cache=session.service(SourceCache),
        finding=finding,
        top=top,
        context=context,
        sass=sass,
    )
    is_default_size = top <= _DEFAULT_TOP and context <= _DEFAULT_CONTEXT and not sass
    return within_budget(result, REPLY_BUDGET) if is_default_size else result


def finding_lines(
    session: Session, profile: Profile, finding_ids: Sequence[str], source_root: str | None
) -> dict[str, list[LineRef]]:
    """The top lines of each finding; none where the report has no lines or counters for it."""
    checkout, cache = _checkout(session, source_root), session.service(SourceCache)
    kernel = profile.launch.info.kernel
    return brief_lines(kernel, profile.account, finding_ids, checkout=checkout, cache=cache)


def _checkout(session: Session, source_root: str | None) -> Checkout | None:
    root = choose_root(source_root)
    return session.service(SourceCache).checkout(root) if root else None
