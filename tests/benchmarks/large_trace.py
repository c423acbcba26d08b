"""Time `import_report` on a trace of a million launches, against one pass of SQLite over them.

    python -m tests.benchmarks.large_trace

The trace is the recorded ResNet-50 run with its operator ranges, repeated fifty times.
"""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support import real
from tests.support.client import NCU_MCP

_COPIES = 50
_SHIFTS = {"start": 22 * 10**9, "end": 22 * 10**9, "correlationId": 10**6}
_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"


def repeat(path, tables):
    with closing(sqlite3.connect(path)) as database, database:
        for table in tables:
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            (count,) = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            for copy in range(1, _COPIES):
                moved = (f'"{c}" + {copy * _SHIFTS[c]}' if c in _SHIFTS else c for c in columns)
                rows = f"SELECT {', '.join(moved)} FROM {table} WHERE rowid <= {count}"
                database.execute(f"INSERT INTO {table} {rows}")


def measure(path):
    started = time.process_time()
    with closing(sqlite3.connect(path)) as database:
        launches = sum(1 for _ in database.execute(f"SELECT * FROM {_KERNELS}"))
    scan_s = time.process_time() - started
    process = subprocess.Popen([NCU_MCP, "import_report", path], stdout=subprocess.PIPE, text=True)
    headline = process.stdout.read().partition("\n")[0]
    usage = os.wait4(process.pid, 0)[2]
    seconds = usage.ru_utime + usage.ru_stime
    print(
        f"{launches:,} launches in {path.stat().st_size / 1e6:.0f} MB: {seconds:.1f} CPU-seconds, "
        f"{seconds / scan_s:.1f} times the scan, {usage.ru_maxrss / 1e3:.0f} MB. {headline}"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.sqlite")
        shutil.copyfile(real.measured("resnet_train-operators.sqlite"), path)
        repeat(path, [_KERNELS, "CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_MEMSET"])
        measure(path)
        repeat(path, ["NVTX_EVENTS"])
        measure(path)


if __name__ == "__main__":
    main()
