"""The kinds of edit that rules ask for, and a toolchain's words for them."""

from collections.abc import Mapping
from enum import Enum, unique

from msgspec import Struct


@unique
class Edit(Enum):
    """Each value names the edit in words that suit any toolchain, and opens a reply."""

    ACCESS_ORDER = "Coalesce the global accesses"
    ACCESS_WIDTH = "Widen the global accesses to 16 bytes"
    SHARED_LAYOUT = "Remove the shared-memory bank conflicts"
    FEWER_LIVE_VALUES = "Keep each thread's data in registers"
    PLACEMENT = "Move the data to this GPU"
    REUSE = "Reuse each loaded value for more outputs"
    IN_REGISTERS = "Keep the block's data in registers, in place of shared memory"
    ONE_PASS = "Read the data once, and keep it for the later passes"
    LOAD_ONCE = "Load the values that all threads share once for the block"
    LARGER_TILE = "Use a larger tile for each block"
    BLOCK_ORDER = "Reorder the blocks so that they share their data in L2"
    LOADS_IN_FLIGHT = "Put more loads in flight"
    STAGES = "Fetch the tiles further ahead"
    EPILOGUE = "Shorten or overlap the epilogue"
    PRECISION = "If the results allow it, use single precision"
    FUNCTIONS = "Use cheaper forms of the divisions or functions"
    INDEX_DIVISION = "Remove the integer division or modulo"
    TENSOR_CORES = "If a lower precision will do, use the tensor cores"
    TENSOR_CORES_EXACTLY = "Use the tensor cores"
    COMPUTE_ONCE = "Compute the shared values only once"
    OVERHEAD = "Cut the index arithmetic and loop control"
    CODE_SIZE = "Shrink the hot loop's code"
    SAME_PATH = "Keep more threads of each warp busy"
    ATOMICS = "Combine the updates before the atomics"
    REDUCTION = "Use fewer barrier steps"
    BARRIERS = "Shorten the waits at barriers"
    BLOCK_SIZE = "Change the block size"
    RESOURCES = "Fit more blocks on each SM"
    MORE_BLOCKS = "Launch more blocks"
    LARGER_BLOCKS = "Give each block more work"
    BATCHING = "Give each launch more work"
    WHOLE_WAVES = "Fit the grid to whole waves of blocks"
    EVEN_BLOCKS = "Even out the work of the blocks"
    EVEN_ROWS = "Share the rows' items evenly among the threads"
    LESS_WORK = "Do less work"  # for a kernel in which no rule finds waste


CHANGES_RESULTS = " This changes the results."
LOWERS_ACCURACY = " This lowers the accuracy of the results."
REORDERS_SUMS = " Adding floats in another order changes their last bits."


class Toolchain(Struct, frozen=True, kw_only=True, eq=False):
    name: str  # as `diagnose` gives it
    # An edit without words gets `otherwise`, or else the rule's own words, which are for CUDA C++.
    words: Mapping[Edit, str] = {}
    otherwise: str | None = None
    # For a kernel that the user only calls: what to do about each edit, in a few words.
    headlines: Mapping[Edit, str] = {}
    swaps: frozenset[Edit] = frozenset()  # those after which the call runs another kernel
    goes: bool = False  # the advice is to do without this kernel
    line_info: str  # how to build with it
    remark: str | None = None  # the first of the next steps
    is_editable: bool = True  # whether the user wrote the kernel's own code
    has_any_block_size: bool = True  # otherwise only powers of two

    def headline(self, edit: Edit, exact: str | None) -> str:
        return self.headlines.get(edit) or exact or edit.value

    def advice(self, edit: Edit, in_cuda: str, note: str = "") -> str:
        """`note` holds a rule's figures, in words that suit any kernel that the user wrote."""
        is_apt = self.is_editable or edit is Edit.PLACEMENT
        return f"{self.words.get(edit) or self.otherwise or in_cuda} {note * is_apt}".strip()
