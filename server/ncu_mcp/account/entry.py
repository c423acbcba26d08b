"""One line of the account: an instruction, or all instructions of one opcode, and their work."""

from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report import metrics as m
from ncu_mcp.sass.expansions import Function
from ncu_mcp.sass.flow import Loop
from ncu_mcp.sass.operation import Kind, Operation

Role = Literal[
    "arithmetic",  # computes the values that the kernel stores
    "memory",
    "atomic",
    "synchronisation",
    "waiting",  # polls a memory barrier, and so runs as often as the wait is long
    "overhead",  # addressing, bounds tests and loop control
    "expansion",  # a part of `/`, `%`, `sqrt`, `pow`, `sin` and the like
]


class Entry(Struct, frozen=True, kw_only=True, eq=False):
    """Amounts are totals over the launch."""

    operation: Operation
    kind: Kind  # the operation's, with a generic address resolved to the space that it reached
    runs: float  # warp instructions
    threads: float  # thread instructions, after predication
    role: Role = "overhead"
    position: int | None = None  # in the code; None for an opcode's total
    loop: Loop | None = None  # the innermost
    function: Function | None = None  # that it is a part of
    width: float = 4  # bytes for each thread
    sectors: float = 0  # global or local
    ideal_sectors: float = 0
    lines: float = 0  # cache lines, each of which takes L1 a cycle
    wavefronts: float = 0  # of shared memory, which also take a cycle each
    ideal_wavefronts: float = 0
    bulk_bytes: float = 0  # that the TMA unit moved for it
    divided: float = 0  # the runs of a branch in which its lanes went different ways
    # These three come from a dry run only.
    new_bytes: float = 0  # that no earlier access had touched
    span: float = 0  # those that it touches in its first rounds, over the grid
    is_assumed: bool = False  # its addresses rest on arguments or data

    @property
    def lanes(self) -> float:
        return self.threads / self.runs

    @property
    def bytes(self) -> float:
        return self.bulk_bytes if self.operation.is_bulk_copy else self.threads * self.width

    @property
    def traffic(self) -> float:
        """The global or local sectors, whether threads or the TMA unit moved them."""
        return self.sectors + self.bulk_bytes / m.SECTOR_BYTES

    @property
    def excess_sectors(self) -> float:
        return max(self.sectors - self.ideal_sectors, 0)

    @property
    def excess_wavefronts(self) -> float:
        return max(self.wavefronts - self.ideal_wavefronts, 0)

    @property
    def ideal_lines(self) -> float:
        full = self.ideal_sectors * m.SECTOR_BYTES / m.LINE_BYTES
        return min(self.lines, max(full, self.runs)) if self.excess_sectors else self.lines

    def times(self, factor: float) -> Self:
        return replace(
            self,
            runs=self.runs * factor,
            threads=self.threads * factor,
            sectors=self.sectors * factor,
            ideal_sectors=self.ideal_sectors * factor,
            lines=self.lines * factor,
            wavefronts=self.wavefronts * factor,
            ideal_wavefronts=self.ideal_wavefronts * factor,
            bulk_bytes=self.bulk_bytes * factor,
            new_bytes=self.new_bytes * factor,
        )


def total_runs(entries: Iterable[Entry]) -> float:
    return sum(entry.runs for entry in entries)
