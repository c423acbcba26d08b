"""What a report holds, and where its time could be saved."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, NvtxRangeArg, ReportArg
from ncu_mcp.api.diagnosis import capture_after_failure
from ncu_mcp.api.profiles import Glance, Profiles, load_profile, loading_ahead
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.diagnose.caveats import caveat, failure_caveats, has_failed, has_peers
from ncu_mcp.diagnose.coverage import coverage
from ncu_mcp.diagnose.gains import WORTHWHILE
from ncu_mcp.diagnose.limiter import is_whole_graph
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.program import summary, whole_run
from ncu_mcp.program.limit import CUT_SHORT, cut_short
from ncu_mcp.program.names import functor_of
from ncu_mcp.program.program import Program, Ranked
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import KernelCode, Launch, Report
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.base import Caveat, NextCapture
from ncu_mcp.results.diagnosis import Finding
from ncu_mcp.results.overview import Opportunity, Outside, Overview, RankSummary, Settings
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.session import Session

# Kernels further down hold too little time to matter, and each costs a read of its counters.
_KERNELS_ANALYSED = 12
# Reading a kernel's code takes a third of a second, which a smaller share of the time isn't worth.
_WORTH_DISASSEMBLING = 0.03
_MINOR = 0.1
_TO_DIAGNOSE = "This capture collects what `diagnose` needs for {}."


def import_report(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    nvtx_range: NvtxRangeArg = None,
    top: Annotated[int, Field(ge=1, description="Most kernels to list")] = 200,
) -> Overview:
    """Say what bounds a program, and list its kernels by the time that they could save.

    Takes .ncu-rep(z), ncu CSV or text, a folder of rank reports, .nsys-rep, or nsys's .sqlite or
    stats. Call it to choose among many kernels; other tools also take a path directly.
    """
    opened = session.reports.open(report)
    whole = opened.reader.report
    program = Program.of(whole)
    among = program.within(kernel, nvtx_range)
    ranked = program.rank(among)
    kernels = summary.summarise_kernels(program, ranked, top)
    all_ns = sum(its.group.total_ns or 0 for its in ranked)
    opportunities = []
    analysed = 0 if whole.from_nsight_systems else min(top, _KERNELS_ANALYSED)
    glanced = [
        (its.launch.index, (its.group.total_ns or 0) >= _WORTH_DISASSEMBLING * all_ns)
        for its in ranked[:analysed]
    ]
    for position, (limiter, first) in enumerate(_glance_at(session, opened, glanced)):
        kernels[position] = kernels[position].model_copy(update={"limiter": limiter})
        opportunities += _opportunity(ranked[position], first)
    opportunities.sort(key=lambda opportunity: -opportunity.saveable_ns)
    subject = program.subject(ranked)
    # The kernels that matter are then inside a graph, where this trace can't see them.
    is_in_graph = ranked[0].launch.is_graph and subject.saveable_ns < _MINOR * ranked[0].saveable_ns
    subject = ranked[0] if is_in_graph else subject
    profile = _profile(session, opened, subject.launch.index, with_code=True)
    launch, listing = profile.launch, profile.code or KernelCode(())
    can, cannot = coverage(
        profile,
        has_lines=listing.has_lines,
        has_instructions=any(instruction.counters for instruction in listing.instructions),
    )
    if whole.from_nsight_systems:
        cannot = {"why a kernel takes its time": "the next capture"}
    launches = [info for its in ranked for info in its.group.launches]
    ranks, outside = whole_run.summarise_ranks(launches), whole_run.summarise_outside(whole)
    return Overview(
        report_id=opened.id,
        path=str(opened.path) if whole.format == "nsys-rep" else None,
        format=whole.format,
        gpu=whole.gpu,
        launch_count=sum(its.group.launch_count for its in ranked if not its.launch.is_graph),
        kernel_count=len(ranked),
        program=summary.summarise_program(program, ranked),
        kernels=kernels,
        opportunities=opportunities,
        settings=_settings(whole, launch),
        can_answer=can,
        cannot_answer=cannot,
        nvtx_ranges=summary.summarise_ranges(program, among),
        ranks=ranks,
        outside_kernels=outside,
        caveats=list(_caveats(whole, launch)),
        next_steps=_next_steps(program, _most_promising(subject, opportunities), ranks, outside),
        next_capture=_first_capture(program, subject, launch),
    )


def _glance_at(
    session: Session, opened: OpenReport, launches: Sequence[tuple[int, bool]]
) -> list[Glance]:
    """Each is a launch's index, and whether its code is worth reading."""
    profiles = session.service(Profiles)

    def glance(index: int, with_code: bool) -> Glance:
        profile = _profile(session, opened, index, with_code=with_code)
        return profile.limit.limiter, profiles.assess(profile).findings[:1]

    new = [
        i
        for i, is_major in launches
        if is_major and not profiles.glances.find((opened.id, i, True))
    ]
    with loading_ahead(session, opened, (index for index in new if _code_tells(opened, index))):
        return [profiles.glances.get((opened.id, *its), partial(glance, *its)) for its in launches]


def _profile(session: Session, opened: OpenReport, index: int, *, with_code: bool) -> Profile:
    if with_code and _code_tells(opened, index):
        return load_profile(session, opened, index)
    launch = opened.reader.launch(index)
    return Profile(launch, None, has_peers(opened.reader.report, launch))


def _code_tells(opened: OpenReport, index: int) -> bool:
    """With only a duration, as in a survey, it would tell nothing."""
    return any(
        map(opened.reader.launch(index).read, (m.COMPUTE_TOTAL, m.IDEAL_SECTORS, m.EXECUTED))
    )


def _opportunity(kernel: Ranked, findings: list[Finding]) -> list[Opportunity]:
    expected = findings[0].speedup.expected if findings else None
    total = min(kernel.group.configuration_of(kernel.launch).total_ns or 0, kernel.saveable_ns)
    # A gain per unit of work needs other launches to merge with, so it is no saving by itself.
    if not (expected and total) or findings[0].speedup.per_unit_of_work:
        return []
    return [
        Opportunity(
            kernel=kernel.group.name,
            launch=kernel.launch.index,
            finding=findings[0].id,
            saveable_ns=total * (1 - 1 / expected),
        )
    ]


def _caveats(report: Report, launch: Launch) -> Iterator[Caveat]:
    yield from failure_caveats(report, launch)
    if cut := cut_short(report):
        yield caveat(CUT_SHORT, cut)
    if report.trace and report.trace.lost_records:
        yield caveat(
            "lost-records",
            "This trace may lack some launches, as happens when a program is killed. That would "
            "make the GPU look idler than it was.",
        )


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


def _first_capture(program: Program, subject: Ranked, launch: Launch) -> NextCapture | None:
    report, info = program.report, subject.launch
    reason = _TO_DIAGNOSE.format(code(functor_of(info.kernel, info.signature) or info.kernel, 60))
    if is_whole_graph(launch) or (report.from_nsight_systems and not subject.can_be_captured):
        return None
    if report.from_nsight_systems and not report.trace:
        skip = min(1, subject.group.launch_count - 1)
        reason += " It skips the first launch as a warm-up." * skip
        return suggest_capture(report, info, [m.SOURCE_COUNTERS], reason, launch_skip=skip)
    if has_failed(launch):
        return capture_after_failure(report, launch)
    if launch.read(m.COMPUTE_TOTAL) or launch.read(m.IDEAL_SECTORS):
        return None
    return suggest_capture(report, info, [m.SOURCE_COUNTERS], reason, program=program)


def _most_promising(subject: Ranked, opportunities: list[Opportunity]) -> int:
    """A main kernel without an estimate still matters more than a sure saving in a minor one."""
    least_gain_ns = (subject.group.total_ns or 0) * (1 - 1 / WORTHWHILE)
    best = next(iter(opportunities), None)
    return best.launch if best and best.saveable_ns >= least_gain_ns else subject.launch.index


def _next_steps(
    program: Program, launch: int, ranks: RankSummary | None, outside: Outside | None
) -> list[str]:
    report, steps = program.report, []
    if program.pace and program.pace.bound not in ("kernels", None):
        return [
            "Deal with what bounds the program first. Faster kernels can gain little until then."
        ]
    if outside and outside.outweighs_kernels and not report.trace:
        steps.append(
            "More time goes to copies and start-up than to kernels. A capture with "
            'goal="trace" shows whether they bound the program.'
        )
    if report.launches[launch].is_graph:
        return ['Trace the program with goal="trace", which records the kernels inside graphs.']
    if report.from_nsight_systems:
        return [*steps, "Run the next capture, then call `diagnose` on its report."]
    if ranks:
        return [f"Call `diagnose` with `launch={ranks.launch}`, which is on the slowest rank."]
    kernel = code(report.launches[launch].kernel, 60)
    return [f"Call `diagnose` with `launch={launch}` to analyse {kernel}."]
