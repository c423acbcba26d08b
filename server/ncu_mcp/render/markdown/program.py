"""A program's steps, what bounds them, and the kernels that matter."""

from collections.abc import Iterator, Sequence

from ncu_mcp.program.families import COLLECTIVES
from ncu_mcp.program.kernels import UNEVEN
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, table
from ncu_mcp.results.overview import KernelSummary
from ncu_mcp.results.phrases import BOUNDS, capitalised, duration, factor, listed, percent
from ncu_mcp.results.program import Change, Group, ProgramSummary, TimeShares
from ncu_mcp.safe_text.quoting import code, place

_CURES = {
    "host": "Find what the host does in those gaps, and move it out of the loop or overlap it.",
    "copies": "Copy less, by keeping the data on the GPU, and overlap the rest if you don't yet.",
    "launches": "Replay the step as a CUDA graph, or fuse its small kernels.",
}
_TAGS = {
    "warm-up": "first launch is a warm-up",
    "autotuning": "autotuned",
    "hidden": "hidden behind another stream",
    "whole-graph": "a whole graph",
}
_NOTABLE = 0.05
_PHASES_NAMED, _GROUPS_NAMED = 2, 4


def headline(program: ProgramSummary) -> str:
    what = f"A step takes {duration(program.step_ns)}, and" if program.step_ns else "The run"
    if program.step_ns and _stalls(program) and program.bound not in ("kernels", None):
        what = f"A step takes {duration(program.step_ns)}, but some stall, so the run"
    if not program.bound:
        return f"{what} has a bound that this trace can't show"
    return f"{what} is bound by {BOUNDS[program.bound]}"


def lead(program: ProgramSummary, path: str | None, *, is_ours: bool) -> str | None:
    """`path` is that of a report which Nsight Systems can open."""
    if not program.shares:
        return None
    more = None
    if program.bound not in ("kernels", None):
        how = f": open {code(path, 300)}" if path else ", if you trace with `keep_trace`" * is_ours
        more = f"Nsight Systems shows more{how}."
    return " ".join(filter(None, [*_pace(program, program.shares), more, *_scope(program)]))


def groups(program: ProgramSummary) -> str | None:
    rows = group_sentences(program)
    return f"## Kernels that one change would reach\n{bullets(rows)}" if rows else None


def group_sentences(program: ProgramSummary) -> list[str]:
    return [
        _group(group)
        for group in program.groups[:_GROUPS_NAMED]
        if group.share >= _NOTABLE * (1 if group.kernels > 1 else 2)
    ]


def change(its: Change) -> str:
    saving = f"{'up to' if its.is_bound else 'about'} {percent(its.saves)}"
    if its.launch is None:
        return f"{capitalised(its.target)}, {saving}. {its.change}"
    where = f" at {place(its.line.file, its.line.line)}" if its.line else ""
    gains = ""
    if its.kernel_speedup and its.saves < 1:
        whole = factor(1 / (1 - its.saves))
        gains = f" That is {factor(its.kernel_speedup)} for the kernel, and {whole} in all."
    return f"{code(its.target, 60)} (launch {its.launch}), {saving}. {its.change}{where}.{gains}"


def kernel_table(kernels: Sequence[KernelSummary]) -> str:
    has_callers = any(kernel.launched_in for kernel in kernels)
    header = ["Kernel", "Share of the time", "Launches", "Time at its main size", "Grid / block"]
    header.append("Launched in")
    rows = (
        [
            tagged_name(kernel, kernels),
            percent(kernel.program_share) if kernel.saveable_ns else "-",
            f"{kernel.launches:,}",
            text.duration(kernel.typical_ns),
            text.launch_shape(kernel.configurations[0].grid, kernel.configurations[0].block),
            code(kernel.launched_in, 60) if kernel.launched_in else "-",
        ]
        for kernel in kernels
    )
    width = len(header) - (not has_callers)
    return table(header[:width], (row[:width] for row in rows))


def kernel_name(kernel: KernelSummary, limit: int = 90) -> str:
    return text.kernel_title(kernel.name, kernel.functor, limit)


def tagged_name(kernel: KernelSummary, among: Sequence[KernelSummary]) -> str:
    is_shared = sum((its.name, its.functor) == (kernel.name, kernel.functor) for its in among) > 1
    name = code(kernel.signature, 90) if is_shared and not kernel.functor else kernel_name(kernel)
    tags = ", ".join(_TAGS.get(tag, tag) for tag in kernel.tags)
    return name + f" ({tags})" * bool(tags)


def _stalls(program: ProgramSummary) -> bool:
    shares, step_ns = program.shares, program.step_ns
    return bool(shares and step_ns and shares.span_ns > UNEVEN * step_ns)


def _group(group: Group) -> str:
    name = capitalised(group.name) if group.is_library else code(group.name, 60)
    source = f", led by {code(group.operator, 60)}" if group.operator else ""
    said = f"{name}: {percent(group.share)}, in {text.count(group.kernels, 'kernel')}{source}."
    return f"{said} {group.cure}" if group.cure else said


def _pace(program: ProgramSummary, shares: TimeShares) -> Iterator[str]:
    busy = f"Kernels run for {percent(program.gpu_busy or 0)} of"
    if program.phases:
        main = program.phases[0]
        launches = text.count(main.launches, "launch", "launches")
        yield f"{busy} a typical step, which has {launches} and repeats {main.steps:,} times."
    else:
        span = duration(shares.span_ns)
        yield f"No step repeats. {busy} the {span} from the first GPU work to the last."
    if program.step_ns and shares.span_ns * UNEVEN < program.step_ns:
        yield f"That is a step of the size that costs most; the mean is {duration(shares.span_ns)}."
    if _stalls(program):
        yield (
            f"Some steps take longer: the mean is {duration(shares.span_ns)}, with kernels running "
            f"for {percent(shares.kernels)}."
        )
    if program.has_operator_ranges:
        yield (
            "PyTorch's operator ranges slow the host, so the GPU is idle for longer here than in a "
            "normal run."
        )
    if program.bound in ("kernels", None):
        return
    parts = (
        (shares.host_gaps, "waiting for the host"),
        (shares.copies, "in copies"),
        (shares.launch_gaps, "in short gaps between launches"),
    )
    named = [f"{percent(share)} {what}" for share, what in sorted(parts)[::-1] if share >= _NOTABLE]
    if named:
        yield f"The GPU spends {listed(named)}."
    if program.bound == "host" and (wait := program.wait) and wait.share >= _NOTABLE:
        waiting = code(wait.kernel, 80) + f" ({wait.family})" * bool(wait.family)
        yield (
            f"The longest wait, {duration(wait.share * shares.span_ns)} "
            f"{'in the mean step' if program.phases else 'in all'}, comes before {waiting}."
        )
    yield f"Faster kernels could gain at most {factor(shares.most_gain)}."
    yield _CURES[str(program.bound)]


def _scope(program: ProgramSummary) -> Iterator[str]:
    others = [
        f"{phase.steps:,} steps{f' of {duration(phase.step_ns)}' if phase.step_ns else ''} "
        f"led by {code(phase.kernel, 60)}"
        for phase in program.phases[1 : 1 + _PHASES_NAMED]
    ]
    if others:
        more = len(program.phases) - 1 - len(others)
        others += [text.count(more, "more phase")] * bool(more)
        yield f"The run also has {listed(others)}."
    if program.groups and program.groups[0].name == COLLECTIVES.name:
        yield "Communication takes more of that time than any other kernels."
    if program.start_up_ns > program.steady_ns:
        yield (
            f"Start-up and autotuning have another {duration(program.start_up_ns)} of kernels, "
            "which the shares leave out."
        )
    if program.whole_graphs_share >= _NOTABLE:
        yield (
            f"CUDA graphs take {percent(program.whole_graphs_share)} of the time, and were traced "
            'whole. goal="trace" shows their kernels.'
        )
    if program.gpus > 1:
        yield f"These times are for the busiest of {program.gpus} GPUs."
    if program.is_cut_short:
        yield "The program went on after the trace ended."
