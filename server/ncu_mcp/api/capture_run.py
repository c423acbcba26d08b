"""One capture from start to end: its turn on the GPU, the run, the import and the exports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ncu_mcp.analysis.kernels import group_kernels
from ncu_mcp.api.export import export_raw
from ncu_mcp.capture import explain, goals, reuse
from ncu_mcp.capture.gpu_turn import gpu_turn
from ncu_mcp.capture.jobs import Job
from ncu_mcp.capture.output import Output
from ncu_mcp.capture.plan import Plan, make_plan, one_report_per_rank
from ncu_mcp.capture.refusals import Refusal, refused
from ncu_mcp.capture.request import Request
from ncu_mcp.capture.run import Run, run_plan
from ncu_mcp.capture.verify import check_collected
from ncu_mcp.capture.workspace import Workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.quoting import code, shorten
from ncu_mcp.results.capture import Capture, CapturedKernel
from ncu_mcp.session import Session
from ncu_mcp.store import OpenReport

_KERNELS_LISTED = 10
_OUTPUT_BYTES = 600
_AUTO_NOTE = (
    "After this survey, `auto` triages the kernel with the most time past its warm-up (about "
    "{passes} passes), then adds only the sections that the diagnosis lacks, within {seconds:g} s."
)


class Capturer:
    """Carries out `asked`, which is one run or, for `auto`, several."""

    def __init__(self, session: Session, workspace: Workspace, asked: Request) -> None:
        self.session = session
        self.workspace = workspace
        self.asked = asked

    def plan(self, request: Request) -> Plan:
        return make_plan(request, self.workspace.setting, self.workspace.unused_stem(request))

    def describe(self, request: Request) -> Capture:
        return self._planned(self.plan(request))

    def with_reuse_note(self, planned: Capture) -> Capture:
        earlier = None if self.asked.goal == "auto" else self.find_earlier(self.asked)
        notes = [f"{_already_captured(earlier)} This would be refused without `rerun`."]
        return planned.model_copy(update={"notes": notes + planned.notes}) if earlier else planned

    def find_earlier(self, request: Request) -> Path | None:
        plan = self.plan(request)
        inputs = None if request.rerun else reuse.fingerprint(plan, self.workspace)
        return reuse.find_reusable(plan, inputs) if inputs else None

    def reuse_refusal(self, earlier: Path | str) -> NcuMcpError:
        why = f"{_already_captured(earlier)} Call `diagnose` on it, or capture again with `rerun`."
        return refused([Refusal("reuse-first", why)], replace(self.asked, rerun=True))

    def capture_once(self, job: Job) -> Capture:
        if earlier := self.find_earlier(self.asked):
            raise self.reuse_refusal(earlier)
        with self.turn(job) as granted:
            if not granted:
                return _cancelled(job.latest)
            if earlier := self.find_earlier(self.asked):  # made while this one was queued
                raise self.reuse_refusal(earlier)
            return self.run(self.asked, job)

    @contextmanager
    def turn(self, job: Job) -> Iterator[bool]:
        """Yields False if the job was cancelled while it waited."""

        def on_wait() -> None:
            job.message = "waiting for another capture on this GPU to end"

        with gpu_turn(self.workspace.env, self.asked.timeout_s, job.cancelled, on_wait) as granted:
            if not granted and not job.cancelled.is_set():
                raise NcuMcpError(
                    f"Timed out after {self.asked.timeout_s:g} s in the queue: another capture is "
                    "using this GPU. Nothing was run.",
                    "Wait for it, cancel it with capture_status, or raise `timeout_s`.",
                )
            yield granted

    def run(self, request: Request, job: Job, span: tuple[float, float] = (0, 1)) -> Capture:
        """Run within a turn. `span` is this run's share of the job's progress."""
        self.workspace.out_dir.mkdir(parents=True, exist_ok=True)
        plan = self.plan(request)  # only now: the capture before it may have taken the name
        inputs = reuse.fingerprint(plan, self.workspace)
        job.latest = planned = self._planned(plan).model_copy(update={"status": "running"})
        if job.cancelled.is_set():
            return _cancelled(planned)

        def on_output(output: Output) -> None:
            share, doing = _progress(plan, output)
            job.fraction = span[0] + share * (span[1] - span[0])
            job.message = f"{doing} ({request.goal})"

        with _report_folder(plan):
            run = run_plan(plan, self.workspace.cwd, self.workspace.env, job.cancelled, on_output)
        if run.ending == "cancelled":
            kept = str(plan.report) if plan.report.exists() else None
            warnings = explain.after_stop(plan, run)
            return _cancelled(planned).model_copy(update={"report": kept, "warnings": warnings})
        job.message = f"reading the report ({request.goal})"
        result = self._finish(planned, plan, run)
        if inputs and result.status == "done" and (run.exited_cleanly or request.kill):
            reuse.remember(plan, inputs)
        return result

    def summarise(self, planned: Capture, opened: OpenReport) -> Capture:
        report = opened.reader.report
        groups = group_kernels(report.launches)
        kernels = [
            CapturedKernel(name=shorten(g.name, 120), launches=g.launch_count, total_ns=g.total_ns)
            for g in groups[:_KERNELS_LISTED]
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

    def _finish(self, planned: Capture, plan: Plan, run: Run) -> Capture:
        """Judge by the report, since `ncu` exits with 0 after some failures."""
        secrets = self.workspace.secrets
        if run.ending == "timeout":
            raise explain.timeout(plan, run, self.asked, secrets)
        if not plan.report.exists():
            raise explain.failure(plan, run, self.asked, secrets)
        try:
            opened = self.session.reports.open(str(plan.report))
        except NcuMcpError as error:
            raise explain.failure(plan, run, self.asked, secrets, unusable=error.problem) from None
        collected = check_collected(plan.request, opened.reader.launches())
        if collected.is_empty:
            raise explain.failure(
                plan, run, self.asked, secrets, unusable="It holds no measurement."
            )
        gaps = [
            *explain.missing(collected.missing),
            *explain.absent_ranks(plan, opened.reader.report),
        ]
        warnings = [
            *gaps,
            *explain.shortfalls(plan, opened.reader),
            *explain.logged(plan, run, secrets),
        ]
        files: dict[str, str] = {}
        try:
            out_dir = str(self.workspace.out_dir)
            files = export_raw(self.session, opened.id, out_dir, details=plan.request.details).files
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
        return self.summarise(planned, opened).model_copy(update=outcome)

    def _planned(self, plan: Plan) -> Capture:
        notes, runs = list(plan.notes), plan.program_runs
        if self.asked.goal == "auto":
            triage = goals.section_passes(goals.TRIAGE)
            if plan.request.goal == "survey":
                notes.insert(0, _AUTO_NOTE.format(passes=triage, seconds=self.asked.timeout_s))
            runs = self.asked.max_runs
            if self.asked.reruns_program:
                runs = 1 + triage + (runs - 2) * goals.FULL_PASSES
        return Capture(
            status="planned",
            goal=self.asked.goal,
            argv=list(plan.argv),
            client_argvs=[list(argv) for argv in plan.companions],
            launch_limit=plan.request.launch_limit,
            expected_passes=plan.expected_passes,
            full_passes=goals.FULL_PASSES,
            program_runs=runs,
            trade_off=plan.trade_off,
            notes=notes,
        )


@contextmanager
def _report_folder(plan: Plan) -> Iterator[None]:
    """ncu makes no folders. The ranks' folder stays only if a rank wrote to it."""
    is_folder = one_report_per_rank(plan.request)
    if is_folder:
        plan.report.mkdir()
    try:
        yield
    finally:
        if is_folder and not any(plan.report.iterdir()):
            plan.report.rmdir()


def _progress(plan: Plan, output: Output) -> tuple[float, str]:
    if output.application_pass:
        share = (output.application_pass - 1) / plan.expected_passes
        return min(share, 1), f"pass {output.application_pass} of about {plan.expected_passes}"
    if not output.launches_started:
        return 0, "the program is running, and no launch has been profiled yet"
    limit = max(plan.request.launch_limit, output.launches_started)
    return output.launches_started / (
        limit + 1
    ), f"launch {output.launches_started} of up to {limit}"


def _cancelled(planned: Capture) -> Capture:
    return planned.model_copy(update={"status": "cancelled"})


def _already_captured(earlier: Path | str | None) -> str:
    return (
        f"{code(earlier, 300)} already has these sections for this command and filter, and the "
        "program, its sources and its environment have not changed since."
    )
