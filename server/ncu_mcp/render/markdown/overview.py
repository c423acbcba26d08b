"""A report at a glance."""

import shlex

from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, duration, paragraphs, table
from ncu_mcp.results.overview import KernelSummary, Outside, Overview, RankSummary, Settings

_ROWS = (15, 8, 3)
_SHORT_LIST = 5


def render_import_report(result: Overview) -> str:
    return text.first_that_fits(_render(result, rows) for rows in _ROWS)


def _render(result: Overview, rows: int) -> str:
    gpu = code(result.gpu, 80) if result.gpu else "GPU not recorded"
    cannot = (f"{question}: needs {remedy}" for question, remedy in result.cannot_answer.items())
    return paragraphs(
        f"# Report {code(result.report_id)}",
        f"{gpu}; {text.count(result.launch_count, 'launch', 'launches')} of "
        f"{text.count(result.kernel_count, 'kernel')}; read as {result.format}.",
        _kernels(result, rows),
        _opportunities(result),
        _ranks(result.ranks) if result.ranks else None,
        _outside(result.outside_kernels) if result.outside_kernels else None,
        _ranges(result),
        _settings(result.settings),
        f"Can answer: {'; '.join(result.can_answer) or 'nothing yet'}.",
        f"Can't answer:\n{bullets(cannot)}",
        bullets(map(text.caveat, result.caveats)),
        f"## Next steps\n{bullets(result.next_steps)}",
        f"## Next capture\n{text.next_capture(result.next_capture)}"
        if result.next_capture
        else None,
    )


def _kernels(result: Overview, rows: int) -> str:
    shown = result.kernels[:rows]
    names = [kernel.name for kernel in shown]
    header = ("Kernel", "Launches", "Total", "Each (range)", "Grid / block", "Limiter", "Launch")
    listing = table(header, (_row(kernel, names.count(kernel.name) > 1) for kernel in shown))
    if (more := result.kernel_count - len(shown)) <= 0:
        return listing
    covered = sum(kernel.share or 0 for kernel in shown)
    return (
        f"{listing}\n\nThese hold {covered:.0%} of the time. For the other {more}, filter by "
        '`kernel` or use `format="json"` with `top`.'
    )


def _row(kernel: KernelSummary, name_is_shared: bool) -> tuple[str, ...]:
    main = kernel.configurations[0]
    each = duration(main.median_ns)
    if main.range_ns and main.range_ns[0] != main.range_ns[1]:
        each += f" ({duration(main.range_ns[0])} to {duration(main.range_ns[1])})"
    shape = text.launch_shape(main.grid, main.block)
    if kernel.configuration_count > 1:
        shape += f" and {kernel.configuration_count - 1} more"
    return (
        " ".join(
            [
                code(kernel.signature if name_is_shared else kernel.name, 90),
                *(f"({tag})" for tag in kernel.tags),
            ]
        ),
        f"{kernel.launches:,}",
        duration(kernel.total_ns) + ("" if kernel.share is None else f" ({kernel.share:.0%})"),
        each,
        shape,
        kernel.limiter or "-",
        str(kernel.typical_launch),
    )


def _opportunities(result: Overview) -> str | None:
    rows = [
        f"{duration(o.saveable_ns)} in {code(o.kernel, 60)} (launch {o.launch}): `{o.finding}`"
        for o in result.opportunities[:_SHORT_LIST]
    ]
    return f"## Time that could be saved\n{bullets(rows)}" if rows else None


def _ranks(ranks: RankSummary) -> str:
    uneven = (
        ""
        if ranks.same_launches
        else " The ranks' reports hold different launches, so the totals may not compare."
    )
    return (
        f"## Ranks\nRank {ranks.slowest_rank} is the slowest of {ranks.count}: "
        f"{duration(ranks.slowest_ns)} of kernels against a mean of {duration(ranks.mean_ns)}, an "
        f"imbalance of {text.factor(ranks.imbalance)}, mostly in {code(ranks.kernel, 60)}.{uneven}"
    )


def _outside(outside: Outside) -> str:
    parts = [f"kernels {duration(outside.kernels_ns)}"]
    if outside.copies_ns:
        parts.append(f"copies {duration(outside.copies_ns)}")
    if outside.start_up_call:
        call = code(outside.start_up_call, 40)
        parts.append(f"start-up {duration(outside.start_up_ns)} (the longest {call})")
    return f"Where the time goes: {', '.join(parts)}."


def _ranges(result: Overview) -> str | None:
    shown = result.nvtx_ranges[:_SHORT_LIST]
    listed = ", ".join(
        f"{code(r.name, 60)} ({r.launches:,}, {duration(r.total_ns)})" for r in shown
    )
    more = ", and more in the JSON" * (len(result.nvtx_ranges) > len(shown))
    return f"NVTX ranges (launches, time), for `nvtx_range`: {listed}{more}." if shown else None


def _settings(settings: Settings) -> str:
    known = {
        "ncu": settings.ncu_version,
        "cache control": settings.cache_control,
        "clock control": settings.clock_control,
        "replay": settings.replay_mode,
        "passes": settings.replay_passes,
        "collected": settings.collected,
        "program": shlex.join(settings.program),
    }
    listed = ", ".join(f"{name} {code(value, 160)}" for name, value in known.items() if value)
    return f"Capture settings: {listed or 'not recorded in this file'}."
