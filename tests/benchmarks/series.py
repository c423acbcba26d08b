"""Score `diagnose` against kernels whose edits were timed on a GPU.

Run: python -m tests.benchmarks.series
The corpus's measured/README.md defines the terms.
"""

import json
import statistics
from dataclasses import dataclass

from ncu_mcp import api
from ncu_mcp.api.profiles import load_profile
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.session import Session
from tests.benchmarks.fixes import DUD, NEAR, WINNER, error
from tests.support import real

CONSTANT_GAIN = 1.5
AS_GOOD, CLEAR_GAIN, IN_RANGE, BEATEN = 0.87, 1.1, 1.03, 1.05


def every():
    return json.loads((real.corpus() / "measured/series.json").read_text())


def parts():
    """Every third series by name was set aside until the model had been scored once."""
    all_series = every()
    aside = sorted(all_series)[2::3]
    return {
        "first 20": {name: its for name, its in all_series.items() if name not in aside},
        "other 9": {name: all_series[name] for name in aside},
    }


def best_gains(series):
    """For each finding that is the first label of a single change."""
    gains = {}
    for one in series["variants"].values():
        if one["single_change"] and not (id := one["fixes"][0]).startswith("other:"):
            gains[id] = max(one["speedup"], gains.get(id, 0))
    return gains


def launches(series):
    return [one["launch"] for one in (series, *series["variants"].values())]


@dataclass
class Score:
    series: dict
    diagnosis: Diagnosis
    time_errors: list[float]

    @property
    def singles(self):
        return [one for one in self.series["variants"].values() if one["single_change"]]

    @property
    def best_gain(self):
        return max(one["speedup"] for one in self.series["variants"].values())

    @property
    def best_place(self):
        """Of the best single change among the findings, from 1. None if no change won."""
        best = max(one["speedup"] for one in self.singles)
        least = max(CLEAR_GAIN, AS_GOOD * best)
        ids = {id for one in self.singles if one["speedup"] >= least for id in one["fixes"]}
        places = (n for n, f in enumerate(self.diagnosis.findings, 1) if f.id in ids)
        return next(places, float("inf")) if best >= WINNER else None

    @property
    def edits(self):
        """For each kind that was tried: its real gain, whether it is a dud, and our figures."""
        found = {finding.id: finding.speedup for finding in self.diagnosis.findings}
        for id, gain in best_gains(self.series).items():
            is_dud = all(one["speedup"] < DUD for one in self.singles if id in one["fixes"])
            yield gain, is_dud, found.get(id)

    @property
    def ceiling(self):
        return max((f.speedup.ceiling or 0 for f in self.diagnosis.findings), default=0)

    @property
    def is_beaten(self):
        most = self.diagnosis.duration_ns / min(floor.ns for floor in self.diagnosis.floors)
        return self.best_gain > BEATEN * min(most, self.ceiling or most)


def score(session, series, *, with_variants=True):
    path = real.measured(series["report"])
    opened = session.reports.open(path)
    indices = launches(series) if with_variants else [series["launch"]]
    profiles = (load_profile(session, opened, index) for index in indices)
    errors = [error(profile.what_if.modelled.total, profile.duration_ns) for profile in profiles]
    return Score(series, api.diagnose(session, path, launch=series["launch"]), errors)


def plan_errors(session, series):
    """From each edited kernel, the plan against what the fastest one still gained."""
    opened = session.reports.open(real.measured(series["report"]))
    profiles = [load_profile(session, opened, index) for index in launches(series)]
    fastest = min(profile.duration_ns for profile in profiles)
    for profile in profiles[1:]:
        if (gain := profile.duration_ns / fastest) >= WINNER:
            yield error(planned_gain(assess(profile).plan), gain)


def planned_gain(plan):
    return (plan and plan[-1].expected) or 1


def summary(scores):
    def share(hits):
        hits = list(hits)
        return sum(hits) / len(hits), len(hits)

    def median(values):
        values = list(values)
        return statistics.median(values), len(values)

    def expected(speedup):
        return (speedup and speedup.expected) or 1

    times = [one for its in scores for one in its.time_errors]
    places = [its.best_place for its in scores if its.best_place]
    edits = [edit for its in scores for edit in its.edits]
    winners = [(gain, ours) for gain, _, ours in edits if gain >= WINNER]
    ranged = [(max(gain, 1), ours) for gain, _, ours in edits if ours and ours.low]
    return {
        "time error": median(times),
        "times within 35%": share(one <= NEAR for one in times),
        "best first": share(place == 1 for place in places),
        "top three": share(place <= 3 for place in places),
        "gain error": median(error(expected(ours), gain) for gain, ours in winners),
        "gain error of a constant": median(error(CONSTANT_GAIN, gain) for gain, _ in winners),
        "in range": share(s.low / IN_RANGE <= gain <= s.high * IN_RANGE for gain, s in ranged),
        "high over low": median(ours.high / ours.low for _, ours in ranged),
        "plan error": median(
            error(planned_gain(its.diagnosis.plan), its.best_gain) for its in scores
        ),
        "beaten": share(its.is_beaten for its in scores),
        "ceiling over best": median(its.ceiling / its.best_gain for its in scores if its.ceiling),
        "duds urged": share(expected(ours) >= WINNER for _, is_dud, ours in edits if is_dud),
    }


def main():
    with Session() as session:
        scores = {
            part: [score(session, series) for series in its.values()]
            for part, its in parts().items()
        }
        later = [one for its in every().values() for one in plan_errors(session, its)]
    scores["all"] = [one for its in scores.values() for one in its]
    columns = [summary(its) for its in scores.values()]
    print(f"| | {' | '.join(scores)} |\n" + "|---" * (len(scores) + 1) + "|")
    for row in columns[0]:
        cells = (f"{column[row][0]:.3f} (of {column[row][1]})" for column in columns)
        print(f"| {row} | {' | '.join(cells)} |")
    print(f"\nPlans from {len(later)} edited kernels: median error {statistics.median(later):.0%}.")


if __name__ == "__main__":
    main()
