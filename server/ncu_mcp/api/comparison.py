"""Did the fix work?"""

from typing import Annotated

from pydantic import Field

from ncu_mcp import metrics as m
from ncu_mcp.analysis import compare, noise
from ncu_mcp.analysis.compare import Side
from ncu_mcp.analysis.kernels import group_kernels
from ncu_mcp.analysis.pairing import counterpart
from ncu_mcp.analysis.selection import filter_launches, select_launch
from ncu_mcp.api.arguments import KernelArg
from ncu_mcp.api.diagnosis import unit_loads
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.model import LaunchInfo
from ncu_mcp.results.comparison import Comparison, Run
from ncu_mcp.session import Session
from ncu_mcp.store import OpenReport

_LONGEST_SERIES = 20

Step = tuple[OpenReport, LaunchInfo]


def compare_reports(
    session: Session,
    before: Annotated[str, Field(description="Report path or id")],
    after: Annotated[str, Field(description="Report path or id; may be the same report")],
    before_launch: Annotated[int | None, Field(ge=0)] = None,
    after_launch: Annotated[int | None, Field(ge=0)] = None,
    kernel: KernelArg = None,
    series: Annotated[
        list[str] | None, Field(max_length=_LONGEST_SERIES, description="More reports to tabulate")
    ] = None,
    fail_over_pct: Annotated[
        float | None, Field(ge=0, description="Flag a regression past this; the CLI exits 3")
    ] = None,
) -> Comparison:
    """Say whether a change worked: faster, slower or within noise, which findings' counters were
    fixed, and the new limiter. Call it after every edit and recapture.

    It pairs renamed kernels. Given one report twice, it compares two launches or tabulates a
    kernel's launch configurations.
    """
    first, second = session.reports.open(before), session.reports.open(after)
    if first.id == second.id and None in (before_launch, after_launch):
        steps, pairing = _within(first, kernel, before_launch, after_launch)
    else:
        steps, pairing = _across(first, second, kernel, before_launch, after_launch)
    last = len(steps) - 1
    for reference in series or ():
        opened = session.reports.open(reference)
        steps.append(
            (opened, counterpart(steps[0][1], first.reader.report, opened.reader.report)[0])
        )
    named = {0: before_launch is not None, last: after_launch is not None}
    sides = [
        Side(
            opened.reader.report,
            load_profile(session, opened, info.index),
            named.get(position, False),
        )
        for position, (opened, info) in enumerate(steps)
    ]
    runs = [_run(opened, side, sides[0]) for (opened, _), side in zip(steps, sides, strict=True)]
    old, new = sides[0], sides[last]
    ratio = compare.speedup(old, new)
    level, basis = noise.noise(old.timing, new.timing) if ratio else (0.0, None)
    verdict = noise.verdict(ratio, level)
    same_gpu = not compare.different_gpus(old, new)
    changes = compare.finding_changes(old, new) if same_gpu else []
    unfiltered = (kernel, before_launch, after_launch) == (
        None,
        None,
        None,
    ) and first.id != second.id
    others = compare.other_kernels(old, new) if unfiltered and same_gpu else []
    if unfiltered and len({info.signature for info in old.report.launches}) > 1:
        pairing += ", for the kernel with the most time before"
    gated = [(ratio, level), *((other.speedup, other.noise) for other in others)]
    return Comparison(
        verdict=verdict,
        speedup=runs[last].speedup,
        summary=compare.summary(verdict, level, old, new, changes),
        noise=round(level, 4) if ratio else None,
        noise_basis=basis,
        pairing=pairing,
        before=runs[0],
        after=runs[last],
        differences=compare.differences(old, new) if ratio else [],
        findings=changes,
        metrics=compare.metric_changes(old, new) if same_gpu else [],
        series=runs if len(runs) > 2 else [],
        other_kernels=others,
        regression=fail_over_pct is not None
        and any(noise.fails_gate(*pair, fail_over_pct) for pair in gated),
    )


def _across(
    first: OpenReport,
    second: OpenReport,
    kernel: str | None,
    before_launch: int | None,
    after_launch: int | None,
) -> tuple[list[Step], str]:
    old_report, new_report = first.reader.report, second.reader.report
    if before_launch is None and after_launch is not None and kernel is None:
        new = select_launch(new_report, launch=after_launch).launch
        old, how = counterpart(new, new_report, old_report)
        return [(first, old), (second, new)], how
    old = select_launch(old_report, kernel, before_launch).launch
    if after_launch is None:
        new, how = counterpart(old, old_report, new_report)
    else:
        new, how = select_launch(new_report, launch=after_launch).launch, "as given"
    return [(first, old), (second, new)], how


def _within(
    opened: OpenReport, kernel: str | None, before_launch: int | None, after_launch: int | None
) -> tuple[list[Step], str]:
    groups = group_kernels(filter_launches(opened.reader.report, kernel))
    subjects = [group for group in groups if not group.is_setup]
    launches = [
        configuration.typical for group in subjects for configuration in group.configurations
    ]
    # Two kernels are a before and after; among more, only a filter says which belong together.
    is_one_subject = len(subjects) == 1 or len(launches) == 2 or kernel is not None
    if (before_launch, after_launch) != (None, None) or not (
        is_one_subject and 2 <= len(launches) <= _LONGEST_SERIES
    ):
        raise NcuMcpError(
            "`before` and `after` are the same report, and it's not clear which launches "
            "to compare.",
            "Give both `before_launch` and `after_launch`; import_report lists them.",
        )
    launches.sort(key=lambda info: info.index)
    return [(opened, info) for info in launches], "in launch order, the first against the last"


def _run(opened: OpenReport, side: Side, baseline: Side) -> Run:
    info, ratio = side.profile.launch.info, compare.speedup(baseline, side)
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
