"""The five-part answer, which leads with the change to make."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ncu_mcp.diagnose.gains import WORTHWHILE
from ncu_mcp.program.names import functor_of
from ncu_mcp.render import text
from ncu_mcp.render.text import bullets, cite, paragraphs
from ncu_mcp.results.base import Evidence, LineRef
from ncu_mcp.results.diagnosis import Achieved, Diagnosis, DurationGap, Finding, Speedup, UnitLoad
from ncu_mcp.results.phrases import capitalised, listed
from ncu_mcp.safe_text.quoting import code, place

_USUAL_BYTES, _MOST_BYTES = 2000, 4000
_MOST_RULED_OUT = 3  # they come in the order in which an engineer would suspect them
# A unit or a rate below this share of its peak says nothing about the kernel's time.
_NOTABLE = 0.1
_MOST_LOADS = 3
_LEAST_BYTES, _MUCH_MORE = 1e6, 1.3
_ROOFS = ("dram", "tensor", "fp64")
_LOW_OCCUPANCY = 50.0
_IN_BRACKETS = re.compile(r" \(.*?\)")


class _Detail(Struct, frozen=True):
    explained: int  # findings with their cause and a metric; the others are only named
    with_fix: int
    lines: int  # of the first finding
    background: bool = True  # other units' loads, the occupancy, and why a fix won't pay


# The first of these that fits the usual size is used, or else the last.
_DETAILS = (
    _Detail(4, 3, 2),
    _Detail(3, 2, 2),
    _Detail(3, 1, 1),
    _Detail(3, 1, 1, False),
    _Detail(2, 1, 1, False),
)
_SHORTEST = _Detail(1, 1, 1, False)


def render_diagnose(result: Diagnosis) -> str:
    usual = text.first_that_fits((_render(result, detail) for detail in _DETAILS), _USUAL_BYTES)
    fits = len(usual.encode()) <= (text.REPLY_BUDGET if result.duration_gap else _MOST_BYTES)
    return usual if fits else _render(result, _SHORTEST)


def gain(speedup: Speedup) -> str:
    """With the ceiling."""
    if speedup.expected is None or speedup.ceiling is None:
        return f"no figure, as {speedup.capped_by}"
    low, high = speedup.low or speedup.expected, speedup.high or speedup.expected
    within = f" ({text.factor(low)} to {text.factor(high)})" * (speedup.expected >= WORTHWHILE)
    return f"{_size(speedup)}{within}, at most {text.factor(speedup.ceiling)} with further changes"


def _size(speedup: Speedup) -> str:
    if speedup.expected is None:
        return "gain unknown"
    if speedup.expected < 1 / WORTHWHILE:
        return "likely to lose"
    if speedup.expected < WORTHWHILE:
        return "little gain by itself"
    basis = " for each unit of work" * speedup.per_unit_of_work
    return f"about {text.factor(speedup.expected)}{basis}"


def rates(achieved: Achieved) -> str | None:
    parts = list(filter(None, (_arithmetic_rate(achieved), _dram_rate(achieved))))
    return " ".join(parts) or None


def _render(result: Diagnosis, detail: _Detail) -> str:
    duration = "" if result.duration_ns is None else f": {text.duration(result.duration_ns)}"
    title = text.kernel_title(result.kernel, functor_of(result.kernel, result.signature))
    is_shortened = len(result.findings) > detail.with_fix or not detail.background
    return paragraphs(
        f"# {title}, launch {result.launch}{duration}\n{_context(result)}",
        f"## Hypothesis\n{result.hypothesis}",
        _gap(result.duration_gap) if result.duration_gap else None,
        _next_steps(result, detail),
        "## Evidence\n" + (bullets(_evidence(result, detail)) or "No unit's load was measured."),
        _confidence(result),
        f"## Next capture\n{_next_capture(result)}",
        '`format="json"` has the rest.' * is_shortened,
    )


def _next_capture(result: Diagnosis) -> str:
    if result.next_capture:
        return text.next_capture(result.next_capture)
    if result.confidence == "low" and not result.findings:
        return "No further section would tell more about this launch."
    return "This diagnosis needs no other."


def _context(result: Diagnosis) -> str:
    shape = None
    if result.grid and result.block:
        shape = f"grid {text.shape(result.grid)}, block {text.shape(result.block)}"
    facts = (result.gpu and code(result.gpu, 60), shape, f"report {code(result.report_id)}")
    return f"{capitalised(', '.join(filter(None, facts)))}. {result.selection or ''}".rstrip()


def _next_steps(result: Diagnosis, detail: _Detail) -> str | None:
    first, later = result.findings[:1], result.findings[1 : detail.explained]
    changes = [f"1. `{finding.id}`: {_first_change(result, detail)}" for finding in first]
    for number, finding in enumerate(later, 2):
        fix = finding.fix if number <= detail.with_fix else f"{finding.change}."
        fix *= (finding.speedup.expected or 1) >= 1 / WORTHWHILE
        changes.append(
            f"{number}. `{finding.id}`: {_expected(finding)}. {_cause(finding)}. {fix}".rstrip()
        )
    if rest := result.findings[detail.explained :]:
        named = [f"`{finding.id}` ({_expected(finding)})" for finding in rest]
        changes.append(f"{len(changes) + 1}. Also found: {listed(named)}.")
    body = paragraphs(
        "\n".join(changes), bullets((*result.next_steps, *_not_worth_it(result, detail)))
    )
    return f"## Next steps\n{body}" if body else None


def _first_change(result: Diagnosis, detail: _Detail) -> str:
    """The hypothesis has given its cause."""
    finding, speedup = result.findings[0], result.findings[0].speedup
    limit = f" With this fix alone, the limit would {_next_limit(result, speedup)}."
    has_limit = bool(speedup.expected) and not speedup.per_unit_of_work
    lines = "".join(f"\n   - {_line(line)}" for line in finding.lines[: detail.lines])
    return f"{gain(speedup)}. {finding.fix}{limit * has_limit}{lines}"


def _next_limit(result: Diagnosis, speedup: Speedup) -> str:
    limits = (load.meaning for load in result.loads if load.unit == result.limiter)
    return f"{'still ' * (speedup.capped_by in limits)}be {speedup.capped_by}"


def _cause(finding: Finding) -> str:
    where = "".join(f" ({place(line.file, line.line)})" for line in finding.lines[:1])
    return capitalised(finding.summary) + where


def _expected(finding: Finding) -> str:
    doubt = f", {finding.confidence} confidence" * (finding.confidence != "high")
    return _size(finding.speedup) + doubt


def _line(line: LineRef) -> str:
    source = f": {code(line.text, 110)}" if line.text else ""
    note = f" ({code(line.note, 110)})" if line.note else ""
    return f"{place(line.file, line.line)} has {line.share:.0%} of the {line.measure}{source}{note}"


def _not_worth_it(result: Diagnosis, detail: _Detail) -> Iterator[str]:
    for finding in result.wont_pay:
        verdict = f"Fixing `{finding.id}` won't pay, as it would gain under 5%."
        limit = f" The limit would {_next_limit(result, finding.speedup)}."
        reasons = f" {_cause(finding)}.{limit * (result.limiter in _ROOFS)}"
        yield verdict + reasons * detail.background
    for estimate in result.rejected_estimates[:1]:
        yield (
            f"`ncu` predicts {text.factor(estimate.speedup)} for {code(estimate.rule, 40)}, but "
            f"{estimate.reason}."
        )
    # With a change to make, the usual suspects are of no interest.
    if result.ruled_out and not result.findings:
        cleared = (f"`{one.id}` ({one.reason})" for one in result.ruled_out[:_MOST_RULED_OUT])
        yield f"Don't look for {listed(cleared, 'or')}."


def _citations(result: Diagnosis, detail: _Detail) -> Iterator[str]:
    """Conclusions that rest on the same metric share a row."""
    has_unit = any(load.unit == result.limiter for load in result.loads)
    claims = [("the limit", result.evidence[: 1 if has_unit else 2])] * bool(result.evidence)
    for number, finding in enumerate((*result.findings[: detail.explained], *result.wont_pay)):
        is_share = finding.evidence[0].unit == "%"  # a count means little without a second one
        claims.append(
            (
                f"`{finding.id}`",
                finding.evidence[: 1 if number and (is_share or not detail.background) else 2],
            )
        )
    rows: dict[str, tuple[list[str], dict[Evidence, None]]] = {}
    for claim, evidence in claims:
        names, cited = rows.setdefault(evidence[0].metric, ([], {}))
        names.append(claim)
        cited.update(dict.fromkeys(evidence))
    for names, cited in rows.values():
        yield f"For {listed(names)}: {', '.join(map(cite, cited))}"


def _evidence(result: Diagnosis, detail: _Detail) -> Iterator[str]:
    yield from _citations(result, detail)
    busy = [load for load in result.loads if load.percent >= 100 * _NOTABLE][:_MOST_LOADS]
    if len(busy) > 1 and detail.background:
        loads = (f"{_unit_name(load)} {load.percent:.0f}%" for load in busy)
        yield f"Share of each unit's peak: {', '.join(loads)}."
    occupancy = _occupancy(result) if detail.background else None
    yield from filter(None, (_bytes(result), _notable_rates(result), occupancy))


def _bytes(result: Diagnosis) -> str | None:
    """Only where some level moves much more than is needed."""
    moved = result.bytes_moved
    if not (moved and moved.needed >= _LEAST_BYTES):
        return None
    levels = {"DRAM moves": moved.dram, "L2 serves": moved.l2, "threads ask for": moved.requested}
    more = [
        f"{level} {text.factor(amount / moved.needed)}"
        for level, amount in levels.items()
        if amount and amount >= _MUCH_MORE * moved.needed
    ]
    line = moved.reread_at
    where = f" Most rereads are at {place(line.file, line.line)}." if line else ""
    needed = text.with_prefix(moved.needed, "B")
    return f"It needs {needed} once, but {listed(more)} as much.{where}" if more else None


def _unit_name(load: UnitLoad) -> str:
    return _IN_BRACKETS.sub("", load.meaning).removeprefix("the ").removesuffix(" bandwidth")


def _notable_rates(result: Diagnosis) -> str | None:
    achieved = result.achieved
    # Moves and conversions can put a few percent on the tensor pipe.
    is_tensor = (achieved.precision or "").startswith("tensor") or any(
        load.unit == "tensor" and load.percent >= 100 * _NOTABLE for load in result.loads
    )
    if is_tensor and achieved.flops_per_s is None:
        return "FLOP/s was not measured, as this file doesn't show the MMA shapes."
    arithmetic = (achieved.flops_per_s or 0) / (achieved.peak_flops_per_s or float("inf"))
    dram = (achieved.dram_bytes_per_s or 0) / (achieved.peak_dram_bytes_per_s or float("inf"))
    parts = (
        _arithmetic_rate(achieved) if is_tensor or arithmetic >= min(dram, _NOTABLE) else None,
        _dram_rate(achieved) if dram >= _NOTABLE else None,
    )
    return " ".join(filter(None, parts))


def _arithmetic_rate(achieved: Achieved) -> str | None:
    if not (achieved.flops_per_s and achieved.precision):
        return None
    unit = "OP/s" if "INT" in achieved.precision else "FLOP/s"
    rate = _against_peak(achieved.flops_per_s, achieved.peak_flops_per_s, unit)
    doubt = " That is an estimate, and too high if many threads idle." * achieved.flops_estimated
    return f"{capitalised(achieved.precision)} runs at {rate}.{doubt}"


def _dram_rate(achieved: Achieved) -> str | None:
    rate, peak = achieved.dram_bytes_per_s, achieved.peak_dram_bytes_per_s
    return None if rate is None else f"DRAM moves {_against_peak(rate, peak, 'B/s')}."


def _against_peak(rate: float, peak: float | None, unit: str) -> str:
    shown = text.with_prefix(rate, unit)
    if not peak:
        return shown
    share = f"{rate / peak:.0%}" if rate / peak >= 0.01 else "under 1%"
    return f"{shown}, {share} of {text.with_prefix(peak, unit)}"


def _occupancy(result: Diagnosis) -> str | None:
    """Only where few warps may be why no unit is full."""
    occupancy = result.occupancy
    if not occupancy or result.limiter not in ("latency", "launch", "unknown"):
        return None
    achieved, possible = occupancy.achieved_pct, occupancy.theoretical_pct
    if (achieved or possible) > _LOW_OCCUPANCY:
        return None
    row = "Occupancy is " + ("at most" if achieved is None else f"{achieved:.0f}%, of a possible")
    limits = f", limited by {' and '.join(occupancy.limited_by)}" * bool(occupancy.limited_by)
    return f"{row} {possible:.0f}%{limits}."


def _gap(gap: DurationGap) -> str:
    return f"## Against {text.duration(gap.other_ns)} measured elsewhere\n{bullets(gap.causes)}"


def _confidence(result: Diagnosis) -> str:
    level = f"{result.confidence}"
    if result.findings and (first := result.findings[0].confidence) != result.confidence:
        level += f" in the limit, {first} in the first change"
    rows = list(result.uncertainty)
    if result.not_measured:
        unchecked = listed(f"`{id}`" for id in result.not_measured)
        rows.append(f"Not measured, so still possible: {unchecked}.")
    rows += map(text.caveat, result.caveats)
    return f"## Confidence: {level}\n{bullets(rows)}".rstrip()
