"""The physical parameters, from the durations of launches."""

import math
import statistics
from dataclasses import fields, replace

from ncu_mcp.api.profiles import load_profile
from ncu_mcp.gpu.parameters import PARAMETERS, Parameters
from ncu_mcp.perf.time import time
from tests.benchmarks import series
from tests.benchmarks.fixes import error
from tests.support import real

SWEEP_WEIGHT = 0.4  # their launches are much alike
USUAL_ERROR = 0.15  # figures that are further off pull ever less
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

    fitted = series.every()
    groups = {name: read(its["report"], series.launches(its)) for name, its in fitted.items()}
    return groups | {"sweeps": read("sweeps.ncu-rep")}


def distance(modelled, measured):
    return math.log1p(abs(math.log(modelled / measured)) / USUAL_ERROR)


def loss(groups, parameters):
    return sum(
        (SWEEP_WEIGHT if name == "sweeps" else 1) * distance(time(work, parameters).total, ns)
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
