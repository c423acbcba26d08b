"""A verdict for each citation."""

from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.claims import Claim, ClaimCheck


def render_check_claims(result: ClaimCheck) -> str:
    return text.first_that_fits(_render(result, rows) for rows in text.fewer(len(result.claims)))


def _render(result: ClaimCheck, rows: int) -> str:
    faults_first = sorted(
        result.claims, key=lambda claim: claim.verdict in ("ok", "no_value_cited")
    )
    more = len(faults_first) - rows
    return paragraphs(
        f"# {'OK' if result.ok else 'Not OK'}",
        f"{result.summary} Checked against launch {result.launch} ({code(result.kernel, 60)}).",
        bullets(map(_claim, faults_first[:rows])),
        f'{more} more are in `format="json"`.' * (more > 0),
        result.scope,
    )


def _claim(claim: Claim) -> str:
    name, cited = code(claim.metric, 160), code(claim.cited, 40)
    if claim.verdict == "unknown_metric":
        guess = f" Did you mean {code(claim.did_you_mean, 160)}?" * bool(claim.did_you_mean)
        return f"**Unknown**: {name} is not in this launch.{guess}"
    if claim.verdict == "not_measured":
        return f"**Not measured**: {name} is cited as {cited}, but has no value."
    if claim.verdict == "wrong_value" and isinstance(claim.value, int | float):
        actual = text.metric_value(claim.metric, claim.value, claim.unit)
        return f"**Wrong**: {name} is {actual}, not {cited}."
    if claim.verdict != "ok":
        return f"Named without a value: {name}."
    other = f" {code(claim.unchecked, 40)} was **not checked**: it needs the other report."
    return f"Right: {name} is {cited}.{other * bool(claim.unchecked)}"
