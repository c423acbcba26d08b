"""What a finished run left: import its report, check it and export it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ncu_mcp.api.capture_survey import follow_up
from ncu_mcp.api.export import export_raw
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.capture.outcome import explain
from ncu_mcp.capture.outcome.completeness import check_collected
from ncu_mcp.capture.plan.commands import Plan
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.process import Run
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.kernels import group_kernels
from ncu_mcp.program.timing_loops import LEAST_REPEATS
from ncu_mcp.report.launchers import runs_python
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.capture import Capture, CapturedKernel
from ncu_mcp.safe_text.quoting import code, shorten
from ncu_mcp.session import Session

_KERNELS_LISTED = 10
_OUTPUT_BYTES = 600
_MAY_BE_A_CANDIDATE = (
    "These are a Triton kernel's first launches. If it is autotuned, they are only the first "
    'candidate\'s: goal="auto" with its name as `kernel_regex` finds the winner.'
)


def summarise(planned: Capture, opened: OpenReport) -> Capture:
    report = opened.reader.report
    groups = group_kernels(report.launches)
    instances = Counter(name for name, _ in {(group.name, group.signature) for group in groups})
    kernels = [
        CapturedKernel(
            name=shorten(group.name, 120),
            signature=shorten(group.signature, 160) if instances[group.name] > 1 else None,
            launches=group.launch_count,
            total_ns=group.total_ns,
        )
        for group in groups[:_KERNELS_LISTED]
    ]
    found = {
        "status": "done",
        "report_id": opened.id,
        "report": str(opened.path),
        "launch_count": report.launch_count,
        "ranks": len({info.rank for info in report.launches} - {None}) or None,
        "kernels": kernels,
        "kernels_left_out": len(groups) - len(kernels),
    }
    return planned.model_copy(update=found)


def finish(
    session: Session, workspace: Workspace, asked: Request, planned: Capture, plan: Plan, run: Run
) -> Capture:
    """Judge by the report, since `ncu` exits with 0 after some failures."""
    secrets = workspace.secrets
    if run.ending == "timeout" and not run.had_captured_all:
        raise explain.timeout(plan, run, asked, secrets)
    if not plan.report.exists():
        raise explain.failure(plan, run, asked, workspace)
    try:
        opened = session.reports.open(str(plan.report))
    except NcuMcpError as error:
        raise explain.failure(plan, run, asked, workspace, unusable=error.problem) from None
    collected = check_collected(plan.request, opened.reader.launches())
    if collected.is_empty:
        raise explain.failure(plan, run, asked, workspace, unusable="It holds no measurement.")
    gaps = [
        *explain.missing(collected.missing),
        *explain.absent_ranks(plan, opened.reader.report),
        *explain.unsaved(run, opened.reader.report),
    ]
    warnings = [
        *gaps,
        *explain.stopped_after_capture(plan, run),
        *_shortfalls(plan, opened.reader),
        *[_MAY_BE_A_CANDIDATE] * _is_start_of_triton_kernel(session, opened, asked),
        *explain.logged(plan, run, secrets),
    ]
    files: dict[str, str] = {}
    try:
        out_dir = str(workspace.out_dir)
        files = export_raw(session, opened.id, out_dir, details=plan.request.details).files
    except (NcuMcpError, OSError) as error:
        warnings.append(f"The report is whole, but its exports failed: {code(error, 300)}")
    outcome = {
        "status": "incomplete" if gaps else "done",
        "files": files,
        "passes": collected.passes,
        "missing": list(collected.missing),
        "warnings": warnings,
        "seconds": round(run.seconds, 1),
        "program_output": run.output.program_tail(_OUTPUT_BYTES, secrets) or None,
    }
    result = summarise(planned, opened).model_copy(update=outcome)
    if plan.request.goal != "survey":
        return result
    again = replace(asked, kill=plan.request.kill or run.ending != "finished")
    return follow_up(result, again, plan.request, opened.reader.report)


def _is_start_of_triton_kernel(session: Session, opened: OpenReport, asked: Request) -> bool:
    is_surveyed = asked.goal == "survey" or (asked.goal == "auto" and not asked.names_one_kernel)
    window = asked.nvtx_range or asked.profiler_api or asked.skip_before_match
    is_placed = window or asked.kernel_id or asked.per_shape
    reach = (asked.launch_skip or 0) + opened.reader.report.launch_count
    if is_surveyed or is_placed or reach > LEAST_REPEATS or not runs_python(asked.command):
        return False
    return load_profile(session, opened, 0).toolchain.name == "triton"


def _shortfalls(plan: Plan, reader: Reader) -> Iterator[str]:
    groups = group_kernels(reader.report.launches)
    return explain.shortfalls(
        plan,
        reader.report,
        reader.launch(0),
        autotuned=[group.name for group in groups if group.is_autotuned],
        lacks_source=plan.request.imports_source and not any(reader.code(0).sources.values()),
    )
