"""What a change did to each finding's own counter, and which findings explain a gain."""

import math
from collections.abc import Iterator, Sequence

from ncu_mcp.account.measures import ESTIMATED, Counted, Measure
from ncu_mcp.compare.launches import Side, work_ratio
from ncu_mcp.diagnose.assessment import gains_little
from ncu_mcp.diagnose.caveats import has_failed
from ncu_mcp.diagnose.gains import WORTHWHILE
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Inquiry
from ncu_mcp.results.comparison import Amount, FindingChange, FindingStatus, Verdict
from ncu_mcp.results.diagnosis import Finding
from ncu_mcp.results.phrases import listed

# Waste that falls to the first fraction has been addressed, and to the second, removed.
_REDUCED, _REMOVED = 0.8, 0.05
# Shares of a gain. Predictions are rough, so one that covers half of it is taken to explain it.
_EXPLAINS, _EXPLAINS_A_PART = 0.5, 0.2


def finding_changes(before: Side, after: Side, gain: float | None) -> list[FindingChange]:
    """Those that explain the `gain` come first. It is None unless the kernel is faster."""
    changes = []
    for place, finding in enumerate(before.assessment.detected.values()):
        change = _change(finding, before, after, gain)
        # That a lesser suggestion still stands is no news.
        is_open = change.status == "not_measured" and not gains_little(finding)
        if _has_improved(change) or is_open or finding.kind == "defect" or not place:
            changes.append(change)
    # Only what the earlier capture could have seen counts as new.
    cleared = {entry.id for entry in before.assessment.ruled_out}
    for finding in after.assessment.findings:
        if finding.kind == "defect" and finding.id in cleared - before.assessment.severities.keys():
            new = _change(finding, after, after, None)
            changes.append(new.model_copy(update={"status": "new", "before": None, "amount": None}))
    return sorted(changes, key=lambda change: -change.share_of_gain)


def explain(changes: Sequence[FindingChange], verdict: Verdict, before: Side) -> str:
    credited = [change for change in changes if change.share_of_gain]
    improved = credited or list(filter(_has_improved, changes))
    is_explained = sum(change.share_of_gain for change in credited) >= _EXPLAINS
    doubt = _doubt(changes, before) if verdict == "faster" and not is_explained else ""
    if not improved:
        is_news = verdict == "faster" and changes
        return doubt or "None of the earlier findings explains the gain." * bool(is_news)
    said = "The change reduced " + listed(f"`{change.id}`" for change in improved)
    if verdict != "faster":
        result = {"slower": "slower", "no_change": "no faster"}.get(verdict)
        return f"{said}, but the kernel is {result}." if result else f"{said}."
    if credited:
        said += f", which explains {'the' if is_explained else 'part of the'} gain."
    elif any(change.expected is None for change in improved):
        said += ", and the kernel is faster."
    else:
        said += ", but that is worth too little to explain the gain."
    return f"{said} {doubt}".rstrip()


def _doubt(changes: Sequence[FindingChange], before: Side) -> str:
    """A finding that one capture couldn't measure may be the very one that was fixed."""
    earlier = [change for change in changes if change.status != "new" and not _has_improved(change)]
    unjudged = {
        "later": [change.id for change in earlier if change.status == "not_measured"],
        "earlier": [change.id for change in earlier if change.id not in before.assessment.judged],
    }
    for when, ids in unjudged.items():
        if ids:
            names = listed((f"`{id}`" for id in ids), "or")
            return (
                f"The reports can't tell whether the gain came from fixing {names}, because the "
                f"{when} capture lacks the counters."
            )
    return ""


def sections_to_judge(changes: Sequence[FindingChange], after: Side) -> list[str]:
    """What the later capture would need in order to settle the findings that it left open."""
    if has_failed(after.profile.launch):
        return []
    unjudged = {change.id for change in changes if change.status == "not_measured"}
    inquiry = Inquiry(after.profile)
    for rule in RULES:
        if rule.id in unjudged:
            rule.check(inquiry)
    return list(dict.fromkeys(inquiry.missing_sections))


def _has_improved(change: FindingChange) -> bool:
    return change.status in ("fixed", "reduced")


def _change(finding: Finding, before: Side, after: Side, gain: float | None) -> FindingChange:
    severity, later = finding.derived[0], after.assessment.severities.get(finding.id)
    again = after.assessment.detected.get(finding.id)
    fires = bool(later or again)
    tallies = next(rule.tallies for rule in RULES if rule.id == finding.id)
    # Only a rule's first measure is all waste; the others also hold needed work.
    amounts = _amounts(tallies[:1] if fires else tallies, before, after)
    amount = min(amounts, key=lambda amount: amount.after / amount.before, default=None)
    now = later.value if later and later.formula == severity.formula else None
    # Most severities are shares, which stay put when a fix shrinks the whole along with the waste.
    left = min(
        now / severity.value if now is not None and severity.value else 1,
        amount.after / amount.before if amount else 1,
    )
    if left < 1 and again and not any(isinstance(one, Counted) for one in tallies):
        left = min(left, _gain_left(finding, again))
    status = _status(finding.id, after, left, fires=fires, is_counted=amount is not None)
    removed = {"fixed": 1, "no_longer_applies": 1, "reduced": 1 - left}.get(status, 0)
    share = _share_of_gain(finding.speedup.expected, removed, gain)
    return FindingChange(
        id=finding.id,
        # A rule can also fall silent because something else got worse, but then nothing is gained.
        status="fixed" if share and status == "no_longer_applies" else status,
        measure=severity.name,
        before=severity.value,
        after=now,
        unit=severity.unit,
        amount=amount,
        expected=finding.speedup.expected,
        share_of_gain=share,
    )


def _status(id: str, after: Side, left: float, *, fires: bool, is_counted: bool) -> FindingStatus:
    is_ruled_out = any(entry.id == id for entry in after.assessment.ruled_out)
    if is_ruled_out or (left <= _REMOVED and not fires):
        return "fixed"
    if left <= _REDUCED:
        return "reduced"
    if id in after.assessment.judged:
        return "remains" if fires else "no_longer_applies"
    return "remains" if fires and is_counted else "not_measured"


def _amounts(measures: Sequence[Measure], before: Side, after: Side) -> Iterator[Amount]:
    """The work that a rule blames, where both launches counted it."""
    accounts = before.profile.account, after.profile.account
    # A smaller problem has less of everything.
    is_smaller = (work_ratio(before.profile, after.profile) or 1) < 1
    for measure in measures:
        formulas = {measure.formula(account) for account in accounts}
        if isinstance(measure, Counted) and formulas.isdisjoint((None, ESTIMATED)):
            old, new = (sum(measure.amounts(account).values()) for account in accounts)
            if old and not (is_smaller and new):
                yield Amount(name=measure.label, before=old, after=new)


def _gain_left(finding: Finding, again: Finding) -> float:
    """A launch shape has no work to count, and twice the warps can leave most slots empty."""
    old, new = finding.speedup.expected, again.speedup.expected
    return math.log(new) / math.log(old) if old and new and old >= WORTHWHILE else 1


def _share_of_gain(expected: float | None, removed: float, gain: float | None) -> float:
    """Gains multiply, so their shares are those of their logarithms."""
    if not (expected and gain) or expected < min(WORTHWHILE, gain):
        return 0.0
    share = -math.log(1 - removed * (1 - 1 / expected)) / math.log(gain)
    return round(min(share, 1.0), 2) if share >= _EXPLAINS_A_PART else 0.0
