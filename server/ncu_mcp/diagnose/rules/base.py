"""What a rule is, what it may ask, and the three things that it can conclude."""

from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.measures import Measure
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.perf.sizes import SIZES, Sizes
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Concept, Reading
from ncu_mcp.results.base import Confidence, Derived
from ncu_mcp.results.diagnosis import Kind, Limiter

MEMORY_OR_LATENCY: tuple[Limiter, ...] = ("dram", "l2", "l1", "latency")
# Work that is a smaller share than this can't cost the 5% that makes a change worthwhile.
NEGLIGIBLE = 0.05


class Inquiry:
    """A launch as one rule sees it. What the rule needs is noted, and so never declared."""

    def __init__(self, profile: Profile, sizes: Sizes = SIZES) -> None:
        self.profile = profile
        self.sizes = sizes
        self.needs: dict[Concept, None] = {}

    def need(self, concept: Concept) -> Reading | None:
        """Read a metric that is worth a capture. `profile.read` is for stand-ins and extras."""
        self.needs[concept] = None
        return self.profile.read(concept)

    @property
    def account(self) -> Account:
        self.need(m.COMPUTE_TOTAL)
        self.need(m.IDEAL_SECTORS)
        return self.profile.account

    @property
    def missing_sections(self) -> list[str]:
        return [concept.section for concept in self.needs if not self.profile.read(concept)]

    def best(self, *outcomes: "Found | None") -> "Found | None":
        """Of a rule's forms, the one that gains most."""
        found = list(filter(None, outcomes))
        if len(found) < 2:
            return next(iter(found), None)
        return max(found, key=lambda one: self.profile.what_if.predict(one.change).gain)

    def cite(self, *wanted: Concept | Path) -> tuple[Reading, ...]:
        """Those that were measured. If none was, the figures that an estimate starts from."""
        readings: list[Reading] = []
        for one in wanted:
            if isinstance(one, Concept):
                readings += self.profile.readings(one)
            elif load := self.profile.loads.of_path(one):
                readings.append(load.reading)
        unique = {reading.name: reading for reading in readings}
        return tuple(unique.values()) or self.profile.readings(
            m.BLOCK_SIZE, m.GRID_SIZE, m.DURATION
        )


class Found(Struct, frozen=True, kw_only=True):
    summary: str
    evidence: tuple[Reading, ...]
    severity: Derived  # larger is worse; `compare_reports` follows it across a fix
    fix: str  # for CUDA C++; other toolchains have their own words for the edit
    note: str = ""  # follows the fix in any toolchain's words
    edit: Edit | None = None  # overrides the rule's
    headline: str | None = None  # more exact than the edit's own name, in any toolchain
    change: Change
    confidence: Confidence = "high"  # that the edit does what `change` says
    kind: Kind | None = None  # overrides the rule's
    # Apart from the order of sums. "approximate" loses the last bits, and "narrower" many more.
    accuracy: Literal["kept", "approximate", "narrower"] = "kept"
    is_of_the_launch: bool = False  # no instruction is to blame, although the rule can blame some
    is_always_shown: bool = False  # it explains the kernel's time, even if its fix won't pay


class Absent(Struct, frozen=True):
    """Counted, and too little to gain 5% from. A missed threshold is None, never this."""

    reason: str
    evidence: tuple[Reading, ...] = ()


Outcome = Found | Absent | None


class Check(Protocol):
    __doc__: str | None

    def __call__(self, inquiry: Inquiry) -> Outcome: ...


class Rule(Struct, frozen=True):
    id: str
    kind: Kind
    edit: Edit
    blames: tuple[Measure, ...]  # for its lines, best first; none for a property of the launch
    answers: tuple[str, ...]  # the rules of `ncu`'s that cover the same ground
    suspected_under: tuple[Limiter, ...]  # the limiters for which its needs are worth a capture
    tallies: tuple[Measure, ...]  # what a fix must shrink; by default, what it blames
    check: Check  # its docstring is the rule's entry in the playbook


def rule(
    id: str,
    kind: Kind,
    edit: Edit,
    *,
    blames: tuple[Measure, ...] = (),
    answers: tuple[str, ...] = (),
    suspected_under: tuple[Limiter, ...] = (),
    tallies: tuple[Measure, ...] = (),
) -> Callable[[Check], Rule]:
    return lambda check: Rule(
        id, kind, edit, blames, answers, suspected_under, tallies or blames, check
    )


def percent(name: str, fraction: float, formula: str) -> Derived:
    return Derived(name=name, value=round(100 * fraction, 2), unit="%", formula=formula)


def times_needed(waste: float) -> str:
    """Such as "4.0 times", for work of which three quarters is waste."""
    return f"{1 / max(1 - waste, 1 / m.WARP_SIZE):.{1 if waste >= 0.2 else 2}f} times"


def factor(name: str, value: float, formula: str) -> Derived:
    return Derived(name=name, value=round(value, 2), unit="x", formula=formula)
