"""How far a typical edit of each kind goes, where the kernel's own counts don't settle that.

Each range is what seems possible. `python -m tests.benchmarks.fit` starts from its middle, and fits
the value to the edits that were timed. Unless a comment says otherwise, it is the fraction left.
"""

from dataclasses import dataclass

from ncu_mcp.gpu.parameters import fitted


def _size(value: float, least: float, most: float) -> float:
    return fitted(value, least, most, "fitted to the measured edits")


@dataclass(frozen=True, slots=True, kw_only=True)
class Sizes:
    # Of the waits for loads.
    in_flight: float = _size(0.517, 0.25, 0.8)
    another_stage: float = _size(0.575, 0.3, 0.85)
    deeper_stages: float = _size(0.21, 0.125, 0.5)
    copied_ahead: float = _size(0.153, 0.05, 0.3)  # tiles that went through registers
    coalesced_wait: float = _size(0.49, 0.3, 0.8)  # its first sector still takes a trip

    operands: float = _size(0.517, 0.25, 0.8)  # that are loaded for each multiply-add
    # For each output of a block, once its tile is twice as wide.
    tile_overhead: float = _size(0.5, 0.25, 1)
    gathers_cured: float = _size(0.281, 0.15, 0.8)  # the part that sorting brings together
    rereads: float = _size(0.324, 0.15, 0.7)  # from DRAM, with the blocks in a better order
    lanes_filled: float = _size(0.4, 0.2, 0.8)  # of those that the data leaves idle
    private_atomics: float = _size(0.0334, 0.01, 0.25)  # that reach L2 from a block's own copy

    loop_overhead: float = _size(0.281, 0.15, 0.8)
    set_up: float = _size(0.443, 0.3, 0.85)  # of a thread that takes several elements
    double_functions: float = _size(0.281, 0.15, 0.8)  # of their instructions
    special_functions: float = _size(0.49, 0.3, 0.8)

    serial_steps: float = _size(0.122, 0.03, 0.5)  # that a few warps run between barriers
    # The power of the room for more warps that is gained, where they cost other work.
    dearer_warps: float = _size(0.342, 0.3, 0.85)

    # Real gains lie between those of an edit whose fractions have these powers.
    low_power: float = _size(0.283, 0.2, 0.8)
    high_power: float = _size(2.5, 1, 2.5)
    slack: float = _size(1.07, 1, 1.15)  # a further factor on each side, for the model's own error


SIZES = Sizes()
