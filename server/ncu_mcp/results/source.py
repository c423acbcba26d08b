"""The answer of `map_to_source`."""

from dataclasses import dataclass
from typing import Literal

from ncu_mcp.results.base import Caveat, NextCapture, Result

FileState = Literal[
    "same",  # the checkout's file equals the report's copy
    "differs",  # it was edited, and lines are translated
    "unverified",  # the report has no copy to check it against
    "mismatched",  # no copy either, but its size is not that of the file that was compiled
    "misfiled",  # the compiler named a file that doesn't hold the kernel
    "ambiguous",
    "not_found",
]


@dataclass(frozen=True, slots=True)
class Excerpt:
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Outline:
    function: Excerpt | None = None  # its name
    loops: tuple[Excerpt, ...] = ()  # outermost first
    statement: Excerpt | None = None  # where the work is written, if that is on an earlier line
    # Counters stop at the line, so every access on it that could be the one is listed.
    expressions: tuple[str, ...] = ()  # or its double literals
    index: tuple[Excerpt, ...] = ()  # where the variables in their indexes get their values
    declarations: tuple[Excerpt, ...] = ()  # of what they access


@dataclass(frozen=True, slots=True)
class Definition:
    file: str
    line: int
    text: str


class Position(Result):
    file: str
    line: int


class CallSite(Result):
    """One way into an inlined helper: its caller, that one's caller, and so on."""

    path: list[Position]
    share: float  # of the line's own amount


class Waiter(Result):
    """A place where warps were sampled while they waited for this line."""

    at: Position | None
    stall: str  # `ncu`'s stall reason
    cause: str  # the kind of instruction on this line that they waited for
    share: float  # of all samples
    guess: bool  # other lines could be the cause, and the split among them is an estimate


class SassLine(Result):
    offset: str
    text: str | None
    share: float


class BlamedLine(Result):
    file: str
    line: int
    text: str | None
    share: float
    amount: int
    recorded_line: int | None = None  # its number when profiled, if that was another
    edited: bool = False  # `text`, `context` and `structure` are then from the profiled copy
    counters: dict[str, int]  # of the line's own instructions
    waiters: list[Waiter] = []
    inlined_from: Position | None = None  # where the line table files the work
    call_sites: list[CallSite] = []
    structure: Outline | None = None
    context: list[Excerpt] = []
    sass: list[SassLine] = []
    sass_left_out: int = 0


class Revision(Result):
    """A commit whose version of a file fits what the report records."""

    commit: str
    date: str
    file: str  # its path in that commit


class MappedFile(Result):
    file: str
    recorded: str
    state: FileState
    embedded: bool
    note: str
    candidates: list[str] = []
    revisions: list[Revision] = []  # several if the report can't tell them apart
    matched_by: Literal["text", "size"] | None = None  # a size makes a revision likely, not certain


class SourceMap(Result):
    report_id: str
    launch: int
    kernel: str
    selection: str | None
    finding: str | None
    source_root: str | None
    ranked_by: str | None = None
    formula: str | None = None
    total: int = 0
    lines: list[BlamedLine] = []
    lines_left_out: int = 0
    share_left_out: float = 0
    samples: int | None = None
    samples_without_line: float | None = None  # a fraction
    files: list[MappedFile] = []
    hot_sass: list[SassLine] = []  # where there are no lines
    definitions: list[Definition] = []  # likewise
    caveats: list[Caveat] = []
    next_capture: NextCapture | None = None
