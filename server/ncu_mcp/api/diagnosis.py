"""Why one launch is slow."""

from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, LaunchArg, NvtxRangeArg, ReportArg, SourceRootArg
from ncu_mcp.api.profiles import Profiles, load_profile
from ncu_mcp.api.source import finding_lines
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.diagnose.advice import narrative, whole_program
from ncu_mcp.diagnose.advice.duration_gap import explain_gap
from ncu_mcp.diagnose.advice.ncu_estimates import reject_estimates
from ncu_mcp.diagnose.advice.next_steps import next_steps
from ncu_mcp.diagnose.assessment import Assessment
from ncu_mcp.diagnose.caveats import find_caveats, has_failed
from ncu_mcp.diagnose.figures.distance import describe_bytes, list_floors
from ncu_mcp.diagnose.figures.occupancy import describe_occupancy
from ncu_mcp.diagnose.figures.rates import describe_rates, describe_roofline
from ncu_mcp.diagnose.figures.time_shares import idle_shares, region_shares
from ncu_mcp.diagnose.gains import modelled_ns
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules.low_reuse import low_reuse
from ncu_mcp.diagnose.sampling.pm_sampling import activity_metric, sampling_caveats, was_asked_for
from ncu_mcp.diagnose.sampling.timeline import KernelTimeline, build_timeline, timeline_metrics
from ncu_mcp.program.selection import Selection, select_launch
from ncu_mcp.render.charts.missing import ChartKind
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, Report
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.base import Evidence, LineRef, NextCapture
from ncu_mcp.results.diagnosis import Diagnosis, Finding, UnitLoad
from ncu_mcp.session import Session


def diagnose(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    launch: LaunchArg = None,
    nvtx_range: NvtxRangeArg = None,
    source_root: SourceRootArg = None,
    measured_ns: Annotated[
        float | None,
        Field(
            gt=0,
            allow_inf_nan=False,
            description="Its duration from nsys or a timer, to explain a gap",
        ),
    ] = None,
    chart: Annotated[ChartKind | None, Field(description="Also return this as a PNG")] = None,
) -> Diagnosis:
    """Say why a kernel is slow: the limiting unit, the causes with their metrics, source lines and
    expected gains, a plan, what won't pay, and the next capture if data is missing.

    Call it first on any report. By default it takes a typical launch of the kernel that matters
    most.
    """
    opened = session.reports.open(report)
    whole = opened.reader.report
    selection = select_launch(whole, kernel, launch, nvtx_range)
    info = selection.launch
    profile = load_profile(session, opened, info.index)
    assessment = session.service(Profiles).assess(profile)
    lines = finding_lines(session, profile, [*{*assessment.detected, low_reuse.id}], source_root)
    findings, rates = _with_lines(assessment.findings, lines), describe_rates(profile)
    wants_timeline = chart == "timeline" or was_asked_for(whole.settings)
    sampled = activity_metric(profile.launch) if wants_timeline else []
    timelines = opened.reader.timelines(info.index, sampled) if sampled else ()
    gap = explain_gap(profile, whole.settings, measured_ns) if measured_ns else None
    modelled = modelled_ns(profile)
    bound = whole_program.other_bound(whole, selection.program)
    hypothesis = narrative.hypothesis(profile, assessment, findings[0].lines if findings else ())
    result = Diagnosis(
        report_id=opened.id,
        gpu=info.gpu,
        launch=info.index,
        kernel=info.kernel,
        signature=info.signature,
        grid=info.grid,
        block=info.block,
        toolchain=profile.toolchain.name,
        selection=selection.why,
        duration_ns=selection.traced_ns or info.duration_ns,
        modelled_ns=modelled and round(modelled),
        floors=list_floors(profile),
        bytes_moved=describe_bytes(profile, next(iter(lines.get(low_reuse.id, ())), None)),
        limiter=profile.limit.limiter,
        hypothesis=bound or hypothesis,
        evidence=[Evidence.of(reading) for reading in narrative.limiter_evidence(profile)],
        confidence=assessment.confidence,
        uncertainty=[whole_program.DOUBT] * bool(bound) + assessment.uncertainty,
        loads=unit_loads(profile),
        findings=findings,
        plan=assessment.plan,
        wont_pay=_with_lines(assessment.wont_pay, lines),
        ruled_out=assessment.ruled_out,
        rejected_estimates=reject_estimates(profile, assessment),
        not_measured=assessment.not_measured,
        stalls=narrative.stall_shares(profile),
        regions=region_shares(profile),
        tensor_idle=idle_shares(profile),
        achieved=rates,
        roofline=describe_roofline(rates),
        occupancy=describe_occupancy(
            profile.launch, profile.freedom if profile.toolchain.is_editable else None
        ),
        duration_gap=gap,
        caveats=[
            *find_caveats(whole, profile, selection.program, against_other_timer=gap is not None),
            *sampling_caveats(profile.launch, whole.settings, timelines),
        ],
        next_steps=[whole_program.NEXT_STEP] if bound else next_steps(profile, assessment),
        missing_sections=assessment.missing_sections,
        next_capture=_next_capture(
            whole, profile, assessment, selection, realistic=gap is not None, is_minor=bool(bound)
        ),
    )
    return _with_chart(result, chart, opened) if chart else result


def _with_chart(result: Diagnosis, kind: ChartKind, opened: OpenReport) -> Diagnosis:
    from ncu_mcp.render.charts.png import chart_png

    timeline = load_timeline(opened, result.launch) if kind == "timeline" else None
    return result.model_copy(update={"chart": chart_png(kind, result, timeline)})


def load_timeline(opened: OpenReport, index: int) -> KernelTimeline | None:
    """None if the launch has no samples of the units that the chart shows."""
    launch = opened.reader.launch(index)
    names = timeline_metrics(launch)
    return build_timeline(launch, opened.reader.timelines(index, names)) if names else None


def unit_loads(profile: Profile) -> list[UnitLoad]:
    return [
        UnitLoad(
            unit=load.unit,
            meaning=load.meaning,
            percent=round(load.percent, 2),
            evidence=Evidence.of(load.reading),
        )
        for load in profile.unit_loads
    ]


def _with_lines(findings: list[Finding], lines: dict[str, list[LineRef]]) -> list[Finding]:
    return [f.model_copy(update={"lines": lines.get(f.id, [])}) for f in findings]


def _next_capture(
    report: Report,
    profile: Profile,
    assessment: Assessment,
    selection: Selection,
    *,
    realistic: bool,
    is_minor: bool,
) -> NextCapture | None:
    info, sections = profile.launch.info, assessment.missing_sections
    if realistic and report.settings.cache_control != "none":
        reason = "A capture with warm caches and free clocks would time it as the program runs it."
        return suggest_capture(report, info, sections, reason, realistic=True)
    if not sections or info.is_graph:
        return None
    if has_failed(profile.launch):
        return capture_after_failure(report, profile.launch)
    if is_minor:
        reason = whole_program.CAPTURE_REASON
    elif profile.limit.limiter == "unknown":
        reason = "Another capture would name the limiting unit."
    else:
        reason = "Another capture would " + (
            "confirm the cause and its gain." if assessment.findings else "find the cause."
        )
    return suggest_capture(
        report, info, [*sections, m.SOURCE_COUNTERS], reason, program=selection.program
    )


def capture_after_failure(report: Report, launch: Launch) -> NextCapture:
    reason = "A capture that reruns the program would get the counters without kernel replay."
    return suggest_capture(report, launch.info, (), reason, extra={"replay_mode": "application"})
