"""Make a launch's work agree with its measured duration, so that a ratio starts from the truth.

The gap goes where it is likeliest to be: to the parts that shape the time most, and of those to the
parts that are known least well.
"""

import math

from msgspec.structs import replace

from ncu_mcp.account.waits.latency import waiting_beside
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.perf.time import time
from ncu_mcp.perf.work import Work
from ncu_mcp.report.metrics import Path

_NEAR = 1.1
_TINY = 1e-4
# As powers of e: how much faster, and how much slower, than its usual rate a unit may be.
_FASTEST, _SLOWEST = -0.04, 0.08
_UNNOTICED = 1.03
_BISECTIONS, _CHOICES = 14, 8
# No count says how many atomics had to wait for the one before, or what a link can sustain.
_LOOSE = (Path.HOT_SLICE, Path.L2_ATOMIC, Path.REMOTE)
_LOOSER = 14  # so that those may be up to three times as slow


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
    return replace(_likeliest(work, wanted), exposed_ns=exposed * running)


def _likeliest(work: Work, wanted: float) -> Work:
    timing = time(work)
    top = max(timing.units.values(), default=0) or 1
    weights = {
        path: _LOOSER if path in _LOOSE else (ns / top) ** PARAMETERS.unit_overlap
        for path, ns in timing.units.items()
    }

    def slowed(power: float) -> Work:
        units = {path: ns * math.exp(power * weights[path]) for path, ns in work.unit_ns.items()}
        return replace(work, unit_ns=units)

    def waits_beside(power: float) -> float:
        return max(waiting_beside(time(slowed(power)).busy, wanted), _TINY * timing.waiting)

    # The power at which the units would take up the whole gap.
    fast, slow = _FASTEST, _SLOWEST
    for _ in range(_BISECTIONS):
        middle = (fast + slow) / 2
        fast, slow = (middle, slow) if waits_beside(middle) > timing.waiting else (fast, middle)
    power = min(
        (fast * part / _CHOICES for part in range(_CHOICES + 1)),
        key=lambda x: (
            x**2 + (math.log(waits_beside(x) / timing.waiting) / PARAMETERS.wait_doubt) ** 2
        ),
    )
    # Beside a full unit, short waits hardly show in the duration, so those are kept.
    hidden = min(timing.waiting, waiting_beside(timing.busy, _UNNOTICED * timing.busy))
    waiting, traced = max(waits_beside(power), hidden), timing.waiting - work.unexplained_ns
    return replace(
        slowed(power),
        rounds=work.rounds * min(waiting / traced, 1),
        unexplained_ns=max(waiting - traced, 0),
    )
