"""Make a launch's work agree with its measured duration, so that a ratio starts from the truth.

The gap goes where it is likeliest to be: to the parts that shape the time most, and of those to the
parts that are known least well.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from ncu_mcp.perf.parameters import PARAMETERS
from ncu_mcp.perf.time import time
from ncu_mcp.perf.work import Work
from ncu_mcp.report.metrics import Path

_NEAR = 1.1
_TINY = 1e-4
_MOST_SLOWER = 1.2  # than its usual rate, that a unit is ever taken to be
# The parts' weights shift as they grow, so they move in steps of at most this power of e.
_STEP, _MOST_STEPS, _CLOSE = 0.2, 100, 0.002
# No count says how many atomics had to wait for the one before.
_LIKE_WAITS = (Path.HOT_SLICE, Path.L2_ATOMIC)


def as_measured(work: Work, duration_ns: float, exposed: float, untraced: float) -> Work:
    """The last two are shares of the time: an exposed epilogue, and stalls that no chain has."""
    timing = time(work)
    running = max(duration_ns - timing.fixed, _TINY * duration_ns)
    if timing.starting > _NEAR * duration_ns:  # this chip starts blocks faster
        work = replace(work, blocks=0)
    elif timing.starting >= running / _NEAR:  # that hides the waits
        return replace(work, blocks=work.blocks * min(running / timing.starting, 1))
    wanted = running * (1 - exposed)
    if timing.overlapped < wanted:
        work = replace(work, unexplained_ns=untraced * wanted)
    most = {p: ns * _MOST_SLOWER for p, ns in work.unit_ns.items() if p not in _LIKE_WAITS}
    for _ in range(_MOST_STEPS):
        if (nearer := _nearer(work, wanted, most)) is work:
            break
        work = nearer
    return replace(work, exposed_ns=exposed * running)


def _nearer(work: Work, wanted: float, most: Mapping[Path | None, float]) -> Work:
    timing = time(work)
    if abs(gap := math.log(wanted / timing.overlapped)) < _CLOSE:
        return work
    # The power with which the whole time follows each part.
    of_waits = (timing.waiting / timing.overlapped) ** PARAMETERS.wait_overlap
    powers = {path: ns**PARAMETERS.unit_overlap for path, ns in timing.units.items() if ns}
    total = sum(powers.values())
    of_units = {path: (1 - of_waits) * power / total for path, power in powers.items()}
    doubt = PARAMETERS.wait_doubt**2
    pulls = {
        path: its * (doubt if path in _LIKE_WAITS else 1)
        for path, its in of_units.items()
        if gap < 0 or work.unit_ns[path] < most.get(path, math.inf)
    }
    pull = of_waits * doubt
    step = gap / (pull * of_waits + sum(pulls[path] * of_units[path] for path in pulls))
    step *= min(_STEP / abs(step * max(pull, *pulls.values(), 0)), 1)
    traced, waiting = timing.waiting - work.unexplained_ns, timing.waiting * math.exp(step * pull)
    return replace(
        work,
        unit_ns={p: ns * math.exp(step * pulls.get(p, 0)) for p, ns in work.unit_ns.items()},
        rounds=work.rounds * min(waiting / traced, 1),
        unexplained_ns=max(waiting - traced, 0),
    )
