"""A before/after verdict."""

from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, duration, paragraphs, quantity, table
from ncu_mcp.results.comparison import (
    CHANGED,
    Comparison,
    ConfigurationChange,
    FindingChange,
    LaunchChange,
    Run,
)

_PARTS_LISTED = 8
_LONGEST_VALUE, _LEAD_IN = 80, 20
_MOST_OPCODES = 4


def headline(result: Comparison) -> str:
    if result.readings:
        return f"Either {' or '.join(map(_change, result.readings))}: the launch counts differ"
    if result.speedup is None or result.total is None:
        return "Not comparable"
    times = f"{duration(result.total.before_ns)} to {duration(result.total.after_ns)}"
    times += "" if result.total.is_per_launch else " in total"
    if result.verdict in CHANGED:
        return f"{_change(result.speedup)}: {times}"
    if result.total.is_too_noisy:
        return f"Too noisy to tell ({result.speedup:.3f}x): {times}"
    moved = any(part.status in (*CHANGED, "new", "gone") for part in result.configurations)
    start = "Parts changed, but the total is within noise" if moved else "No change"
    return f"{start} ({result.speedup:.3f}x): {times}"


def render_compare_reports(result: Comparison) -> str:
    return text.first_that_fits(_render(result, width) for width in (60, 20))


def _render(result: Comparison, name_width: int) -> str:
    noise = (
        f" Changes within {result.noise:.1%} count as noise: {result.noise_basis}."
        if result.noise
        else ""
    )
    changes = [(c.name, *map(_launch_value, differing(c))) for c in result.launch_changes]
    changes += [
        (code(c.metric), *(text.metric_value(c.metric, v, c.unit) for v in (c.before, c.after)))
        for c in result.metrics
    ]
    changes += [
        (f"{code(c.opcode, 30)} instructions", f"{c.before:,}", f"{c.after:,}")
        for c in result.opcode_changes[:_MOST_OPCODES]
    ]
    gpus = " and ".join(code(run.gpu or "unnamed", 60) for run in (result.before, result.after))
    return paragraphs(
        f"# {headline(result)}",
        _failure(result) * result.regression,
        _parts(result, name_width),
        result.summary,
        f"GPUs: {gpus}." * (result.before.gpu != result.after.gpu),
        bullets(result.differences),
        _runs(result, name_width),
        f"Paired {result.pairing}.{noise}",
        f"## Findings\n{bullets(map(_finding, result.findings))}" * bool(result.findings),
        f"## What changed\n{table(('', 'Before', 'After'), changes)}" * bool(changes),
    )


def _failure(result: Comparison) -> str:
    is_open = result.verdict == "not_comparable"
    return f"**This fails the regression check{', as a slowdown is not ruled out' * is_open}.**"


def _change(speedup: float) -> str:
    if round(speedup, 2) == 1:
        return "unchanged"
    return f"{text.factor(max(speedup, 1 / speedup))} {'faster' if speedup > 1 else 'slower'}"


def listed_parts(result: Comparison) -> list[ConfigurationChange]:
    return result.configurations[:_PARTS_LISTED] if len(result.configurations) > 1 else []


def outcome(part: ConfigurationChange) -> str:
    said = part.status.replace("_", " ")
    if part.speedup and part.status != "no_change":
        said = _change(part.speedup) + ", but too noisy to tell" * (part.status not in CHANGED)
    return said + "; fails the check" * part.regression


def _parts(result: Comparison, name_width: int) -> str | None:
    parts = listed_parts(result)
    rows = [
        (
            code(part.kernel, name_width),
            text.launch_shape(part.grid, part.block),
            f"{part.before_launches:,} to {part.after_launches:,}",
            *(duration(time) if time else "-" for time in (part.before_ns, part.after_ns)),
            outcome(part),
        )
        for part in parts
    ]
    more = len(result.configurations) - len(parts)
    header = ("Kernel", "Grid / block", "Launches", "Before", "After", "Change")
    hint = f'{more} more are in `format="json"`. ' * (more > 0)
    hint += "Give `kernel` or `before_launch` to compare the counters of another part."
    return paragraphs(table(header, rows), hint) if rows else None


def _runs(result: Comparison, name_width: int) -> str:
    header = ("", "Kernel", "Launch", "Grid / block", "Typical time", "Occupancy", "Limiter")
    if not result.series:
        sides = (("before", result.before), ("after", result.after))
        return table(header, ((label, *_row(run, name_width)) for label, run in sides))
    rows = (
        (
            step,
            *_row(run, name_width),
            text.factor(run.speedup) if run.speedup else "not comparable",
        )
        for step, run in enumerate(result.series, 1)
    )
    return table((*header, "Speedup"), rows)


def _row(run: Run, name_width: int) -> tuple[str, ...]:
    return (
        code(run.kernel, name_width),
        str(run.launch),
        text.launch_shape(run.grid, run.block),
        duration(run.duration_ns),
        "-" if run.occupancy_pct is None else f"{run.occupancy_pct:.0f}%",
        run.limiter,
    )


def _launch_value(value: str) -> str:
    """Template arguments are the report's text, and start with a bracket or an ellipsis."""
    return value if value[0].isalnum() else code(value, _LONGEST_VALUE)


def differing(change: LaunchChange) -> tuple[str, str]:
    """Long template arguments are shown from where they start to differ."""
    letters = enumerate(zip(change.before, change.after, strict=False))
    start = next((place for place, (old, new) in letters if old != new), 0) - _LEAD_IN
    if start <= 0 or max(len(change.before), len(change.after)) <= _LONGEST_VALUE:
        return change.before, change.after
    return f"…{change.before[start:]}", f"…{change.after[start:]}"


def _finding(change: FindingChange) -> str:
    return f"`{change.id}`: {change.status.replace('_', ' ')} ({figures(change)})"


def figures(change: FindingChange) -> str:
    values = [
        f"{label} {quantity(value, change.unit)}"
        for label, value in (("was", change.before), ("is", change.after))
        if value is not None
    ]
    facts = [f"{change.measure} {', '.join(values)}"]
    if change.status in ("fixed", "reduced"):
        if amount := change.amount:
            facts.append(f"from {amount.before:,.0f} to {amount.after:,.0f} {amount.name}")
        if change.expected:
            facts.append(f"the predicted gain was {text.factor(change.expected)}")
    return "; ".join(facts)
