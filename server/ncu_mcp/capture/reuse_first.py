"""The working rule that an earlier report of the unchanged program is used, not made again."""

from pathlib import Path

from msgspec.structs import replace

from ncu_mcp.capture.checks.refusal import Refusal, refused
from ncu_mcp.capture.describe import plan_of
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.workspace import reuse
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.safe_text.quoting import code


def find_earlier(request: Request, workspace: Workspace) -> Path | None:
    if request.rerun or request.goal in ("trace", "auto"):
        return None
    plan = plan_of(request, workspace)
    return reuse.find_reusable(plan, reuse.fingerprint(plan, workspace))


def already_captured(earlier: Path | str) -> str:
    return (
        f"{code(earlier, 300)} already has these sections for this command and filter, and the "
        "program, the project's files and the environment have not changed since."
    )


def reuse_refusal(asked: Request, earlier: Path | str) -> NcuMcpError:
    why = f"{already_captured(earlier)} Call `diagnose` on it, or capture again with `rerun`."
    return refused([Refusal("reuse-first", why)], replace(asked, rerun=True))
