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
    in_baseline: bool = False
    fits_baseline: bool = False  # wrong for the report, though right for the earlier run
    unchecked: str | None = None  # words beside the name that hold a number which wasn't checked
    did_you_mean: str | None = None

    @property
    def is_wrong(self) -> bool:
        return self.verdict not in ("ok", "no_value_cited")


class ClaimCheck(Result):
    ok: bool
    summary: str
    report_id: str
    launch: int
    kernel: str
    baseline_launch: int | None
    claims: list[Claim]
    scope: str = (
        "This checks `name = value`, and with `baseline`, `name = before to after`. It doesn't "
        "check reasoning, or numbers given without a metric's name."
    )

    @property
    def fails_check(self) -> bool:
        return not self.ok
