"""Fit the model's parameters to the measured series, and score them with each series left out.

Run: python -m tests.benchmarks.fit
The series that are set aside take no part. Copy the values that it prints to perf/parameters.py.
"""

import itertools
import math
import statistics
from dataclasses import fields, replace

from ncu_mcp.api.profiles import load_profile
from ncu_mcp.diagnose.gains import gain_range
from ncu_mcp.perf.parameters import PARAMETERS, Parameters
from ncu_mcp.perf.time import time
from ncu_mcp.session import Session
from tests.benchmarks import series
from tests.benchmarks.fixes import error
from tests.support import real

SWEEP_WEIGHT = 0.4  # their launches are much alike
USUAL_ERROR = 0.15  # launches that are further off pull ever less
WIDEST = 1.45  # the median of high over low
STEPS = (1.3, 1.1, 1.03, 1.01)
RANGES = {
    field.name: field.metadata["range"]
    for field in fields(Parameters)
    if "launches" in field.metadata["source"]
}


def read_launches(session):
    """The work and the duration of each launch, by its series."""

    def read(report, indices=None):
        opened = session.reports.open(real.measured(report))
        every = range(len(opened.reader.report.launches))
        profiles = (load_profile(session, opened, index) for index in indices or every)
        return [(profile.what_if.work, profile.duration_ns) for profile in profiles]

    fitted = series.parts()["fitted"]
    groups = {name: read(its["report"], series.launches(its)) for name, its in fitted.items()}
    return groups | {"sweeps": read("sweeps.ncu-rep")}


def loss(groups, parameters):
    return sum(
        (SWEEP_WEIGHT if name == "sweeps" else 1)
        * math.log1p(abs(math.log(time(work, parameters).total / ns)) / USUAL_ERROR)
        for name, launches in groups.items()
        for work, ns in launches
    )


def fit(groups, parameters):
    """Change one parameter at a time, in ever smaller steps."""
    least = loss(groups, parameters)
    for step in STEPS:
        before = math.inf
        while least < before - 0.01:
            before = least
            for name, (low, high) in RANGES.items():
                for factor in (step, 1 / step):
                    value = min(max(getattr(parameters, name) * factor, low), high)
                    other = replace(parameters, **{name: value})
                    if (its := loss(groups, other)) < least:
                        parameters, least = other, its
    return parameters


def errors(launches, parameters):
    return [error(time(work, parameters).total, ns) for work, ns in launches]


def report(groups):
    best = fit(groups, PARAMETERS)
    for name in RANGES:
        print(f"{name}: {getattr(best, name):.3g} (now {getattr(PARAMETERS, name):.3g})")
    unseen = []
    for name in groups.keys() - {"sweeps"}:
        others = {other: launches for other, launches in groups.items() if other != name}
        unseen += errors(groups[name], fit(others, best))
    for label, its in (
        ("Each series left out", unseen),
        ("Sweeps", errors(groups["sweeps"], best)),
    ):
        near = sum(one <= series.NEAR for one in its) / len(its)
        print(f"{label}: median error {statistics.median(its):.1%}, {near:.0%} within 35%.")


def fit_range(edits):
    """The range that holds most real gains at the width allowed. An edit is `(real, *rest)`."""

    def width(parameters):
        ranges = (gain_range(*arguments, parameters) for _, *arguments in edits)
        return statistics.median(high / low for low, high in ranges)

    choices = (
        replace(PARAMETERS, low_power=low / 20, high_power=1 + high / 10, slack=1 + slack / 50)
        for low, high, slack in itertools.product(range(5, 14), range(10), range(7))
    )
    allowed = (one for one in choices if width(one) <= WIDEST)
    return max(allowed, key=lambda one: (sum(held(edits, one)), one.high_power, one.slack))


def held(edits, parameters):
    ranges = ((gain, *gain_range(*arguments, parameters)) for gain, *arguments in edits)
    return [low / series.IN_RANGE <= gain <= high * series.IN_RANGE for gain, low, high in ranges]


def report_range(session):
    groups = {}
    for name, its in series.parts()["fitted"].items():
        score = series.score(session, its, with_variants=False)
        groups[name] = [
            (max(gain, 1), ours.expected, ours.ceiling, 1 + score.time_errors[0])
            for gain, _, ours in score.edits
            if ours
        ]
    best = fit_range([edit for edits in groups.values() for edit in edits])
    print(f"low_power: {best.low_power}, high_power: {best.high_power}, slack: {best.slack}")
    unseen = []
    for name, own in groups.items():
        others = [edit for other, edits in groups.items() if other != name for edit in edits]
        unseen += held(own, fit_range(others))
    print(f"Each series left out: {sum(unseen)} of {len(unseen)} real gains in range.")


if __name__ == "__main__":
    with Session() as opened_session:
        report(read_launches(opened_session))
        report_range(opened_session)
