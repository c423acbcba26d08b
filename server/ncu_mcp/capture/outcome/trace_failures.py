"""Put a trace's ending into words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ncu_mcp.capture.outcome.explain import left_running, program_output
from ncu_mcp.capture.plan.commands import Plan
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.process import Run
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import launchers
from ncu_mcp.safe_text.quoting import code


class TracingFailed(NcuMcpError):
    """The program was not at fault, so `ncu` may still see its kernels."""

    def __init__(self, cause: str, remedy: str, id: str, aftermath: Sequence[str]) -> None:
        super().__init__(f"The trace failed ({id}). {cause}", remedy)
        self.cause = cause
        self.aftermath = aftermath  # what the user must still hear if `auto` goes on


def failure(
    plan: Plan, run: Run, workspace: Workspace, unread: NcuMcpError | None, kept: Sequence[Path]
) -> NcuMcpError:
    """`unread` is why nsys's report is of no use, or None if there is none."""
    request, output = plan.request, program_output(run, workspace.secrets)

    aftermath = [f"nsys's report is kept in {code(path, 300)}." for path in kept[:1]]
    aftermath += left_running(run)

    def with_output(remedy: str) -> str:
        return "\n".join(filter(None, (remedy, *aftermath, output)))

    if run.ending == "timeout":
        return NcuMcpError(
            f"The trace timed out after {request.timeout_s:.3g} s, without a kernel. The program "
            "and its children were stopped.",
            with_output("Raise `timeout_s`. A server needs requests while it is traced."),
        )
    if not (unread or request.launcher or workspace.finds(request.command[0])):
        problem = f"{code(request.command[0], 300)} does not exist or is not an executable."
        remedy = "Check the path, which starts from `cwd`."
        return NcuMcpError(f"The trace failed (program-not-found). {problem}", remedy)
    if unread and run.exit_code:
        return NcuMcpError(
            f"The trace failed (program-failed). The program ended with code {run.exit_code}, and "
            "the trace has no kernel.",
            with_output("Read its output, and make it run cleanly without nsys first."),
        )
    if not unread:
        remedy = "`check_environment` tries an empty trace, and gives the remedy."
        if request.profiler_api:
            remedy = "Check that the program calls cudaProfilerStart. " + remedy
        return TracingFailed("nsys wrote no report.", with_output(remedy), "nsys-error", aftermath)
    seconds = request.seconds_to_trace
    if run.stopped_trace or (request.kill and run.seconds > seconds):
        remedy = f"The trace ended after {seconds} s; if start-up takes longer, raise `trace_s`."
        return TracingFailed(
            unread.problem, with_output(remedy), "no-kernels", [remedy, *aftermath]
        )
    remedy = 'Check that the program launches kernels. goal="survey" looks for them with ncu.'
    return TracingFailed(unread.problem, with_output(remedy), "no-kernels", aftermath)


def ending(plan: Plan, run: Run, is_cut: bool) -> Iterator[str]:
    if run.ending == "timeout":
        yield "The program was stopped at the timeout; kill=true ends it without the wait."
    elif run.exit_code and not (is_cut and plan.request.kill):
        yield f"The program ended with code {run.exit_code}, so the trace may lack its last part."


def absent_ranks(request: Request, reported: int) -> Iterator[str]:
    if reported < (expected := launchers.rank_count(request.launcher) or 0):
        yield f"Only {reported} of {expected} ranks wrote a trace."
