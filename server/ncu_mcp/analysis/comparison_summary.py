"""A comparison's sentences: where the time went, what explains it, and what was left out."""

import math
from collections.abc import Iterator, Sequence

from ncu_mcp.analysis import credit
from ncu_mcp.analysis.compare import Side, different_gpus
from ncu_mcp.analysis.kernels import KernelGroup
from ncu_mcp.analysis.noise import ENOUGH_REPEATS, Timing, has_warm_up
from ncu_mcp.analysis.pairing import Pair
from ncu_mcp.analysis.run_change import RunChange
from ncu_mcp.quoting import code
from ncu_mcp.results.comparison import CHANGED, FindingChange

_NAMES_LISTED = 3
_RESULTS = {"no_change": "unchanged", "not_comparable": "too noisy to judge"}


def summary(
    run: RunChange, pair: Pair | None, before: Side, after: Side, changes: list[FindingChange]
) -> str:
    """`pair` holds the two sides' launches, if they do the same job."""
    if different_gpus(before, after):
        return "The two ran on different GPUs. Capture both on the same one."
    if not run.total:
        return "A duration was not measured. Capture both with goal triage."
    if run.is_ambiguous and run.other_reading:
        return _both_readings(run, run.other_reading)
    parts = []
    if run.verdict not in CHANGED and run.total.is_too_noisy():
        parts.append("The timings are too noisy to tell: capture more launches, or a larger input.")
    if pair and (timing := run.parts.get(pair)):
        verdict = timing.verdict(run.tests)
        if len(run.parts) > 1:
            result = _RESULTS.get(verdict, verdict)
            parts.append(f"The largest part, {_names([pair])}, is {result}.")
        parts.append(credit.explain(changes, verdict))
    else:
        parts.append(f"The largest part is now {code(after.profile.launch.info.kernel, 60)}.")
    parts += _limit(before if pair else after, after)
    return " ".join(filter(None, parts)) or (
        "Only durations can be compared: the limiters were not measured."
    )


def _both_readings(run: RunChange, other: RunChange) -> str:
    doubted = [pair for pair, timing in run.parts.items() if timing != other.parts[pair]]
    as_captured = 1 / _time_ratio(list(run.parts))
    same_job, other_length = sorted(run.readings, key=lambda r: abs(math.log(r / as_captured)))
    are_kept = all(pair.has_both for pair in doubted)
    seen = _counts(doubted) if are_kept else f"another number of launches for {_names(doubted)}"
    return (
        f"The later report has {seen}, and the files don't say why. If only the capture's length "
        f"changed, the speedup is {other_length:.2f}x. If the program needs these launches for "
        f"the same job, it is {same_job:.2f}x. Capture the same work in both, or give "
        "`before_launch` and `after_launch` to compare one launch."
    )


def _limit(before: Side, after: Side) -> Iterator[str]:
    old, new = before.profile.limit, after.profile.limit
    if new.limiter != "unknown":
        at = f" at {new.load.percent:.0f}%" if new.load else ""
        was = "" if old.limiter in (new.limiter, "unknown") else f" (it was `{old.limiter}`)"
        tense = "" if before is after else " still" if old.limiter == new.limiter else " now"
        yield f"The limiter is{tense} `{new.limiter}`{at}{was}."
    if after.assessment.findings:
        yield f"Next is `{after.assessment.findings[0].id}`: see `diagnose`."


def noise_basis(total: Timing) -> str:
    if total.is_repeated:
        return "the spread of repeated launches"
    return f"a floor, for want of {ENOUGH_REPEATS} launches of a kernel on each side"


def assumptions(run: RunChange) -> Iterator[str]:
    """What was left out of the total, or counted in a way that the files can't confirm."""
    if run.unseen:
        yield f"Left out, as the other capture was filtered or cut short: {_names(run.unseen)}."
    if run.untimed:
        yield f"Left out, for want of a duration: {_names(run.untimed)}."
    if went := [pair for pair in run.parts if not pair.after]:
        yield (
            f"Counted as removed: {_names(went)}. If the later capture only missed "
            f"{'it' if len(went) == 1 else 'them'}, compare one `kernel`."
        )
    if run.fused:
        yield (
            f"The removed kernels took more time than {_names(run.fused)} added. That may be a "
            "fusion, so only the total is judged."
        )
    if warm := [p for p in run.parts if p.has_both and has_warm_up(p.before, p.after)]:
        yield f"A slow first launch is left out as a warm-up: {_names(warm)}."
    recounted = [p for p in run.parts if p.has_both and p.counts[0] != p.counts[1]]
    if in_full := [pair for pair in recounted if pair in run.counted_in_full]:
        yield f"The program launches {_counts(in_full)}, so every launch counts."
    if outpaced := [pair for pair in recounted if pair in run.outpaced]:
        yield (
            f"The later report has {_counts(outpaced)}, which is out of step with the other "
            "kernels. The time for each round of them is compared."
        )
    if per_launch := [
        p for p in recounted if p not in run.counted_in_full and p not in run.outpaced
    ]:
        yield (
            f"The later report has {_counts(per_launch)}. That is put down to the capture's "
            "length, so the time for each launch is compared. If both captures cover the same "
            f"job, these launches take {_time_ratio(per_launch):.2f}x as long in total."
        )
    if partial := [pair for pair, timing in run.parts.items() if timing.is_partial]:
        yield f"The extra launches of {_names(partial)} are left out, as their inputs may differ."


def _time_ratio(pairs: Sequence[Pair]) -> float:
    before = KernelGroup(tuple(info for pair in pairs for info in pair.before)).total_ns
    after = KernelGroup(tuple(info for pair in pairs for info in pair.after)).total_ns
    return (after or 0) / (before or 1)


def _counts(pairs: Sequence[Pair]) -> str:
    before, after = (sum(pair.counts[side] for pair in pairs) for side in (0, 1))
    return f"{_names(pairs)} {after:,} times in place of {before:,}"


def _names(pairs: Sequence[Pair]) -> str:
    names = list(dict.fromkeys((pair.after or pair.before)[0].kernel for pair in pairs))
    more = len(names) - _NAMES_LISTED
    return ", ".join(code(name, 60) for name in names[:_NAMES_LISTED]) + f" and {more} more" * (
        more > 0
    )
