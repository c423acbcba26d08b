"""A program and its kernels as an answer gives them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ncu_mcp.program.families import Family, family_of
from ncu_mcp.program.kernels import Configuration
from ncu_mcp.program.names import functor_of
from ncu_mcp.program.program import Program, Ranked, clears_cache
from ncu_mcp.program.steps import Phase
from ncu_mcp.program.table import Ints, Mask
from ncu_mcp.report.model import LaunchInfo, NvtxRange
from ncu_mcp.report.trace import is_operator
from ncu_mcp.results.overview import ConfigurationSummary, KernelSummary, NvtxSummary
from ncu_mcp.results.program import Group, PhaseSummary, ProgramSummary, TimeShares, Wait

_CONFIGURATIONS_LISTED, _GROUPS_LISTED, _RANGES_LISTED = 8, 8, 50
_LEAST_GROUP = 0.05  # of the kernels' time
_MOSTLY_HIDDEN = 0.5


def summarise_program(program: Program, ranked: Sequence[Ranked]) -> ProgramSummary:
    table, pace, counted = program.table, program.pace, program.steady.counted
    phases = [_phase(program, phase) for phase in program.steady.phases]
    wait = None
    if pace and pace.waiting_launch is not None:
        info = table.info(pace.waiting_launch)
        wait = Wait(kernel=info.kernel, family=_family_name(info), share=pace.waiting_share)
    in_graphs = sum(kernel.saveable_ns for kernel in ranked if kernel.launch.is_graph)
    return ProgramSummary(
        bound=pace.bound if pace else None,
        step_ns=phases[0].step_ns if phases else None,
        gpu_busy=round(pace.typical_busy, 4) if pace else None,
        shares=TimeShares(
            span_ns=pace.span_ns,
            kernels=round(pace.kernels, 4),
            copies=round(pace.copies, 4),
            launch_gaps=round(pace.launch_gaps, 4),
            host_gaps=round(pace.host_gaps, 4),
        )
        if pace
        else None,
        wait=wait,
        phases=phases,
        groups=sorted(_groups(program, ranked), key=lambda group: -group.share)[:_GROUPS_LISTED],
        start_up_ns=float(table.time[~counted].sum()),
        steady_ns=float(table.time[counted].sum()),
        whole_graphs_share=share_of(program, in_graphs),
        has_operator_ranges=table.has_operator_ranges,
        is_cut_short=program.is_cut,
        gpus=len(np.unique(table.gpu)),
        processes=len(np.unique(table.process)),
    )


def summarise_kernels(program: Program, ranked: Sequence[Ranked], top: int) -> list[KernelSummary]:
    all_ns = sum(kernel.group.total_ns or 0 for kernel in ranked)
    return [_kernel(program, kernel, all_ns) for kernel in ranked[:top]]


def summarise_ranges(program: Program, among: Mask) -> list[NvtxSummary]:
    table = program.table
    counts, times = (np.bincount(table.ranges, among * its) for its in (table.count, table.time))
    totals: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for number in np.flatnonzero(counts).tolist():
        for name in dict.fromkeys(map(_range_name, table.range_sets[number])):
            totals[name][0] += counts[number]
            totals[name][1] += times[number]
    longest = sorted(totals.items(), key=lambda item: -item[1][1])[:_RANGES_LISTED]
    return [NvtxSummary(name=name, launches=int(n), total_ns=ns) for name, (n, ns) in longest]


def share_of(program: Program, ns: float) -> float:
    return round(ns / program.work_ns, 4) if program.work_ns else 0


def _kernel(program: Program, kernel: Ranked, all_ns: float) -> KernelSummary:
    group, table = kernel.group, program.table
    shape = kernel.launch.grid, kernel.launch.block
    configurations = sorted(group.configurations, key=lambda its: (its.grid, its.block) != shape)
    steady_ns = table.time[kernel.positions][program.steady.counted[kernel.positions]].sum()
    flags = {
        "initialisation": kernel.is_start_up,
        "library": table.is_library[kernel.number],
        "autotuning": kernel.is_tuned and not kernel.is_start_up,
        "warm-up": any(configuration.warm_up for configuration in configurations),
        "hidden": kernel.saveable_ns < _MOSTLY_HIDDEN * steady_ns,
        "whole-graph": kernel.launch.is_graph,
    }
    return KernelSummary(
        name=group.name,
        signature=group.signature,
        launches=group.launch_count,
        total_ns=group.total_ns,
        share=group.total_ns / all_ns if group.total_ns is not None and all_ns else None,
        typical_launch=kernel.launch.index,
        tags=[tag for tag, applies in flags.items() if applies],
        configurations=list(map(_configuration, configurations[:_CONFIGURATIONS_LISTED])),
        configuration_count=len(configurations),
        typical_ns=kernel.typical_ns,
        saveable_ns=kernel.saveable_ns,
        program_share=share_of(program, kernel.saveable_ns),
        family=_family_name(kernel.launch),
        functor=functor_of(group.name, group.signature),
        launched_in=_launched_in(program, kernel.positions),
    )


def _configuration(configuration: Configuration) -> ConfigurationSummary:
    return ConfigurationSummary(
        grid=configuration.grid,
        block=configuration.block,
        launches=configuration.launch_count,
        typical_launch=configuration.typical.index,
        median_ns=configuration.median_ns,
        range_ns=configuration.range_ns,
        warm_up_launch=configuration.warm_up.index if configuration.warm_up else None,
    )


def _phase(program: Program, phase: Phase) -> PhaseSummary:
    table = program.table
    times = table.by_kernel(program.exposed * phase.holds(table.start))
    return PhaseSummary(
        steps=phase.steps,
        launches=phase.launches,
        step_ns=phase.step_ns if table.has_clock else None,
        kernel=table.kernels[times.argmax()].kernel,
    )


def _groups(program: Program, ranked: Sequence[Ranked]) -> Iterator[Group]:
    families: dict[Family, list[Ranked]] = defaultdict(list)
    for kernel in ranked[clears_cache(ranked) :]:
        if kernel.saveable_ns and not kernel.launch.is_graph:
            families[family_of(kernel.launch)].append(kernel)
    least_ns = _LEAST_GROUP * sum(kernel.saveable_ns for kernel in ranked)
    for family, kernels in families.items():
        saveable_ns = sum(kernel.saveable_ns for kernel in kernels)
        if saveable_ns >= least_ns and (len(kernels) > 1 or family.cure):
            yield Group(
                name=family.name,
                is_library=family.is_library,
                kernels=len(kernels),
                share=share_of(program, saveable_ns),
                operator=_launched_in(program, kernels[0].positions),
                cure=family.cure,
            )


def _family_name(info: LaunchInfo) -> str | None:
    family = family_of(info)
    return family.name if family.is_library else None


def _launched_in(program: Program, positions: Ints) -> str | None:
    table = program.table
    times = np.bincount(table.ranges[positions], table.time[positions] + 1)
    by_name: dict[str | None, float] = defaultdict(float)
    for number in np.flatnonzero(times).tolist():
        by_name[_caller(table.range_sets[number])] += times[number]
    return max(by_name, key=by_name.__getitem__)


def _caller(ranges: Sequence[NvtxRange]) -> str | None:
    """The operator that the user called, which is the outermost; or else their innermost range."""
    operators = (its.name for its in ranges if is_operator(its) and its.name.startswith("aten::"))
    return next(operators, _range_name(ranges[-1]) if ranges else None)


def _range_name(nvtx: NvtxRange) -> str:
    return f"{nvtx.domain}@{nvtx.name}" if nvtx.domain and not is_operator(nvtx) else nvtx.name
