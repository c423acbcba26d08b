"""Where a kernel's time goes, and why its tensor cores idle, as a reply gives them."""

from collections import defaultdict
from collections.abc import Mapping

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.idle import Cause
from ncu_mcp.account.waits.phases import phase_of
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report.metrics import Path
from ncu_mcp.results.diagnosis import IdleShare, RegionShare

_LEAST_SHARE = 0.005
# A sentence names the causes that are worth removing.
_LEAST_NAMED, _MOST_NAMED = 0.03, 4
_NEARLY_ALL = 99.0
_MEANINGS: Mapping[Cause, str] = {
    "data": "waiting for data",
    "barriers": "waiting at barriers",
    "instructions": "in the main loop's other instructions",
    "prologue": "in the prologue",
    "epilogue": "in the epilogue",
    "last_wave": "while the SM has no block",
}
_UNPACKING = ("PRMT", "LOP3", "SHF", "F2FP", "I2F", "I2FP", "F2F", "F2I")


def region_shares(profile: Profile) -> list[RegionShare]:
    """Only where the samples show it. Producer warps' samples come out of the loop's share."""
    account = profile.account
    if not (account.has_samples and account.layout.regions):
        return []
    shares: dict[str, float] = defaultdict(float)
    for entry, time in account.times.items():
        shares[phase_of(account.layout, entry)] += time
    if producer := account.layout.within("producer"):
        shares["producer"] = min(account.share_of_time(producer), shares["loop"])
        shares["loop"] -= shares["producer"]
    return [
        RegionShare(kind=kind, share=round(shares[kind], 3))
        for kind in ("prologue", "loop", "epilogue", "producer")
        if kind in shares
    ]


def idle_shares(profile: Profile) -> list[IdleShare]:
    """Largest first."""
    shares = [
        IdleShare(cause=cause, meaning=_meaning(profile.account, cause, its), share=round(share, 3))
        for cause, its in profile.idleness.items()
        if (share := sum(its.values())) >= _LEAST_SHARE
    ]
    return sorted(shares, key=lambda one: -one.share)


def idle_sentence(profile: Profile) -> str | None:
    named = [one for one in idle_shares(profile) if one.share >= _LEAST_NAMED][:_MOST_NAMED]
    if not named:
        return None
    idle = 100 - (profile.loads.percent(Path.TENSOR) or 0)
    parts = ", ".join(f"{one.share:.0%} {one.meaning}" for one in named)
    share = "nearly all" if idle > _NEARLY_ALL else f"{idle:.0f}%"
    return f"The tensor cores idle for {share} of the time: {parts}."


def _meaning(account: Account, cause: Cause, times: Mapping[Entry | None, float]) -> str:
    if cause == "data" and account.layout.within("helper"):
        return "waiting for data or for other warps"
    if cause != "instructions":
        return _MEANINGS[cause]
    has_exponentials = any("EX2" in e.operation.modifiers for e in times if e)
    jobs: dict[str, float] = defaultdict(float)
    for entry, time in times.items():
        if entry:
            jobs[_job(entry, has_exponentials)] += time
    main = max(jobs, key=jobs.__getitem__)
    return f"{_MEANINGS[cause]} (chiefly {main})"


def _job(entry: Entry, has_exponentials: bool) -> str:
    if entry.kind in ("shared load", "shared store"):
        return "shared-memory accesses"
    if entry.role in ("memory", "atomic"):
        return "global and local accesses"
    if entry.role == "overhead" or entry.function == "integer division or modulo":
        return "addressing"
    if has_exponentials:
        return "softmax"
    return "conversion or dequantisation" if entry.operation.opcode in _UNPACKING else "arithmetic"
