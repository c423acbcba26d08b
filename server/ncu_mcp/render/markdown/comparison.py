"""A before/after verdict."""

from collections.abc import Iterator

from ncu_mcp.account.waits.stalls import REASONS
from ncu_mcp.diagnose.gains import WORTHWHILE
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, duration, paragraphs, quantity, table
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Concept
from ncu_mcp.results.comparison import (
    CHANGED,
    Comparison,
    ConfigurationChange,
    FindingChange,
    LaunchChange,
    MetricChange,
    Run,
)
from ncu_mcp.results.phrases import LIMITERS, capitalised
from ncu_mcp.safe_text.quoting import code

_PARTS_LISTED = 8
_LONGEST_VALUE, _LEAD_IN = 80, 20
_MOST_OPCODES = 3
# A change of this many times the noise needs no word about noise.
_FAR_PAST_NOISE = 3
_PLAIN_PAIRINGS = ("by name", "as given")
_STATUSES = {
    "fixed": "is fixed",
    "reduced": "is reduced",
    "remains": "is still there",
    "new": "is new",
    "no_longer_applies": "no longer applies",
    "not_measured": "can't be judged from the later report",
}
# Beside its finding, a measure's name has the summary to explain it. Here it stands alone.
_MEASURES = {
    "room to widen": "the factor by which each access could be wider",
    "room for more work": "the factor by which the grid could grow before it fills the GPU",
    "loads over arithmetic": "the cache's load as a multiple of the arithmetic pipe's",
    "DRAM re-reads": "the bytes read from DRAM as a multiple of those allocated",
    "overhead": "the share of instructions spent on addressing and control",
    "local traffic": "local memory's share of the traffic",
    "multiply-add share": "the share of instructions that are multiply-adds",
    "barrier share": "the share of time spent waiting at barriers",
    "tree instructions": "the share of instructions spent on reductions with barriers",
    "expanded instructions": "the share of instructions spent on slow maths",
    "waiting for fetches": "the share of time spent waiting for instructions",
    "waiting for loads": "the share of time spent waiting for loads",
    "exposed epilogue": "the share of time in which tensor cores wait for the epilogue",
    "excess sectors": "the share of memory sectors that are wasted",
    "excess wavefronts": "the share of shared-memory turns that are wasted",
    "atomic load": "the load on the busiest atomic unit",
    "rewrites of shared memory": "the bytes stored in shared memory as a multiple of its size",
    "passes over the data": "the number of passes over the data",
    "fetches of each input": "the number of times that each input is fetched from L2",
    "repeated instructions": "the share of instructions that repeat a value",
    "starting blocks": "the share of time spent starting blocks",
    "link load": "the load on the link out of the GPU",
    "XU pipe load": "the load on the special-function pipe",
}
_CONCEPTS = [concept for concept in vars(m).values() if isinstance(concept, Concept)]
_LABELS = {name: concept.label for concept in _CONCEPTS for name in concept.names}
_LABELS |= {
    name: f"waits for {what}" for why, what in REASONS.items() for name in m.stall(why).names
}
_LABELS[m.l1_traffic("sectors", "global", "ld").names[0]] = "sectors loaded from global memory"
_LOADS = {counter.stem: f"load on {counter.meaning}" for counter in m.COUNTERS}


def headline(result: Comparison) -> str:
    if result.readings:
        return f"Either {' or '.join(map(_change, result.readings))}: the launch counts differ"
    if result.speedup is None or result.total is None:
        return "Not comparable"
    times = f"{duration(result.total.before_ns)} to {duration(result.total.after_ns)}"
    if not result.total.is_per_launch:
        times += " for each step" if result.total.is_per_step else " in total"
    if result.verdict in CHANGED:
        return f"{_change(result.speedup)}: {times}"
    if result.total.is_too_noisy:
        return f"Too noisy to tell ({result.speedup:.3f}x): {times}"
    moved = any(part.status in (*CHANGED, "new", "gone") for part in result.configurations)
    start = "Some kernels changed, but the total is within noise" if moved else "No change"
    return f"{start} ({result.speedup:.3f}x): {times}"


def render_compare_reports(result: Comparison) -> str:
    return text.first_that_fits(_render(result, width) for width in (60, 20))


def _render(result: Comparison, name_width: int) -> str:
    return paragraphs(
        f"# {headline(result)}",
        _failure(result) * result.regression,
        _parts(result, name_width),
        result.summary,
        bullets([*result.differences, *_doubts(result)]),
        _series(result, name_width) if result.series else None,
        f"## Findings\n{bullets(map(_finding, result.findings))}" * bool(result.findings),
        None if result.total and result.total.is_per_step else _launches(result, name_width),
        text.next_capture(result.next_capture) if result.next_capture else None,
    )


def _failure(result: Comparison) -> str:
    why = ", because a slowdown can't be ruled out" * (result.verdict == "not_comparable")
    return f"**This fails the regression check{why}.**"


def _doubts(result: Comparison) -> Iterator[str]:
    if result.pairing not in _PLAIN_PAIRINGS:
        old, new = (code(run.kernel, 60) for run in (result.before, result.after))
        both = "The launches" if old == new else f"{old} and {new}"
        yield f"{both} were paired {result.pairing}."
    if result.noise and result.speedup:
        change = max(result.speedup, 1 / result.speedup) - 1
        if result.verdict not in CHANGED or change < _FAR_PAST_NOISE * result.noise:
            yield f"Changes within {result.noise:.1%} count as noise: {result.noise_basis}."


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
    if not parts:
        return None
    rows = [
        (
            code(part.kernel, name_width),
            text.launch_shape(part.grid, part.block),
            f"{part.before_launches:,}"
            + f", then {part.after_launches:,}" * (part.after_launches != part.before_launches),
            *(duration(time) if time else "-" for time in (part.before_ns, part.after_ns)),
            outcome(part),
        )
        for part in parts
    ]
    header = ("Kernel", "Grid / block", "Launches", "Time before", "Time after", "Change")
    more = len(result.configurations) - len(parts)
    notes = [f'`format="json"` lists {more} more.'] * (more > 0)
    first = next((part for part in parts if part.status in CHANGED), None)
    first = first if first and first.before_launch is not None else None  # a trace can't say why
    if first and (first.kernel, first.grid) != (result.after.kernel, result.after.grid):
        notes.append(
            f"To see why {code(first.kernel, name_width)} changed, compare again with "
            f"`before_launch={first.before_launch}` and `after_launch={first.after_launch}`."
        )
    return paragraphs(table(header, rows), " ".join(notes))


def _series(result: Comparison, name_width: int) -> str:
    facts = [_facts(run, name_width) for run in result.series]
    names = [name for name in facts[0] if any(its[name] != "-" for its in facts)]
    rows = (
        (
            step,
            run.launch,
            *(its[name] for name in names),
            text.factor(run.speedup) if run.speedup else "not comparable",
        )
        for step, (run, its) in enumerate(zip(result.series, facts, strict=True), 1)
    )
    return table(("Step", "Launch", *names, "Speedup over step 1"), rows)


def _launches(result: Comparison, name_width: int) -> str | None:
    before, after = result.before, result.after
    old, new = _facts(before, name_width), _facts(after, name_width)
    rows: list[tuple[str, ...]] = []
    if before.gpu != after.gpu:
        rows.append(("GPU", *(code(run.gpu, 60) if run.gpu else "-" for run in (before, after))))
    if not result.series:
        rows += [(name, old[name], new[name]) for name in old if old[name] != new[name]]
    rows += [(c.name, *map(_launch_value, differing(c))) for c in result.launch_changes]
    in_facts = (*m.DURATION.names, *m.ACHIEVED_OCCUPANCY.names)
    # One load can come twice, as a share of the active cycles and of all of them.
    distinct = {_label(change.metric) or change.metric: change for change in result.metrics}
    rows += [_metric(change) for change in distinct.values() if change.metric not in in_facts]
    rows += [
        (f"{code(c.opcode, 30)} instructions", f"{c.before:,}", f"{c.after:,}")
        for c in result.opcode_changes[:_MOST_OPCODES]
    ]
    header = ("", f"Before (launch {before.launch})", f"After (launch {after.launch})")
    subject = f" in {new['Kernel']}" * (before.kernel == after.kernel)
    return f"## What changed{subject}\n{table(header, rows)}" if rows else None


def _facts(run: Run, name_width: int) -> dict[str, str]:
    return {
        "Kernel": code(run.kernel, name_width),
        "Grid / block": text.launch_shape(run.grid, run.block),
        "Time for one launch": duration(run.duration_ns),
        "Achieved occupancy": "-" if run.occupancy_pct is None else f"{run.occupancy_pct:.0f}%",
        "Limited by": "-" if run.limiter == "unknown" else LIMITERS[run.limiter],
    }


def _label(metric: str) -> str | None:
    is_load = metric.endswith((m.ELAPSED, m.ACTIVE))
    return (is_load and _LOADS.get(metric.partition(".")[0])) or _LABELS.get(metric)


def _metric(change: MetricChange) -> tuple[str, ...]:
    name, label = change.metric, _label(change.metric)
    return (
        f"{capitalised(label)} ({code(name)})" if label else code(name),
        *(text.metric_value(name, value, change.unit) for value in (change.before, change.after)),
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
    return f"`{change.id}` {_STATUSES[change.status]}: {figures(change)}."


def figures(change: FindingChange) -> str:
    """The figure that best shows the change, and what a fix was expected to gain."""
    if change.status not in ("fixed", "reduced"):
        return _measure(change)
    said, amount = _measure(change), change.amount
    share_left = change.after / change.before if change.before and change.after is not None else 1
    if amount and amount.after < amount.before * min(share_left, 1):
        said = f"{amount.name} fell from {amount.before:,.0f} to {amount.after:,.0f}"
    if not change.expected:
        return said
    if change.expected < WORTHWHILE:
        return f"{said}. A fix was predicted to gain little or nothing"
    return f"{said}. A full fix was predicted to make the kernel {_change(change.expected)}"


def _measure(change: FindingChange) -> str:
    """The verbs suit a measure's name whether it is singular or plural."""
    name = _MEASURES.get(change.measure, change.measure)
    old, new = (
        None if value is None else quantity(float(f"{value:.3g}"), change.unit)
        for value in (change.before, change.after)
    )
    if not (old or new):
        return f"{name} could only be estimated"
    if not (old and new):
        return f"{name} had been {old}" if old else f"{name} reached {new}"
    return f"{name} " + (f"stayed at {old}" if old == new else f"went from {old} to {new}")
