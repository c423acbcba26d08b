"""Compare two traces by the time of a step. Either may have traced more steps than the other."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from ncu_mcp.compare.noise import Timing
from ncu_mcp.program.kernels import UNEVEN
from ncu_mcp.program.pace import Pace, find_pace
from ncu_mcp.program.program import Program
from ncu_mcp.program.steps import Phase
from ncu_mcp.results.comparison import Comparison, ConfigurationChange, Run, Total
from ncu_mcp.results.phrases import BOUNDS, percent
from ncu_mcp.safe_text.quoting import code

# Assumed: two runs differ by more than the steps of one, and the host by more than the GPU.
_BETWEEN_RUNS, _BETWEEN_HOSTS = 0.03, 0.1
_SAME_COUNT = 0.15
_LEAST_PART = 0.01  # of a step


class _Side(Struct, frozen=True):
    """One phase of a run, or all of its steady work if `phase` is None."""

    program: Program
    phase: Phase | None
    pace: Pace
    kernels: dict[str, tuple[float, float]]  # by name: the launches in a step, and their time

    @property
    def is_uneven(self) -> bool:
        return bool(self.phase and self.pace.span_ns > UNEVEN * self.phase.step_ns)

    def time_ns(self, *, as_mean: bool) -> float:
        if self.phase:
            return self.pace.span_ns if as_mean else self.phase.step_ns
        return self.program.work_ns

    @property
    def error(self) -> float:
        if not self.phase:
            return 0
        walls = (self.phase.end - self.phase.start)[self.phase.usual]
        return float(walls.std() / walls.mean() / math.sqrt(len(walls)))


def compare_steps(
    before: Program, after: Program, ids: tuple[str, str], fail_over_pct: float | None
) -> Comparison:
    old, new = _sides(before, after)
    scale, as_mean = _steps_in_one(old, new), old.is_uneven or new.is_uneven
    by_kernels = old.pace.bound == new.pace.bound == "kernels"
    timing = Timing(
        old.time_ns(as_mean=as_mean),
        new.time_ns(as_mean=as_mean) / scale,
        floor=math.log1p(_BETWEEN_RUNS if by_kernels else _BETWEEN_HOSTS),
        error=math.hypot(old.error, new.error),
        freedom=min(side.phase.steps - 2 if side.phase else 0 for side in (old, new)),
    )
    obstacle = _obstacle(before, after)
    parts = [] if obstacle else _parts(old, new, scale, timing)
    total = Total(
        before_ns=timing.before_ns,
        after_ns=timing.after_ns,
        is_per_launch=False,
        is_per_step=old.phase is not None,
        is_too_noisy=timing.is_too_noisy(),
    )
    return Comparison(
        verdict="not_comparable" if obstacle else timing.verdict(),
        speedup=None if obstacle else round(timing.speedup, 4),
        total=None if obstacle else total,
        readings=[],
        summary=obstacle or _summary(old, new),
        noise=None if obstacle else round(timing.noise(), 4),
        noise_basis=None if obstacle else "two runs of one program are assumed to differ that much",
        pairing="by name",
        before=_run(before, ids[0]),
        after=_run(after, ids[1]),
        differences=[] if obstacle else list(_differences(old, scale, as_mean=as_mean)),
        configurations=parts,
        launch_changes=[],
        opcode_changes=[],
        findings=[],
        metrics=[],
        series=[],
        other_kernels=[],
        regression=fail_over_pct is not None and bool(obstacle or timing.fails_gate(fail_over_pct)),
    )


def _sides(before: Program, after: Program) -> tuple[_Side, _Side]:
    """An edit can make another phase the longest, so the later one is found by its kernels."""
    if not (before.steady.phases and after.steady.phases):
        return _side(before, None), _side(after, None)
    old = _side(before, before.steady.phases[0])
    earlier = [_side(before, phase) for phase in before.steady.phases[1:]]
    later = [_side(after, phase) for phase in after.steady.phases]

    def fit(new: _Side) -> float:
        return _likeness(old, new) - max((_likeness(other, new) for other in earlier), default=0)

    return old, max(later, key=fit)


def _likeness(first: _Side, second: _Side) -> float:
    return len(first.kernels.keys() & second.kernels) / len(first.kernels.keys() | second.kernels)


def _side(program: Program, phase: Phase | None) -> _Side:
    table = program.table
    inside = (
        phase.holds(table.start) & (table.gpu == phase.gpu) if phase else program.steady.counted
    )
    steps = len(phase.start) if phase else 1
    counts, times = table.by_kernel(inside) / steps, table.by_kernel(table.time * inside) / steps
    kernels: dict[str, tuple[float, float]] = defaultdict(lambda: (0, 0))
    for number in np.flatnonzero(counts).tolist():
        name = table.kernels[number].kernel
        kernels[name] = kernels[name][0] + counts[number], kernels[name][1] + times[number]
    return _Side(program, phase, find_pace(table, phase), dict(kernels))


def _steps_in_one(old: _Side, new: _Side) -> float:
    """How many earlier steps a later one holds, as when several were put into one CUDA graph."""
    shared = old.kernels.keys() & new.kernels
    if not (old.phase and new.phase and shared):
        return 1
    ratio = float(np.median([new.kernels[name][0] / old.kernels[name][0] for name in shared]))
    # The same job has as many launches in all, however they are cut into steps.
    is_same_job = abs(ratio * new.phase.steps / old.phase.steps - 1) <= _SAME_COUNT
    is_cut_alike = abs(new.phase.steps / old.phase.steps - 1) <= _SAME_COUNT
    return ratio if is_same_job and not is_cut_alike else 1


def _obstacle(before: Program, after: Program) -> str | None:
    gpus = {program.report.gpu for program in (before, after)}
    if len(gpus) > 1 and None not in gpus:
        return "The two traces come from different GPUs. Trace both on the same one."
    if before.table.has_operator_ranges != after.table.has_operator_ranges:
        return "Only one trace has PyTorch's operator ranges, which slow a step. Trace both alike."
    if (before.is_cut or after.is_cut) and not (before.steady.phases and after.steady.phases):
        return "A trace ended before its program did, and one has no steps. Raise `trace_s`."
    return None


def _summary(old: _Side, new: _Side) -> str:
    said = f"Kernels ran for {percent(old.pace.kernels)} of the time, and now for "
    said += f"{percent(new.pace.kernels)}."
    if bound := new.pace.bound:
        tense = "still" if bound == old.pace.bound else "now"
        said += f" It is {tense} bound by {BOUNDS[bound]}."
    if bound == "kernels":
        longest = max(new.kernels, key=lambda name: new.kernels[name][1])
        said += f" The kernel with the most time is {code(longest, 80)}."
    return said


def _differences(old: _Side, scale: float, *, as_mean: bool) -> Iterator[str]:
    if not old.phase:
        yield "A trace has no repeating step, so this compares all the work after start-up."
    if as_mean:
        yield "The steps are uneven, so this compares their means."
    if scale != 1:
        yield f"A later step holds {scale:.3g} earlier ones, so its time was divided by that."


def _parts(old: _Side, new: _Side, scale: float, whole: Timing) -> list[ConfigurationChange]:
    """The kernels whose time in a step changed, largest change first."""
    parts = []
    for name in dict.fromkeys([*old.kernels, *new.kernels]):
        (count, before), (later, after) = (its.kernels.get(name, (0, 0)) for its in (old, new))
        if abs(after / scale - before) < _LEAST_PART * whole.before_ns:
            continue
        timing = (
            Timing(before, after / scale, math.log1p(_BETWEEN_RUNS)) if count and later else None
        )
        parts.append(
            ConfigurationChange(
                kernel=name,
                grid=None,
                block=None,
                status=timing.verdict() if timing else "gone" if count else "new",
                before_launch=None,
                after_launch=None,
                before_launches=math.ceil(count),
                after_launches=math.ceil(later / scale),
                before_ns=before,
                after_ns=after / scale,
                speedup=round(timing.speedup, 4) if timing else None,
                noise=_BETWEEN_RUNS if timing else None,
                regression=False,
            )
        )
    return sorted(parts, key=lambda part: -abs(part.after_ns - part.before_ns))


def _run(program: Program, report_id: str) -> Run:
    subject = program.subject(program.rank())
    return Run(
        report_id=report_id,
        gpu=subject.launch.gpu,
        kernel=subject.launch.kernel,
        launch=subject.launch.index,
        launches=subject.group.launch_count,
        duration_ns=subject.typical_ns,
        grid=subject.launch.grid,
        block=subject.launch.block,
        occupancy_pct=None,
        limiter="unknown",
        loads=[],
        first_finding=None,
        speedup=None,
    )
