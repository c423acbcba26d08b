"""Check a draft's citations."""

from collections import defaultdict
from typing import Annotated

from pydantic import Field

from ncu_mcp.api.arguments import KernelArg, LaunchArg, ReportArg
from ncu_mcp.claims.check import check_mentions, cited_metrics
from ncu_mcp.claims.prose import find_figures
from ncu_mcp.claims.timings import Times, check_figure
from ncu_mcp.compare.pairing import counterpart
from ncu_mcp.compare.run_change import speedups_between
from ncu_mcp.program.limit import cut_short
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.readers.labels import EITHER_BASIS, LABELS
from ncu_mcp.results.claims import ClaimCheck
from ncu_mcp.session import Session

_LONGEST_TEXT = 100_000


def check_claims(
    session: Session,
    report: ReportArg,
    text: Annotated[str, Field(max_length=_LONGEST_TEXT, description="Your draft answer")],
    launch: LaunchArg = None,
    kernel: KernelArg = None,
    baseline: Annotated[str | None, Field(description="Earlier report, for `A to B`")] = None,
    baseline_launch: Annotated[int | None, Field(ge=0)] = None,
) -> ClaimCheck:
    """Check each `name = value` in a draft, by ncu's metric name or label, and list what is left
    unchecked. Call it before you send an analysis.
    """
    opened = session.reports.open(report)
    whole = opened.reader.report
    info = select_launch(whole, kernel, launch).launch
    launches = [opened.reader.launch(info.index)]
    runs = [Times(whole, info)]
    if (baseline, baseline_launch) != (None, None):
        reader = session.reports.open(baseline or report).reader
        earlier = select_launch(reader.report, launch=baseline_launch).launch
        if baseline_launch is None:
            earlier, _ = counterpart(info, whole, reader.report)
        launches.insert(0, reader.launch(earlier.index))
        runs.insert(0, Times(reader.report, earlier))
    kernels = {one.kernel for one in (*whole.launches, launches[0].info)}
    labels = _labels()
    mentions = cited_metrics(text, labels, kernels)
    claims = list(check_mentions(mentions, launches, labels))
    figures = dict.fromkeys(find_figures(text, (one.span for one in mentions), info.kernel))
    speedups = speedups_between(runs[0].report, whole) if runs[1:] else []
    for figure in figures:
        claims += check_figure(figure, runs, speedups) if figure.kind != "other" else []
    others = list(dict.fromkeys(figure.text for figure in figures if figure.kind == "other"))
    unchecked = len(others) + sum(bool(claim.unchecked) for claim in claims)
    right = sum(claim.verdict == "ok" for claim in claims)
    wrong = sum(claim.is_wrong for claim in claims)
    return ClaimCheck(
        ok=right > 0 and not wrong,
        summary=_summary(right, wrong) + _left_over(unchecked),
        report_id=opened.id,
        launch=info.index,
        kernel=info.kernel,
        baseline_launch=launches[0].info.index if launches[1:] else None,
        claims=claims,
        unchecked_figures=others,
        cut_short=cut_short(whole),
    )


def _summary(right: int, wrong: int) -> str:
    if not (right or wrong):
        return (
            "The text cites no metric in a form that can be checked. Write each as "
            "`name = value`, such as `Duration = 1.42 ms`."
        )
    if right + wrong == 1:
        return (
            "The one citation that could be checked "
            f"{'matches' if right else 'does not match'} the report."
        )
    if wrong:
        verb = "does" if wrong == 1 else "do"
        return f"{wrong} of {right + wrong} citations {verb} not match the report."
    return f"All {right} citations that could be checked match the report."


def _left_over(unchecked: int) -> str:
    figures = "One figure was" if unchecked == 1 else f"{unchecked} figures were"
    return f" {figures} not checked." * bool(unchecked)


def _labels() -> dict[str, list[str]]:
    names: dict[str, list[str]] = defaultdict(list)
    for label, name in (item for section in LABELS.values() for item in section.items()):
        # "Threads" and "Selected" are everyday words.
        if " " in label or label == "Duration":
            names[label] += [name.replace(EITHER_BASIS, basis) for basis in ("active", "elapsed")]
    return names
