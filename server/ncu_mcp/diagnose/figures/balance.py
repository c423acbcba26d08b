"""How evenly a launch keeps the SMs busy."""

import math

from msgspec import Struct

from ncu_mcp.account.utilisation import blocks_per_sm, may_hide_hot_slice
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.gpu.residency import usable_share
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Reading
from ncu_mcp.results.base import Confidence

# A last wave that wastes less than this is within the scatter of block run times.
_WHOLE_WAVES = 0.9
_MANY_WAVES = 20  # the last one is then at most 5% of the time
# On a slowly clocked GPU the launch takes this many cycles, which is more than its usual time.
_LAUNCH_CYCLES = 3_000
# Blocks at the edge of a problem do somewhat less, and SMs near L2 get through a few more.
_UNEQUAL = 1.2


class Balance(Struct, frozen=True):
    busy: float  # the average SM's active time over the busiest SM's
    waves: float  # rounds of blocks, counted per SM when all are resident at once
    evidence: tuple[Reading, ...]
    confidence: Confidence
    # The least and the most work of any SM, if blocks of equal work couldn't differ so much.
    unequal: tuple[Reading, Reading] | None

    @property
    def has_partial_wave(self) -> bool:
        return self.waves / math.ceil(self.waves) < _WHOLE_WAVES

    @property
    def has_many_waves(self) -> bool:
        """With few, an SM that has one block left still counts as active."""
        return self.waves >= _MANY_WAVES

    @property
    def change(self) -> Change:
        return Change(spread=1 / self.busy)


def read_balance(profile: Profile) -> Balance | None:
    """None also where ramp-up hides any tail, or some SMs get no block at all."""
    if profile.is_short or (blocks_per_sm(profile.launch) or 1) < 1:
        return None
    if may_hide_hot_slice(profile.launch, profile.loads):
        return None  # the SMs may only be idle while one slice works off their atomics
    mean, waves = profile.read(m.ACTIVE_CYCLES), profile.read(m.WAVES)
    per_sm, duration = blocks_per_sm(profile.launch), profile.duration_ns
    busiest = profile.read(m.BUSIEST_SM_CYCLES)
    longest = busiest or profile.read(m.ELAPSED_CYCLES)
    if not (mean and waves and per_sm and duration and longest and longest.value > 0):
        return None
    # Elapsed cycles include the launch, during which no SM works.
    launch = max(
        _LAUNCH_CYCLES / longest.value, (PARAMETERS.launch_ns + PARAMETERS.ramp_ns) / duration
    )
    working = longest.value if busiest else longest.value * max(1 - launch, 0.1)
    usable = usable_share(profile.launch)
    rounds = (waves.value if waves.value > usable else per_sm) / usable
    return Balance(
        busy=min(1.0, max(mean.value / working / usable, 0.01)),
        waves=rounds,
        unequal=_unequal_work(profile, rounds),
        evidence=(mean, longest, waves),
        confidence="high" if busiest else "medium",
    )


def _unequal_work(profile: Profile, rounds: float) -> tuple[Reading, Reading] | None:
    """Equal blocks give each SM the whole rounds, and some SMs one more."""
    stem = "sm__pipe_tensor_cycles_active" if profile.uses_tensor_cores else "sm__inst_executed"
    least, most = (profile.read(stem + part) for part in (m.IDLEST, m.BUSIEST))
    equal = math.ceil(rounds) / max(math.floor(rounds), 1)
    return (least, most) if least and most and most.value > least.value * equal * _UNEQUAL else None
