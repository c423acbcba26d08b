"""The evidence behind a diagnosis."""

from functools import partial
from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, LaunchArg, ReportArg
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report import metrics as m
from ncu_mcp.results.base import NextCapture
from ncu_mcp.results.inspection import Inspection, View
from ncu_mcp.session import Session
from ncu_mcp.views import code, memory, mix

_NO_CODE = "This file has no SASS (machine code). A `.ncu-rep` from this capture will have it."
_USUAL_LIMIT = 300
_NO_COUNTS = "This report doesn't say how often each instruction ran."
_NO_MIX = "The instruction mix needs a `.ncu-rep` that counts how often each instruction ran."
_NO_ROLES = "To sort these by purpose and by access width, each instruction needs its own count."
_NO_TABLES = "This report lacks the memory tables, which count the bytes through L1 and L2."


def inspect_kernel(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    launch: LaunchArg = None,
    view: View = "code",
    part: Annotated[str | None, Field(description="Of the code: a region, or 0x80-0x200")] = None,
    limit: Annotated[int | None, Field(ge=1, le=20_000, description="Instructions to list")] = None,
) -> Inspection:
    """Show a kernel's hot SASS, instruction mix or memory traffic. Call it to check a finding, or
    when none explains the time.
    """
    if part is not None and view != "code":
        raise NcuMcpError("`part` chooses a part of the code.", 'Leave it out, or use view="code".')
    opened = session.reports.open(report)
    whole = opened.reader.report
    selection = select_launch(whole, kernel, launch)
    info = selection.launch
    account = load_profile(session, opened, info.index).account
    blank = partial(
        Inspection,
        report_id=opened.id,
        launch=info.index,
        kernel=info.kernel,
        selection=selection.why_with_doubts,
        view=view,
    )

    def capture(reason: str, *sections: str) -> NextCapture:
        return suggest_capture(whole, info, sections or [m.SOURCE_COUNTERS], reason)

    is_counted = account.grade == "counted"
    if view == "memory":
        levels = memory.list_levels(account)
        has_tables = all(level.bytes is not None for level in levels if level.name in ("l1", "l2"))
        return blank(
            levels=levels,
            traffic=memory.list_traffic(account.launch),
            next_capture=None if has_tables else capture(_NO_TABLES, m.MEMORY, m.MEMORY_TABLES),
        )
    if view == "instructions":
        opcodes = mix.by_opcode(account)
        return blank(
            opcodes=opcodes,
            accesses=mix.by_access(account),
            roles=mix.by_role(account),
            next_capture=None if is_counted else capture(_NO_ROLES if opcodes else _NO_MIX),
        )
    rows = code.list_code(account)
    if not rows:
        return blank(next_capture=capture(_NO_CODE))
    listed, folded = code.fold_cold(
        code.select_part(rows, part) if part else rows, limit or _USUAL_LIMIT
    )
    return blank(
        is_limit_given=limit is not None,
        instructions=listed,
        folded=folded,
        loops=code.list_loops(account),
        next_capture=None if is_counted else capture(_NO_COUNTS),
    )
