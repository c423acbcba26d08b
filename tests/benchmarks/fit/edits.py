"""The typical sizes of edits, from the gains that were measured."""

import itertools
import statistics
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from ncu_mcp.api.profiles import load_profile
from ncu_mcp.diagnose.gains import expected_gain, gain_range
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.rules.base import Found, Inquiry
from ncu_mcp.perf.sizes import SIZES, Sizes
from tests.benchmarks import example_pairs, series
from tests.benchmarks.fit.launches import distance
from tests.benchmarks.fixes import WINNER, error
from tests.support import real

# An edit that failed was a first attempt, and our examples have extreme faults.
LESSER_WEIGHT = 1 / 3
PULL = 0.5  # of a range's middle, on a value at its end
WIDEST = 1.44  # the median of high over low
EXAMPLES = "examples"
OF_THE_RANGE = ("low_power", "high_power", "slack")
BOUNDS = {one.name: one.metadata["range"] for one in fields(Sizes)}
CHOICES = {
    name: [float(f"{least * (most / least) ** (step / 8):.3g}") for step in range(9)]
    for name, (least, most) in BOUNDS.items()
}
MIDDLE = Sizes(**{name: values[4] for name, values in CHOICES.items()})
OF_EDITS = [name for name in CHOICES if name not in OF_THE_RANGE]


@dataclass
class Edit:
    group: str
    profile: Profile
    id: str
    gain: float
    changes: dict = field(default_factory=dict)
    ranges: dict = field(default_factory=dict)

    def find(self, sizes):
        rule = next(rule for rule in RULES if rule.id == self.id)
        found = rule.check(Inquiry(self.profile, sizes))
        return found.change if isinstance(found, Found) else None

    @cached_property
    def names(self):
        """Of the sizes that move its figure."""

        def figure(name, value):
            change = self.find(replace(MIDDLE, **{name: value}))
            return change and expected_gain(self.profile, change)

        return [name for name in OF_EDITS if len({figure(name, x) for x in BOUNDS[name]}) > 1]

    def change(self, sizes):
        key = tuple(getattr(sizes, name) for name in self.names)
        if key not in self.changes:
            self.changes[key] = self.find(sizes)
        return self.changes[key]

    def expected(self, sizes):
        change = self.change(sizes)
        return expected_gain(self.profile, change) if change else 1

    def range(self, sizes):
        key = (self.change(sizes), *(getattr(sizes, name) for name in OF_THE_RANGE))
        if key not in self.ranges:
            self.ranges[key] = gain_range(self.profile, key[0], sizes)
        return self.ranges[key]

    def miss(self, sizes):
        """The factor by which the real gain is outside the range, or 1."""
        (low, high), gain = self.range(sizes), max(self.gain, 1)
        return max(low / gain, gain / high, 1)

    @property
    def weight(self):
        return 1 if self.gain >= WINNER and self.group != EXAMPLES else LESSER_WEIGHT


def read_edits(session):
    def profile(path, index):
        return load_profile(session, session.reports.open(str(path)), index)

    edits = [
        Edit(name, profile(real.measured(its["report"]), its["launch"]), id, gain)
        for name, its in series.every().items()
        for id, gain in series.best_gains(its).items()
    ]
    pairs = example_pairs.pairs(session)
    return edits + [Edit(EXAMPLES, profile(slow, 0), id, gain) for id, slow, gain in pairs]


def fit_sizes(edits):
    def loss(name, sizes):
        misses = sum(
            edit.weight * distance(max(edit.expected(sizes), 1), max(edit.gain, 1))
            for edit in edits
            if name in edit.names
        )
        return misses + PULL * (CHOICES[name].index(getattr(sizes, name)) / 4 - 1) ** 2

    sizes = MIDDLE
    for name in OF_EDITS * 2:
        others = [replace(sizes, **{name: value}) for value in CHOICES[name]]
        sizes = min(others, key=lambda one, name=name: loss(name, one))
    return sizes


def shown(edits, sizes):
    return [edit for edit in edits if edit.expected(sizes) >= series.DUD]


def fit_range(edits, sizes):
    """The one that misses the real gains least, at the width allowed."""

    def width(one):
        ranges = (edit.range(one) for edit in edits if edit.group != EXAMPLES)
        return statistics.median(high / low for low, high in ranges)

    edits = shown(edits, sizes)
    choices = (
        replace(sizes, **dict(zip(OF_THE_RANGE, values, strict=True)))
        for values in itertools.product(*(CHOICES[name] for name in OF_THE_RANGE))
    )
    allowed = (one for one in choices if width(one) <= WIDEST)
    return min(allowed, key=lambda one: sum(distance(edit.miss(one), 1) for edit in edits))


def report(edits):
    best = fit_range(edits, fit_sizes(edits))
    for name in CHOICES:
        count = sum(name in edit.names for edit in edits)
        used = f", from {count} edits" * (name in OF_EDITS)
        print(f"{name}: {getattr(best, name)} (now {getattr(SIZES, name)}){used}")
    errors, held = [], []
    for group in series.every():
        own, others = ([e for e in edits if (e.group == group) is it] for it in (True, False))
        sizes = fit_range(others, fit_sizes(others))
        errors += [error(e.expected(sizes), e.gain) for e in own if e.gain >= WINNER]
        held += [edit.miss(sizes) <= series.IN_RANGE for edit in shown(own, sizes)]
    print(
        f"Each series left out: median gain error {statistics.median(errors):.1%} on "
        f"{len(errors)} edits, and {sum(held)} of {len(held)} real gains in range."
    )
