"""What a report holds, and where its time could be saved."""

from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, NvtxRangeArg, ReportArg
from ncu_mcp.api.diagnosis import capture_after_failure
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.caveats import failure_caveats, has_failed, has_peers
from ncu_mcp.diagnose.coverage import coverage
from ncu_mcp.diagnose.gains import WORTHWHILE
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.program import whole_run
from ncu_mcp.program.kernels import KernelGroup, group_kernels, main_kernel
from ncu_mcp.program.selection import filter_launches
from ncu_mcp.program.timing_loops import chosen_candidate, launch_to_capture, typical_launch
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, LaunchInfo, Report
from ncu_mcp.results.base import NextCapture
from ncu_mcp.results.overview import (
    KernelSummary,
    Opportunity,
    Outside,
    Overview,
    RankSummary,
    Settings,
)
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.session import Session

# Kernels further down hold too little time to matter, and each costs a read of its counters.
_KERNELS_ANALYSED = 12
# Reading a kernel's code takes a third of a second, which a smaller share of the time isn't worth.
_WORTH_DISASSEMBLING = 0.03
_RANGES_LISTED = 50
_TO_DIAGNOSE = "This capture collects what `diagnose` needs for the top kernel."


def import_report(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    nvtx_range: NvtxRangeArg = None,
    top: Annotated[int, Field(ge=1, description="Most kernels to list")] = 200,
) -> Overview:
    """List a report's kernels by time and by time that could be saved, its capture settings, and
    which questions it can answer.

    Takes .ncu-rep(z), any ncu CSV or text export, a folder of MPI rank reports, or `nsys --stats`
    output. Call it to choose among many kernels; other tools also take a path directly.
    """
    opened = session.reports.open(report)
    whole = opened.reader.report
    launches = filter_launches(whole, kernel, nvtx_range)
    groups = group_kernels(launches)
    all_ns = sum(group.total_ns or 0 for group in groups)
    kernels = [_summary(group, whole, all_ns) for group in groups[:top]]
    opportunities = []
    analysed = 0 if whole.from_nsight_systems else min(top, _KERNELS_ANALYSED)
    for position, group in enumerate(groups[:analysed]):
        index = kernels[position].typical_launch
        if (group.total_ns or 0) >= _WORTH_DISASSEMBLING * all_ns:
            profile = load_profile(session, opened, index)
        else:
            minor = opened.reader.launch(index)
            profile = Profile(minor, None, has_peers(whole, minor))
        kernels[position] = kernels[position].model_copy(update={"limiter": profile.limit.limiter})
        opportunities += _opportunity(group, whole.launches[index], profile)
    opportunities.sort(key=lambda opportunity: -opportunity.saveable_ns)

    main = main_kernel(groups)
    typical = typical_launch(main, whole.launches)
    profile = load_profile(session, opened, typical.index)
    launch, listing = profile.launch, opened.reader.code(typical.index)
    can, cannot = coverage(
        profile,
        has_lines=listing.has_lines,
        has_instructions=any(instruction.counters for instruction in listing.instructions),
    )
    if whole.from_nsight_systems:
        cannot = {"why a kernel takes its time": "the next capture"}
    ranks, outside = whole_run.summarise_ranks(launches), whole_run.summarise_outside(whole)
    capture = _first_capture(whole, main, launch)
    return Overview(
        report_id=opened.id,
        format=whole.format,
        gpu=whole.gpu,
        launch_count=sum(group.launch_count for group in groups),
        kernel_count=len(groups),
        kernels=kernels,
        opportunities=opportunities,
        settings=_settings(whole, launch),
        can_answer=can,
        cannot_answer=cannot,
        nvtx_ranges=whole_run.summarise_nvtx(launches)[:_RANGES_LISTED],
        ranks=ranks,
        outside_kernels=outside,
        caveats=list(failure_caveats(whole, launch)),
        next_steps=_next_steps(
            whole, _most_promising(main, typical, opportunities), ranks, outside
        ),
        next_capture=capture,
    )


def _summary(group: KernelGroup, report: Report, all_ns: float) -> KernelSummary:
    return whole_run.summarise_kernel(
        group,
        typical_launch(group, report.launches),
        all_ns,
        has_timing_loops=chosen_candidate(group, report.launches) is not None,
    )


def _opportunity(group: KernelGroup, typical: LaunchInfo, profile: Profile) -> list[Opportunity]:
    findings = assess(profile).findings
    expected = findings[0].speedup.expected if findings else None
    total = group.configuration_of(typical).total_ns
    # A gain per unit of work needs other launches to merge with, so it is no saving by itself.
    if not (expected and total) or group.is_setup or findings[0].speedup.per_unit_of_work:
        return []
    saveable = total * (1 - 1 / expected)
    return [
        Opportunity(
            kernel=group.name,
            launch=typical.index,
            finding=findings[0].id,
            saveable_ns=saveable,
        )
    ]


def _settings(report: Report, launch: Launch) -> Settings:
    settings, passes = report.settings, launch.value(m.REPLAY_PASSES)
    asked = (
        f"--{o} {settings.options[o]}"
        for o in ("set", "section", "metrics")
        if o in settings.options
    )
    return Settings(
        ncu_version=settings.ncu_version,
        cache_control=settings.cache_control,
        clock_control=settings.clock_control,
        replay_mode=settings.replay_mode,
        replay_passes=int(passes) if passes else None,
        collected=" ".join(asked) or None,
        program=list(settings.program),
    )


def _first_capture(report: Report, main: KernelGroup, launch: Launch) -> NextCapture | None:
    if report.from_nsight_systems:
        skip = min(1, main.launch_count - 1)
        reason = _TO_DIAGNOSE + " It skips the first launch as a warm-up." * skip
        return suggest_capture(report, main.typical, [m.SOURCE_COUNTERS], reason, launch_skip=skip)
    if has_failed(launch):
        return capture_after_failure(report, launch)
    if launch.read(m.COMPUTE_TOTAL) or launch.read(m.IDEAL_SECTORS):
        return None
    aimed = launch_to_capture(main, report.launches)
    return suggest_capture(report, aimed, [m.SOURCE_COUNTERS], _TO_DIAGNOSE)


def _most_promising(
    main: KernelGroup, typical: LaunchInfo, opportunities: list[Opportunity]
) -> int:
    """A main kernel without an estimate still matters more than a sure saving in a minor one."""
    least_gain_ns = (main.total_ns or 0) * (1 - 1 / WORTHWHILE)
    best = next(iter(opportunities), None)
    return best.launch if best and best.saveable_ns >= least_gain_ns else typical.index


def _next_steps(
    report: Report, launch: int, ranks: RankSummary | None, outside: Outside | None
) -> list[str]:
    steps = []
    if outside and outside.outweighs_kernels:
        steps.append(
            "More time goes to copies and start-up than to kernels. `ncu` can't see those, so "
            "study them in Nsight Systems (`nsys profile --stats=true PROGRAM`)."
        )
    if report.from_nsight_systems:
        return [*steps, "Run the next capture, then call `diagnose` on its report."]
    if ranks:
        return [f"Call `diagnose` with `launch={ranks.launch}`, which is on the slowest rank."]
    kernel = code(report.launches[launch].kernel, 60)
    return [f"Call `diagnose` with `launch={launch}` to analyse {kernel}."]
