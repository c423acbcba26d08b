"""A verdict for each citation."""

from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.claims import Claim, ClaimCheck


def render_check_claims(result: ClaimCheck) -> str:
    return text.first_that_fits(_render(result, rows) for rows in text.fewer(len(result.claims)))


def _render(result: ClaimCheck, rows: int) -> str:
    faults_first = sorted(result.claims, key=lambda c: (not c.is_wrong, not c.unchecked))
    more, unchecked = len(faults_first) - rows, sum(bool(c.unchecked) for c in result.claims)
    baseline = f" and the baseline's launch {result.baseline_launch}"
    return paragraphs(
        f"# {'OK' if result.ok else 'Not OK'}" + f", with {unchecked} unchecked" * bool(unchecked),
        f"{result.summary} Checked against launch {result.launch} ({code(result.kernel, 60)})"
        f"{baseline * (result.baseline_launch is not None)}.",
        bullets(map(_claim, faults_first[:rows])),
        f'{more} more are in `format="json"`.' * (more > 0),
        result.scope,
    )


def _claim(claim: Claim) -> str:
    name, cited = (
        code(claim.metric, 160) + " in the baseline" * claim.in_baseline,
        code(claim.cited, 40),
    )
    hint = " The baseline has that value: if you mean it, write `before` after the value."
    hint *= claim.fits_baseline
    if claim.verdict == "unknown_metric":
        guess = f" Did you mean {code(claim.did_you_mean, 160)}?" * bool(claim.did_you_mean)
        return f"**Unknown**: {name} is not in this launch.{hint or guess}"
    said = (
        f"Right: {name} is {cited}."
        if claim.verdict == "ok"
        else f"Named without a plain value: {name}."
    )
    if claim.verdict == "not_measured":
        said = f"**Not measured**: {name} is cited as {cited}, but has no value."
    if claim.verdict == "wrong_value" and isinstance(claim.value, int | float):
        actual = text.metric_value(claim.metric, claim.value, claim.unit)
        said = f"**Wrong**: {name} is {actual}, not {cited}."
    return said + hint + f" **Not checked**: {code(claim.unchecked)}." * bool(claim.unchecked)
