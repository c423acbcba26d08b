"""`goal=auto`: survey, triage the top kernel, then add only what its diagnosis lacks."""

import time
from dataclasses import replace

from ncu_mcp.analysis.kernels import group_of
from ncu_mcp.analysis.selection import select_launch
from ncu_mcp.api.capture_result import summarise
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.capture import goals
from ncu_mcp.capture.capturer import Capturer
from ncu_mcp.capture.jobs import Job
from ncu_mcp.capture.options import as_recorded
from ncu_mcp.capture.plan import REPORT_SUFFIX
from ncu_mcp.capture.request import Request
from ncu_mcp.capture.suggest import cover, position
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.model import LaunchInfo, Report
from ncu_mcp.quoting import code
from ncu_mcp.results.capture import Capture, Step
from ncu_mcp.session import Session


def first_step(asked: Request) -> Request:
    """The survey, which takes the caller's filters and none of their extras."""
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
    # One turn for all runs, so that the time budget is not spent in the queue.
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
        survey = first_step(self._asked)
        surveyed = self._take(survey)
        if not surveyed.report_id:
            return self._with_steps(surveyed)
        report = self._session.reports.open(surveyed.report_id).reader.report
        aim = position(as_recorded(survey), report.launches, _past_warm_up(report))
        aimed = replace(self._asked, kernel_regex=None, launch_count=1, **aim)
        result = self._deepen(aimed)
        if result.report and all(step.reused for step in self._steps):
            raise self._capturer.reuse_refusal(result.report)
        warnings = list(dict.fromkeys(surveyed.warnings + result.warnings))
        return self._with_steps(result).model_copy(update={"warnings": warnings})

    def _deepen(self, aimed: Request) -> Capture:
        request = _step(aimed, "triage")
        while True:
            result = self._take(request)
            if not result.report_id:
                return result
            diagnosis = diagnose(self._session, result.report_id)
            lacking = [s for s in diagnosis.missing_sections if self._can_add(s, request)]
            spent = self._budget_spent(result) if lacking else None
            if not lacking or spent:
                found = {
                    "limiter": diagnosis.limiter,
                    "hypothesis": diagnosis.hypothesis,
                    "next_capture": diagnosis.next_capture,
                    "warnings": [*result.warnings, *filter(None, [spent])],
                }
                return result.model_copy(update=found)
            # A diagnosis reads one report, so each run repeats the sections of the last.
            wanted = cover([*request.all_sections, *lacking])
            has_lines = "SourceCounters" in (*request.all_sections, *lacking)
            import_source = (
                has_lines or None if aimed.import_source is None else aimed.import_source
            )
            request = replace(
                _step(aimed, wanted["goal"]),
                sections=wanted["sections"],
                import_source=import_source,
            )

    def _can_add(self, section: str, request: Request) -> bool:
        """A section that was asked for and didn't come would not come on another try."""
        ncu = self._capturer.workspace.setting.ncu
        return section not in request.all_sections and bool(ncu and section in ncu.sections)

    def _budget_spent(self, last: Capture) -> str | None:
        if len(self._steps) >= self._asked.max_runs:
            return f"The diagnosis lacks sections, but all {self._asked.max_runs} runs are used."
        if self._seconds_left() < (last.seconds or 0):  # a deeper run takes at least as long
            return "The diagnosis lacks sections, but too little of `timeout_s` is left for a run."
        return None

    def _take(self, request: Request) -> Capture:
        capturer, number = self._capturer, len(self._steps)
        earlier = capturer.find_earlier(request)
        if earlier:
            opened = self._session.reports.open(str(earlier))
            result = summarise(capturer.describe(request), opened)
        else:
            span = (number / self._asked.max_runs, (number + 1) / self._asked.max_runs)
            try:
                result = capturer.run(
                    replace(request, timeout_s=self._seconds_left()), self._job, span
                )
            except NcuMcpError as error:
                kept = ", ".join(f"{step.goal} {code(step.report_id)}" for step in self._steps)
                note = f" The earlier runs' reports are whole: {kept}." if kept else ""
                raise NcuMcpError(error.problem + note, error.remedy) from None
        if result.report_id:
            step = Step(
                goal=request.goal,
                added_sections=[s for s in request.sections if s not in goals.TRIAGE],
                report_id=result.report_id,
                passes=result.passes,
                reused=earlier is not None,
            )
            self._steps.append(step)
        return result

    def _with_steps(self, result: Capture) -> Capture:
        seconds = round(time.monotonic() - self._started, 1)
        return result.model_copy(update={"steps": self._steps, "seconds": seconds})

    def _seconds_left(self) -> float:
        return self._asked.timeout_s - (time.monotonic() - self._started)


def _step(asked: Request, goal: goals.Goal) -> Request:
    name = asked.name and f"{asked.name.removesuffix(REPORT_SUFFIX)}-{goal}"
    return replace(asked, goal=goal, name=name)


def _past_warm_up(report: Report) -> LaunchInfo:
    """The top kernel's earliest steady launch; after autotuning, its last: the winner."""
    typical = select_launch(report).launch
    group = group_of(report.launches, typical)
    alike = [i for i in group.configuration_of(typical).launches if i.rank == typical.rank]
    return alike[-1] if group.is_autotuned else alike[min(1, len(alike) - 1)]
