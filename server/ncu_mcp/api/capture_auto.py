"""`goal=auto`: survey the program, unless the kernel is named, and then diagnose one launch."""

import time
from dataclasses import replace

from ncu_mcp.api import capture_survey
from ncu_mcp.api.capture_result import summarise
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.capture.capturer import Capturer
from ncu_mcp.capture.plan import aim, goals
from ncu_mcp.capture.plan.commands import REPORT_SUFFIX
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.jobs import Job
from ncu_mcp.capture.run.process import Patience
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.capture import Capture, Step
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.session import Session

# The first may be a warm-up, and a skip would miss a kernel that runs only once.
_LAUNCHES_OF_NAMED_KERNEL = 2
_SHORTEST_QUIET_S = 5.0  # two runs of one program differ by seconds in how fast they start
_ONE_OF_SEVERAL = (
    "This name covers several shapes or template instances, and only its first launches were "
    "captured. Give it as `kernel_regex`, and a survey will find the one with the most time."
)


def first_step(asked: Request) -> Request:
    if asked.names_one_kernel:
        is_placed = asked.launch_skip or asked.kernel_id or asked.launch_count == 1
        count = 1 if is_placed else _LAUNCHES_OF_NAMED_KERNEL
        return _step(replace(asked.as_diagnosis(), launch_count=count), "diagnosis")
    # The survey takes the caller's filters and none of their extras.
    return replace(
        _step(asked, "survey"),
        sections=(),
        metrics=(),
        import_source=None,
        source_folders=(),
        pm_sampling_interval=None,
        pm_sampling_buffer=None,
        warp_sampling_interval=None,
        warp_sampling_passes=None,
    )


def run_auto(session: Session, capturer: Capturer, job: Job) -> Capture:
    # One turn for both runs, so that the time budget is not spent in the queue.
    with capturer.turn(job) as granted:
        if not granted:
            return job.latest.model_copy(update={"status": "cancelled"})
        return _Series(session, capturer, job).run()


class _Series:
    def __init__(self, session: Session, capturer: Capturer, job: Job) -> None:
        self._session = session
        self._capturer = capturer
        self._asked = capturer.asked
        self._job = job
        self._started = time.monotonic()
        self._steps: list[Step] = []

    def run(self) -> Capture:
        first = first_step(self._asked)
        if first.goal == "survey":
            result = self._survey_and_diagnose(first)
        else:
            result = self._with_diagnosis(self._take(first, (0, 1)))
        if result.launch is not None and all(step.reused for step in self._steps):
            raise self._capturer.reuse_refusal(str(result.report))
        seconds = round(time.monotonic() - self._started, 1)
        return result.model_copy(update={"steps": self._steps, "seconds": seconds})

    def _survey_and_diagnose(self, survey: Request) -> Capture:
        surveyed = self._take(survey, (0, 0.5))
        if not surveyed.report_id:
            return surveyed
        report, run = self._report(surveyed), self._capturer.last_run
        if capture_survey.stuck_in(survey, report):
            return surveyed.model_copy(update={"status": "incomplete"})
        if self._job.cancelled.is_set() or self._seconds_left() <= 0:
            return surveyed
        is_endless = bool(run and run.ending != "finished")
        asked = replace(self._asked, kill=self._capturer.plan(survey).request.kill or is_endless)
        wanted, aimed = capture_survey.choose(asked, survey, report)
        patience = None
        if run and aimed.kill and aimed.per_shape:
            # The survey met every shape within this time, so no longer a gap lies between two.
            patience = Patience(quiet_s=max(run.seconds_to_last_launch, _SHORTEST_QUIET_S))
        taken = self._take(_step(aimed, "diagnosis"), (0.5, 1), patience)
        result = self._with_diagnosis(taken, wanted)
        warnings = list(dict.fromkeys(result.warnings + surveyed.warnings))
        return result.model_copy(update={"warnings": warnings})

    def _with_diagnosis(self, result: Capture, wanted: LaunchInfo | None = None) -> Capture:
        if not result.report_id:
            return result
        launches = self._report(result).launches
        found = aim.find_again(wanted, launches) if wanted else None
        diagnosis = diagnose(self._session, result.report_id, launch=found.index if found else None)
        warnings = list(result.warnings)
        if wanted and not found:
            warnings.insert(0, aim.missed(wanted, launches[diagnosis.launch]))
        if not wanted and aim.differ(launches):
            warnings.append(_ONE_OF_SEVERAL)
        diagnosed = {
            "launch": diagnosis.launch,
            "limiter": diagnosis.limiter,
            "hypothesis": diagnosis.hypothesis,
            "next_capture": diagnosis.next_capture,
            "warnings": warnings,
        }
        return result.model_copy(update=diagnosed)

    def _take(
        self, request: Request, span: tuple[float, float], patience: Patience | None = None
    ) -> Capture:
        capturer = self._capturer
        earlier = capturer.find_earlier(request)
        if earlier:
            opened = self._session.reports.open(str(earlier))
            result = summarise(capturer.describe(request), opened)
            if request.goal == "survey":
                result = capture_survey.follow_up(
                    result, self._asked, request, opened.reader.report
                )
        else:
            in_time = replace(request, timeout_s=self._seconds_left())
            try:
                result = capturer.run(in_time, self._job, span, patience)
            except NcuMcpError as error:
                kept = (f" The survey's report {code(s.report_id)} is whole." for s in self._steps)
                raise NcuMcpError(error.problem + "".join(kept), error.remedy) from None
        if result.report_id:
            step = Step(
                goal=request.goal,
                added_sections=list(request.sections),
                report_id=result.report_id,
                passes=result.passes,
                reused=earlier is not None,
            )
            self._steps.append(step)
        return result

    def _report(self, result: Capture) -> Report:
        return self._session.reports.open(str(result.report_id)).reader.report

    def _seconds_left(self) -> float:
        return self._asked.timeout_s - (time.monotonic() - self._started)


def _step(asked: Request, goal: goals.Goal) -> Request:
    name = asked.name and f"{asked.name.removesuffix(REPORT_SUFFIX)}-{goal}"
    return replace(asked, goal=goal, name=name)
