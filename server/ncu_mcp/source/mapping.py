"""Rank a launch's lines, and assemble the answer."""

from collections.abc import Sequence
from typing import Any

from ncu_mcp.account import measures
from ncu_mcp.account.account import Account
from ncu_mcp.diagnose.caveats import DEBUG_BUILD
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.toolchains.base import Toolchain
from ncu_mcp.diagnose.toolchains.callers import LIBRARY
from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.program.selection import Selection
from ncu_mcp.report import counters
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.base import Caveat, LineRef
from ncu_mcp.results.source import Definition, SourceMap
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.source import notes
from ncu_mcp.source.cache import SourceCache
from ncu_mcp.source.checkout import Checkout
from ncu_mcp.source.definition import find_definitions, rebuild_advice
from ncu_mcp.source.files import SourceFiles
from ncu_mcp.source.lines import LineWriter, sass_line, share
from ncu_mcp.source.ranking import CodeProfile, Ranking

_BRIEF_LINES = 3
_LEAST_BRIEF_SHARE = 0.05
_MOST_DEFINITIONS = 5
_MAY_LACK_LINES = "The build also needs line info, if it has none yet."
_BLAMES = {rule.id: rule.blames for rule in RULES}


def check_finding(finding: str) -> None:
    known = [*_BLAMES, DEBUG_BUILD]
    if finding not in known:
        containing = (name for name in known if len(finding) > 2 and finding.casefold() in name)
        guess = next(containing, None) or nearest(finding[:80], known)
        raise NcuMcpError(
            f"There is no finding {code(finding, 80)}.",
            f"Did you mean {code(guess, 300)}?" if guess else f"The ids are: {', '.join(known)}.",
        )


def map_launch(
    report_id: str,
    report: Report,
    selection: Selection,
    account: Account,
    toolchain: Toolchain,
    *,
    checkout: Checkout | None,
    cache: SourceCache,
    finding: str | None,
    top: int,
    context: int,
    sass: bool,
) -> SourceMap:
    info = selection.launch
    profile = cache.profile(account)
    blames = _BLAMES.get(finding or "")
    by_time = measures.WORKING_TIME if account.layout.is_specialised else measures.TIME
    wanted = blames or (by_time, measures.INSTRUCTIONS)
    ranking = profile.rank(wanted)
    if ranking and ranking.formula == measures.ESTIMATED and not (blames and ranking.total):
        ranking = None  # an estimate can point at a cause, but can neither clear it nor time a line

    answer: dict[str, Any] = {}
    caveats = [Caveat(id="library-kernel", message=toolchain.remark)] if toolchain.remark else []
    if finding and not blames:
        message = (
            f"`{finding}` is a property of the {'launch' if finding in _BLAMES else 'build'} and "
            "has no line of its own, so lines are ranked by time instead."
        )
        caveats.append(Caveat(id="no-line-of-its-own", message=message))
    if ranking is None or ranking.formula == measures.ESTIMATED:
        caveats.append(_not_measured(account, wanted, is_estimated=ranking is not None))
        answer["next_capture"] = notes.source_capture(
            report, info, "This capture collects the counters and the source."
        )
    if ranking:
        answer |= _totals(ranking)
        is_sampled = not blames or isinstance(ranking.measure, measures.Blamed)
        if few := notes.few_samples(ranking, report, info, by_time=is_sampled):
            caveats.append(few[0])
            answer["next_capture"] = few[1]
        if profile.has_lines:
            files = SourceFiles(profile.code, info.kernel, checkout, cache)
            writer = LineWriter(ranking, files)
            answer |= _lines(ranking, writer, top, context, sass)
            named = dict.fromkeys(line.frame.file for line in ranking.lines[:top])
            answer["files"] = [notes.describe_file(files.with_revision(f), checkout) for f in named]
            if checkout and any(files[file].state == "misfiled" for file in named):
                more, answer["definitions"] = _definitions(checkout, info)
                caveats += more
            caveats += filter(None, [notes.chain_caveat(ranking, top)])
        elif profile.account.has_code:
            hottest = sorted(ranking.amounts.items(), key=lambda item: -item[1])[:top]
            answer["hot_sass"] = [sass_line(ranking, *item) for item in hottest]
    if not profile.has_lines and toolchain is not LIBRARY:
        more, found = _without_lines(profile, report, info, toolchain, checkout)
        caveats += more
        answer = found | answer
    return SourceMap(
        report_id=report_id,
        launch=info.index,
        kernel=info.kernel,
        selection=selection.why_with_doubts,
        finding=finding,
        source_root=str(checkout.root) if checkout else None,
        caveats=caveats,
        **answer,
    )


def brief_lines(
    kernel: str,
    account: Account,
    finding_ids: Sequence[str],
    *,
    checkout: Checkout | None,
    cache: SourceCache,
) -> dict[str, list[LineRef]]:
    found: dict[str, list[LineRef]] = {finding: [] for finding in finding_ids}
    profile = cache.profile(account)
    if not profile.has_lines:
        return found
    # Most missing files belong to another project, and git would slow every diagnosis of those.
    files = SourceFiles(profile.code, kernel, checkout, cache, seeks_missing=False)
    for finding in found:
        if ranking := profile.rank(_BLAMES[finding]):
            writer = LineWriter(ranking, files)
            found[finding] = [
                writer.brief(line)
                for place, line in enumerate(ranking.lines[:_BRIEF_LINES])
                if not place or line.amount >= _LEAST_BRIEF_SHARE * ranking.total
            ]
    return found


def within_budget(result: SourceMap, budget: int) -> SourceMap:
    """Long paths and deep call chains can push even five lines past the size of a reply."""
    while len(result.lines) > 1 and len(result.model_dump_json().encode()) > budget:
        *kept, last = result.lines
        result = result.model_copy(
            update={
                "lines": kept,
                "lines_left_out": result.lines_left_out + 1,
                "share_left_out": round(result.share_left_out + last.share, 4),
            }
        )
    return result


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
        "samples": round(profile.account.samples),
        "samples_without_line": share(unplaced, profile.account.samples)
        if profile.account.samples
        else None,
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


def _not_measured(
    account: Account, wanted: Sequence[measures.Measure], *, is_estimated: bool
) -> Caveat:
    if is_estimated:
        message = "These shares are estimated from the code, as the report has no counters for it."
    elif not account.code.collected:
        message = "The report has no counters for single instructions, so lines can't be ranked."
    elif not account.has_code and any(isinstance(m, measures.Counted) and m.among for m in wanted):
        message = (
            f"Finding the {wanted[0].label} takes the machine code (SASS), which this report lacks."
        )
    elif isinstance(wanted[0], measures.Blamed):
        message = "The report has no samples of where the warps wait."
    else:
        message = f"The report doesn't count {wanted[0].label} for single instructions."
    return Caveat(id="no-source-counters", message=message)


def _without_lines(
    profile: CodeProfile,
    report: Report,
    info: LaunchInfo,
    toolchain: Toolchain,
    checkout: Checkout | None,
) -> tuple[list[Caveat], dict[str, Any]]:
    caveats, definitions = _definitions(checkout, info) if checkout else ([], [])
    found: dict[str, Any] = {"definitions": definitions}
    if not profile.code.instructions and (profile.code.sources or profile.code.source_sizes):
        return caveats, found  # the build has line info; only the counters are missing
    advice = rebuild_advice(toolchain, report.settings.program, definitions)
    if profile.account.has_code and report.format == "ncu-rep":
        situation = "The kernel was built without line info."
    elif profile.account.has_code:
        situation = f"This export has no source lines, so give the report itself. {_MAY_LACK_LINES}"
    elif profile.code.instructions:
        situation = (
            "The report lacks the kernel's code. Lines need it, from a build with line info."
        )
    else:
        situation = _MAY_LACK_LINES
    caveats.append(Caveat(id="no-line-info", message=f"{situation} {advice}"))
    found["next_capture"] = notes.source_capture(report, info, "After rebuilding, capture again.")
    return caveats, found


def _definitions(checkout: Checkout, info: LaunchInfo) -> tuple[list[Caveat], list[Definition]]:
    definitions = find_definitions(checkout, info)
    more = len(definitions) - _MOST_DEFINITIONS
    message = f"{more} more definitions have this name: narrow `source_root` to see them."
    caveats = [Caveat(id="more-definitions", message=message)] if more > 0 else []
    return caveats, definitions[:_MOST_DEFINITIONS]
