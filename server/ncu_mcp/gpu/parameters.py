"""The quantities that the model can't read from a report, each with its range and its source.

`python -m tests.benchmarks.fit` fits those that have a range again, and scores them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

_LAUNCHES = "fitted to the measured launches"


def fitted(value: float, least: float, most: float, source: str = _LAUNCHES) -> float:
    return field(default=value, metadata={"range": (least, most), "source": source})


def _given(value: float, source: str) -> float:
    return field(default=value, metadata={"source": source})


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameters:
    launch_ns: float = fitted(2300, 1500, 4000)
    ramp_ns: float = _given(700, "an assumption: filling and draining the GPU")
    block_start_cycles: float = _given(1.19, "the sweep of block sizes: 0.6 ns at 1.98 GHz")
    block_turn_ns: float = fitted(223, 50, 1000)  # from a block's end to its successor's start

    # The share of its peak that a unit can sustain.
    dram_roof: float = fitted(0.891, 0.8, 0.96)
    scattered_dram_roof: float = fitted(0.614, 0.4, 0.9)  # a sector or two from each page
    l2_roof: float = fitted(0.971, 0.7, 1)
    scattered_l2_roof: float = fitted(0.792, 0.5, 1)  # stores to parts of sectors
    atomic_roof: float = fitted(0.808, 0.6, 1)
    sm_roof: float = fitted(0.96, 0.8, 1)

    l1_cycles: float = _given(30, "an assumption; it differs little from Volta to Blackwell")
    l2_cycles: float = fitted(324, 150, 500)
    dram_ns: float = fitted(215, 100, 500)  # beyond L2
    copy_cycles: float = fitted(1070, 500, 2500)  # until a whole tile has arrived
    l1_turns_waited: float = fitted(0.375, 0, 1)  # the part of its own turns that a block waits for

    # Times combine as the root of a sum of powers. With 1 they would add, and with more overlap.
    unit_overlap: float = fitted(4.07, 2, 12)
    wait_overlap: float = fitted(2.34, 1.5, 4)

    # How much further the waits can be from the truth than a unit's count can.
    wait_doubt: float = _given(3, "an assumption: about 25% against 8%")

    library_distance: float = _given(1.35, "library kernels took 1.1 to 1.7 times their floors")
    stores_kept: float = _given(0.4, "the share of L2 that a streaming kernel's stores stay in")

    # Floors are promises, so these two are the best that was seen.
    least_launch_ns: float = _given(2000, "a kernel of one block under `ncu`")
    best_dram_share: float = _given(0.94, "the best streaming kernels in the public reports")


PARAMETERS = Parameters()


def combined(times: Iterable[float], overlap: float) -> float:
    """The time of things that go on side by side."""
    return float(sum(ns**overlap for ns in times) ** (1 / overlap))
