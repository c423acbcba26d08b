"""The launches that a capture was aimed at, saved beside its report.

A report of a few chosen launches can't show which of them matters most to the program.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.report.suffixes import REPORT_SUFFIX

AIM_SUFFIX = ".aim.json"
_VERSION = 1
_MOST_BYTES = 2**20


class SavedAim(Struct, frozen=True):
    launches: Sequence[LaunchInfo] = ()  # the most important first
    # How many launches of its kernel came before each, if another run would have as many.
    skips: Sequence[int | None] = ()
    trace: Path | None = None  # in which they were chosen; it lies beside the report


def write_aim(report: Path, aim: SavedAim) -> None:
    rows = [
        [i.kernel, i.signature, i.mangled, i.grid, i.block, i.duration_ns] for i in aim.launches
    ]
    trace = aim.trace and aim.trace.name
    record = {"version": _VERSION, "launches": rows, "skips": aim.skips, "trace": trace}
    with _path(report).open("x", encoding="ascii") as file:
        json.dump(record, file)


def read_aim(report: Path) -> SavedAim:
    """Empty if there is no such file, or it isn't ours."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        if not (path := _path(report)).is_file() or path.stat().st_size > _MOST_BYTES:
            return SavedAim()
        record = json.loads(path.read_bytes())
        launches = [
            LaunchInfo(
                index=0,
                kernel=kernel,
                signature=signature,
                mangled=mangled,
                grid=grid and tuple(grid),
                block=block and tuple(block),
                duration_ns=abs(float(ns or 0)),
            )
            for kernel, signature, mangled, grid, block, ns in record["launches"]
        ]
        if record["version"] == _VERSION:
            trace, skips = record["trace"], [skip and abs(int(skip)) for skip in record["skips"]]
            return SavedAim(launches, skips, report.with_name(trace) if trace else None)
    return SavedAim()


def _path(report: Path) -> Path:
    return report.with_name(report.name.removesuffix(REPORT_SUFFIX) + AIM_SUFFIX)
