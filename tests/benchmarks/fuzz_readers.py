"""Fuzz the parsers that we wrote: `python -m tests.benchmarks.fuzz_readers [SECONDS] [SEED]`.

Mutates real exports and reports. Any exception but NcuMcpError is a fault, as is an input that
takes far longer than its size warrants. Each distinct fault is printed once, with its input saved.
"""

import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export import cells, pages
from ncu_mcp.report.readers.formats import open_file
from ncu_mcp.report.readers.native.reader import Library
from ncu_mcp.report.readers.native.worker import Worker
from ncu_mcp.report.readers.versions import version_of
from tests.support import real, report_files

SEED_BYTES = 12_000
SLOW_CPU_S = 2.0
PIECES = [
    *(bytes([c]) for c in b"\",;.\t\n\r -0('[{<_\0\xff"),
    *(b"n/a", b"1e999", b"-1", b"9" * 500, b"1.234", b"0,5", b'""', b"Section: x\n", b"--- "),
    *(b"_Z", b"_ZN9", b", Context 1", b"Metric Name ", "\u00b2\u0663\u2028".encode()),
]


def text_seeds():
    seeds = []
    for path in sorted((real.corpus() / "exports").iterdir()):
        data = path.read_bytes()
        start = max(data.rfind(b"\n", 0, max(data.find(b"Section"), 0) - 400), 0)
        seeds.append(data[start if start > SEED_BYTES else 0 :][:SEED_BYTES].rpartition(b"\n")[0])
    sample = real.report("nvidia:sobelFloat.ncu-rep")
    nvtx = real.report("reports/rtx3070-nvtx-daxpy.ncu-rep")
    for report, options in (
        (sample, "--page source --csv"),
        (sample, "--page source --csv --print-source cuda,sass"),
        (sample, "--section InstructionStats --print-details all --print-metric-instances details"),
        (nvtx, "--page raw --csv --metrics regex:^(gpu|launch)__"),
        (nvtx, "--print-summary per-nvtx --csv"),
        (nvtx, "--print-summary per-nvtx"),
        (nvtx, "--page raw"),
    ):
        page = real.run_ncu("--import", report, *options.split()).encode()
        seeds.append(page[:SEED_BYTES].rpartition(b"\n")[0])
    return seeds


def mutate_text(data, seeds, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        match rng.randrange(7):
            case 0:
                del data[at : at + rng.choice([1, 5, 200, len(data)])]
            case 1 | 2:
                data[at : at + rng.randrange(4)] = rng.choice(PIECES)
            case 3:  # long runs find patterns that backtrack
                piece = rng.choice([*PIECES[:16], bytes(data[at : at + rng.randrange(1, 9)])])
                data[at:at] = piece * rng.choice([3, 100, 20_000])
            case 4:
                other = rng.choice(seeds)
                start = rng.randrange(len(other) + 1)
                data[at:at] = other[start : start + rng.randrange(2000)]
            case 5:
                lines = data.split(b"\n")
                lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
                data = bytearray(b"\n".join(lines))
            case 6:
                data = data.replace(rng.choice(PIECES[:10]), rng.choice([b"", *PIECES[:10]]))
    return bytes(data)


def mutate_report(data, block_starts, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 3, 10])):
        near_a_header = rng.choice(block_starts) + rng.randrange(200)
        at = min(rng.choice([near_a_header, rng.randrange(len(data))]), len(data) - 1)
        data[at] = rng.choice([0, 0xFF, rng.randrange(256), data[at] ^ 1 << rng.randrange(8)])
    return bytes(data)


def report_seeds():
    for name in ("orin-rmsnorm-1-before", "rtx3070-nvtx-daxpy", "v100-mpi-jacobi-atomics"):
        path = Path(real.report(f"reports/{name}.ncu-rep"))
        start, blocks = report_files.split_blocks(path)
        starts = [len(start)]
        for _, block, payload in blocks:
            starts += [starts[-1] + len(block) - len(payload), starts[-1] + len(block)]
        yield path.read_bytes(), starts


def read_all(path, library):
    reader = open_file(version_of(path), library)
    for launch in islice(reader.launches(), 3):
        reader.code(launch.info.index)
        cells.raw_cells(launch)
        list(pages.details(launch, ""))


def main(seconds=600, seed=0):
    rng, library = random.Random(seed), Library(Worker(), timeout_s=10)
    texts, reports = text_seeds(), list(report_seeds())
    folder = Path(tempfile.mkdtemp(prefix="fuzz-"))
    counts, faults = Counter(), set()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        kind = "report" if rng.random() < 0.05 else "text"
        if kind == "report":
            data = mutate_report(*rng.choice(reports), rng)
        else:
            data = mutate_text(rng.choice(texts), texts, rng)
        (path := folder / "input").write_bytes(data)
        fault, outcome, started = None, "refused", time.process_time()
        try:
            with suppress(NcuMcpError):
                read_all(path, library)
                outcome = "read"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        if time.process_time() - started > SLOW_CPU_S * max(len(data) / 10**6, 1):
            fault = f"slow on {len(data)} bytes"
        counts[kind, "fault" if fault else outcome] += 1
        if fault and fault not in faults:
            faults.add(fault)
            print(fault, path.rename(folder / f"fault-{len(faults)}"), flush=True)
    library.close()
    print(", ".join(f"{n} {kind}s {outcome}" for (kind, outcome), n in sorted(counts.items())))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
