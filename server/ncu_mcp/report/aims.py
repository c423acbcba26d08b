"""The launches that a capture was aimed at, saved beside its report.

A report of a few chosen launches can't show which of them matters most to the program.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ncu_mcp.report.model import LaunchInfo

AIM_SUFFIX = ".aim.json"
_VERSION = 1
_MOST_BYTES = 2**20


def write_aim(report: Path, wanted: Sequence[LaunchInfo]) -> None:
    launches = [[i.kernel, i.signature, i.mangled, i.grid, i.block, i.duration_ns] for i in wanted]
    with _path(report).open("x", encoding="ascii") as file:
        json.dump({"version": _VERSION, "launches": launches}, file)


def read_aim(report: Path) -> tuple[LaunchInfo, ...]:
    """Nothing if there is no such file, or it isn't ours."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if not (path := _path(report)).is_file() or path.stat().st_size > _MOST_BYTES:
            return ()
        record = json.loads(path.read_bytes())
        return tuple(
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
            if record["version"] == _VERSION
        )
    return ()


def _path(report: Path) -> Path:
    return report.with_name(report.name.removesuffix(".ncu-rep") + AIM_SUFFIX)
