"""The answer of `check_claims`."""

from typing import Literal

from ncu_mcp.results.base import Result

ClaimVerdict = Literal["ok", "wrong_value", "unknown_metric", "not_measured", "no_value_cited"]


class Claim(Result):
    metric: str
    cited: str | None
    verdict: ClaimVerdict
    value: int | float | str | None = None
    unit: str = ""
    unchecked: str | None = None  # the other end of "from A to B"
    did_you_mean: str | None = None


class ClaimCheck(Result):
    ok: bool
    summary: str
    report_id: str
    launch: int
    kernel: str
    claims: list[Claim]
    scope: str = (
        "This checks metric names and the numbers cited beside them. It doesn't check reasoning, "
        "or numbers given without a metric's name."
    )

    @property
    def fails_check(self) -> bool:
        return not self.ok
