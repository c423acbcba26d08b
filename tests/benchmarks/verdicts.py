"""Measure how much unchanged code varies on an H100, and score the verdicts of comparisons."""

import json
import math
from collections import Counter
from itertools import combinations
from pathlib import Path

from ncu_mcp import api
from ncu_mcp.compare import noise
from ncu_mcp.program.kernels import group_kernels
from ncu_mcp.session import Session
from tests.support import real

# Event times repeat to about the first of these, and a user would act on the second.
FLAT, REAL = 1.02, 1.05
SHORT_NS = 15_000
# Their kernels have one input for each shape, unlike those of a whole network.
LOOPS = ("check/*/*-survey.ncu-rep", "auto/jax_step/*-survey.ncu-rep")


def series():
    return json.loads((real.corpus() / "measured" / "series.json").read_text())


def launches(session, path):
    return session.reports.open(str(path)).reader.report.launches


def recaptures():
    """Each base in its own report, and again in a full capture: (path, launch) twice."""
    for name, base in series().items():
        if Path(full := real.measured(f"{name}-full.ncu-rep")).exists():
            yield (real.measured(base["report"]), base["launch"]), (full, 0)


def loops(session):
    """The launches of one kernel and shape that a program repeated, with their report."""
    live = Path(real.measured("check/")).parent
    for path in sorted(path for pattern in LOOPS for path in live.glob(pattern)):
        for group in group_kernels(launches(session, path)):
            yield from ((path, c.launches) for c in group.configurations if c.launches[1:])


def same_code(session):
    """Pairs of launches of unchanged code, by where they come from."""
    return {
        "two captures": [
            tuple(launches(session, path)[index] for path, index in pair) for pair in recaptures()
        ],
        "one capture": [pair for _, its in loops(session) for pair in combinations(its, 2)],
    }


def edits(session):
    """Each edit's name, its speedup by CUDA events, and its comparison with its base."""
    for name, base in series().items():
        path = real.measured(base["report"])
        for edit, its in base["variants"].items():
            result = api.compare_reports(session, path, path, base["launch"], its["launch"])
            yield f"{name}/{edit}", its["speedup"], result


def judge(real_speedup, verdict):
    change = max(real_speedup, 1 / real_speedup)
    if verdict in ("faster", "slower"):
        is_right = change >= FLAT and (verdict == "faster") == (real_speedup > 1)
        return "found" if is_right else "false"
    if change >= REAL:
        return "missed"
    return "too noisy" if verdict == "not_comparable" else "rightly no change"


def print_spread(label, gaps, unit):
    gaps = sorted(gaps)
    marks = (
        f"{q:.0%} {gaps[math.ceil(q * len(gaps)) - 1]:.2f}{unit}" for q in (0.5, 0.95, 0.99, 1)
    )
    print(f"  {label} ({len(gaps)} pairs): {', '.join(marks)}")


def print_noise(session):
    print("The gap between two launches of unchanged code, by quantile")
    for source, pairs in same_code(session).items():
        times = [sorted(info.duration_ns for info in pair) for pair in pairs]
        long = [100 * (high / low - 1) for low, high in times if low >= SHORT_NS]
        print_spread(source, long, "%")
        if short := [(high - low) / 1000 for low, high in times if low < SHORT_NS]:
            print_spread(f"{source}, under {SHORT_NS // 1000} us", short, " us")
        verdicts = Counter(noise.per_launch([a], [b]).verdict() for a, b in pairs)
        print(f"    one launch against one: {dict(verdicts)}")
    windows = [
        noise.per_launch(its[start : start + 5], its[start + 5 : start + 10]).verdict()
        for _, its in loops(session)
        for start in range(0, len(its) - 9, 10)
    ]
    print(f"  five launches against the next five: {dict(Counter(windows))}")


def print_scores(session):
    again = Counter(
        api.compare_reports(session, first, second, start, end).verdict
        for (first, start), (second, end) in recaptures()
    )
    print(f"Each base against its full capture: {dict(again)}")
    scores = Counter()
    for name, speedup, result in edits(session):
        scores[score := judge(speedup, result.verdict)] += 1
        if score not in ("found", "rightly no change"):
            print(f"  {score}: {name}, {speedup}x by events, {result.verdict} at {result.speedup}x")
    print(f"Each edit against its base: {dict(scores)}")


if __name__ == "__main__":
    with Session() as shared:
        print_noise(shared)
        print_scores(shared)
