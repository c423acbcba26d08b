"""What happened to the time of a whole run, and of each kernel and configuration in it."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.compare import noise
from ncu_mcp.compare.capture_length import find_lengths, have_other_limits
from ncu_mcp.compare.noise import Timing
from ncu_mcp.compare.pairing import Launches, Pair, pair_runs
from ncu_mcp.program.kernels import KernelGroup
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.comparison import CHANGED, ConfigurationChange, OtherKernel, Total, Verdict


class RunChange(Struct, frozen=True, dict=True):
    parts: dict[Pair, Timing]  # the later times are for as much of the job as the earlier ones
    # The same parts, if the launch counts mean something else.
    other_reading: "RunChange | None" = None
    untimed: Sequence[Pair] = ()
    unseen: Sequence[Pair] = ()  # outside the other capture's filter or limit
    counted_in_full: frozenset[Pair] = frozenset()  # the captures saw as much of their job
    outpaced: frozenset[Pair] = frozenset()  # their counts changed, and so did the capture's length

    @cached_property
    def total(self) -> Timing | None:
        timings = list(self.parts.values())
        has_both = any(t.before_ns for t in timings) and any(t.after_ns for t in timings)
        return noise.total(timings) if has_both else None

    @cached_property
    def is_ambiguous(self) -> bool:
        other = self.other_reading
        return bool(self.total and other and other.verdict != self.total.verdict())

    @property
    def readings(self) -> list[float]:
        """The speedups between which the files can't decide."""
        runs = (self, self.other_reading) if self.is_ambiguous else ()
        return [run.total.speedup for run in runs if run and run.total]

    @property
    def verdict(self) -> Verdict:
        return self.total.verdict() if self.total and not self.is_ambiguous else "not_comparable"

    @cached_property
    def tests(self) -> int:
        """Among many unchanged pairs, chance alone makes one stand out."""
        return sum(pair.has_both for pair in self.parts)

    @property
    def shown_total(self) -> Total | None:
        if not self.total:
            return None
        pair, *others = self.parts
        is_split = pair in self.counted_in_full and pair.counts[0] != pair.counts[1]
        is_per_launch = not (others or is_split)
        launches = pair.counts[0] if is_per_launch else 1
        return Total(
            before_ns=self.total.before_ns / launches,
            after_ns=self.total.after_ns / launches,
            is_per_launch=is_per_launch,
            is_too_noisy=self.verdict not in CHANGED and self.total.is_too_noisy(),
        )

    def at_clocks(self, gains: tuple[float, ...], pairs: Collection[Pair]) -> "RunChange":
        """The same run, given how much faster the later clocks ran for those `pairs`."""
        parts = {p: replace(t, clock_gains=gains * (p in pairs)) for p, t in self.parts.items()}
        other = self.other_reading and self.other_reading.at_clocks(gains, pairs)
        return replace(self, parts=parts, other_reading=other)

    def gain_of(self, pair: Pair) -> float | None:
        timing = self.parts.get(pair)
        is_faster = timing and not self.is_ambiguous and timing.verdict(self.tests) == "faster"
        return timing.speedup if timing and is_faster else None

    def other_kernels(self, main: LaunchInfo) -> list[OtherKernel]:
        """Worst first."""
        rows = [
            self._row(pair, None)
            for pair in self.parts
            if pair.has_both and pair.before[0].signature != main.signature
        ]
        changed = (row for row in rows if row.status in CHANGED)
        fields = set(OtherKernel.model_fields)
        others = (OtherKernel(**row.model_dump(include=fields)) for row in changed)
        return sorted(others, key=lambda other: other.speedup)

    def fails_gate(self, threshold_pct: float) -> bool:
        """What may be a regression must not pass."""
        other = self.other_reading if self.is_ambiguous else None
        if not self.total or (other and other.fails_gate(threshold_pct)):
            return True
        return (
            self.total.fails_gate(threshold_pct)
            or any(self._fails(pair, threshold_pct) for pair in self.parts)
            or any(p.after and not _is_timed(p.after) and _is_timed(p.before) for p in self.untimed)
        )

    def configurations(self, threshold_pct: float | None) -> list[ConfigurationChange]:
        """Those that fail the gate first, then those that changed, by the time at stake."""
        rows = [self._row(pair, threshold_pct) for pair in self.parts]
        return sorted(
            rows,
            key=lambda r: (
                not r.regression,
                r.status == "no_change",
                -abs(r.after_ns - r.before_ns),
            ),
        )

    @cached_property
    def fused(self) -> list[Pair]:
        """The slower kernels that may have taken over the work of those that went."""
        went = [pair for pair in self.parts if not pair.after]
        gone = {info.index: info.kernel for pair in went for info in pair.before}
        saved = sum(t.before_ns - t.after_ns for p, t in self.parts.items() if not p.has_both)
        slower = [
            pair
            for pair, timing in self.parts.items()
            if went and pair.has_both and timing.fails_gate(0, self.tests)
            if _could_absorb(pair, gone)
        ]
        added = sum(self.parts[pair].after_ns - self.parts[pair].before_ns for pair in slower)
        return slower if added <= saved else []

    def _fails(self, pair: Pair, threshold_pct: float) -> bool:
        fails = pair.has_both and self.parts[pair].fails_gate(threshold_pct, self.tests)
        return fails and pair not in self.fused

    def _row(self, pair: Pair, threshold_pct: float | None) -> ConfigurationChange:
        timing, before, after = self.parts[pair], _typical(pair.before), _typical(pair.after)
        shown = (pair.after or pair.before)[0]
        return ConfigurationChange(
            kernel=shown.kernel,
            grid=shown.grid,
            block=shown.block,
            status=timing.verdict(self.tests) if pair.has_both else "new" if after else "gone",
            before_launch=before.index if before else None,
            after_launch=after.index if after else None,
            before_launches=pair.counts[0],
            after_launches=pair.counts[1],
            before_ns=timing.before_ns,
            after_ns=timing.after_ns,
            speedup=round(timing.speedup, 4) if pair.has_both else None,
            noise=round(timing.noise(self.tests), 4) if pair.has_both else None,
            regression=threshold_pct is not None and self._fails(pair, threshold_pct),
        )


def compare_runs(
    pairs: Sequence[Pair],
    unseen: Sequence[Pair],
    before: Report,
    after: Report,
    work_ratios: Mapping[Pair, float],
) -> RunChange:
    lengths = find_lengths(pairs, work_ratios, limits_differ=have_other_limits(before, after))
    parts, others = {}, {}
    for pair in pairs:
        (old, new), length = pair.counts, lengths.get(pair)
        likely, possible = (new / length.likely, new / length.possible) if length else (0, 0)
        timing = noise.per_launch(pair.before, pair.after, same_inputs=round(likely) == old)
        if timing:
            parts[pair] = timing.times(old, likely)
            others[pair] = timing.times(old, possible)
    untimed = [pair for pair in pairs if pair not in parts]
    in_full = frozenset(pair for pair, length in lengths.items() if length.likely == 1)
    outpaced = frozenset(
        pair
        for pair, length in lengths.items()
        if pair.has_both and length.likely not in (1, pair.counts[1] / pair.counts[0])
    )
    return RunChange(parts, RunChange(others), untimed, unseen, in_full, outpaced)


def speedups_between(before: Report, after: Report) -> list[float]:
    """That of each part that both runs have, and of the total, however its counts are read."""
    run = compare_runs(pair_runs(before.launches, after.launches), (), before, after, {})
    parts = [timing for pair, timing in run.parts.items() if pair.has_both]
    totals = [reading.total for reading in (run, run.other_reading) if reading]
    return [timing.speedup for timing in (*parts, *totals) if timing]


def of_one_pair(pair: Pair, timing: Timing | None) -> RunChange:
    """`timing` is for one launch."""
    return RunChange({pair: timing.times(pair.counts[0], pair.counts[0])} if timing else {})


def _could_absorb(pair: Pair, gone: Mapping[int, str]) -> bool:
    """Whether it was rewritten, or ran next to another kernel's launch that is `gone`."""
    first = pair.before[0]
    if pair.is_summary or first.signature != pair.after[0].signature:
        return True
    beside = (gone.get(info.index + step) for info in pair.before for step in (-1, 1))
    return any(kernel not in (None, first.kernel) for kernel in beside)


def _is_timed(launches: Launches) -> bool:
    return all(info.duration_ns for info in launches)


def _typical(launches: Launches) -> LaunchInfo | None:
    return KernelGroup(tuple(launches)).typical if launches else None
