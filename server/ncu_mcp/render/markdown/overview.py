"""A report at a glance."""

import shlex
from collections.abc import Iterator

from ncu_mcp.diagnose.coverage import LINE_INFO, LINES, SIDE_QUESTIONS, UNIT
from ncu_mcp.render import text
from ncu_mcp.render.markdown import program
from ncu_mcp.render.text import bullets, duration, paragraphs, table
from ncu_mcp.results.overview import KernelSummary, Outside, Overview, RankSummary, Settings
from ncu_mcp.results.phrases import LIMITERS, listed, percent
from ncu_mcp.safe_text.quoting import code

_ROWS = (15, 8, 3)
_SHORT_LIST = 5
_LEAST_SAVING = 0.01  # of all the kernels' time
_NOTABLE = 0.1
_TRACED_ROWS = 8
_EMPTY = "-"


def render_import_report(result: Overview) -> str:
    return text.first_that_fits(_render(result, rows) for rows in _ROWS)


def _render(result: Overview, rows: int) -> str:
    gpu = f", run on {code(result.gpu, 80)}" if result.gpu else ""
    launches = text.count(result.launch_count, "launch", "launches")
    graphs = sum("whole-graph" in kernel.tags for kernel in result.kernels)
    holds = f"{launches} of {text.count(result.kernel_count - graphs, 'kernel')}{gpu}"
    is_traced = result.program.shares is not None
    return paragraphs(
        f"# {program.headline(result.program) if is_traced else _headline(result)}",
        program.lead(result.program, result.path, is_ours=result.format == "nsys-table"),
        " ".join([f"Report {code(result.report_id)} holds {holds}.", *_settings(result.settings)]),
        bullets(map(text.caveat, result.caveats)),
        _traced_kernels(result, rows) if is_traced else _kernels(result, rows),
        program.groups(result.program),
        _outside(result.outside_kernels) if result.outside_kernels else None,
        _ranges(result),
        _gaps(result),
        _opportunities(result),
        _ranks(result.ranks) if result.ranks else None,
        "## Next\n" + " ".join(result.next_steps),
        text.next_capture(result.next_capture) if result.next_capture else None,
    )


def _headline(result: Overview) -> str:
    top = result.kernels[0]
    name = program.kernel_name(top, 60)
    if top.total_ns is None:
        return "This report has no kernel times"
    if result.kernel_count == 1 or top.share is None:
        return f"{name} takes {duration(top.total_ns)}" + " in total" * (top.launches > 1)
    if _leaves_out_start_up(result):
        return f"{name} takes {percent(top.program_share)} of the kernel time after start-up"
    is_partial = any(kernel.total_ns is None for kernel in result.kernels)
    return f"{name} takes {percent(top.share)} of the {'measured ' * is_partial}kernel time"


def _leaves_out_start_up(result: Overview) -> bool:
    is_notable = result.program.start_up_ns >= _NOTABLE * result.program.steady_ns
    return is_notable and result.kernels[0].saveable_ns > 0


def _share(kernel: KernelSummary, result: Overview) -> float | None:
    return kernel.program_share or None if _leaves_out_start_up(result) else kernel.share


def _kernels(result: Overview, rows: int) -> str:
    shown = result.kernels[:rows]
    cells = [_cells(kernel, shown, result) for kernel in shown]
    header = [name for name in cells[0] if any(row[name] != _EMPTY for row in cells)]
    if result.launch_count == result.kernel_count:
        header = [name for name in header if name not in ("Launches", "Time for one launch")]
    listing = table(header, ([row[name] for name in header] for row in cells))
    if (more := result.kernel_count - len(shown)) <= 0:
        return listing
    covered = sum(_share(kernel, result) or 0 for kernel in shown)
    return paragraphs(
        listing,
        f"These take {percent(covered)} of the time. " * bool(covered)
        + f'To see the other {more}, filter by `kernel`, or use `format="json"` with `top`.',
    )


def _traced_kernels(result: Overview, rows: int) -> str:
    shown = result.kernels[: min(rows, _TRACED_ROWS)]
    more = result.kernel_count - len(shown)
    return paragraphs(
        program.kernel_table(shown),
        f'To see the other {more}, filter by `kernel`, or use `format="json"` with `top`.'
        if more
        else None,
    )


def _cells(kernel: KernelSummary, shown: list[KernelSummary], result: Overview) -> dict[str, str]:
    main = kernel.configurations[0]
    each = _EMPTY if kernel.typical_ns is None else duration(kernel.typical_ns)
    if len(ends := dict.fromkeys(map(duration, main.range_ns or ()))) > 1:
        each += f" ({' to '.join(ends)})"
    shape = text.launch_shape(main.grid, main.block)
    if kernel.configuration_count > 1:
        shape += f", and {text.count(kernel.configuration_count - 1, 'other shape')}"
    total = _EMPTY if kernel.total_ns is None else duration(kernel.total_ns)
    if (share := _share(kernel, result)) is not None and result.kernel_count > 1:
        total += f" ({percent(share)})"
    limiter = kernel.limiter or "unknown"
    return {
        "Kernel": program.tagged_name(kernel, shown),
        "Launches": f"{kernel.launches:,}",
        "Total time": total,
        "Time for one launch": each,
        "Grid / block": shape,
        "Limited by": _EMPTY if limiter == "unknown" else LIMITERS[limiter],
        "Launch number": str(kernel.typical_launch) if result.launch_count > 1 else _EMPTY,
    }


def _opportunities(result: Overview) -> str | None:
    all_ns = next(((k.total_ns or 0) / k.share for k in result.kernels if k.share), 0)
    rows = [
        f"Fixing `{o.finding}` in {code(o.kernel, 60)} (launch {o.launch}) could save about "
        f"{duration(float(f'{o.saveable_ns:.2g}'))}, or {percent(o.saveable_ns / all_ns)} of the "
        "kernel time."
        for o in result.opportunities[:_SHORT_LIST]
        if o.saveable_ns >= _LEAST_SAVING * all_ns > 0
    ]
    return f"## Time that could be saved\n{bullets(rows)}" if rows else None


def _ranks(ranks: RankSummary) -> str:
    uneven = " The ranks' reports hold different launches, so their totals may not be comparable."
    return (
        f"## Ranks\nRank {ranks.slowest_rank} is the slowest of {ranks.count}. Its kernels take "
        f"{duration(ranks.slowest_ns)}, which is {text.factor(ranks.imbalance)} the mean of "
        f"{duration(ranks.mean_ns)}. It loses most in {code(ranks.kernel, 60)}."
        + uneven
        * (not ranks.same_launches)
    )


def _outside(outside: Outside) -> str:
    parts = [f"{duration(outside.kernels_ns)} in kernels"]
    if outside.copies_ns:
        parts.append(f"{duration(outside.copies_ns)} in copies")
    if outside.start_up_call:
        call = code(outside.start_up_call, 40)
        parts.append(f"{duration(outside.start_up_ns)} starting up (its longest {call} call)")
    return f"In all, the program spends {listed(parts)}."


def _ranges(result: Overview) -> str | None:
    ranges = [
        f"{code(r.name, 60)} ({text.count(r.launches, 'launch', 'launches')}"
        + f", {duration(r.total_ns)}" * bool(r.total_ns)
        + ")"
        for r in result.nvtx_ranges[:_SHORT_LIST]
    ]
    if len(result.nvtx_ranges) > len(ranges):
        ranges.append('others that `format="json"` lists')
    return (
        f"To look at one NVTX range, set `nvtx_range` to {listed(ranges, 'or')}."
        if ranges
        else None
    )


def _settings(settings: Settings) -> Iterator[str]:
    how = [f"of {code(shlex.join(settings.program), 160)}"] if settings.program else []
    if settings.ncu_version:
        how.append(f"by ncu {code(settings.ncu_version, 20)}")
    if settings.collected:
        how.append(f"with {code(settings.collected, 160)}")
    if how:
        yield f"It is a capture {' '.join(how)}."
    if settings.cache_control == "none":
        yield "Caches were not flushed between passes."
    if settings.clock_control == "none":
        yield "The clocks were not locked, so times can vary from run to run."
    if settings.replay_mode not in (None, "kernel"):
        yield f"The replay mode was {code(settings.replay_mode, 20)}."


def _gaps(result: Overview) -> str | None:
    """Those that bear on a diagnosis. One capture fills them all."""
    main = next((k for k in result.kernels if "initialisation" not in k.tags), result.kernels[0])
    ignored = (*SIDE_QUESTIONS, *[LINES] * ("library" in main.tags))  # users can't rebuild those
    missing = [question for question in result.cannot_answer if question not in ignored]
    if not missing:
        return None
    *others, last = (question + " the kernel" * (question == UNIT) for question in missing)
    said = f"This report doesn't show {', '.join([*others, 'or ' * bool(others) + last])}."
    if missing == [LINES] and not result.format.startswith("ncu-rep"):
        return f"{said} For that, give the `.ncu-rep` itself, from {LINE_INFO}."
    if missing == [LINES] and result.cannot_answer[LINES] == LINE_INFO:
        return f"{said} For that, capture {LINE_INFO}."
    if result.next_capture:
        return said
    build = f" {LINE_INFO}, using" if LINES in missing else " with"
    return f'{said} For that, capture{build} `goal="diagnosis"`.'
