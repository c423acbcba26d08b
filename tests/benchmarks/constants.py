"""Change each constant of the model in turn, and list those that no test notices.

    python -m tests.benchmarks.constants [PART_OF_A_PATH_OR_NAME ...]

Each number that is assigned to a module-level name grows by a quarter, and then shrinks by a fifth.
Only tests that need neither the corpus nor Nsight Compute run.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.installs import ROOT

PACKAGE = ROOT / "server" / "ncu_mcp"
MODEL = [
    "gpu/chip.py",
    *(f"account/{name}.py" for name in ("demands", "extent", "idle", "utilisation")),
    *(f"account/evidence/{name}.py" for name in ("estimate", "totals")),
    *(f"account/structure/{name}.py" for name in ("regions", "reuse", "trees")),
    *(f"account/waits/{name}.py" for name in ("latency", "stalls")),
    *(f"diagnose/figures/{name}.py" for name in ("arithmetic", "balance")),
    *(f"diagnose/{name}.py" for name in ("confidence", "gains", "limiter", "profile", "ranking")),
    "diagnose/rules/*.py",
    "perf/what_if.py",
]
TESTS = [
    "tests/diagnose/test_thresholds.py",
    "tests/golden/test_figures.py",
    "tests/diagnose/test_limiter.py",
    "tests/diagnose/test_rules.py",
    "tests/diagnose/test_tensor_kernels.py",
    "tests/diagnose/test_rates.py",
    "tests/account",
]
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-xq",
    "-k",
    "not real_reports and not intensity and not ncus and not 2mnk",
    *TESTS,
]


def constants():
    for path in sorted(path for pattern in MODEL for path in PACKAGE.glob(pattern)):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                for number in ast.walk(node.value):
                    value = number.value if isinstance(number, ast.Constant) else None
                    if type(value) in (int, float) and value:
                        yield path.relative_to(PACKAGE), name, number


def is_noticed(path, number, factor):
    value = number.value * factor
    if isinstance(number.value, int):
        value = number.value + (round(value - number.value) or (1 if factor > 1 else -1))
    lines = (PACKAGE / path).read_text().splitlines(keepends=True)
    line = lines[number.lineno - 1]
    lines[number.lineno - 1] = f"{line[: number.col_offset]}{value}{line[number.end_col_offset :]}"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(PACKAGE, Path(folder, "ncu_mcp"))
        Path(folder, "ncu_mcp", path).write_text("".join(lines))
        env = os.environ | {"PYTHONPATH": folder}
        return bool(subprocess.run(PYTEST, env=env, capture_output=True).returncode)


def main(wanted):
    def check(constant):
        path, name, number = constant
        noticed = is_noticed(path, number, 1.25) or is_noticed(path, number, 0.8)
        if not noticed:
            print(f"{path}:{number.lineno} {name}: {number.value}", flush=True)
        return noticed

    chosen = [c for c in constants() if not wanted or any(w in f"{c[0]} {c[1]}" for w in wanted)]
    subprocess.run(PYTEST, check=True)  # a test that fails anyway would notice everything
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        noticed = sum(pool.map(check, chosen))
    print(f"A test noticed a change to {noticed} of {len(chosen)} constants.")


if __name__ == "__main__":
    main(sys.argv[1:])
