"""Sum a measure by source line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.measures import Measure
from ncu_mcp.report import counters
from ncu_mcp.report.model import Frame
from ncu_mcp.sass.operation import Kind
from ncu_mcp.source.inlining import Placement, place


class Part(Struct, frozen=True):
    """What one instruction adds to a line."""

    position: int
    placement: Placement
    amount: float


class RankedLine(Struct, frozen=True):
    frame: Frame
    amount: float
    parts: tuple[Part, ...]  # largest first


class Wait(Struct, frozen=True):
    """The samples at `victim` that are blamed on an instruction of kind `cause` on some line."""

    victim: Frame | None
    reason: str
    cause: Kind
    samples: float
    is_guess: bool


class Ranking(Struct, frozen=True):
    profile: "CodeProfile"
    measure: Measure
    formula: str
    amounts: dict[int, float]  # by instruction
    total: float
    lines: tuple[RankedLine, ...]  # largest first


class CodeProfile:
    """A launch's account, by source line."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.code, self.flow = account.code, account.flow
        self._rankings: dict[Measure, Ranking] = {}

    @cached_property
    def has_lines(self) -> bool:
        return self.code.has_lines

    @cached_property
    def placements(self) -> list[tuple[Placement, ...]]:
        return place(self.flow)

    def rank(self, measures: Sequence[Measure]) -> Ranking | None:
        """Use the first measure that counts anything. None if the report has none of them."""
        ranking = None
        for measure in measures:
            if formula := measure.formula(self.account):
                if measure not in self._rankings:
                    self._rankings[measure] = self._rank(measure, formula)
                ranking = self._rankings[measure]
                if ranking.total:
                    break
        return ranking

    def counters_of(self, frame: Frame) -> dict[str, int]:
        """The line's own counters under `ncu`'s names, before any blame is moved."""
        sums: dict[str, float] = defaultdict(float)
        for position, fraction in self._members[frame].items():
            instruction = self.code.instructions[position]
            for counter in counters.SHOWN:
                if name := counter.name_in(instruction.counters):
                    sums[name] += instruction.counters[name] * fraction
        return {name: round(value) for name, value in sums.items()}

    def waits_on(self, frame: Frame) -> list[Wait]:
        """Where the samples that are blamed on a line were taken, and why. Largest first."""
        members = self._members[frame]
        sums: dict[tuple[Frame | None, str], float] = defaultdict(float)
        guessed: dict[tuple[Frame | None, str], float] = defaultdict(float)
        kinds: dict[str, dict[Kind, float]] = defaultdict(lambda: defaultdict(float))
        for transfer in self.account.blame.transfers_to(members.keys()):
            parts = {i: f * members[i] for i, f in transfer.causes.items() if i in members}
            if not (fraction := sum(parts.values())):
                continue
            samples = transfer.samples
            for cause, part in parts.items():
                kinds[transfer.reason][self.flow.operations[cause].kind] += part * samples
            for victim, taken in transfer.victims.items():
                key = (self.frame_of(victim), transfer.reason)
                sums[key] += taken * fraction
                guessed[key] += taken * fraction * transfer.is_guess
        return [
            Wait(victim, reason, _largest(kinds[reason]), n, guessed[victim, reason] > n / 2)
            for (victim, reason), n in sorted(sums.items(), key=lambda item: -item[1])
        ]

    def frame_of(self, position: int) -> Frame | None:
        return self.placements[position][0].frame if self.placements[position] else None

    @cached_property
    def _members(self) -> dict[Frame, dict[int, float]]:
        members: dict[Frame, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for position, placements in enumerate(self.placements):
            for placement in placements:
                members[placement.frame][position] += placement.fraction
        return members

    def _rank(self, measure: Measure, formula: str) -> Ranking:
        amounts = measure.amounts(self.account)
        lines = _by_line(
            Part(position, placement, amount * placement.fraction)
            for position, amount in amounts.items()
            for placement in self.placements[position]
        )
        return Ranking(self, measure, formula, amounts, sum(amounts.values()), lines)


def _by_line(parts: Iterable[Part]) -> tuple[RankedLine, ...]:
    by_frame = defaultdict(list)
    for part in sorted(parts, key=lambda part: (-part.amount, part.position)):
        by_frame[part.placement.frame].append(part)
    lines = [RankedLine(f, sum(p.amount for p in its), tuple(its)) for f, its in by_frame.items()]
    return tuple(sorted(lines, key=lambda line: (-line.amount, line.frame.file, line.frame.line)))


def _largest(kinds: dict[Kind, float]) -> Kind:
    return max(kinds, key=kinds.__getitem__)
