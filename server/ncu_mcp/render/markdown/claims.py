"""A verdict for each citation."""

from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.claims import Claim, ClaimCheck
from ncu_mcp.safe_text.quoting import code


def render_check_claims(result: ClaimCheck) -> str:
    return text.first_that_fits(_render(result, rows) for rows in text.fewer(len(result.claims)))


def _render(result: ClaimCheck, rows: int) -> str:
    faults_first = sorted(result.claims, key=lambda c: (not c.is_wrong, not c.unchecked))
    more, unchecked = len(faults_first) - rows, sum(bool(c.unchecked) for c in result.claims)
    verdict = ("OK" if result.ok else "Not OK") + f", with {unchecked} unchecked" * bool(unchecked)
    baseline = f", and launch {result.baseline_launch} of the baseline"
    return paragraphs(
        f"# {verdict}",
        f"{result.summary} The text was checked against launch {result.launch} "
        f"({code(result.kernel, 60)}){baseline * (result.baseline_launch is not None)}.",
        bullets(map(_claim, faults_first[:rows])),
        f'{more} more are in `format="json"`.' * (more > 0),
        # Only a pass can be mistaken for more than it is.
        "Reasoning, and numbers given without a metric's name, were not checked." * result.ok,
    )


def _claim(claim: Claim) -> str:
    name = code(claim.metric, 160) + " in the baseline" * claim.in_baseline
    cited = code(claim.cited, 40)
    hint = " The baseline has that value. If you mean the baseline, write `before` after the value."
    hint *= claim.fits_baseline
    if claim.verdict == "unknown_metric":
        guess = f" Did you mean {code(claim.did_you_mean, 160)}?" * bool(claim.did_you_mean)
        return f"**Unknown**: the launch has no metric {name}.{hint or guess}"
    said = f"Right: {name} is {cited}."
    if claim.verdict == "no_value_cited":
        said = f"{name} is named without a value that can be checked."
    if claim.verdict == "not_measured":
        said = f"**Not measured**: {name} is cited as {cited}, but the report has no value for it."
    if claim.verdict == "wrong_value" and isinstance(claim.value, int | float):
        actual = text.metric_value(claim.metric, claim.value, claim.unit)
        said = f"**Wrong**: {name} is {actual}, not {cited}."
    unchecked = f" **Not checked**: {code(claim.unchecked)}."
    return said + hint + unchecked * bool(claim.unchecked)
