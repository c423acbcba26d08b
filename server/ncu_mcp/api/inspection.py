"""The evidence behind a diagnosis."""

from typing import Annotated

from pydantic import Field

from ncu_mcp import metrics as m
from ncu_mcp.account.account import Account
from ncu_mcp.analysis.selection import select_launch
from ncu_mcp.analysis.views import code, memory, mix
from ncu_mcp.api.arguments import KernelArg, LaunchArg, ReportArg
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.capture.suggest import suggest_capture
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.results.inspection import Inspection, View
from ncu_mcp.session import Session

# The result's fields; and what is missing, followed by the sections that collect it.
_Filled = tuple[dict[str, object], tuple[str, ...]]


def inspect_kernel(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    launch: LaunchArg = None,
    view: View = "code",
    part: Annotated[str | None, Field(description="Of the code: a region, or 0x80-0x200")] = None,
    limit: Annotated[int, Field(ge=1, le=20_000, description="Instructions to list")] = 300,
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
    result = Inspection(
        report_id=opened.id,
        launch=info.index,
        kernel=info.kernel,
        selection=selection.why,
        view=view,
    )
    if view == "code":
        fields, lack = _code(account, part, limit)
    else:
        fields, lack = _instructions(account) if view == "instructions" else _memory(account)
    if lack:
        reason, *sections = lack
        fields["next_capture"] = suggest_capture(whole, info, sections, reason)
    return result.model_copy(update=fields)


def _code(account: Account, part: str | None, limit: int) -> _Filled:
    rows = code.list_code(account)
    if not rows:
        return {}, ("This file has no SASS, which only a `.ncu-rep` holds.", m.SOURCE_COUNTERS)
    listed, folded = code.fold_cold(code.select_part(rows, part) if part else rows, limit)
    fields = {"instructions": listed, "folded": folded, "loops": code.list_loops(account)}
    lack = ("How often each instruction ran was not measured.", m.SOURCE_COUNTERS)
    return dict(fields), lack * (account.grade != "counted")


def _instructions(account: Account) -> _Filled:
    opcodes = mix.by_opcode(account)
    fields = {"opcodes": opcodes, "accesses": mix.by_access(account), "roles": mix.by_role(account)}
    what = "Access widths and roles need" if opcodes else "The instruction mix needs"
    lack = (f"{what} a `.ncu-rep` with a count for each instruction.", m.SOURCE_COUNTERS)
    return dict(fields), lack * (account.grade != "counted")


def _memory(account: Account) -> _Filled:
    levels = memory.list_levels(account)
    fields = {"levels": levels, "traffic": memory.list_traffic(account.launch)}
    lack = ("The memory tables were not collected.", m.MEMORY, m.MEMORY_TABLES)
    return dict(fields), lack * any(x.bytes is None for x in levels if x.name in ("l1", "l2"))
