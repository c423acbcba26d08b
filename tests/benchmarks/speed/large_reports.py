"""Time and memory over stdio, as reports grow and as they add up."""

import time
from pathlib import Path

import anyio

from tests.benchmarks.speed.timing import MB, medians, memory_of_children, seconds
from tests.support import client, real, report_files

LARGE_ROUNDS = 3
IMPORTS = 300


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
