"""`collect_profile` and `capture_status`: run a profiler under the working rules."""

import time
from importlib import import_module
from typing import Annotated

from pydantic import Field

from ncu_mcp.capture.baseline import like_baseline
from ncu_mcp.capture.call import carry_out, prepare
from ncu_mcp.capture.plan import request as kinds
from ncu_mcp.capture.plan.goals import Goal
from ncu_mcp.capture.run.jobs import Jobs, Progress
from ncu_mcp.nsight.ncu import Installation
from ncu_mcp.results.capture import Capture
from ncu_mcp.session import Session
from ncu_mcp.watcher import Watcher

_GOALS = (
    "auto: trace, then diagnosis; trace: what bounds a step; triage: the limiter; diagnosis: "
    "cause, line, gain; full: needs reason"
)


def collect_profile(
    session: Session,
    command: Annotated[list[str], Field(description="Program and arguments; no shell, no ncu")],
    goal: Annotated[Goal, Field(description=_GOALS)] = "triage",
    kernel: Annotated[str | None, Field(description="Exact name, or template text")] = None,
    kernel_regex: Annotated[str | None, Field(description="Matches any part")] = None,
    name_base: Annotated[kinds.NameBase | None, Field(description="Name form to match")] = None,
    kernel_id: Annotated[str | None, Field(description="context:stream:name:nth")] = None,
    launch_count: int | None = None,
    launch_skip: Annotated[int | None, Field(description="Matching launches to skip")] = None,
    skip_before_match: Annotated[int | None, Field(description="Any launches to skip")] = None,
    nvtx_range: Annotated[str | None, Field(description="name or domain@name")] = None,
    nvtx_kind: Annotated[kinds.NvtxKind | None, Field(description="Default: either")] = None,
    nvtx_exclude: Annotated[str | None, Field(description="In ncu's syntax")] = None,
    nvtx_scope: Annotated[kinds.NvtxScope | None, Field(description="Of push/pop ranges")] = None,
    profiler_api: Annotated[bool, Field(description="Wait for cudaProfilerStart")] = False,
    sections: Annotated[list[str] | None, Field(description="Beyond the goal's")] = None,
    metrics: list[str] | None = None,
    import_source: bool | None = None,
    source_folders: list[str] | None = None,
    measure: Annotated[
        kinds.Measure,
        Field(description="stable: cold caches, fixed clocks; realistic: reruns the program"),
    ] = "stable",
    clocks: Annotated[kinds.Clocks | None, Field(description="Lock; default base")] = None,
    replay_mode: Annotated[kinds.ReplayMode | None, Field(description="Default kernel")] = None,
    whole_graphs: Annotated[bool, Field(description="One result per graph")] = False,
    pm_sampling_interval: Annotated[
        int | None, Field(description="ns; cycles on Turing, A100")
    ] = None,
    pm_sampling_buffer: Annotated[int | None, Field(description="Bytes")] = None,
    warp_sampling_interval: Annotated[int | None, Field(description="2^(5+N) cycles")] = None,
    warp_sampling_passes: Annotated[int | None, Field(description="For more PC samples")] = None,
    processes: Annotated[kinds.Processes | None, Field(description="Who launches kernels")] = None,
    process_filter: Annotated[str | None, Field(description="E.g. exclude-tree:NAME")] = None,
    launcher: Annotated[
        list[str] | None, Field(description="E.g. [mpirun, -n, 4]; a report per rank")
    ] = None,
    rank_env: Annotated[str | None, Field(description="Its rank variable")] = None,
    communicator: Annotated[
        kinds.Communicator | None, Field(description="To profile NCCL kernels")
    ] = None,
    communicator_host: Annotated[str | None, Field(description="For tcp across nodes")] = None,
    mps_clients: int | None = None,
    kill: Annotated[bool | None, Field(description="End it once captured")] = None,
    reason: Annotated[str | None, Field(description="Why full is needed")] = None,
    rerun: Annotated[bool, Field(description="Even if a report has this")] = False,
    cwd: str | None = None,
    env: Annotated[dict[str, str] | None, Field(description="Added variables")] = None,
    out_dir: Annotated[str | None, Field(description="Default: ncu_reports in cwd")] = None,
    name: Annotated[str | None, Field(description="Report's file name")] = None,
    details: Annotated[bool, Field(description="Also export details")] = False,
    timeout_s: float = kinds.DEFAULT_TIMEOUT_S,
    max_runs: int | None = None,
    dry_run: Annotated[bool, Field(description="Only show the plan")] = False,
    per_shape: Annotated[bool, Field(description="Count by grid and block")] = False,
    baseline: Annotated[str | None, Field(description="Report to recapture and compare")] = None,
    trace_s: Annotated[int | None, Field(description="Seconds to trace")] = None,
    keep_trace: Annotated[bool, Field(description="Keep the .nsys-rep")] = False,
    operators: Annotated[bool, Field(description="Trace PyTorch operators")] = False,
    *,
    watcher: Watcher | None = None,
) -> Capture:
    """Profile a program and save a report; call it when no report has the answer.

    Start with auto, and give baseline after an edit. Goals past triage need a kernel, NVTX range or
    slice. A long run returns a job_id for capture_status."""
    given = {key: value for key, value in locals().items() if value is not None}
    request = kinds.Request(**{k: v for k, v in given.items() if k not in ("session", "watcher")})
    watcher = watcher or Watcher()
    until = _deadline(watcher)
    earlier = like_baseline(request, session.reports, baseline) if baseline else None
    call = prepare(earlier.request if earlier else request, session.service(Installation))
    if dry_run:
        return Capture(**dict(call.planned), status="planned")
    progress = Progress(call.planned)

    def work() -> Capture:
        outcome = carry_out(call, session.reports, progress)
        from ncu_mcp.api.capture_result import present

        return present(session, call, outcome, earlier)

    job = session.service(Jobs).start(progress, work)
    try:
        import_module("ncu_mcp.api.capture_result")  # the analyses load while the program runs
        job.wait(watcher, until)
    except BaseException as interruption:
        job.cancel()
        if not (isinstance(interruption, KeyboardInterrupt) and progress.has_enough):
            raise
        job.finished.wait()  # Ctrl-C only ends a program that has nothing more to give
    if watcher.cancelled.is_set():
        job.cancel()
    return job.state()


def capture_status(
    session: Session,
    job_id: Annotated[str, Field(description="From collect_profile")],
    cancel: Annotated[bool, Field(description="Stop it and its processes")] = False,
    wait: Annotated[bool, Field(description="Wait up to 40 s for its end")] = True,
    *,
    watcher: Watcher | None = None,
) -> Capture:
    """Wait for, look at or cancel a capture that collect_profile left running."""
    watcher = watcher or Watcher()
    job = session.service(Jobs).find(job_id)
    if cancel:
        job.cancel()
    if wait:
        job.wait(watcher, _deadline(watcher))
    return job.state()


def _deadline(watcher: Watcher) -> float | None:
    return None if watcher.patience_s is None else time.monotonic() + watcher.patience_s
