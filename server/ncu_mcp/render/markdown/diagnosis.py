"""The five-part answer, within 4 KB."""

from dataclasses import dataclass

from ncu_mcp.analysis.gains import WORTHWHILE
from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, cite, paragraphs
from ncu_mcp.results.base import LineRef
from ncu_mcp.results.diagnosis import (
    Achieved,
    Diagnosis,
    DurationGap,
    Finding,
    Occupancy,
    PlanStep,
    Speedup,
)

_BUDGET = 4000
_MOST_RULED_OUT = 3  # they come in the order in which an engineer would suspect them


@dataclass(frozen=True, slots=True)
class _Detail:
    full_findings: int
    lines: int
    background: bool


_DETAILS = (
    _Detail(3, 2, True),
    _Detail(2, 2, True),
    _Detail(1, 2, True),
    _Detail(1, 1, False),
    _Detail(0, 1, False),
)


def render_diagnose(result: Diagnosis) -> str:
    budget = text.REPLY_BUDGET if result.duration_gap else _BUDGET
    return text.first_that_fits((_render(result, detail) for detail in _DETAILS), budget)


def gain(speedup: Speedup) -> str:
    if speedup.expected is None or speedup.ceiling is None:
        return f"gain unknown ({speedup.capped_by})"
    if speedup.expected < WORTHWHILE:
        return f"little gain by itself, at most {text.factor(speedup.ceiling)} with other changes"
    basis = " per unit of work" * speedup.per_unit_of_work
    return f"about {text.factor(speedup.expected)}{basis}, at most {text.factor(speedup.ceiling)}"


def plan(steps: list[PlanStep]) -> str | None:
    if len(steps) < 2:
        return None
    first, *rest = (
        f"`{step.id}`"
        + (f" ({text.factor(step.expected)}{' in all' * bool(n)})" if step.expected else "")
        for n, step in enumerate(steps)
    )
    return f"Plan: fix {first}, then {', then '.join(rest)}."


def _render(result: Diagnosis, detail: _Detail) -> str:
    shortened = not detail.background or len(result.findings) > detail.full_findings
    left_out = "Shortened to fit. " * shortened
    return paragraphs(
        f"# {code(result.kernel, 80)}, launch {result.launch}: {text.duration(result.duration_ns)}",
        _context(result),
        f"## Hypothesis\n{result.hypothesis}",
        "## Evidence\n" + (bullets(_evidence(result, detail)) or "No unit's load was measured."),
        *(_finding(f, n <= detail.full_findings, detail) for n, f in enumerate(result.findings, 1)),
        plan(result.plan) if result.toolchain != "library" else None,
        _dismissed(result, detail),
        _gap(result.duration_gap) if result.duration_gap else None,
        _confidence(result),
        (result.next_steps and "## Next steps\n" + bullets(result.next_steps)) or None,
        "## Next capture\n"
        + (text.next_capture(result.next_capture) if result.next_capture else "None needed."),
        f'{left_out}`format="json"` has every figure and all that was ruled out.',
    )


def _context(result: Diagnosis) -> str:
    shape = None
    if result.grid and result.block:
        shape = f"grid {text.shape(result.grid)}, block {text.shape(result.block)}"
    facts = (result.gpu and code(result.gpu, 60), shape, f"report {code(result.report_id)}")
    return f"{'; '.join(filter(None, facts))}. {result.selection or ''}".rstrip()


def _evidence(result: Diagnosis, detail: _Detail) -> list[str]:
    rows = [cite(evidence) for evidence in result.evidence]
    if len(result.loads) > 1:
        busy = [load for load in result.loads if load.percent >= 1] or result.loads[:1]
        rows.append("Unit loads: " + ", ".join(f"{x.unit} {x.percent:.0f}%" for x in busy))
    rows += filter(None, [rates(result.achieved)])
    is_tensor = any(load.unit == "tensor" and load.percent >= 1 for load in result.loads)
    if is_tensor and result.achieved.flops_per_s is None:
        rows.append("FLOP/s was not measured, as this file doesn't show the MMA shapes.")
    if detail.background:
        rows += filter(None, [_occupancy(result.occupancy)])
    return rows


def rates(achieved: Achieved) -> str | None:
    parts = []
    if achieved.flops_per_s:
        unit = "OP/s" if "INT" in (achieved.precision or "") else "FLOP/s"
        rate = _against_peak(achieved.flops_per_s, achieved.peak_flops_per_s, unit)
        doubt = " (an estimate, and too high if many lanes idle)" * achieved.flops_estimated
        parts.append(f"{achieved.precision} at {rate}{doubt}")
    if achieved.dram_bytes_per_s is not None:
        rate = _against_peak(achieved.dram_bytes_per_s, achieved.peak_dram_bytes_per_s, "B/s")
        parts.append(f"DRAM at {rate}")
    return f"Rates: {'; '.join(parts)}" if parts else None


def _against_peak(rate: float, peak: float | None, unit: str) -> str:
    shown = text.with_prefix(rate, unit)
    return f"{shown}, {rate / peak:.0%} of {text.with_prefix(peak, unit)}" if peak else shown


def _occupancy(occupancy: Occupancy | None) -> str | None:
    if occupancy is None:
        return None
    achieved = "" if occupancy.achieved_pct is None else f"{occupancy.achieved_pct:.3g}% achieved, "
    row = f"Occupancy: {achieved}{occupancy.theoretical_pct:.3g}% possible"
    if occupancy.limited_by:
        row += f", limited by {' and '.join(occupancy.limited_by)}"
    return row


def _finding(finding: Finding, in_full: bool, detail: _Detail) -> str:
    heading = f"### `{finding.id}`: {gain(finding.speedup)} ({finding.confidence} confidence)"
    summary = finding.summary[0].upper() + finding.summary[1:]
    if not in_full:
        return f"{heading}\n{summary}: {cite(finding.evidence[0])}."
    rows = [
        "; ".join(map(cite, finding.evidence[:3])),
        *map(_line, finding.lines[: detail.lines]),
        f"Fix: {finding.fix}",
    ]
    capped = f" The gain is capped by {finding.speedup.capped_by}." * bool(finding.speedup.expected)
    return f"{heading}\n{summary}.{capped}\n{bullets(rows)}"


def _place(line: LineRef) -> str:
    return code(f"{text.file_name(line.file)}:{line.line}", 70)


def _line(line: LineRef) -> str:
    source = f": {code(line.text, 110)}" if line.text else ""
    note = f" ({code(line.note, 110)})" if line.note else ""
    return f"At {_place(line)} ({line.share:.0%}){source}{note}"


def _dismissed(result: Diagnosis, detail: _Detail) -> str | None:
    rows = []
    for finding in result.wont_pay:
        places = ", ".join(map(_place, finding.lines[: detail.lines]))
        rows.append(
            f"`{finding.id}` is real but won't pay: {finding.summary} ({cite(finding.evidence[0])})"
            f"{f' at {places}' * bool(places)}. The gain is capped by {finding.speedup.capped_by}."
        )
    # One estimate for each objection: `ncu` often makes the same mistake twice.
    largest = {estimate.reason: estimate for estimate in reversed(result.rejected_estimates)}
    for estimate in sorted(largest.values(), key=lambda e: -e.speedup)[: 1 + detail.background]:
        rows.append(
            f"`ncu`'s figure of {text.factor(estimate.speedup)} for {code(estimate.rule, 40)} is "
            f"rejected: {estimate.reason}."
        )
    reasons: dict[str, list[str]] = {}
    for entry in result.ruled_out[: _MOST_RULED_OUT * detail.background]:
        reasons.setdefault(entry.reason, []).append(entry.id)
    if reasons:
        cleared = (f"{' and '.join(ids)} ({reason})" for reason, ids in reasons.items())
        rows.append(f"Ruled out: {'; '.join(cleared)}.")
    return "### Not worth your time\n" + bullets(rows) if rows else None


def _gap(gap: DurationGap) -> str:
    return f"## Against {text.duration(gap.other_ns)} measured elsewhere\n{bullets(gap.causes)}"


def _confidence(result: Diagnosis) -> str:
    rows = list(result.uncertainty)
    if result.not_measured:
        rows.append(f"Not measured: {', '.join(result.not_measured)}.")
    rows += map(text.caveat, result.caveats)
    return f"## Confidence: {result.confidence}\n{bullets(rows)}".rstrip()
