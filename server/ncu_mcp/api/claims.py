"""Check a draft's citations."""

from typing import Annotated

from pydantic import Field

from ncu_mcp.analysis.claims import check_text
from ncu_mcp.analysis.selection import select_launch
from ncu_mcp.api.arguments import KernelArg, LaunchArg, ReportArg
from ncu_mcp.results.claims import ClaimCheck
from ncu_mcp.session import Session

_LONGEST_TEXT = 100_000


def check_claims(
    session: Session,
    report: ReportArg,
    text: Annotated[str, Field(max_length=_LONGEST_TEXT, description="Your draft answer")],
    launch: LaunchArg = None,
    kernel: KernelArg = None,
) -> ClaimCheck:
    """Check each ncu metric name in a draft, and the number cited beside it, against one launch.
    Call it before you send an analysis. It allows for rounding and units; it doesn't check
    reasoning.
    """
    opened = session.reports.open(report)
    whole = opened.reader.report
    info = select_launch(whole, kernel, launch).launch
    claims = check_text(text, opened.reader.launch(info.index), {i.kernel for i in whole.launches})
    right = sum(claim.verdict == "ok" for claim in claims)
    wrong = sum(claim.verdict not in ("ok", "no_value_cited") for claim in claims)
    if wrong:
        summary = f"{wrong} of {right + wrong} citations don't match the report."
    elif right:
        summary = f"Every citation ({right}) matches the report."
    else:
        summary = "The text cites no metric with a value. Write each as `name = value`."
    return ClaimCheck(
        ok=right > 0 and not wrong,
        summary=summary,
        report_id=opened.id,
        launch=info.index,
        kernel=info.kernel,
        claims=claims,
    )
