"""Every reason to refuse a call, in one series, so that its corrected call passes them all."""

import shlex
from collections.abc import Iterator

from ncu_mcp.capture.checks.incompatible_options import conflicts
from ncu_mcp.capture.checks.refusal import Refusal
from ncu_mcp.capture.checks.working_rules import INVALID, working_rules
from ncu_mcp.capture.outcome.permission import NEVER_SUDO, without_sudo
from ncu_mcp.capture.plan.commands import one_report_per_rank
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.workspace.folders import Workspace, rank_variable


def refusals(workspace: Workspace, request: Request) -> Iterator[Refusal]:
    """Each check assumes that those before it have passed."""
    launcher, command = request.launcher, request.command
    if len(launcher) == 1 and " -" in launcher[0]:
        why = "`launcher` is a list with one word in each item."
        yield Refusal(INVALID, why, launcher=_words(launcher[0]))
    if len(command) == 1 and len(_words(command[0])) > 1 and not workspace.finds(command[0]):
        why = "`command` is a list with one word in each item, and no shell splits it."
        yield Refusal(INVALID, why, command=_words(command[0]))
    if (plain := without_sudo(request)) is not request:
        why = f"{NEVER_SUDO} If the capture is denied, its reply has the command for you to run."
        yield Refusal(INVALID, why, launcher=plain.launcher, command=plain.command)
    yield from working_rules(request, workspace.setting.ncu)
    yield from conflicts(request, workspace.setting.ncu)
    nsys = workspace.setting.nsys
    if request.operators and nsys and not nsys.takes("--pytorch"):
        why = f"nsys {nsys.version} can't mark operators. NCU_MCP_NSYS can name a newer one."
        yield Refusal("ncu-version", why, operators=False)
    is_numbered = request.rank_env or rank_variable(request, workspace.env)
    if one_report_per_rank(request) and not is_numbered:
        why = "Name the variable in which this launcher gives each rank its number."
        yield Refusal(INVALID, why, rank_env="PMI_RANK")


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
