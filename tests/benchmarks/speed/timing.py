import statistics
import subprocess
import time

from tests.support import client


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def ours(*arguments, **options):
    subprocess.run([client.NCU_MCP, *arguments], check=True, capture_output=True, **options)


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
