"""Did the fix work?"""

from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg
from ncu_mcp.api.diagnosis import unit_loads
from ncu_mcp.api.profiles import Profiles, load_profile, loading_ahead
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.compare import credit, launches, scope, summary
from ncu_mcp.compare.launches import Side
from ncu_mcp.compare.pairing import counterpart
from ncu_mcp.compare.run_change import RunChange
from ncu_mcp.compare.steps import compare_steps
from ncu_mcp.program.limit import cut_short
from ncu_mcp.program.program import Program
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.base import NextCapture
from ncu_mcp.results.comparison import Comparison, FindingChange, Run
from ncu_mcp.session import Session
from ncu_mcp.views.mix import mix_changes


def compare_reports(
    session: Session,
    before: Annotated[str, Field(description="Report path or id")],
    after: Annotated[str, Field(description="Report path or id; may be the same report")],
    before_launch: Annotated[int | None, Field(ge=0)] = None,
    after_launch: Annotated[int | None, Field(ge=0)] = None,
    kernel: KernelArg = None,
    series: Annotated[
        list[str] | None,
        Field(max_length=scope.LONGEST_SERIES, description="More reports to tabulate"),
    ] = None,
    fail_over_pct: Annotated[
        float | None, Field(ge=0, description="Flag a regression past this; the CLI exits 3")
    ] = None,
) -> Comparison:
    """Say whether a change made the run and each kernel faster or slower, why, and the new limiter.
    Call it after every edit and recapture.

    It pairs renamed kernels. Given two traces, it compares a step; given one report twice, two
    launches or a kernel's configurations.
    """
    first, second = session.reports.open(before), session.reports.open(after)
    old_report, new_report = first.reader.report, second.reader.report
    is_whole = (kernel, before_launch, after_launch) == (None, None, None) and not series
    if old_report.trace and new_report.trace and is_whole:
        ids = first.id, second.id
        return compare_steps(Program.of(old_report), Program.of(new_report), ids, fail_over_pct)
    if first.id == second.id and None in (before_launch, after_launch):
        chosen = scope.within(old_report, kernel, before_launch, after_launch)
    elif (before_launch, after_launch) == (None, None):
        chosen = scope.whole_runs(old_report, new_report, kernel)
    else:
        chosen = scope.two_launches(old_report, new_report, kernel, before_launch, after_launch)
    start, *between, end = chosen.launches
    in_first = chosen.launches if first.id == second.id else chosen.launches[:-1]
    with (
        loading_ahead(session, first, (info.index for info in in_first)),
        loading_ahead(session, second, [end.index]),
    ):
        old = _side(session, first, start, named=before_launch is not None)
        middle = [(first, _side(session, first, info)) for info in between]
        new = _side(session, second, end, named=after_launch is not None)
    steps = [(first, old), *middle, (second, new)]
    for opened in map(session.reports.open, series or ()):
        info, _ = counterpart(start, old_report, opened.reader.report)
        steps.append((opened, _side(session, opened, info)))
    runs = [_run(opened, side, old) for opened, side in steps]

    same_gpu = not launches.different_gpus(old, new)
    run = chosen.measure(old, new) if same_gpu else RunChange({})
    total = None if run.is_ambiguous else run.total
    pair = chosen.pair if same_gpu else None
    changes = credit.finding_changes(old, new, run.gain_of(pair)) if pair else []
    configurations = run.configurations(fail_over_pct) if total else []
    # What was cut from the later text may be the very launch that regressed.
    may_hide_one = bool(new_report.losses) and after_launch is None
    return Comparison(
        verdict=run.verdict,
        speedup=round(total.speedup, 4) if total else None,
        total=run.shown_total if total else None,
        readings=[round(speedup, 4) for speedup in run.readings],
        summary=summary.summary(run, pair, old, new, changes),
        noise=round(total.noise(), 4) if total else None,
        noise_basis=summary.noise_basis(total) if total else None,
        pairing=chosen.how,
        before=runs[0],
        after=runs[len(between) + 1],
        differences=[
            *(launches.differences(old, new, same_job=pair is not None) if total else ()),
            *(summary.assumptions(run) if total else ()),
            *dict.fromkeys(filter(None, map(cut_short, (old_report, new_report)))),
        ],
        configurations=configurations,
        launch_changes=launches.launch_changes(old, new) if pair else [],
        opcode_changes=mix_changes(old.profile.account, new.profile.account) if pair else [],
        findings=changes,
        metrics=launches.metric_changes(old, new) if pair else [],
        series=runs if len(runs) > 2 else [],
        other_kernels=run.other_kernels(start) if total else [],
        regression=fail_over_pct is not None and (may_hide_one or run.fails_gate(fail_over_pct)),
        next_capture=_next_capture(changes, new),
    )


def _next_capture(changes: list[FindingChange], after: Side) -> NextCapture | None:
    sections = credit.sections_to_judge(changes, after)
    if not sections:
        return None
    reason = "Another capture of the later code would show which findings the change fixed."
    info = after.profile.launch.info
    return suggest_capture(after.report, info, [*sections, m.SOURCE_COUNTERS], reason)


def _side(session: Session, opened: OpenReport, info: LaunchInfo, *, named: bool = False) -> Side:
    profile = load_profile(session, opened, info.index)
    assessment = session.service(Profiles).assess(profile)
    return Side(opened.reader.report, profile, assessment, named, opened.reader.launch)


def _run(opened: OpenReport, side: Side, baseline: Side) -> Run:
    info, ratio = side.profile.launch.info, launches.speedup(baseline, side)
    findings = side.assessment.findings
    return Run(
        report_id=opened.id,
        gpu=info.gpu,
        kernel=info.kernel,
        launch=info.index,
        launches=side.configuration.launch_count,
        duration_ns=side.duration_ns,
        grid=info.grid,
        block=info.block,
        occupancy_pct=side.profile.value(m.ACHIEVED_OCCUPANCY),
        limiter=side.profile.limit.limiter,
        loads=unit_loads(side.profile),
        first_finding=findings[0].id if findings else None,
        speedup=ratio and round(ratio, 4),
    )
