"""What a comparison is of: two whole runs, one kernel in each, or two launches."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from ncu_mcp.compare import noise
from ncu_mcp.compare.capture_length import could_not_see
from ncu_mcp.compare.launches import Side, clock_gains, work_ratio
from ncu_mcp.compare.pairing import Launches, Pair, counterpart, pair_runs
from ncu_mcp.compare.repeats import repeats_of
from ncu_mcp.compare.run_change import RunChange, compare_runs, of_one_pair
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.filters import filter_launches
from ncu_mcp.program.kernels import group_kernels, group_of
from ncu_mcp.program.limit import cut_short
from ncu_mcp.program.selection import main_launch, select_launch, work_kernels
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.safe_text.quoting import code

LONGEST_SERIES = 20


class Scope(Struct, frozen=True):
    launches: Launches  # whose counters are read: the earlier one, any between, and the later one
    how: str  # the two were matched
    pair: Pair | None  # that they stand for; None if they do different jobs
    pairs: Sequence[Pair] = ()  # all that count, if more than one pair can
    unseen: Sequence[Pair] = ()  # outside the other capture's filter or limit

    def measure(self, before: Side, after: Side) -> RunChange:
        run = self._times(before, after)
        first, second = (side.report.settings.clock_control for side in (before, after))
        # Clocks are read from one launch, which speaks for the others unless both were locked.
        are_locked = first == second and first not in (None, "none")
        pairs = {pair for pair in run.parts if pair is self.pair or not are_locked}
        return run.at_clocks(clock_gains(before, after), pairs)

    def _times(self, before: Side, after: Side) -> RunChange:
        if self.pairs or not self.pair:
            work = work_ratio(before.profile, after.profile)
            known = {self.pair: work} if self.pair and work else {}
            run = compare_runs(self.pairs, self.unseen, before.report, after.report, known)
            # Without its main kernel's time, a total would be that of the set-up.
            return RunChange({}) if self.pair in run.untimed else run
        if not (before.named or after.named):
            return of_one_pair(self.pair, noise.per_launch(self.pair.before, self.pair.after))
        repeats = repeats_of(before, after)
        timing = noise.of_two_launches(self.launches[0], self.launches[-1], repeats)
        return of_one_pair(self.pair, timing)


def whole_runs(before: Report, after: Report, kernel: str | None) -> Scope:
    old = filter_launches(before, kernel)
    new = after.launches if kernel is None else _later_launches(old, before, after, kernel)
    pairs: list[Pair] = []
    unseen: list[Pair] = []
    for pair in pair_runs(old, new):
        is_unseen = (not pair.after and could_not_see(after, before, pair.before)) or (
            not pair.before and could_not_see(before, after, pair.after)
        )
        (unseen if is_unseen else pairs).append(pair)
    if not (any(pair.before for pair in pairs) and any(pair.after for pair in pairs)):
        # A filter left the two with no kernel in common, so one may have been renamed.
        start = _main_launch([old])
        end, _ = counterpart(start, before, after)
        sides = group_of(old, start).launches, group_of(after.launches, end).launches
        pairs, unseen = pair_runs(*sides), []
    start = _main_launch([pair.before for pair in pairs])
    pair = next(pair for pair in pairs if start in pair.before)
    if not pair.after:
        came = [pair.after for pair in pairs if not pair.before]
        if not came and all(info.kernel != start.kernel for info in new):
            raise NcuMcpError(
                f"The later report lacks {code(start.kernel, 80)}, the earlier one's largest "
                "kernel, and has nothing in its place. Its capture may have missed it.",
                "Give `kernel` for one that both have, or both `before_launch` and `after_launch`.",
            )
        end = _main_launch(came or [pair.after for pair in pairs])
        return Scope(
            (start, end),
            "as whole runs, and the largest kernel of each is shown",
            None,
            pairs,
            unseen,
        )
    end = pair.counterpart(start)
    how = "by name" if start.kernel == end.kernel else "as one kernel that was renamed"
    return Scope((start, end), how, pair, pairs, unseen)


def two_launches(
    before: Report,
    after: Report,
    kernel: str | None,
    before_launch: int | None,
    after_launch: int | None,
) -> Scope:
    if before_launch is None and kernel is None:
        end = select_launch(after, launch=after_launch).launch
        start, how = counterpart(end, after, before)
    else:
        start = select_launch(before, kernel, before_launch).launch
        if after_launch is None:
            end, how = counterpart(start, before, after)
        else:
            end, how = select_launch(after, launch=after_launch).launch, "as given"
    return Scope((start, end), how, Pair([start], [end]))


def within(
    report: Report, kernel: str | None, before_launch: int | None, after_launch: int | None
) -> Scope:
    if len(report.launches) == 1:
        raise NcuMcpError(
            "`before` and `after` are the same report, and it has no second launch to compare.",
            "Capture the program again after your change, and give that report as `after`.",
        )
    subjects = group_kernels(filter_launches(report, kernel)) if kernel else work_kernels(report)
    steps = [configuration for group in subjects for configuration in group.configurations]
    # Two kernels are a before and after; among more, only a filter says which belong together.
    is_one_subject = len(subjects) == 1 or len(steps) == 2 or kernel is not None
    if (before_launch, after_launch) != (None, None) or not (
        is_one_subject and 2 <= len(steps) <= LONGEST_SERIES
    ):
        raise NcuMcpError(
            "`before` and `after` are the same report, and it's not clear which launches "
            f"to compare. {cut_short(report) or ''}".rstrip(),
            "Give both `before_launch` and `after_launch`; `import_report` lists them.",
        )
    steps.sort(key=lambda configuration: configuration.typical.index)
    return Scope(
        [configuration.typical for configuration in steps],
        "in launch order, so the verdict compares the first with the last",
        Pair(steps[0].launches, steps[-1].launches),
    )


def _later_launches(old: Launches, before: Report, after: Report, kernel: str) -> Launches:
    """Those of the filtered kernels, under their old names or their new ones."""
    wanted = {info.signature for info in old}
    others = {info.signature for info in before.launches} - wanted
    with suppress(NcuMcpError):  # nothing matches after a rename
        wanted |= {info.signature for info in filter_launches(after, kernel)} - others
    if not any(info.signature in wanted for info in after.launches):
        wanted.add(counterpart(_main_launch([old]), before, after)[0].signature)
    return [info for info in after.launches if info.signature in wanted]


def _main_launch(parts: Sequence[Launches]) -> LaunchInfo:
    launches = sorted((info for part in parts for info in part), key=lambda info: info.index)
    return main_launch(launches)
