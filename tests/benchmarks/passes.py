"""Count each goal's hardware passes with CUPTI's scheduler, which needs no GPU.

Run: python -m tests.benchmarks.passes LIBCUPTI
LIBCUPTI is libcupti.so.13 of `pip install nvidia-cuda-cupti==13.0.85`; later versions need a GPU.
It prints the tables of capture/passes.py.
"""

import ctypes
import statistics
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.passes import CHIPS
from ncu_mcp.session import Session
from tests.support import real

SIZE, POINTER = ctypes.c_size_t, ctypes.c_void_p
RANGE_PROFILER = 0
FULL_REPORTS = (
    "a100-mma-boundscheck-2-none",
    "rtx4090-sgemm-1-naive",
    "h100-sgemm-1-tiled",
    "gh200-triton-silu",
    "rtx5090-flash-attention-mma",
)
# These are counted by patching the code or by sampling, in passes of their own. The scheduler
# refuses the counters of the links out of the GPU beside DRAM's.
NOT_HARDWARE = (
    "ctc__",
    "nvlrx__",
    "nvltx__",
    "pcie__",
    "sass_",
    "pcsamp",
    "pmsampling",
    ".Triage",
    "group:",
    "regex:",
)


class Scheduler:
    def __init__(self, path):
        for name in ("libnvperf_host.so", "libnvperf_target.so"):
            ctypes.CDLL(str(Path(path).with_name(name)), ctypes.RTLD_GLOBAL)
        self.cupti = ctypes.CDLL(path)
        self.has = cache(self._has)

    def call(self, function, **fields):
        """Each function takes one structure, which starts with its size. None if it fails."""
        layout = [("size", SIZE), ("private", POINTER), *((k, type(v)) for k, v in fields.items())]
        structure = type("Parameters", (ctypes.Structure,), {"_fields_": layout})
        parameters = structure(ctypes.sizeof(structure), None, **fields)
        failed = getattr(self.cupti, f"cuptiProfilerHost{function}")(ctypes.byref(parameters))
        return None if failed else parameters

    def host(self, chip):
        kind, name = ctypes.c_int(RANGE_PROFILER), ctypes.c_char_p(chip.upper().encode())
        made = self.call("Initialize", kind=kind, chip=name, available=POINTER(), host=POINTER())
        return POINTER(made.host)

    def add(self, host, names):
        array = (ctypes.c_char_p * len(names))(*(name.encode() for name in names))
        pointer = ctypes.cast(array, POINTER)
        return self.call("ConfigAddMetrics", host=host, names=pointer, count=SIZE(len(names)))

    def _has(self, chip, name):
        """An unknown name spoils the object that it is added to, so each gets a new one."""
        host = self.host(chip)
        is_known = bool(
            self.add(host, [name]) and self.call("GetConfigImageSize", host=host, bytes=SIZE())
        )
        self.call("Deinitialize", host=host)
        return is_known

    def passes(self, chip, names):
        host = self.host(chip)
        self.add(host, sorted(name for name in names if self.has(chip, name)))
        size = self.call("GetConfigImageSize", host=host, bytes=SIZE()).bytes
        image = ctypes.cast(buffer := ctypes.create_string_buffer(size), POINTER)
        self.call("GetConfigImage", host=host, bytes=SIZE(len(buffer)), image=image)
        self.call("Deinitialize", host=host)
        return self.call("GetNumOfPasses", bytes=SIZE(size), image=image, passes=SIZE()).passes


@cache
def groups():
    """`ncu` doesn't list what a `group:` stands for, but reports store it."""
    members = defaultdict(set)
    with Session() as session:
        for name in FULL_REPORTS:
            launch = session.reports.open(real.report(f"reports/{name}.ncu-rep")).reader.launch(0)
            for metric in launch.metrics.values():
                if metric.name.startswith("group:"):
                    members[metric.name] |= set(str(metric.value).split(","))
    return members


@cache
def listed(*options):
    entries = real.run_ncu("--list-metrics", *options).split()
    names = {name for e in entries for name in groups().get(e) or [e.removeprefix("breakdown:")]}
    return {n for n in names if "__" in n and "." in n and not any(x in n for x in NOT_HARDWARE)}


def of_sections(sections):
    return set().union(*(listed("--section", section) for section in sections))


def main(scheduler):
    wanted = {goal: of_sections(sections) for goal, sections in goals.SECTIONS.items()}
    wanted["diagnosis"] |= set(goals.DIAGNOSIS_METRICS)
    wanted["full"] = listed("--set", "full")
    for goal, names in wanted.items():
        print(f'"{goal}": {tuple(scheduler.passes(chip, names) for chip in CHIPS)},', flush=True)
    base = [scheduler.passes(chip, wanted["triage"]) for chip in CHIPS]
    for section in sorted(goals.KNOWN_SECTIONS - set(goals.TRIAGE)):
        names = wanted["triage"] | of_sections([section])
        added = [scheduler.passes(c, names) - n for c, n in zip(CHIPS, base, strict=True)]
        if extra := statistics.median(added):
            print(f'"{section}": {extra},', flush=True)


if __name__ == "__main__":
    main(Scheduler(sys.argv[1]))
