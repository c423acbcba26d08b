"""A verdict for each citation."""

from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.claims import SPEEDUP, Claim, ClaimCheck
from ncu_mcp.safe_text.quoting import code


def render_check_claims(result: ClaimCheck) -> str:
    most = max(len(result.claims), len(result.unchecked_figures))
    return text.first_that_fits(_render(result, rows) for rows in text.fewer(most))


def _render(result: ClaimCheck, rows: int) -> str:
    faults_first = sorted(result.claims, key=lambda c: (not c.is_wrong, not c.unchecked))
    others = result.unchecked_figures
    more = len(faults_first[rows:]) + len(others[rows:])
    unchecked = len(others) + sum(bool(c.unchecked) for c in result.claims)
    lacks_baseline = result.baseline_launch is None and any(
        claim.metric == SPEEDUP for claim in result.claims
    )
    verdict = ("OK" if result.ok else "Not OK") + f", with {unchecked} unchecked" * bool(unchecked)
    baseline = f", and launch {result.baseline_launch} of the baseline"
    return paragraphs(
        f"# {verdict}",
        f"{result.summary} The text was checked against launch {result.launch} "
        f"({code(result.kernel, 60)}){baseline * (result.baseline_launch is not None)}.",
        result.cut_short,
        bullets(map(_claim, faults_first[:rows])),
        _others(others[:rows]),
        "To check a speedup, give the earlier report as `baseline`." * lacks_baseline,
        f'{more} more are in `format="json"`.' * (more > 0),
        # Only a pass can be mistaken for more than it is.
        "Reasoning, and any number that isn't listed as right, were not checked." * result.ok,
    )


def _others(figures: list[str]) -> str:
    shown = ", ".join(code(figure, 40) for figure in figures)
    return f"**Not checked**, for want of a metric's name: {shown}." * bool(figures)


def _in_prose(claim: Claim) -> str:
    actual = None
    if isinstance(claim.value, int | float):
        whose = "the baseline's launch" if claim.in_baseline else "the launch"
        actual = f"{whose} takes {text.duration(claim.value)}"
        if claim.metric == SPEEDUP:
            way = "faster" if claim.value >= 1 else "slower"
            factor = text.factor(max(claim.value, 1 / claim.value))
            actual = f"the launch is {factor} {way} than the baseline's"
    if claim.verdict == "no_value_cited":
        return f"**Not checked**: {code(claim.unchecked)}." + f" Note that {actual}." * bool(actual)
    said = "Right" if claim.verdict == "ok" else "**Wrong**"
    unchecked = f" **Not checked**: {code(claim.unchecked)}." * bool(claim.unchecked)
    return f"{said}: the text says {code(claim.cited, 40)}, and {actual}.{unchecked}"


def _claim(claim: Claim) -> str:
    if claim.in_prose:
        return _in_prose(claim)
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
