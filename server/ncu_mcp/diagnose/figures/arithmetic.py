"""How much arithmetic a launch did in a second, from counters or from its instructions."""

import re

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import total_runs
from ncu_mcp.account.flops import count_operations
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.peaks import Work, peak_per_cycle
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path
from ncu_mcp.report.model import Reading

# The operations of one thread's instruction, for each of `ncu`'s counters. The last is the peak's.
_SCALAR_COUNTERS = {
    "FP32": {"fadd2": 2, "fmul2": 2, "ffma2": 4, "fadd": 1, "fmul": 1, "ffma": 2},
    "FP64": {"dadd": 1, "dmul": 1, "dfma": 2},
    "FP16": {"hadd": 2, "hmul": 2, "hfma": 4},
}
_TENSOR_COUNT = re.compile(
    r"sm__ops_path_tensor_(?:op_\w+?_)?src_(\w+?)(?:_dst\w+|_spars\w+)?\.sum"
)
# Compilers make moves and conversions from FP16 instructions, which only the code tells apart.
_LEAST_FP16_SHARE = 0.1
_OPERANDS = 2  # of an FP32 instruction, each of which may be a converted half
# The FMA pipe also does some moves and conversions.
_LOADS_AGREE = 0.2


class Arithmetic(Struct, frozen=True):
    work: Work
    per_s: float
    peak_per_s: float | None
    evidence: tuple[Reading, ...]
    is_estimate: bool = False

    @property
    def precision(self) -> str:
        return "tensor " * self.work.is_tensor + self.work.type


def main_arithmetic(profile: Profile) -> Arithmetic | None:
    """The kind with the most operations. None if there is none, or tensor work went uncounted."""
    if not profile.duration_ns:
        return None
    counted = from_instructions(profile)
    tensor = _tensor_counters(profile) or [kind for kind in counted if kind.work.is_tensor]
    if profile.uses_tensor_cores and not tensor:
        return None
    scalar = {kind.work: kind for kind in counted if not kind.work.is_tensor}
    scalar |= {
        kind.work: kind for kind in from_roofline_counters(profile) if _is_whole(profile, kind)
    }
    return max((*tensor, *scalar.values()), key=lambda kind: kind.per_s, default=None)


def _is_whole(profile: Profile, kind: Arithmetic) -> bool:
    """Whether `ncu`'s counters cover the arithmetic of this kind, and only that."""
    account = profile.account
    if kind.work.type == "FP16":
        return account.grade != "counted" and not _has_few_halves(profile)
    has_pairs = kind.work.type == "FP32" and account.where(lambda e: e.operation.is_paired)
    return not has_pairs or bool(profile.read(m.operations_per_cycle("ffma2")))


def from_instructions(profile: Profile) -> list[Arithmetic]:
    account, seconds = profile.account, (profile.duration_ns or 0) / 1e9
    is_known = account.grade != "counters" and account.extent.instructions and seconds
    counts = (count_operations(account) if is_known else None) or {}
    if not account.has_code and _has_few_halves(profile):
        counts.pop(Work("FP16"), None)
    if account.grade == "estimated" and not _is_predictable(account):
        counts = {work: count for work, count in counts.items() if work.is_tensor}
    pipe = account.loads.of_path(Path.TENSOR)
    found = []
    for work, count in counts.items():
        rate, peak = count / seconds, _peak(profile, work)
        is_exact = account.grade == "counted" or (account.grade == "totals" and work.is_tensor)
        evidence = profile.readings(m.WARP_INSTRUCTIONS, m.DURATION)
        is_alone = work.is_tensor and sum(other.is_tensor for other in counts) == 1
        if is_alone and pipe and pipe.percent:
            evidence += (pipe.reading,)
            if peak and not is_exact:  # the pipe's load is a better count than a dry run's
                rate = peak * pipe.percent / 100
            peak = peak or rate * 100 / pipe.percent
        found.append(Arithmetic(work, rate, peak, evidence, not is_exact))
    return found


def _is_predictable(account: Account) -> bool:
    """Whether a dry run can count the arithmetic: the data decides no path, and the load agrees."""
    on_data = account.users(account.of_kind("load", "shared load"))
    if any(entry.kind == "branch" for entry in on_data):
        return False
    fused = account.where(
        lambda e: (
            e.kind == "instruction" and (e.operation.is_float_math or e.operation.opcode == "IMAD")
        )
    )
    load = (
        total_runs(fused) * m.WARP_SIZE / account.chip.fp32_lanes / (account.extent.sm_cycles or 1)
    )
    measured = (account.launch.value(m.FMA_LOAD) or 0) / 100
    return abs(load - measured) <= _LOADS_AGREE * measured


def from_roofline_counters(profile: Profile) -> list[Arithmetic]:
    """The scalar kinds."""
    clock, found = profile.value(m.CLOCK), []
    for kind, counters in _SCALAR_COUNTERS.items():
        rates = {name: profile.read(m.operations_per_cycle(name)) for name in counters}
        *_, fused = counters
        per_cycle = sum(counters[name] * rate.value for name, rate in rates.items() if rate)
        if clock and rates[fused] and per_cycle > 0:
            peak = profile.read(m.peak_per_cycle(fused))
            limit = peak.value * counters[fused] * clock if peak else _peak(profile, Work(kind))
            evidence = tuple(filter(None, (*rates.values(), peak)))
            found.append(Arithmetic(Work(kind), per_cycle * clock, limit or None, evidence))
    return found


def _has_few_halves(profile: Profile) -> bool:
    account = profile.account
    if account.grade != "counters":
        halves = account.where(lambda e: e.operation.is_float_math and e.operation.opcode[0] == "H")
        if account.has_code:
            return not halves
        singles = account.where(
            lambda e: e.operation.is_float_math and e.operation.opcode[0] == "F"
        )
        converting = _OPERANDS * account.share_of_runs(singles)
        return account.share_of_runs(halves) - converting < _LEAST_FP16_SHARE
    rates = profile.readings(*map(m.operations_per_cycle, _SCALAR_COUNTERS["FP16"]))
    runs = sum(rate.value for rate in rates) * (account.extent.cycles or 0) / m.WARP_SIZE
    return runs < _LEAST_FP16_SHARE * (account.extent.instructions or 0)


def _peak(profile: Profile, work: Work) -> float | None:
    extent, per_cycle = profile.account.extent, peak_per_cycle(profile.account.chip, work)
    return (
        per_cycle * extent.sms * extent.clock_hz
        if per_cycle and extent.sms and extent.clock_hz
        else None
    )


def _tensor_counters(profile: Profile) -> list[Arithmetic]:
    found = []
    names = (name.removesuffix(".per_second") for name in profile.launch.metrics)
    for match in filter(None, map(_TENSOR_COUNT.fullmatch, dict.fromkeys(names))):
        rate = profile.read(f"{match[0]}.per_second")
        share = profile.read(f"{match[0]}.pct_of_peak_sustained_elapsed")
        if rate and share and rate.value > 0 and share.value > 0:
            # `fp4_fp6_fp8` names one instruction, which runs them all at the rate of the last.
            work = Work(match[1].rpartition("_")[2].upper(), True, "sparsity_on" in match[0])
            found.append(
                Arithmetic(work, rate.value, rate.value * 100 / share.value, (rate, share))
            )
    # The same operations are also listed against the sparse peak, which dense work can't reach.
    return sorted(found, key=lambda kind: kind.peak_per_s or 0)
