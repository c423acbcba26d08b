"""The answer of `check_claims`."""

from typing import Literal

from ncu_mcp.results.base import Result

ClaimVerdict = Literal["ok", "wrong_value", "unknown_metric", "not_measured", "no_value_cited"]
SPEEDUP = "speedup"  # stands for a metric's name in a claim about the ratio of two durations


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
    in_prose: bool = False  # a duration or a speedup that the text gave without a metric's name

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
    unchecked_figures: list[str] = []  # percentages, rates and the like, with no metric's name
    cut_short: str | None = None  # says so, if the report is a survey that stopped at its limit
    scope: str = (
        "This checks figures that stand beside a metric's name, and the kernel's duration and "
        "speedup. It doesn't check reasoning, or whole numbers that have neither a name nor a unit."
    )

    @property
    def fails_check(self) -> bool:
        return not self.ok
