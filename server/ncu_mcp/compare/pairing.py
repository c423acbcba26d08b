"""Find what corresponds to a launch in another report, even if it was renamed or reshaped."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import TypeVar

from msgspec import Struct

from ncu_mcp.compare.noise import are_alike, has_warm_up, launch_count
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.kernels import KernelGroup, group_kernels, identity
from ncu_mcp.program.selection import work_kernels
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.safe_text.quoting import code

# A prefix or suffix such as `opt_` or `_v2` keeps two names at least this alike.
_SIMILAR = 0.6
# The best match must lead the next by this much to be more than a guess.
_CLEAR_LEAD = 0.05
_NAMES_LISTED = 10
# Finding renames tries every name that went against every name that came.
_MOST_RENAMES = 30

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Launches = Sequence[LaunchInfo]


class Pair(Struct, frozen=True, eq=False, dict=True):
    """Launches that do the same job in two runs, in order. One side is empty if it came or went."""

    before: Launches
    after: Launches

    @property
    def has_both(self) -> bool:
        return bool(self.before and self.after)

    @property
    def is_summary(self) -> bool:
        """Whether its launches were folded into rows, which are in no order of time."""
        return self.counts != (len(self.before), len(self.after))

    @cached_property
    def counts(self) -> tuple[int, int]:
        return launch_count(self.before), launch_count(self.after)

    def counterpart(self, launch: LaunchInfo) -> LaunchInfo:
        """Of launches that vary, the later one that had the same input; or else a typical one."""
        place = self.before.index(launch)
        if place < len(self.after) and not (are_alike(self.before) or has_warm_up(self.before)):
            return self.after[place]
        return KernelGroup(tuple(self.after)).typical


def pair_runs(before: Launches, after: Launches) -> list[Pair]:
    """Put every launch of both runs into one pair."""
    old, new = (_split(side, lambda info: info.kernel) for side in (before, after))
    later_name = {name: name for name in old if name in new} | _renames(
        [name for name in old if name not in new], [name for name in new if name not in old]
    )
    kernels = [(its, new.pop(later_name.get(name, name), [])) for name, its in old.items()]
    kernels += [([], its) for its in new.values()]
    return [pair for kernel in kernels for pair in _instances(*kernel)]


def _renames(went: list[str], came: list[str]) -> dict[str, str]:
    some_went, some_came = went[:_MOST_RENAMES], came[:_MOST_RENAMES]
    best = {name: most_similar(name, some_came) for name in some_went}
    found = {old: new for old, new in best.items() if new and most_similar(new, some_went) == old}
    if len(went) == len(came) == len(found) + 1:
        found[(set(went) - found.keys()).pop()] = (set(came) - set(found.values())).pop()
    return found


def _instances(before: Launches, after: Launches) -> Iterator[Pair]:
    """Pair one kernel's template instances, by signature where that is still there."""
    old, new = (_split(side, lambda info: info.signature) for side in (before, after))
    kept = old.keys() & new.keys()
    if old.keys() != new.keys() and launch_count(before) == launch_count(after):
        # Launches moved from one instance to another, so more of one isn't a longer capture.
        kept = {name for name in kept if launch_count(old[name]) == launch_count(new[name])}
    for signature in filter(kept.__contains__, old):
        yield from _configurations(old[signature], new[signature])
    yield from _configurations(
        *([info for info in side if info.signature not in kept] for side in (before, after))
    )


def _configurations(before: Launches, after: Launches) -> list[Pair]:
    old, new = _split(before, identity), _split(after, identity)
    if not (old and new):
        return [Pair(its, []) for its in old.values()] + [Pair([], its) for its in new.values()]
    is_same = old.keys() == new.keys()
    # Two windows on one loop can start at different places, and so differ by a launch.
    have_moved = not is_same or any(abs(len(old[key]) - len(new[key])) > 1 for key in old)
    # A grid can pass from one problem size to another, so the order is the better guide.
    if have_moved and len(before) == len(after):
        steps = _split(zip(before, after, strict=True), lambda s: tuple(map(identity, s)))
        return [Pair(*zip(*its, strict=True)) for its in steps.values()]
    if not is_same and len(old) == len(new):
        return list(map(Pair, old.values(), new.values()))
    went = [info for info in before if identity(info) not in new]
    came = [info for info in after if identity(info) not in old]
    kept = [Pair(its, new[key]) for key, its in old.items() if key in new]
    return kept + ([Pair(went, came)] if went and came else _configurations(went, came))


def _split(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def counterpart(launch: LaunchInfo, own: Report, other: Report) -> tuple[LaunchInfo, str]:
    """Return the launch in `other` that corresponds to `launch`, and how it was matched."""
    group, how = _matching_kernel(launch, own, other)
    pairs = _configurations(_namesakes(launch, own), group.launches)
    pair = next(pair for pair in pairs if launch in pair.before)
    return pair.counterpart(launch) if pair.after else group.typical, how


def _namesakes(launch: LaunchInfo, report: Report) -> tuple[LaunchInfo, ...]:
    return tuple(info for info in report.launches if info.signature == launch.signature)


def _matching_kernel(launch: LaunchInfo, own: Report, other: Report) -> tuple[KernelGroup, str]:
    if namesakes := _namesakes(launch, other):
        return KernelGroup(namesakes), "by name"
    groups = group_kernels(other.launches)
    ours = {info.signature for info in own.launches}
    # A kernel that both reports have is not what this one was renamed to.
    new = [group for group in work_kernels(other) if group.signature not in ours]
    named = [group for group in new if group.name == launch.kernel]
    if len(named) == 1:
        return named[0], "by name, although their signatures differ"
    if len(new) == 1 and len(ours - {group.signature for group in groups}) == 1:
        return new[0], "as the only kernels whose names differ"
    # Instances of one template are told apart by their signatures.
    by_text = {g.signature: g for g in named} or {g.name: g for g in reversed(new)}
    if similar := most_similar(launch.signature if named else launch.kernel, by_text):
        return by_text[similar], "by a similar name"
    if len(new) == 1:
        return new[0], "because only one kernel is new, so check that it is the right one"
    names = ", ".join(
        f"{code(g.name, 60)} (launch {g.typical.index})" for g in groups[:_NAMES_LISTED]
    )
    raise NcuMcpError(
        f"No kernel in the other report clearly corresponds to {code(launch.kernel, 80)}.",
        f"Give both `before_launch` and `after_launch`. The other report has: {names}.",
    )


def most_similar(name: str, others: Iterable[str]) -> str | None:
    def likeness(other: str) -> float:
        return SequenceMatcher(None, name[:300], other[:300], autojunk=False).ratio()

    scored = sorted(((likeness(other), other) for other in others), reverse=True)
    best, runner_up = ([score for score, _ in scored] + [0.0, 0.0])[:2]
    return scored[0][1] if best >= _SIMILAR and best - runner_up >= _CLEAR_LEAD else None
