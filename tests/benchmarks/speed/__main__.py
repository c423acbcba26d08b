"""`python -m tests.benchmarks.speed [ORIGINALS]`. Exits 1 if a target is missed.

docs/benchmarks.md has the method and the latest figures.
"""

import os
import sys
import tempfile
from itertools import chain
from pathlib import Path

import psutil

from tests.benchmarks.speed import every_tool, large_reports, tools


def main(originals=None):
    missed = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    print(f"{os.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name:
        os.environ["NCU_MCP_CACHE_DIR"] = name
        folder = Path(name)
        rows = chain(
            tools.measure(folder, originals),
            tools.measure_long_kernel(folder),
            large_reports.measure(folder),
        )
        print("\n| Work | Measured | Figure | At most | |\n|---|---|---|---|---|")
        for work, measured, figure, target in rows:
            missed |= figure > target
            verdict = "MISSED" if figure > target else "met"
            print(f"| {work} | {measured} | {figure:.3g} | {target} | {verdict} |", flush=True)
        print("\n| Over `ncu` | Command | Server, first call | Second |\n|---|---|---|---|")
        for work, ratios in every_tool.measure(folder):
            print(f"| {work} | {' | '.join(f'{its:.2f}' for its in ratios)} |", flush=True)
    return int(missed)


sys.exit(main(*sys.argv[1:]))
