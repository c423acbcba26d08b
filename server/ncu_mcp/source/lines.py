"""Describe ranked lines in the user's terms: their files, text, waiters and callers."""

from collections import defaultdict

from ncu_mcp.account.measures import ESTIMATED, Blamed
from ncu_mcp.report.model import Frame
from ncu_mcp.results.base import LineRef
from ncu_mcp.results.source import (
    BlamedLine,
    CallSite,
    Excerpt,
    Outline,
    Position,
    SassLine,
    Waiter,
)
from ncu_mcp.safe_text.quoting import shorten
from ncu_mcp.sass.operation import Kind
from ncu_mcp.source.files import SourceFiles
from ncu_mcp.source.inlining import Owner, home_of, owner_of
from ncu_mcp.source.notes import line_note
from ncu_mcp.source.ranking import RankedLine, Ranking, Wait
from ncu_mcp.source.structure.outline import Focus, Subject
from ncu_mcp.source.structure.parsers import ParsedFile, parse

_MOST_WAITERS = 3
_MOST_CALL_SITES = 3
_MOST_SASS = 12
_LONGEST_LINE = 160
_LONGEST_BRIEF_LINE = 80
_LEAST_WAIT = 0.1  # of the samples blamed on the line
# These don't point at another instruction.
_OWN_STALLS = ("selected", "not_selected", "wait", "dispatch_stall", "misc", "branch_resolving")

_SUBJECT_OF_KIND: dict[Kind, Subject] = {
    "load": "global",
    "store": "global",
    "atomic": "global",
    "local access": "local",
    "shared load": "shared",
    "shared store": "shared",
    "shared atomic": "shared",
    "FP64 instruction": "double",
}


def share(amount: float, total: float) -> float:
    return round(amount / total, 4) if total else 0


def sass_line(ranking: Ranking, position: int, amount: float) -> SassLine:
    flow = ranking.profile.flow
    return SassLine(
        offset=hex(flow.offset(position)),
        text=flow.relative_sass(position),
        share=share(amount, ranking.total),
    )


class LineWriter:
    def __init__(self, ranking: Ranking, files: SourceFiles) -> None:
        self._ranking = ranking
        self._profile = ranking.profile
        self._files = files
        self._parsed: dict[tuple[str, ...], ParsedFile | None] = {}

    def brief(self, line: RankedLine) -> LineRef:
        file = self._files[line.frame.file]
        found = file.line(line.frame.line)
        notes = list(filter(None, [line_note(file, found)]))
        if self._ranking.formula == ESTIMATED:
            notes.append("share estimated")
        if callers := line.parts[0].placement.callers:
            notes.append(f"called from {self._name(callers[0], line.frame)}")
        if isinstance(self._ranking.measure, Blamed):
            notes += [
                f"{self._name(wait.victim, line.frame)} waits for it" + " (guess)" * wait.is_guess
                for wait in self._waits(line)[:1]
                if wait.victim and wait.victim != line.frame
            ]
        return LineRef(
            file=file.name,
            line=found.number,
            text=found.text and shorten(" ".join(found.text.split()), _LONGEST_BRIEF_LINE),
            share=share(line.amount, self._ranking.total),
            measure=self._ranking.measure.label,
            note="; ".join(notes) or None,
        )

    def full(self, line: RankedLine, context: int, with_sass: bool) -> BlamedLine:
        file = self._files[line.frame.file]
        found = file.line(line.frame.line)
        text, number = found.copy, found.number_in_copy
        nearby = range(max(number - context, 1), min(number + context, len(text)) + 1)
        main = line.parts[0].placement
        parts = sorted(line.parts[:_MOST_SASS], key=lambda part: part.position) if with_sass else []
        return BlamedLine(
            file=file.name,
            line=found.number,
            text=found.text and shorten(found.text.strip(), _LONGEST_LINE),
            share=share(line.amount, self._ranking.total),
            amount=round(line.amount),
            recorded_line=line.frame.line if found.number != line.frame.line else None,
            edited=found.is_edited,
            counters=self._profile.counters_of(line.frame),
            waiters=[
                Waiter(
                    at=self._position(wait.victim) if wait.victim else None,
                    stall=wait.reason,
                    cause=wait.cause,
                    share=share(wait.samples, self._profile.account.samples),
                    guess=wait.is_guess,
                )
                for wait in self._waits(line)[:_MOST_WAITERS]
            ],
            inlined_from=self._position(main.chain[0]) if main.lead else None,
            call_sites=self._call_sites(line),
            structure=self._outline(line, text, number) if found.text else None,
            context=[
                Excerpt(n, shorten(text[n - 1].rstrip(), _LONGEST_LINE))
                for n in (nearby if context and found.text is not None else ())
            ],
            sass=[sass_line(self._ranking, part.position, part.amount) for part in parts],
            sass_left_out=len(line.parts) - len(parts) if with_sass else 0,
        )

    def _waits(self, line: RankedLine) -> list[Wait]:
        waits = self._profile.waits_on(line.frame)
        measure = self._ranking.measure
        if isinstance(measure, Blamed) and measure.reason:
            waits = [wait for wait in waits if wait.reason == measure.reason]
        least = max(
            _LEAST_WAIT * sum(wait.samples for wait in waits), self._profile.account.samples / 100
        )
        return [wait for wait in waits if wait.samples >= least and wait.reason not in _OWN_STALLS]

    def _call_sites(self, line: RankedLine) -> list[CallSite]:
        amounts: dict[tuple[Frame, ...], float] = defaultdict(float)
        home = home_of(self._profile.code)
        for part in line.parts:
            callers = part.placement.callers
            own = tuple(frame for frame in callers if owner_of(frame.file, home) is Owner.USER)
            amounts[(own or callers)[:_MOST_CALL_SITES]] += part.amount
        main = sorted(filter(None, amounts), key=lambda path: -amounts[path])[:_MOST_CALL_SITES]
        return [
            CallSite(path=list(map(self._position, path)), share=share(amounts[path], line.amount))
            for path in main
        ]

    def _outline(self, line: RankedLine, text: tuple[str, ...], number: int) -> Outline | None:
        if text not in self._parsed:
            self._parsed[text] = parse(line.frame.file, "\n".join(text))
        operation = self._profile.flow.operations[line.parts[0].position]
        measure = self._ranking.measure
        space = None if isinstance(measure, Blamed) else measure.space
        subject = space or _SUBJECT_OF_KIND.get(operation.kind)
        # An asynchronous copy loads from global memory and stores to shared memory.
        is_store = operation.opcode.startswith(("ST", "ATOM", "RED")) or (
            operation.opcode == "LDGSTS" and subject == "shared"
        )
        parsed = self._parsed[text]
        return parsed.outline(number, Focus(subject, is_store)) if parsed else None

    def _position(self, frame: Frame) -> Position:
        file = self._files[frame.file]
        return Position(file=file.name, line=file.line(frame.line).number)

    def _name(self, frame: Frame, beside: Frame) -> str:
        position = self._position(frame)
        prefix = "line " if frame.file == beside.file else position.file.rpartition("/")[2] + ":"
        return f"{prefix}{position.line}"
