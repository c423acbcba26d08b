"""The filter with which one run of `ncu` reaches the kernels that a trace chose. Pure.

`--kernel-id` counts the launches of each name, grid, block and shared size separately, so a small
number reaches a shape however often an autotuner has tried the others.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.capture.plan.aim import nth_pattern
from ncu_mcp.capture.plan.commands import one_report_per_rank
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.program.program import Program, Ranked
from ncu_mcp.program.table import Ints, Mask, Table, split_by
from ncu_mcp.report.model import LaunchInfo

MOST_KERNELS = 5
_LEAST_SHARE = 0.05  # of the kernels' time, for any but the first
# Other shapes of the same kernels are captured on the way, at about half a second each.
_MOST_LAUNCHES = 10
_CLOSE = 1.2  # to the typical duration


class Aim(Struct, frozen=True):
    request: Request
    kernels: tuple[Ranked, ...]  # most important first
    seconds_to_reach: float  # the last of them, in the trace
    skips: tuple[int | None, ...] = ()  # for each, as in `SavedAim`

    @property
    def wanted(self) -> tuple[LaunchInfo, ...]:
        return tuple(replace(its.launch, duration_ns=its.typical_ns) for its in self.kernels)


def aim_from_trace(
    program: Program, ranked: Sequence[Ranked], asked: Request, most: int = MOST_KERNELS
) -> Aim:
    subject = program.subject(ranked)
    least_ns = _LEAST_SHARE * sum(kernel.saveable_ns for kernel in ranked)
    others = [
        kernel
        for kernel in ranked
        if kernel is not subject and kernel.can_be_captured and kernel.saveable_ns >= least_ns > 0
    ][: 2 * (most - 1)]
    request = replace(asked.as_diagnosis(), kernel=None, kernel_regex=None, name_base=None)
    request = replace(request, launch_skip=None, launch_count=1, per_shape=False)
    trace = program.report.trace
    if trace and trace.is_in_children and not (asked.processes or asked.follows_children):
        request = replace(request, processes="children")
    # Within a range, it isn't known which launches an id counts.
    is_windowed = asked.nvtx_range or asked.profiler_api or asked.only_by_count
    has_one_shape = np.ptp(program.table.variant[program.table.kernel == subject.number]) == 0
    if is_windowed or (has_one_shape and not others):
        return _by_count(program, subject, request)
    return _Ids(program, [subject, *others], request).aim(most)


def _by_count(program: Program, kernel: Ranked, request: Request) -> Aim:
    table = program.table
    is_mangled = _needs_mangling(program, [kernel])
    candidates = _like_typical(program, kernel)
    target = candidates[min(1, len(candidates) - 1)]  # the first may be a warm-up
    matching = _namesakes(program, kernel, is_mangled) & program.within(None, request.nvtx_range)
    name = kernel.launch.mangled if is_mangled else kernel.launch.kernel
    aimed = replace(
        request,
        kernel=name,
        name_base="mangled" if is_mangled else None,
        launch_skip=_earlier(table, matching, target, request) or None,
    )
    return Aim(aimed, (kernel,), table.end[target] / 1e9)


def _earlier(table: Table, matching: Mask, target: int, request: Request) -> int:
    if one_report_per_rank(request):
        matching = matching & (table.process == table.process[target])
    return int(matching[:target].sum())


class _Ids:
    def __init__(self, program: Program, kernels: Sequence[Ranked], request: Request) -> None:
        self._program, self._kernels, self._request = program, kernels, request
        self._is_mangled = _needs_mangling(program, kernels)
        self._named = {k.number: _namesakes(program, k, self._is_mangled) for k in kernels}
        table, trace = program.table, program.report.trace
        assert trace
        shapes: dict[object, int] = {}
        keys = [shapes.setdefault(v._replace(registers=0), len(shapes)) for v in trace.variants]
        places = np.flatnonzero(np.any(list(self._named.values()), axis=0))
        counters = np.array(keys)[table.variant[places]] + len(shapes) * table.process[places]
        self._nth = np.zeros(len(table), np.int32)
        for own in split_by(counters).values():
            self._nth[places[own]] = np.arange(1, len(own) + 1)

    def aim(self, most: int) -> Aim:
        chosen: dict[Ranked, int] = {}
        for kernel in self._kernels:
            options = [chosen | {kernel: target} for target in self._targets(kernel)]
            affordable = [its for its in options if self._cost(its) <= _MOST_LAUNCHES]
            if len(chosen) < most and (affordable or not chosen):
                chosen = affordable[0] if affordable else min(options, key=self._cost)
        numbers = sorted({int(self._nth[target]) for target in chosen.values()})
        names = "|".join(dict.fromkeys(map(self._pattern, chosen)))
        request = replace(
            self._request,
            kernel_id=f"::regex:^({names}):{nth_pattern(numbers)}",
            name_base="mangled" if self._is_mangled else None,
            launch_count=self._cost(chosen),
        )
        seconds = self._program.table.end[max(chosen.values())] / 1e9
        return Aim(request, tuple(chosen), seconds, tuple(map(self._skip, chosen, chosen.values())))

    def _skip(self, kernel: Ranked, target: int) -> int | None:
        """None where launches were or may have been tried out, as their number then varies."""
        table = self._program.table
        if kernel.is_tuned or table.is_library[kernel.number]:
            return None
        return _earlier(table, self._named[kernel.number], target, self._request)

    def _targets(self, kernel: Ranked) -> list[int]:
        """An early launch, which is the surest to come again; then one that no other shape has."""
        candidates = _like_typical(self._program, kernel)
        table, nth = self._program.table, self._nth
        rivals = self._named[kernel.number] & (table.variant != table.variant[kernel.position])
        early, alone = (candidates[nth[candidates] > n] for n in (1, nth[rivals].max(initial=1)))
        return list(dict.fromkeys([*early[:1].tolist(), *alone[:1].tolist()])) or [candidates[0]]

    def _cost(self, targets: dict[Ranked, int]) -> int:
        """The launches that are captured up to the last target."""
        table, places = self._program.table, list(targets.values())
        captured = np.any([self._named[kernel.number] for kernel in targets], axis=0)
        captured &= np.isin(self._nth, self._nth[places])
        by_process = np.bincount(table.process[np.flatnonzero(captured[: max(places) + 1])])
        return int(by_process.max() if one_report_per_rank(self._request) else by_process.sum())

    def _pattern(self, kernel: Ranked) -> str:
        """A mangled name is cut once it is unique, to survive a change of its parameters."""
        name, mangled = kernel.launch.kernel, kernel.launch.mangled
        if not (self._is_mangled and mangled):
            return re.escape(name).replace(":", ".") + "$"
        others = {info.mangled or "" for info in self._program.table.kernels} - {mangled}
        shared = max((_common_length(mangled, its) for its in others), default=0)
        own = mangled[: max(shared + 1, mangled.find(name) + len(name))]
        return re.escape(own).replace(":", ".") + "$" * (own == mangled)


def _common_length(first: str, second: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _like_typical(program: Program, kernel: Ranked) -> Ints:
    """Its launches with the typical one's shape and size, in order."""
    table, own = program.table, kernel.positions
    ratio = (table.duration[own] + 1) / (table.duration[kernel.position] + 1)
    is_alike = table.variant[own] == table.variant[kernel.position]
    return own.compress(is_alike & (ratio <= _CLOSE) & (ratio * _CLOSE >= 1))


def _needs_mangling(program: Program, kernels: Sequence[Ranked]) -> bool:
    """Whether a bare name would also match other instances of its template."""
    is_shared = any(
        info.kernel == kernel.launch.kernel and info.signature != kernel.launch.signature
        for kernel in kernels
        for info in program.table.kernels
    )
    return is_shared and all(kernel.launch.mangled for kernel in kernels)


def _namesakes(program: Program, kernel: Ranked, is_mangled: bool) -> Mask:
    own, rows = kernel.launch, program.table.rows
    return program.among(
        [i for i in rows if (i.mangled == own.mangled if is_mangled else i.kernel == own.kernel)]
    )
