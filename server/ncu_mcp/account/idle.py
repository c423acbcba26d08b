"""Why the tensor pipe is idle, as shares of the kernel's time."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.utilisation import blocks_per_sm
from ncu_mcp.account.waits.phases import phase_of
from ncu_mcp.gpu.residency import resident_blocks
from ncu_mcp.report.metrics import Path

Cause = Literal["data", "barriers", "instructions", "prologue", "epilogue", "last_wave"]
Idleness = Mapping[Cause, Mapping[Entry | None, float]]

_FOR_DATA = ("long_scoreboard", "lg_throttle")
_OUTSIDE: tuple[Cause, ...] = ("prologue", "epilogue")
# A producer fetches the next tile during the epilogue, so a longer wait before it isn't for data.
_LEAST_PING_PONG_WAIT = 0.15


def find_idleness(account: Account) -> Idleness:
    """The idle time of an SM that has a block is divided as the maths warps' other time is.

    Empty without samples of the code, or without the pipe's load.
    """
    percent, active = account.loads.percent(Path.TENSOR), account.extent.busy
    if percent is None or not (account.has_samples and account.of_kind("tensor instruction")):
        return {}
    times: dict[Cause, dict[Entry | None, float]] = defaultdict(lambda: defaultdict(float))
    working = _at_the_maths(account)
    places = account.places(account.times)
    for (entry, time), place in zip(account.times.items(), places, strict=True):
        stalls = account.stalls.at(place) if entry not in working else {}
        for reason, share in stalls.items():
            times[_cause(account, entry, reason)][entry] += time * share / sum(stalls.values())
    idle = max(active - percent / 100, 0)
    outside = sum(sum(its.values()) for cause, its in times.items() if cause in _OUTSIDE)
    inside = sum(sum(its.values()) for cause, its in times.items() if cause not in _OUTSIDE)
    exposed = idle * outside / (outside + inside or 1)
    if _take_turns(account, outside):
        exposed = max(2 * outside - 1, 0) * active  # the part that outlasts the other's main loop
    elif _is_alone(account) and inside:
        exposed = outside * active
    exposed = min(exposed, idle)
    scales = {True: exposed / (outside or 1), False: (idle - exposed) / (inside or 1)}
    idleness = {
        cause: {entry: time * scales[cause in _OUTSIDE] for entry, time in its.items()}
        for cause, its in times.items()
    }
    return idleness | {"last_wave": {None: 1 - max(active, min(percent / 100, 1))}}


def exposed_epilogue(account: Account, idleness: Idleness) -> Mapping[Entry, float]:
    """Its part of the idle time, if the SM has no other block that could work meanwhile."""
    times = idleness.get("epilogue", {}) if _is_alone(account) else {}
    return {entry: time for entry, time in times.items() if entry and time}


def _at_the_maths(account: Account) -> set[Entry]:
    """The products, and the waits for them to finish."""
    waits = {entry for entry in account.layout.within("loop") if entry.role == "waiting"}
    return {*account.of_kind("tensor instruction"), *waits.difference(account.awaiting_data)}


def _is_alone(account: Account) -> bool:
    return min(resident_blocks(account.launch) or 2, blocks_per_sm(account.launch) or 2) <= 1


def _take_turns(account: Account, outside: float) -> bool:
    """Whether one warpgroup multiplies while another stores its tile, and waits for its turn."""
    layout = account.layout
    if layout.has_one_maths_warp or not (layout.is_specialised and _is_alone(account)):
        return False
    waits = [e for e in layout.within("prologue") if e.role == "waiting" and e in layout.nest]
    is_busier = (account.loads.percent(Path.TENSOR) or 0) / 100 > 1 - outside
    return is_busier or sum(account.times.get(entry, 0) for entry in waits) >= _LEAST_PING_PONG_WAIT


def _cause(account: Account, entry: Entry, reason: str) -> Cause:
    phase = phase_of(account.layout, entry)
    if phase == "prologue" or phase == "epilogue":
        return phase
    if entry.role == "waiting" or (entry.kind == "load" and reason in _FOR_DATA):
        return "data"
    return "barriers" if entry.kind == "barrier" or reason == "barrier" else "instructions"
