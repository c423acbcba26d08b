"""Each tool on a small and a large recording: a command, and a server's first and second call."""

import time
from functools import partial

import anyio

from tests.benchmarks.speed.timing import medians, ours, seconds
from tests.support import client, real

ROUNDS = 3
FAILED_CHECK = 3
RECORDINGS = ("mat_conv3x3.ncu-rep", "libraries.ncu-rep")


def calls(report, folder):
    """Yields a tool, its required arguments and its options."""
    on_report = {"report": report}
    for tool in ("import_report", "diagnose", "map_to_source", "inspect_kernel"):
        yield tool, on_report, {}
    yield "diagnose", on_report, {"chart": "loads"}
    yield (
        "compare_reports",
        {"before": report, "after": report},
        {"before_launch": 0, "after_launch": 1},
    )
    yield "query_metrics", {"pattern": "dram"}, on_report
    yield "check_claims", on_report | {"text": "Duration = 1 ms"}, {"launch": 0}
    for more in ({}, {"html": True}, {"tables": ["csv"]}):
        yield "export_raw", on_report, {"out_dir": str(folder)} | more
    yield "check_environment", {}, {}


def as_words(options):
    for name, value in options.items():
        yield "--" + name.replace("_", "-")
        if value is not True:
            yield str(value[0] if isinstance(value, list) else value)


async def first_and_second(tool, arguments):
    times = []
    async with client.connect() as connection:
        await connection.list_tools()
        for _ in range(2):
            started = time.perf_counter()
            await client.call_text(connection, tool, **arguments)
            times.append(time.perf_counter() - started)
    return times


def measure(folder):
    """Yields (work, the ratios to `ncu` of a command, a first call and a second)."""
    for name in RECORDINGS:
        report = real.measured(name)
        raw_page = partial(seconds, real.run_ncu, "--import", report, "--page", "raw", "--csv")
        for tool, required, options in calls(report, folder / "exports"):
            words = tool, *required.values(), *as_words(options)
            command = partial(seconds, partial(ours, *words, passing=(0, FAILED_CHECK)))
            ncu, cold = medians(ROUNDS, raw_page, command)
            times = cold, *anyio.run(first_and_second, tool, required | options)
            extras = (f"--{key}" for key in options if key in ("chart", "html", "tables"))
            yield " ".join([tool, *extras, name]), [its / ncu for its in times]
