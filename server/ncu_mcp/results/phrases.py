"""Words that several replies share."""

from collections.abc import Iterable

from ncu_mcp.results.diagnosis import Limiter

# Each completes "limited by".
LIMITERS: dict[Limiter, str] = {
    "dram": "DRAM",
    "link": "memory outside the GPU",
    "l2": "the L2 cache",
    "l1": "the L1 and shared-memory unit",
    "tensor": "the tensor cores",
    "tmem": "tensor memory",
    "fp64": "the FP64 pipe",
    "math": "an arithmetic pipe",
    "issue": "instruction issue",
    "latency": "latency",
    "launch": "too small a launch",
    "unknown": "unknown",
}
# Each completes "set by".
FLOORS = {
    "memory": "the bytes that it must move",
    "arithmetic": "its necessary arithmetic",
    "tensor": "its products on the tensor cores",
}
# Each completes "bound by".
BOUNDS = {"kernels": "kernels", "host": "the host", "copies": "copies", "launches": "launching"}
# What an instruction is for, in the order of a table's rows.
ROLES = {
    "arithmetic": "arithmetic",
    "memory": "loads and stores",
    "atomic": "atomics",
    "synchronisation": "synchronisation",
    "waiting": "polling of memory barriers",
    "overhead": "addressing, tests and loop control",
    "expansion": "divisions and precise functions",
}
_TIME_UNITS = (("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1))


def listed(items: Iterable[str], joint: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} {joint} {last}" if others else last


def percent(fraction: float) -> str:
    return "<1%" if 0 < fraction <= 0.005 else f"{fraction:.0%}"


def factor(value: float) -> str:
    return f"{value:.{0 if value >= 50 else 1 if value >= 2 else 2}f}x"


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def duration(nanoseconds: float, digits: int = 3) -> str:
    unit, size = next((pair for pair in _TIME_UNITS if nanoseconds >= pair[1]), _TIME_UNITS[-1])
    return f"{float(f'{nanoseconds / size:.{digits}g}'):,.10g} {unit}"
