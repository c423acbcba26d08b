"""Speed and memory, against the real `ncu` in the same run: `python -m tests.benchmarks.speed`.

Exits 1 if a target is missed. docs/benchmarks.md has the method and the latest figures.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import psutil

from tests.support import client, real, report_files, thin

ROUNDS = 7
LARGE_ROUNDS = 3
IMPORTS = 300
MB = 10**6


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def ours(*arguments):
    subprocess.run([client.NCU_MCP, *arguments], check=True, stdout=subprocess.DEVNULL)


def medians(rounds, *jobs):
    """The jobs take turns, so that a busy machine slows them all alike."""
    times = [[job() for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def memory_of_children():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


async def repeated_diagnose(report):
    async with client.connect() as connection:
        times = []
        for _ in range(51):
            started = time.perf_counter()
            await client.call_text(connection, "diagnose", report=report)
            times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


async def import_and_diagnose(report, peaks):
    """On a server that has just started. Appends its memory and its worker's to `peaks`."""

    async def watch():
        while True:
            peaks.append(memory_of_children())
            await anyio.sleep(0.05)

    async with client.connect() as connection, anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        started = time.perf_counter()
        imported = await client.call_json(connection, "import_report", report=report)
        await client.call_text(connection, "diagnose", report=imported["report_id"])
        elapsed = time.perf_counter() - started
        peaks.append(memory_of_children())
        tasks.cancel_scope.cancel()
    return elapsed


async def memory_over_imports(sample, folder):
    """Returns the memory after a third of the imports, and after all of them."""
    marks = []
    async with client.connect() as connection:
        for number in range(1, IMPORTS + 1):
            (path := folder / f"copy-{number}.ncu-rep").write_bytes(Path(sample).read_bytes())
            await client.call_text(connection, "diagnose", report=str(path))
            path.unlink()
            if number in (IMPORTS // 3, IMPORTS):
                marks.append(memory_of_children())
    return marks


def measure(folder):
    """Yields (work, what was measured, the figure, its target)."""
    sample = real.report("nvidia:transposeCoalesced.ncu-rep")
    thinned = thin.cut_down(sample, folder / "triage.ncu-rep", thin.is_triage)
    for work, report in (("Cold, with a dry run / ncu", thinned), ("Cold diagnose / ncu", sample)):
        cold, details = medians(
            ROUNDS,
            partial(seconds, ours, "diagnose", report),
            partial(seconds, real.run_ncu, "--import", report, "--page", "details"),
        )
        yield work, f"{cold:.2f} s / {details:.2f} s", cold / details, 2
    warm = anyio.run(repeated_diagnose, sample)
    yield "Repeated diagnose / ncu", f"{warm * 1e3:.1f} ms / {details:.2f} s", warm / details, 0.1

    source = real.report("nvidia:addConstDouble3.ncu-rep")
    binary = [report_files.repeated(source, folder / f"{n}.ncu-rep", n) for n in (100, 1000)]
    text = [folder / "100.csv", folder / "1000.csv"]
    peaks = []

    def export(size):
        text[size].write_text(real.run_ncu("--import", binary[size], "--page", "raw", "--csv"))

    def served(report):
        return lambda: anyio.run(import_and_diagnose, str(report), peaks)

    export(0)
    raw_page, *times = medians(
        LARGE_ROUNDS, lambda: seconds(export, 1), *map(served, binary + text)
    )
    yield "1,000 launches / ncu", f"{times[1]:.2f} s / {raw_page:.1f} s", times[1] / raw_page, 0.25
    yield "Peak MB, server and worker", "", max(peaks) / MB, 600
    for kind, (few, many) in (("binary", times[:2]), ("CSV", times[2:])):
        yield f"1,000 / 100 launches, {kind}", f"{many:.2f} s / {few:.2f} s", many / few, 10

    early, late = anyio.run(memory_over_imports, sample, folder)
    yield f"MB after {IMPORTS} reports", f"{early / MB:.0f} after {IMPORTS // 3}", late / MB, 600


def main():
    missed = False
    print(f"{os.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NCU_MCP_CACHE_DIR"] = folder
        for work, measured, figure, target in measure(Path(folder)):
            missed |= figure > target
            verdict = "MISSED" if figure > target else "ok"
            print(
                f"{work:30} {measured:20} {figure:7.3g}  at most {target:<5} {verdict}", flush=True
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
