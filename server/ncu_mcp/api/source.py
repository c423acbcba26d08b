"""From a finding to the line to edit."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from ncu_mcp.account import counters
from ncu_mcp.analysis.kernels import is_library_kernel
from ncu_mcp.analysis.rules import RULES
from ncu_mcp.analysis.selection import select_launch
from ncu_mcp.api import source_notes
from ncu_mcp.api.arguments import KernelArg, LaunchArg, NvtxRangeArg, ReportArg, SourceRootArg
from ncu_mcp.api.source_lines import LineWriter, sass_line, share
from ncu_mcp.model import LaunchInfo, Report
from ncu_mcp.render.text import REPLY_BUDGET
from ncu_mcp.results.base import Caveat, LineRef
from ncu_mcp.results.source import SourceMap
from ncu_mcp.session import Session
from ncu_mcp.source import measures
from ncu_mcp.source.cache import SourceCache
from ncu_mcp.source.checkout import Checkout, choose_root
from ncu_mcp.source.definition import Definition, find_definitions, rebuild_advice
from ncu_mcp.source.files import SourceFiles
from ncu_mcp.source.ranking import CodeProfile, Ranking
from ncu_mcp.store import OpenReport

_DEFAULT_TOP = 5
_DEFAULT_CONTEXT = 1
_BRIEF_LINES = 3
_LEAST_BRIEF_SHARE = 0.05
_MOST_DEFINITIONS = 5


def map_to_source(
    session: Session,
    report: ReportArg,
    kernel: KernelArg = None,
    launch: LaunchArg = None,
    finding: Annotated[str | None, Field(description="A finding id from diagnose")] = None,
    source_root: SourceRootArg = None,
    nvtx_range: NvtxRangeArg = None,
    top: Annotated[int, Field(ge=1, le=200, description="Lines to list")] = _DEFAULT_TOP,
    context: Annotated[
        int, Field(ge=0, le=50, description="Source lines on each side")
    ] = _DEFAULT_CONTEXT,
    sass: Annotated[bool, Field(description="Add each line's SASS")] = False,
) -> SourceMap:
    """Name the source lines to edit. Call it after diagnose, for the root cause or before a code
    change. Ranks by the finding's own counters, or else by time, with each stall moved from the
    line that waits to the line that causes it. Gives callers, loops, the index and the declaration.
    """
    if finding is not None:
        measures.check_finding(finding, [rule.id for rule in RULES])
    checkout = _checkout(session, source_root)
    opened = session.reports.open(report)
    selection = select_launch(opened.reader.report, kernel, launch, nvtx_range)
    info = selection.launch
    profile = _profile(session, opened, info.index).disassembled
    by_time = finding not in measures.BY_FINDING
    wanted = measures.BY_FINDING.get(finding or "", (measures.TIME, measures.INSTRUCTIONS))
    ranking = profile.rank(wanted)

    answer: dict[str, Any] = {}
    caveats = [source_notes.LIBRARY_KERNEL] if is_library_kernel(info) else []
    if finding and finding in measures.PROPERTY_OF:
        message = (
            f"`{finding}` is a property of the {measures.PROPERTY_OF[finding]} and has no line of "
            "its own, so this ranks by time."
        )
        caveats.append(Caveat(id="no-line-of-its-own", message=message))
    if ranking is None:
        caveats.append(_not_measured(profile, finding, wanted))
        answer["next_capture"] = source_notes.source_capture(
            opened.reader.report, info, "Collect per-instruction counters and import the source."
        )
    else:
        answer |= _totals(ranking)
        is_sampled = by_time or isinstance(ranking.measure, measures.Blamed)
        if few := source_notes.few_samples(ranking, opened.reader.report, info, by_time=is_sampled):
            caveats.append(few[0])
            answer["next_capture"] = few[1]
        if profile.has_lines:
            files = _files(session, profile, info, checkout)
            writer = LineWriter(ranking, files, finding)
            answer |= _lines(ranking, writer, top, context, sass)
            named = dict.fromkeys(line.frame.file for line in ranking.lines[:top])
            answer["files"] = [source_notes.describe_file(files[f], checkout) for f in named]
            if checkout and any(files[file].state == "misfiled" for file in named):
                notes, answer["definitions"] = _definitions(checkout, info)
                caveats += notes
            caveats += filter(None, [source_notes.chain_caveat(ranking, top)])
        elif profile.has_sass:
            hottest = sorted(ranking.amounts.items(), key=lambda item: -item[1])[:top]
            answer["hot_sass"] = [sass_line(ranking, *item) for item in hottest]
    if not profile.has_lines and not is_library_kernel(info):
        notes, found = _without_lines(profile, opened.reader.report, info, checkout)
        caveats += notes
        answer = found | answer
    result = SourceMap(
        report_id=opened.id,
        launch=info.index,
        kernel=info.kernel,
        selection=selection.why,
        finding=finding,
        source_root=str(checkout.root) if checkout else None,
        caveats=caveats,
        **answer,
    )
    is_default_size = top <= _DEFAULT_TOP and context <= _DEFAULT_CONTEXT and not sass
    return _within_budget(result) if is_default_size else result


def finding_lines(
    session: Session,
    opened: OpenReport,
    index: int,
    finding_ids: Sequence[str],
    source_root: str | None,
) -> dict[str, list[LineRef]]:
    """The top lines of each finding; none where the report has no lines or counters for it."""
    found: dict[str, list[LineRef]] = {finding: [] for finding in finding_ids}
    checkout = _checkout(session, source_root)
    if found.keys().isdisjoint(measures.BY_FINDING):
        return found
    profile = _profile(session, opened, index)
    if not profile.has_lines:
        return found
    files = _files(session, profile, opened.reader.report.launches[index], checkout)
    for finding in found:
        if ranking := profile.rank(measures.BY_FINDING.get(finding, ())):
            writer = LineWriter(ranking, files, finding)
            found[finding] = [
                writer.brief(line)
                for place, line in enumerate(ranking.lines[:_BRIEF_LINES])
                if not place or line.amount >= _LEAST_BRIEF_SHARE * ranking.total
            ]
    return found


def _checkout(session: Session, source_root: str | None) -> Checkout | None:
    root = choose_root(source_root)
    return session.service(SourceCache).checkout(root) if root else None


def _profile(session: Session, opened: OpenReport, index: int) -> CodeProfile:
    return session.service(SourceCache).profile(opened.reader.code(index))


def _files(
    session: Session, profile: CodeProfile, info: LaunchInfo, checkout: Checkout | None
) -> SourceFiles:
    return SourceFiles(profile.code, info.kernel, checkout, session.service(SourceCache).line_map)


def _totals(ranking: Ranking) -> dict[str, Any]:
    profile = ranking.profile
    unplaced = sum(
        sum(counters.stalls(instruction).values())
        for instruction, placements in zip(
            profile.code.instructions, profile.placements, strict=True
        )
        if not placements
    )
    return {
        "ranked_by": ranking.measure.label,
        "formula": ranking.formula,
        "total": round(ranking.total),
        "samples": round(profile.samples),
        "samples_without_line": share(unplaced, profile.samples) if profile.samples else None,
    }


def _lines(
    ranking: Ranking, writer: LineWriter, top: int, context: int, sass: bool
) -> dict[str, Any]:
    rest = ranking.lines[top:]
    return {
        "lines": [writer.full(line, context, sass) for line in ranking.lines[:top]],
        "lines_left_out": len(rest),
        "share_left_out": share(sum(line.amount for line in rest), ranking.total),
    }


def _within_budget(result: SourceMap) -> SourceMap:
    """Long paths and deep call chains can push even five lines past the size of a reply."""
    while len(result.lines) > 1 and len(result.model_dump_json().encode()) > REPLY_BUDGET:
        *kept, last = result.lines
        result = result.model_copy(
            update={
                "lines": kept,
                "lines_left_out": result.lines_left_out + 1,
                "share_left_out": round(result.share_left_out + last.share, 4),
            }
        )
    return result


def _not_measured(
    profile: CodeProfile, finding: str | None, wanted: Sequence[measures.Measure]
) -> Caveat:
    if any(measure.formula(profile.code.collected) for measure in wanted):
        message = f"`{finding}` is counted by opcode, and this report holds no SASS."
    elif profile.code.instructions:
        message = f"This report has no per-instruction count of {wanted[0].label}."
    else:
        message = "This report has no per-instruction counters, so no line can be ranked."
    return Caveat(id="no-source-counters", message=message)


def _without_lines(
    profile: CodeProfile, report: Report, info: LaunchInfo, checkout: Checkout | None
) -> tuple[list[Caveat], dict[str, Any]]:
    caveats, definitions = _definitions(checkout, info) if checkout else ([], [])
    found: dict[str, Any] = {"definitions": definitions}
    if not profile.code.instructions and (profile.code.sources or profile.code.source_sizes):
        return caveats, found  # the build has line info; only the counters are missing
    advice = rebuild_advice(info, report.settings.program, definitions)
    if profile.has_sass and report.format == "ncu-rep":
        situation = "The kernel has no line info."
    elif profile.has_sass:
        situation = "This export has no lines: give the report itself, which needs line info."
    elif profile.code.instructions:
        situation = (
            "The report has counters but not the kernel's code. Lines need both, and line info."
        )
    else:
        situation = "Lines also need line info, if the build lacks it."
    caveats.append(Caveat(id="no-line-info", message=f"{situation} {advice}"))
    found["next_capture"] = source_notes.source_capture(report, info, "Then capture again.")
    return caveats, found


def _definitions(checkout: Checkout, info: LaunchInfo) -> tuple[list[Caveat], list[Definition]]:
    definitions = find_definitions(checkout, info)
    more = len(definitions) - _MOST_DEFINITIONS
    message = f"{more} more definitions have this name: narrow `source_root` to see them."
    caveats = [Caveat(id="more-definitions", message=message)] if more > 0 else []
    return caveats, definitions[:_MOST_DEFINITIONS]
