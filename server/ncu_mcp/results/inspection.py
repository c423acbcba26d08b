"""The answer of `inspect_kernel`. Null means not measured."""

from typing import Annotated, Literal

from pydantic import Field

from ncu_mcp.results.base import Evidence, NextCapture, Result

View = Literal["code", "instructions", "memory"]


class CodeRow(Result):
    address: int  # in bytes from the kernel's start
    sass: str
    executed: int | None  # by warps
    lanes: float | None  # that are on, of 32
    samples: int | None
    stall: str | None  # the commonest reason among its samples
    file: str | None
    line: int | None
    kernel_line: int | None  # the kernel's own line, if this one was inlined into it
    region: str | None
    loop_depth: int


class Fold(Result):
    """Adjacent instructions that are not listed."""

    start: int
    end: int  # the address of the last
    count: int
    executed: int | None
    samples: int | None


class LoopSpan(Result):
    start: int
    end: int  # the address of the branch back


class Level(Result):
    name: Literal["dram", "l2", "l1", "shared"]
    bytes: float | None
    bytes_per_s: float | None
    pct_of_peak: float | None  # of the unit's busiest part, which need not be its bytes
    pct_in_diagnosis: float | None = None  # where that is well below `ncu`'s total
    hit_rate: float | None  # in percent
    evidence: list[Evidence]


class Traffic(Result):
    """One kind of access, as L1 or the TMA unit counts it."""

    name: str
    bytes: float | None = None
    requests: float | None = None
    sectors: float | None = None
    hit_rate: float | None = None
    wavefronts: float | None = None
    bank_conflicts: float | None = None


class Inspection(Result):
    """Only the fields of its `view` are filled."""

    report_id: str
    launch: int
    kernel: str
    selection: str | None
    view: View
    instructions: list[CodeRow] = []
    folded: list[Fold] = []
    loops: list[LoopSpan] = []
    opcodes: dict[str, int] = {}
    accesses: dict[str, int] = {}  # warp instructions, by kind and bytes for each thread
    roles: dict[str, int] = {}
    levels: list[Level] = []
    traffic: list[Traffic] = []
    next_capture: NextCapture | None = None
    # Markdown then lists every instruction, whatever its size.
    is_limit_given: Annotated[bool, Field(exclude=True)] = False
