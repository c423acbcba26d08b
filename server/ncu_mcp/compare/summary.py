"""A comparison's sentences: where the time went, what explains it, and what was left out."""

import math
from collections.abc import Iterator, Sequence

from ncu_mcp.compare import credit
from ncu_mcp.compare.launches import Side, different_gpus
from ncu_mcp.compare.noise import ENOUGH_REPEATS, Timing, has_warm_up
from ncu_mcp.compare.pairing import Pair
from ncu_mcp.compare.run_change import RunChange
from ncu_mcp.program.kernels import KernelGroup
from ncu_mcp.results.comparison import CHANGED, FindingChange
from ncu_mcp.results.phrases import LIMITERS
from ncu_mcp.safe_text.quoting import code

_NAMES_LISTED = 3
_RESULTS = {"no_change": "unchanged", "not_comparable": "too noisy to judge"}
_TOO_NOISY = "The timings are too noisy to tell. Capture more launches, or use more data."
_OTHER_CLOCKS = "The clocks alone could explain this. Capture both with the same locked clocks."


def summary(
    run: RunChange, pair: Pair | None, before: Side, after: Side, changes: list[FindingChange]
) -> str:
    """`pair` holds the two sides' launches, if they do the same job."""
    if different_gpus(before, after):
        return "The two reports come from different GPUs. Capture both on the same one."
    if not run.total:
        return 'A report lacks the kernel\'s duration. Capture both with `goal="triage"`.'
    if run.is_ambiguous and run.other_reading:
        return _both_readings(run, run.other_reading)
    parts = []
    if run.verdict not in CHANGED and run.total.is_too_noisy():
        parts.append(_OTHER_CLOCKS if run.total.is_blurred_by_clocks else _TOO_NOISY)
    if pair and (timing := run.parts.get(pair)):
        verdict = timing.verdict(run.tests)
        if len(run.parts) > 1:
            result = _RESULTS.get(verdict, verdict)
            parts.append(f"The largest part of the run, {_names([pair])}, is {result}.")
        parts.append(credit.explain(changes, verdict, before))
    else:
        kernel = code(after.profile.launch.info.kernel, 60)
        parts.append(f"The largest part of the run is now {kernel}.")
    parts += _limit(before if pair else after, after)
    return " ".join(filter(None, parts)) or (
        "Only the times can be compared, as the reports don't show what limits the kernel."
    )


def _both_readings(run: RunChange, other: RunChange) -> str:
    doubted = [pair for pair, timing in run.parts.items() if timing != other.parts[pair]]
    as_captured = 1 / _time_ratio(list(run.parts))
    same_job, other_length = sorted(run.readings, key=lambda r: abs(math.log(r / as_captured)))
    are_kept = all(pair.has_both for pair in doubted)
    seen = _counts(doubted) if are_kept else f"a different number of launches of {_names(doubted)}"
    return (
        f"The later report has {seen}, and the files don't say why. If one capture simply ran for "
        f"longer, the speedup is {other_length:.2f}x. If both cover the same job, it is "
        f"{same_job:.2f}x. Capture the same work in both, or give "
        "`before_launch` and `after_launch` to compare one launch."
    )


def _limit(before: Side, after: Side) -> Iterator[str]:
    old, new = before.profile.limit, after.profile.limit
    if new.limiter != "unknown":
        at = f", at {new.load.percent:.0f}% of its peak" if new.load else ""
        is_known = before is not after and old.limiter != "unknown"
        tense = (" still" if old.limiter == new.limiter else " now") * is_known
        yield f"The kernel is{tense} limited by {LIMITERS[new.limiter]}{at}."
    if after.assessment.findings:
        yield f"`diagnose` suggests working on `{after.assessment.findings[0].id}` next."


def noise_basis(total: Timing) -> str:
    if total.is_blurred_by_clocks:
        return "the clocks of the two launches differ by nearly that much"
    if total.is_repeated:
        return "this margin comes from how much the repeated launches vary"
    return (
        f"this includes a default margin, since it takes {ENOUGH_REPEATS} launches of a kernel in "
        "each report to measure the real noise"
    )


def assumptions(run: RunChange) -> Iterator[str]:
    """What was left out of the total, or counted in a way that the files can't confirm."""
    if run.unseen:
        yield (
            f"The total leaves out {_names(run.unseen)}, because the other capture was filtered "
            "or cut short."
        )
    if run.untimed:
        yield f"The total leaves out {_names(run.untimed)}, whose time was not measured."
    if went := [pair for pair in run.parts if not pair.after]:
        yield (
            f"The later report lacks {_names(went)}, which counts as time saved. If the capture "
            "only missed those launches, give `kernel` to compare a kernel that both reports have."
        )
    if run.fused:
        yield (
            f"The run now spends longer in {_names(run.fused)}, but by less than the removed "
            "kernels took. They may have been fused, so only the total is judged."
        )
    if warm := [p for p in run.parts if p.has_both and has_warm_up(p.before, p.after)]:
        yield f"The slow first launch of {_names(warm)} is left out as a warm-up."
    recounted = [p for p in run.parts if p.has_both and p.counts[0] != p.counts[1]]
    if in_full := [pair for pair in recounted if pair in run.counted_in_full]:
        yield f"The program now makes {_counts(in_full)}, so every launch counts in the total."
    if outpaced := [pair for pair in recounted if pair in run.outpaced]:
        yield (
            f"The later report has {_counts(outpaced)}, which is out of step with the other "
            "kernels. The comparison is therefore of the time for each round of the program's loop."
        )
    if per_launch := [
        p for p in recounted if p not in run.counted_in_full and p not in run.outpaced
    ]:
        yield (
            f"The later report has {_counts(per_launch)}. One capture probably ran for longer, so "
            "the time for each launch is compared. If both captures cover the same job, these "
            f"launches take {_time_ratio(per_launch):.2f}x as long in total."
        )
    if scaled := [pair for pair in run.parts if not pair.before and _is_scaled(pair, run)]:
        yield (
            f"The captures seem to cover different numbers of rounds, so the time of "
            f"{_names(scaled)} is scaled to the length of the earlier one."
        )
    if partial := [pair for pair, timing in run.parts.items() if timing.is_partial]:
        yield f"The extra launches of {_names(partial)} are left out, as their inputs may differ."


def _is_scaled(pair: Pair, run: RunChange) -> bool:
    measured = KernelGroup(tuple(pair.after)).total_ns or 0
    return not math.isclose(run.parts[pair].after_ns, measured, rel_tol=0.1)


def _time_ratio(pairs: Sequence[Pair]) -> float:
    before = KernelGroup(tuple(info for pair in pairs for info in pair.before)).total_ns
    after = KernelGroup(tuple(info for pair in pairs for info in pair.after)).total_ns
    return (after or 0) / (before or 1)


def _counts(pairs: Sequence[Pair]) -> str:
    before, after = (sum(pair.counts[side] for pair in pairs) for side in (0, 1))
    launches = "launch" if after == 1 else "launches"
    return f"{after:,} {launches} of {_names(pairs)} instead of {before:,}"


def _names(pairs: Sequence[Pair]) -> str:
    names = list(dict.fromkeys((pair.after or pair.before)[0].kernel for pair in pairs))
    more = len(names) - _NAMES_LISTED
    return ", ".join(code(name, 60) for name in names[:_NAMES_LISTED]) + f" and {more} more" * (
        more > 0
    )
