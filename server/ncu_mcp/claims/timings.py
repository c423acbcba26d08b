"""Check the durations and speedups in prose against the times that the reports hold."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from ncu_mcp.claims.check import ROUGHLY, nanoseconds
from ncu_mcp.claims.citations import Cited
from ncu_mcp.claims.prose import Figure
from ncu_mcp.program.kernels import group_kernels, group_of
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.claims import SPEEDUP, Claim

# "1 ms" is a rounding of 1.42 ms, but not one to vouch for.
_COARSEST = 0.1
_LEEWAY = (0.98, 1.02)


class Times(Struct, frozen=True, dict=True):
    """What a text can mean by the time of one launch's kernel."""

    report: Report
    launch: LaunchInfo

    @cached_property
    def own(self) -> list[float]:
        """The launch's time, and the median of its repeats."""
        group = group_of(self.report.launches, self.launch)
        times = self.launch.duration_ns, group.configuration_of(self.launch).median_ns
        return [time for time in times if time]

    @cached_property
    def others(self) -> set[float]:
        """Those of other launches, and each kernel's mean and total, and the run's total."""
        groups = group_kernels(self.report.launches)
        totals = [group.total_ns or 0 for group in groups]
        means = [total / group.launch_count for total, group in zip(totals, groups, strict=True)]
        singles = [info.duration_ns or 0 for info in self.report.launches]
        return {*singles, *means, *totals, sum(totals)} - {0}


def check_figure(
    figure: Figure, runs: Sequence[Times], other_speedups: Sequence[float]
) -> list[Claim]:
    """`runs` has any baseline first. `other_speedups` are those of its kernels and its total."""
    if figure.kind == "speedup":
        return [_speedup(figure, runs, other_speedups)]
    if len(figure.values) == len(runs) == 2:
        return list(_change(figure, runs))
    return [_duration(figure, runs)]


def _duration(figure: Figure, runs: Sequence[Times]) -> Claim:
    run = runs[-1]
    right = [cited for cited in figure.values if figure.may_be_ours and _is_one_of(cited, run.own)]
    if right:
        # Without a baseline, either end of a change may be this launch's.
        left = [cited.text for cited in figure.values if cited is not right[0]]
        return _claim(run, cited=right[0].text, verdict="ok", unchecked=next(iter(left), None))
    cited, *more = figure.values
    if figure.is_ours and not more and run.own and not any(_may_mean(cited, one) for one in runs):
        return _claim(run, cited=cited.text, verdict="wrong_value")
    return _claim(run, cited=None, verdict="no_value_cited", unchecked=figure.text)


def _change(figure: Figure, runs: Sequence[Times]) -> Iterator[Claim]:
    ends = list(zip(figure.values, runs, strict=True))
    matches = [_is_one_of(cited, run.own) for cited, run in ends]
    is_meant = figure.is_ours or (figure.may_be_ours and all(matches))
    for (cited, run), is_right in zip(ends, matches, strict=True):
        if is_meant and (is_right or (run.own and not _may_mean(cited, run))):
            claim = _claim(run, cited=cited.text, verdict="ok" if is_right else "wrong_value")
        else:
            claim = _claim(run, cited=None, verdict="no_value_cited", unchecked=cited.text)
        yield claim.model_copy(update={"in_baseline": run is runs[0]})


def _speedup(figure: Figure, runs: Sequence[Times], others: Sequence[float]) -> Claim:
    times = zip(runs[0].own, runs[1].own, strict=False) if runs[1:] else ()
    speedups = [before / after for before, after in times]
    own = speedups[0] if speedups else None
    unchecked = Claim(
        metric=SPEEDUP,
        cited=None,
        verdict="no_value_cited",
        value=own and round(own, 4),
        unit="x",
        unchecked=figure.text,
        in_prose=True,
    )
    if not (own and figure.may_be_ours):
        return unchecked
    (cited,) = figure.values
    checked = {"cited": figure.text, "unchecked": None}
    for speedup in speedups:
        if any(_agrees(cited, 1, amount) for amount in _readings(figure, speedup)):
            update = {"verdict": "ok", "value": round(speedup, 4)}
            return unchecked.model_copy(update=checked | update)
    # A speedup may have been worked out from rounded times.
    ranges = (
        ends
        for speedup in (*speedups, *others)
        for ends in zip(*(_readings(figure, speedup * by) for by in _LEEWAY), strict=True)
    )
    nearest = (min(max(float(cited.digits), min(ends)), max(ends)) for ends in ranges)
    if figure.is_ours and not any(_is_near(cited, 1, amount) for amount in nearest):
        return unchecked.model_copy(update=checked | {"verdict": "wrong_value"})
    return unchecked


def _readings(figure: Figure, speedup: float) -> tuple[float, ...]:
    """People call 1.25x both "25% faster" and "20% faster"."""
    factor = speedup if figure.is_gain else 1 / speedup
    return (100 * (factor - 1), 100 * (1 - 1 / factor)) if figure.values[0].unit else (factor,)


def _claim(run: Times, **fields: object) -> Claim:
    known = {"metric": m.DURATION.names[0], "value": run.launch.duration_ns, "unit": "ns"}
    return Claim.model_validate(known | {"in_prose": True} | fields)


def _is_one_of(cited: Cited, times: Sequence[float]) -> bool:
    return any(_agrees(cited, nanoseconds(cited), time) for time in times)


def _may_mean(cited: Cited, run: Times) -> bool:
    return any(_is_near(cited, nanoseconds(cited), time) for time in (*run.own, *run.others))


def _agrees(cited: Cited, scale: float, actual: float) -> bool:
    value, rounding = _value(cited, scale)
    slack = min(rounding, _COARSEST * abs(actual))
    slack = max(slack, ROUGHLY * abs(actual) * (cited.relation == "about"))
    bounds = {"above": actual >= value, "below": actual <= value}
    return bounds.get(cited.relation, abs(value - actual) <= slack)


def _is_near(cited: Cited, scale: float, actual: float) -> bool:
    """Whether a writer could fairly have put it so."""
    value, rounding = _value(cited, scale)
    loosely = ROUGHLY * (4 if cited.relation == "about" else 1) * abs(actual)
    return _agrees(cited, scale, actual) or abs(value - actual) <= max(rounding, loosely)


def _value(cited: Cited, scale: float) -> tuple[float, float]:
    """With how far it may have been rounded. In prose, 900 can stand for 897."""
    whole, point, decimals = cited.digits.lstrip("-").partition(".")
    zeros = len(whole) - max(len(whole.rstrip("0")), 1)
    half_digit = 10.0 ** (-len(decimals) if point else zeros) / 2 * (1 + 1e-9)
    return float(cited.digits) * scale, half_digit * scale
