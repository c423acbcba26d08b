"""Join what a capture left with its exports, its diagnoses and its comparison."""

from collections import Counter

from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.api.export import export_raw
from ncu_mcp.api.profiles import loading_ahead
from ncu_mcp.capture.baseline import Baseline
from ncu_mcp.capture.call import Call
from ncu_mcp.capture.outcome import counterpart
from ncu_mcp.capture.outcome.aim_check import find_aimed, mismatches
from ncu_mcp.capture.taken import Choice, Outcome, Taken
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.changes import list_changes
from ncu_mcp.program.kernels import group_kernels
from ncu_mcp.program.program import Ranked
from ncu_mcp.program.summary import share_of, summarise_kernels, summarise_program
from ncu_mcp.report.model import Report
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.capture import AimedLaunch, Capture, CapturedKernel, Step
from ncu_mcp.results.comparison import Comparison
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.safe_text.quoting import code, shorten
from ncu_mcp.session import Session

_KERNELS_LISTED = 10
_OUTPUT_BYTES = 600


def present(session: Session, call: Call, outcome: Outcome, baseline: Baseline | None) -> Capture:
    last, choice = outcome.runs[-1], outcome.choice
    is_auto, opened = call.asked.goal == "auto", last.opened
    files, failed_exports = _export(session, call, outcome)
    diagnoses, misses = _diagnose_aimed(session, choice, opened)
    comparison, doubts = _compare(session, baseline, opened)
    diagnosis = next(iter(diagnoses.values()), None)
    if opened and not choice and (is_auto or comparison):
        launch = comparison.after.launch if comparison else None
        diagnosis = diagnose(session, opened.id, launch=launch)
    program = summarise_program(choice.program, choice.ranked) if choice else None
    warnings = [
        *misses,
        *doubts,
        *outcome.warnings,
        *(warning for taken in reversed(outcome.runs) for warning in taken.warnings),
        *failed_exports,
    ]
    report = opened.reader.report if opened else None
    kernels = _kernels(report) if report else []
    is_missed = bool(choice and choice.aimed and opened and choice.aimed[0] not in diagnoses)
    is_missed |= bool(baseline and opened and not comparison)
    is_incomplete = (outcome.is_incomplete or is_missed) and last.status == "done"
    return Capture(
        **dict(last.planned),
        status="incomplete" if is_incomplete else last.status,
        seconds=round(outcome.seconds, 1),
        report_id=opened.id if opened else None,
        report=_report_path(last),
        files=files,
        passes=last.passes,
        launch_count=report.launch_count if report else None,
        ranks=len({info.rank for info in report.launches} - {None}) or None if report else None,
        kernels=kernels[:_KERNELS_LISTED],
        kernels_left_out=len(kernels[_KERNELS_LISTED:]),
        missing=list(last.missing),
        warnings=list(dict.fromkeys(warnings)),
        program_output=last.run.output.program_tail(_OUTPUT_BYTES, call.workspace.secrets) or None
        if last.run
        else None,
        next_capture=diagnosis.next_capture if diagnosis else outcome.next_capture,
        program=program,
        program_kernels=summarise_kernels(choice.program, choice.ranked, _KERNELS_LISTED)
        if choice
        else [],
        changes=list_changes(choice.program, program, diagnoses) if choice and program else [],
        comparison=comparison,
        aimed=[_aimed(choice, *its) for its in diagnoses.items()] if choice else [],
        steps=[_step(taken, taken.opened) for taken in outcome.runs if taken.opened and is_auto],
        launch=diagnosis.launch if diagnosis else None,
        limiter=diagnosis.limiter if diagnosis else None,
        hypothesis=diagnosis.hypothesis if diagnosis else None,
    )


def _export(session: Session, call: Call, outcome: Outcome) -> tuple[dict[str, str], list[str]]:
    """Every new report is exported. The files named are the last one's, and the trace."""
    files: dict[str, str] = {}
    traces: dict[str, str] = {}
    failures = []
    for taken in outcome.runs:
        for number, path in enumerate(taken.kept_traces):
            traces["nsys_report" + f"_{number}" * bool(number)] = str(path)
        if not (taken.opened and taken.run):
            files = {}
        elif taken.opened.reader.report.trace:
            traces |= {} if taken is outcome.runs[-1] else {"trace": str(taken.opened.path)}
        else:
            out_dir, details = str(call.workspace.out_dir), taken.plan.request.details
            try:
                files = export_raw(session, taken.opened.id, out_dir, details=details).files
            except (NcuMcpError, OSError) as error:
                failures.append(f"The report is whole, but its exports failed: {code(error, 300)}")
    return files | traces, failures


def _diagnose_aimed(
    session: Session, choice: Choice | None, opened: OpenReport | None
) -> tuple[dict[Ranked, Diagnosis], list[str]]:
    if not (choice and choice.aimed and opened):
        return {}, []
    found = find_aimed(choice.aimed, opened.reader.report)
    with loading_ahead(session, opened, (its.index for its in found.values())):
        diagnoses = {k: diagnose(session, opened.id, launch=its.index) for k, its in found.items()}
    return diagnoses, list(mismatches(choice.program, choice.aimed, found, opened.reader.report))


def _compare(
    session: Session, baseline: Baseline | None, opened: OpenReport | None
) -> tuple[Comparison | None, list[str]]:
    if not (baseline and opened):
        return None, []
    from ncu_mcp.api.comparison import compare_reports  # most captures need none of its imports

    ids, launch = (baseline.opened.id, opened.id), baseline.launch
    if not launch:
        return compare_reports(session, *ids), []
    facts = launch, baseline.opened.reader.report, opened.reader.report, baseline.request
    found = counterpart.find_counterpart(*facts)
    if found:
        session.reports.aim(opened, found)
    comparison = compare_reports(session, *ids, launch.index, found.index) if found else None
    return comparison, list(counterpart.doubts(*facts, found))


def _report_path(taken: Taken) -> str | None:
    """A cancelled run may have left a part of one."""
    if taken.opened:
        return str(taken.opened.path)
    return str(taken.plan.report) if taken.run and taken.plan.report.exists() else None


def _kernels(report: Report) -> list[CapturedKernel]:
    groups = group_kernels(report.launches)
    instances = Counter(name for name, _ in {(group.name, group.signature) for group in groups})
    return [
        CapturedKernel(
            name=shorten(group.name, 120),
            signature=shorten(group.signature, 160) if instances[group.name] > 1 else None,
            launches=group.launch_count,
            total_ns=group.total_ns,
        )
        for group in groups
    ]


def _aimed(choice: Choice, kernel: Ranked, diagnosis: Diagnosis) -> AimedLaunch:
    return AimedLaunch(
        kernel=diagnosis.kernel,
        launch=diagnosis.launch,
        program_share=share_of(choice.program, kernel.saveable_ns),
        chosen_ns=kernel.typical_ns,
        captured_ns=diagnosis.duration_ns,
        limiter=diagnosis.limiter,
    )


def _step(taken: Taken, opened: OpenReport) -> Step:
    request = taken.plan.request
    return Step(
        goal=request.goal,
        added_sections=[] if request.goal == "trace" else list(request.sections),
        report_id=opened.id,
        passes=taken.passes,
        reused=taken.run is None,
    )
