"""A change that a rule has found, with its finding as the reply would give it."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.diagnose.confidence import lower_of
from ncu_mcp.diagnose.gains import POOR_FIT, has_figures, misfit, state_gain
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.ranking import place
from ncu_mcp.diagnose.rules.base import Found, Rule
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.results.base import Confidence, Derived, Evidence
from ncu_mcp.results.diagnosis import Finding, Speedup

_GONE = Speedup(expected=None, ceiling=None, capped_by="the kernel would not run at all")


class Candidate(Struct, frozen=True, eq=False):
    finding: Finding
    found: Found
    gain: float  # the model's, even where the reply gives no figure


def in_order(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda one: place(one.found, one.finding.kind, one.gain))


def is_in_the_code(rule: Rule, found: Found) -> bool:
    return bool(rule.blames) and not found.is_of_the_launch


def make_candidate(
    profile: Profile, rule: Rule, found: Found, at_most: Confidence, *, is_measured: bool
) -> Candidate:
    if not is_measured:
        at_most = lower_of(at_most, "medium" if has_figures(profile) else "low")
    if misfit(profile) > POOR_FIT:
        at_most = lower_of(at_most, "medium")
    is_estimate = is_in_the_code(rule, found) and profile.account.grade == "estimated"
    edit = found.edit or rule.edit
    if edit in profile.toolchain.swaps:
        found = replace(found, change=replace(found.change, over_floor=PARAMETERS.library_distance))
    finding = Finding(
        id=rule.id,
        kind=found.kind or rule.kind,
        change=profile.toolchain.headline(edit, found.headline),
        summary=f"judging by the code, {found.summary}" if is_estimate else found.summary,
        evidence=[Evidence.of(reading) for reading in found.evidence],
        derived=[found.severity if is_measured else marked(found.severity, "estimated")],
        confidence=lower_of(found.confidence, at_most),
        speedup=_GONE if profile.toolchain.goes else state_gain(profile, found.change),
        fix=profile.toolchain.advice(edit, found.fix, found.note),
    )
    gain = finding.speedup.expected
    if gain is None:
        gain = profile.what_if.predict(found.change).gain
    return Candidate(finding, found, gain)


def marked(severity: Derived, how: str) -> Derived:
    return severity.model_copy(update={"formula": f"{severity.formula}, {how}"})
