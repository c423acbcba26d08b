"""The answer of `map_to_source`."""

from ncu_mcp.results.base import Caveat, NextCapture, Result
from ncu_mcp.source.definition import Definition
from ncu_mcp.source.files import FileState
from ncu_mcp.source.structure.outline import Excerpt, Outline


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


class MappedFile(Result):
    file: str
    recorded: str
    state: FileState
    embedded: bool
    note: str
    candidates: list[str] = []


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
