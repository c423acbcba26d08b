from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, factor, rule
from ncu_mcp.analysis.speedup import INSTRUCTION_PATHS, Relief

# A warp of 4-byte loads needs four sectors, one of 2-byte loads two.
_NARROW_SECTORS, _WORD_SECTORS = 2.2, 4
# Broadcasts need few sectors too, but they hit in L1; a stream doesn't.
_STREAMING_HIT_RATE = 50.0
# Partly active warps need few sectors at any width.
_FULL_WARP = 28
# Wider loads share their addressing and loop instructions, about a third of a streaming kernel.
_INSTRUCTIONS_LEFT = 2 / 3
_REQUESTS = m.l1_traffic("requests", "global", "ld")


@rule("narrow-loads", "symptom", needs=(_REQUESTS, m.L1_HIT_RATE), suspected_under=("latency",))
def narrow_loads(profile: Profile) -> Outcome:
    """Threads stream one or two bytes at a time, so each load has little data in flight.

    Fires when full warps average about two sectors per load request and mostly miss L1, while DRAM
    has bandwidth to spare.
    """
    sectors, requests = (
        profile.read(m.l1_traffic("sectors", "global", "ld")),
        profile.read(_REQUESTS),
    )
    hit_rate = profile.value(m.L1_HIT_RATE)
    if not (sectors and requests) or hit_rate is None:
        return None
    per_request = sectors.value / requests.value if requests.value else 0.0
    full = (profile.value(m.ACTIVE_THREADS) or m.WARP_SIZE) >= _FULL_WARP
    narrow = 0 < per_request <= _NARROW_SECTORS and hit_rate < _STREAMING_HIT_RATE and full
    if not narrow or profile.limit.limiter not in ("latency", "l1", "issue", "dram"):
        return Absent("no stream of narrow loads limits", (sectors, requests))
    widening = _WORD_SECTORS / per_request
    return Found(
        summary=f"a warp's load brings only {per_request * m.SECTOR_BYTES:.0f} bytes",
        evidence=(sectors, requests),
        severity=factor("widening to 4 bytes", widening, "4 / sectors per request"),
        fix="Load 4 to 16 bytes per thread (`uchar4`, `half2`, `uint4`) and process them together.",
        relief=Relief(
            left=dict.fromkeys(INSTRUCTION_PATHS, _INSTRUCTIONS_LEFT),
            left_at_best=dict.fromkeys(INSTRUCTION_PATHS, 1 / widening),
            stalls_removed=dict.fromkeys(("long_scoreboard", "lg_throttle"), 1 - 1 / widening),
        ),
        confidence="medium",
    )
