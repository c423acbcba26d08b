"""`python -m tests.benchmarks.speed [ORIGINALS]`. Exits 1 if a target is missed.

docs/benchmarks.md has the method and the latest figures.
"""

import os
import sys
import tempfile
from itertools import chain
from pathlib import Path

import psutil

from tests.benchmarks.speed import large_reports, tools


def main(originals=None):
    missed = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    print(f"{os.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name:
        os.environ["NCU_MCP_CACHE_DIR"] = name
        rows = chain(tools.measure(Path(name), originals), large_reports.measure(Path(name)))
        for work, measured, figure, target in rows:
            missed |= figure > target
            verdict = "MISSED" if figure > target else "ok"
            print(
                f"{work:36} {measured:20} {figure:7.3g}  at most {target:<5} {verdict}", flush=True
            )
    return int(missed)


sys.exit(main(*sys.argv[1:]))
