"""A before/after verdict."""

from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, duration, paragraphs, quantity, table
from ncu_mcp.results.comparison import Comparison, FindingChange, OtherKernel, Run

_OTHERS_LISTED = 8


def headline(result: Comparison) -> str:
    if result.speedup is None:
        return "Not comparable"
    times = f"{duration(result.before.duration_ns)} to {duration(result.after.duration_ns)}"
    if result.verdict == "no_change":
        return f"No change ({result.speedup:.3f}x): {times}"
    return f"{text.factor(max(result.speedup, 1 / result.speedup))} {result.verdict}: {times}"


def render_compare_reports(result: Comparison) -> str:
    return text.first_that_fits(_render(result, width) for width in (60, 20))


def _render(result: Comparison, name_width: int) -> str:
    runs = result.series or [result.before, result.after]
    labels = range(1, len(runs) + 1) if result.series else ("before", "after")
    header = ("", "Kernel", "Launch", "Grid / block", "Time", "Speedup", "Occupancy", "Limiter")
    noise = (
        f" Changes within {result.noise:.1%} count as noise: {result.noise_basis}."
        if result.noise
        else ""
    )
    metrics = [
        (code(c.metric), *(text.metric_value(c.metric, v, c.unit) for v in (c.before, c.after)))
        for c in result.metrics
    ]
    gpus = " and ".join(code(run.gpu or "unnamed", 60) for run in (result.before, result.after))
    return paragraphs(
        f"# {headline(result)}",
        "**This fails the regression check.**" * result.regression,
        result.summary,
        f"GPUs: {gpus}." * (result.before.gpu != result.after.gpu),
        bullets(result.differences),
        _others(result.other_kernels, name_width),
        table(
            header,
            ((label, *_row(run, name_width)) for label, run in zip(labels, runs, strict=True)),
        ),
        f"Paired {result.pairing}.{noise}",
        f"## Findings\n{bullets(map(_finding, result.findings))}" * bool(result.findings),
        f"## What changed\n{table(('Metric', 'Before', 'After'), metrics)}" * bool(metrics),
    )


def _others(others: list[OtherKernel], name_width: int) -> str | None:
    rows = [
        f"{code(other.kernel, name_width)}: {text.factor(max(other.speedup, 1 / other.speedup))} "
        f"{'faster' if other.speedup > 1 else 'slower'}"
        for other in others[:_OTHERS_LISTED]
    ]
    if (more := len(others) - len(rows)) > 0:
        rows.append(f'{more} more are in `format="json"`')
    return (
        f"Other kernels changed too; `kernel` compares one of them:\n{bullets(rows)}"
        if rows
        else None
    )


def _row(run: Run, name_width: int) -> tuple[str, ...]:
    return (
        code(run.kernel, name_width),
        str(run.launch),
        text.launch_shape(run.grid, run.block),
        duration(run.duration_ns),
        text.factor(run.speedup) if run.speedup else "not comparable",
        "-" if run.occupancy_pct is None else f"{run.occupancy_pct:.0f}%",
        run.limiter,
    )


def _finding(change: FindingChange) -> str:
    values = [
        f"{label} {quantity(value, change.unit)}"
        for label, value in (("was", change.before), ("is", change.after))
        if value is not None
    ]
    predicted = ""
    if change.expected and change.status == "fixed":
        predicted = f"; the predicted gain was {text.factor(change.expected)}"
    status = change.status.replace("_", " ")
    return f"`{change.id}`: {status} ({change.measure} {', '.join(values)}{predicted})"
