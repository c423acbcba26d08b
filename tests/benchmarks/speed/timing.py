import statistics
import subprocess
import time
from contextlib import suppress

import psutil

from tests.support import client

MB = 10**6


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def ours(*arguments, passing=(0,), **options):
    done = subprocess.run([client.NCU_MCP, *arguments], capture_output=True, **options)
    assert done.returncode in passing, done.stderr


def memory_of_children():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def peak_megabytes(*arguments):
    peak = 0
    with subprocess.Popen([client.NCU_MCP, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory_of_children())
            time.sleep(0.02)
    assert process.returncode == 0
    return peak / MB


def medians(rounds, *jobs):
    """The jobs take turns, so that a busy machine slows them all alike."""
    times = [[job() for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


async def repeated(tool, report):
    """The time of a call over stdio that the server has already answered once."""
    async with client.connect() as connection:
        times = []
        for _ in range(21):
            started = time.perf_counter()
            await client.call_text(connection, tool, report=report)
            times.append(time.perf_counter() - started)
    return statistics.median(times[1:])
