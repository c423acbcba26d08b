"""What a rule is, and the three things that it can conclude."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.speedup import Relief
from ncu_mcp.model import Concept, Reading
from ncu_mcp.results.base import Confidence, Derived
from ncu_mcp.results.diagnosis import Kind, Limiter

MEMORY_OR_LATENCY: tuple[Limiter, ...] = ("dram", "l2", "l1", "latency")


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    summary: str
    evidence: tuple[Reading, ...]
    severity: Derived  # larger is worse; `compare_reports` follows it across a fix
    fix: str
    relief: Relief
    confidence: Confidence = "high"
    kind: Kind | None = None  # overrides the rule's


@dataclass(frozen=True, slots=True)
class Absent:
    """Measured, and not a problem."""

    reason: str
    evidence: tuple[Reading, ...] = ()


Outcome = Found | Absent | None  # None: not measured


class Check(Protocol):
    __doc__: str | None

    def __call__(self, profile: Profile) -> Outcome: ...


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    kind: Kind
    needs: tuple[Concept, ...]  # settle the question
    sharpened_by: tuple[Concept, ...]  # improve the gain or the fix; captured along with `needs`
    suspected_under: tuple[Limiter, ...]  # the limiters for which that capture is worth its cost
    check: Check  # its docstring is the rule's entry in the playbook


def rule(
    id: str,
    kind: Kind,
    *,
    needs: tuple[Concept, ...],
    sharpened_by: tuple[Concept, ...] = (),
    suspected_under: tuple[Limiter, ...] = (),
) -> Callable[[Check], Rule]:
    return lambda check: Rule(id, kind, needs, sharpened_by, suspected_under, check)


def percent(name: str, fraction: float, formula: str) -> Derived:
    return Derived(name=name, value=round(100 * fraction, 2), unit="%", formula=formula)


def factor(name: str, value: float, formula: str) -> Derived:
    return Derived(name=name, value=round(value, 2), unit="x", formula=formula)
