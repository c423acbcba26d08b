"""Accuracy and speed of `map_to_source`: `python -m tests.benchmarks.source_lines ORIGINALS`.

ORIGINALS holds the complete reports, under the names that the corpus gives its copies
(`reports/NAME`). Exits 1 if a target is missed. docs/benchmarks.md has the latest figures.
"""

import statistics
import sys
from pathlib import Path

from msgspec.structs import replace

from ncu_mcp.account.waits.blame import producers
from ncu_mcp.api.source import map_to_source
from ncu_mcp.report.counters import stalls
from ncu_mcp.sass.flow import Flow
from ncu_mcp.session import Session
from tests.benchmarks.speed.timing import medians, ours, seconds
from tests.benchmarks.speed.tools import ROUNDS
from tests.support import real

SLOWEST_RATIO = 3


def labelled_lines(session, originals):
    held = []
    for case in real.cases("lines"):
        name = case["report"]
        path = str(originals / name) if "needs_original" in case else real.report(name)
        result = map_to_source(session, path, launch=case["launch"], finding=case.get("finding"))
        first = result.lines[0]
        held.append(Path(first.file).name == case["file"] and first.line in case["lines"])
        print(f"{'ok  ' if held[-1] else 'MISS'} {name}: {first.file}:{first.line}")
    print(f"{sum(held)} of {len(held)} labelled lines")
    return all(held)


def traced_shares(code):
    """Of the scoreboard samples: those with a producer, and those where both methods share one."""
    as_text = tuple(replace(instruction, awaits=None) for instruction in code.instructions)
    encoded, inferred = Flow(code), Flow(replace(code, instructions=as_text))
    total = traced = agreed = 0
    for position, instruction in enumerate(code.instructions):
        for reason in ("long_scoreboard", "short_scoreboard"):
            if samples := stalls(instruction).get(reason):
                is_long = reason == "long_scoreboard"
                found = producers(encoded, position, is_long=is_long)
                total += samples
                traced += samples * bool(found)
                agreed += samples * bool(found & producers(inferred, position, is_long=is_long))
    return (traced / total, agreed / total) if total else None


def survey(session, paths):
    """Print how well stalls are traced in each report's largest kernel; return the largest."""
    kernels, shares = [], []
    for path in paths:
        reader = session.reports.open(str(path)).reader
        indexes = {info.signature: info.index for info in reader.report.launches}.values()
        size, index = max((len(reader.code(index).instructions), index) for index in indexes)
        if size and reader.code(index).collected:
            kernels.append((size, index, path))
            shares += filter(None, [traced_shares(reader.code(index))])
    for label, column in zip(("traced", "methods agree"), zip(*shares, strict=True), strict=True):
        median, least = statistics.median(column), min(column)
        print(f"{label}: median {median:.1%}, least {least:.1%}, of {len(column)} kernels")
    return max(kernels)


def main():
    originals = Path(sys.argv[1])
    with Session() as session:
        are_lines_right = labelled_lines(session, originals)
        size, index, path = survey(session, sorted(originals.glob("reports/*.ncu-rep")))
    first_call, source_page = medians(
        ROUNDS,
        lambda: seconds(ours, "map_to_source", path, "--launch", str(index)),
        lambda: seconds(real.run_ncu, "--import", path, "--page", "source"),
    )
    ratio = first_call / source_page
    print(f"{path.name}, launch {index}, {size} instructions:")
    print(f"map_to_source {first_call:.2f} s, ncu {source_page:.2f} s, ratio {ratio:.2f}")
    return int(not are_lines_right or ratio >= SLOWEST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
