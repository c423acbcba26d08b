"""One capture from start to end: its plan, its turn on the GPU and its run."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ncu_mcp.capture.checks.refusal import Refusal, refused
from ncu_mcp.capture.outcome import explain
from ncu_mcp.capture.plan.commands import Plan, make_plan, one_report_per_rank
from ncu_mcp.capture.plan.passes import FULL_PASSES
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.gpu_lock import hold_gpus
from ncu_mcp.capture.run.jobs import Job
from ncu_mcp.capture.run.output import Output
from ncu_mcp.capture.run.process import Patience, Run, has_captured_all, run_plan
from ncu_mcp.capture.workspace import reuse
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.capture.workspace.surroundings import surroundings, surroundings_notes
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.results.capture import Capture
from ncu_mcp.safe_text.quoting import code

_AUTO_NOTE = (
    "After this survey, `auto` runs the program again to diagnose the kernel with the most time "
    "(about {passes} passes), all within {seconds:g} s."
)
_ENDLESS_NOTE = (
    "If the program doesn't end by itself, give kill=true to end it once it is captured."
)
# Long enough for an autotuner to compile its next candidate.
_QUIET_S = 30.0


class Capturer:
    """Carries out `asked`, which is one run or, for `auto`, several.

    `finish` turns a run that wasn't cancelled into its result, by reading the report.
    """

    def __init__(
        self, workspace: Workspace, asked: Request, finish: Callable[[Capture, Plan, Run], Capture]
    ) -> None:
        self.workspace = workspace
        self.asked = asked
        self.last_run: Run | None = None
        self._finish = finish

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

        with hold_gpus(self.workspace.env, self.asked.timeout_s, job.cancelled, on_wait) as granted:
            if not granted and not job.cancelled.is_set():
                raise NcuMcpError(
                    f"Timed out after {self.asked.timeout_s:g} s in the queue: another capture is "
                    "using this GPU. Nothing was run.",
                    "Wait for it, cancel it with capture_status, or raise `timeout_s`.",
                )
            yield granted

    def run(
        self,
        request: Request,
        job: Job,
        span: tuple[float, float] = (0, 1),
        patience: Patience | None = None,
    ) -> Capture:
        """Run within a turn. `span` is this run's share of the job's progress."""
        with self.workspace.reserved_stem(request) as stem:
            return self._run(request, stem, job, span, patience)

    def _run(
        self,
        request: Request,
        stem: Path,
        job: Job,
        span: tuple[float, float],
        patience: Patience | None,
    ) -> Capture:
        plan = make_plan(request, self.workspace.setting, stem)
        inputs = reuse.fingerprint(plan, self.workspace)
        job.latest = planned = self._planned(plan).model_copy(update={"status": "running"})
        if job.cancelled.is_set():
            return _cancelled(planned)

        def on_output(output: Output) -> None:
            share, doing = _progress(plan, output)
            job.fraction = span[0] + share * (span[1] - span[0])
            job.message = f"{doing} ({request.goal})"
            job.has_captured_all = has_captured_all(plan, output)

        patience = patience or self._patience(plan.request)
        cwd, env = self.workspace.cwd, self.workspace.env
        with _report_folder(plan):
            self.last_run = run = run_plan(plan, cwd, env, job.cancelled, on_output, patience)
        if run.ending == "cancelled" and not run.had_captured_all:
            kept = str(plan.report) if plan.report.exists() else None
            warnings = explain.after_stop(plan, run)
            return _cancelled(planned).model_copy(update={"report": kept, "warnings": warnings})
        job.message = f"reading the report ({request.goal})"
        result = self._finish(planned, plan, run)
        ended_well = run.exited_cleanly or explain.we_ended(plan, run)
        is_whole = result.status == "done" and not explain.may_lack_shapes(plan, run)
        if ended_well and is_whole:
            reuse.remember(plan, inputs)
        return result

    def _patience(self, request: Request) -> Patience:
        is_auto = self.asked.goal == "auto"
        # Half of `timeout_s` stays for the run after the survey.
        share = 0.5 if is_auto and request.goal == "survey" else math.inf
        quiet_s = _QUIET_S if request.per_shape and request.kill else math.inf
        return Patience(total_s=share * self.asked.timeout_s, quiet_s=quiet_s)

    def _planned(self, plan: Plan) -> Capture:
        notes, runs = list(plan.notes), plan.program_runs
        notes += surroundings_notes(plan.request, self.workspace)
        notes += reuse.earlier_note(plan, self.workspace)
        if self.asked.goal == "auto" and not plan.request.kill and not plan.request.per_shape:
            notes.insert(0, _ENDLESS_NOTE)
        if self.asked.goal == "auto" and not self.asked.names_one_kernel:
            diagnosis = self.asked.as_diagnosis()
            passes = diagnosis.expected_passes
            if plan.request.goal == "survey":
                notes.insert(0, _AUTO_NOTE.format(passes=passes, seconds=self.asked.timeout_s))
            runs = 1 + (passes if diagnosis.reruns_program else 1)
        return Capture(
            status="planned",
            goal=self.asked.goal,
            argv=list(plan.argv),
            client_argvs=[list(argv) for argv in plan.companions],
            launch_limit=plan.request.launch_limit,
            expected_passes=plan.expected_passes,
            full_passes=FULL_PASSES,
            program_runs=runs,
            trade_off=plan.trade_off,
            notes=notes,
            surroundings=surroundings(plan.request, self.workspace),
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
    if plan.request.per_shape:
        return 0.5, f"profiling launch {output.launches_started}, of a new shape"
    if has_captured_all(plan, output):
        return 1, (
            f"all {output.launches_finished} launches are captured, and the program is still "
            "running; cancelling now ends it and keeps the report"
        )
    limit = max(plan.request.launch_limit, output.launches_started)
    share = output.launches_started / (limit + 1)
    return share, f"profiling launch {output.launches_started} of up to {limit}"


def _cancelled(planned: Capture) -> Capture:
    return planned.model_copy(update={"status": "cancelled"})


def _already_captured(earlier: Path | str | None) -> str:
    return (
        f"{code(earlier, 300)} already has these sections for this command and filter, and the "
        "program, the project's files and the environment have not changed since."
    )
