"""The kinds of edit that rules ask for, and a toolchain's words for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Edit(Enum):
    ACCESS_ORDER = auto()  # neighbouring threads take neighbouring addresses
    ACCESS_WIDTH = auto()
    SHARED_LAYOUT = auto()
    FEWER_LIVE_VALUES = auto()
    PLACEMENT = auto()  # of the data, on the GPU that uses it
    REUSE = auto()
    BLOCK_ORDER = auto()
    LOADS_IN_FLIGHT = auto()
    STAGES = auto()
    EPILOGUE = auto()
    PRECISION = auto()
    FUNCTIONS = auto()
    INDEX_DIVISION = auto()
    TENSOR_CORES = auto()
    OVERHEAD = auto()
    CODE_SIZE = auto()
    SAME_PATH = auto()  # for the threads of a warp
    ATOMICS = auto()
    REDUCTION = auto()
    BARRIERS = auto()
    BLOCK_SIZE = auto()
    RESOURCES = auto()  # fewer registers or less shared memory
    MORE_BLOCKS = auto()
    BATCHING = auto()
    WHOLE_WAVES = auto()
    EVEN_BLOCKS = auto()
    LESS_WORK = auto()  # for a kernel in which no rule finds waste


CHANGES_RESULTS = " This changes the results."
LOWERS_ACCURACY = " This lowers the accuracy of the results."
REORDERS_SUMS = (
    " Floating-point sums are then added in another order, which changes their last bits."
)


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    name: str  # as `diagnose` gives it
    # An edit without words gets `otherwise`, or else the rule's own words, which are for CUDA C++.
    words: Mapping[Edit, str] = field(default_factory=dict, hash=False)
    otherwise: str | None = None
    line_info: str  # how to build with it
    remark: str | None = None  # the first of the next steps
    is_editable: bool = True  # whether the user wrote the kernel's own code
    has_any_block_size: bool = True  # otherwise only powers of two

    def advice(self, edit: Edit, in_cuda: str, note: str = "") -> str:
        """`note` holds a rule's figures, in words that suit any kernel that the user wrote."""
        is_apt = self.is_editable or edit is Edit.PLACEMENT
        return f"{self.words.get(edit) or self.otherwise or in_cuda} {note * is_apt}".strip()
