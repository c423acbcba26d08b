"""Find `nsys`: a copy of its own, or the one inside every Nsight Compute."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight import ncu

INSTALL_REMEDY = "Install Nsight Systems or Nsight Compute, or set NCU_MCP_NSYS to an nsys."
_VERSION = re.compile(r"Nsight Systems version (\d{4}\.\d+(?:\.\d+)?)")
_USUAL_PLACES = (
    "usr/local/cuda/bin/nsys",
    "opt/nvidia/nsight-systems*/*/bin/nsys",
    "opt/nvidia/hpc_sdk/*/*/compilers/bin/nsys",
    "Program Files/NVIDIA Corporation/Nsight Systems*/target-windows-*/nsys.exe",
)
_BUNDLED = "host/target-*/nsys"
# From the folder of the `ncu` on PATH, which in the CUDA Toolkit is a script, to the installation.
_FROM_NCU = (
    ".",
    "../..",
    "../nsight-compute*",
    "../nsight-compute/*",
    "../../../../opt/nvidia/nsight-compute/*",
)
_MISSING_LIBRARY = re.compile(r"error while loading shared libraries: ([\w.+-]+)")
_IMPORTER_TIMEOUT_S = 30
_PACKAGES = {
    "libdw": "libdw1 (Debian, Ubuntu) or elfutils-libs (Red Hat)",
    "libelf": "libelf1 (Debian, Ubuntu) or elfutils-libelf (Red Hat)",
}


class Nsys(Struct, frozen=True):
    path: str
    version: str

    def takes(self, option: str) -> bool:
        return option in ncu.query(self.path, "profile", "--help")

    def missing_library(self) -> str | None:
        """Without it, nsys runs the whole program and then can't write its report."""
        for importer in Path(self.path).resolve().parent.parent.glob("*/QdstrmImporter"):
            try:
                done = subprocess.run(
                    [importer, "--version"],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=_IMPORTER_TIMEOUT_S,
                )
            except (OSError, subprocess.TimeoutExpired):
                continue
            if missing := _MISSING_LIBRARY.search(done.stderr):
                return missing[1]
        return None


def locate() -> Iterator[Nsys]:
    """The one that NCU_MCP_NSYS names, or else every one, with those of their own first."""
    named = os.environ.get("NCU_MCP_NSYS")
    if not named:
        return filter(None, map(_inspect, dict.fromkeys(_candidates())))
    if named.lower() == "none":
        raise NcuMcpError(
            "The user has turned nsys off, with NCU_MCP_NSYS=none.",
            "Take a survey in place of a trace, or import a trace's .sqlite export.",
        )
    path = shutil.which(Path(os.path.expanduser(named)))
    if found := path and _inspect(Path(path).absolute()):
        return iter([found])
    raise NcuMcpError(
        "NCU_MCP_NSYS does not name a working nsys.",
        "Set it to the nsys executable itself, or unset it.",
    )


def find_working() -> tuple[Nsys | None, str]:
    """The first that can write a report; or else why there is none, with the remedy."""
    problem = f"No nsys was found. {INSTALL_REMEDY}"
    try:
        for nsys in locate():
            if not (library := nsys.missing_library()):
                return nsys, ""
            package = next(
                (p for name, p in _PACKAGES.items() if library.startswith(name)), library
            )
            problem = (
                f"nsys {nsys.version} can't write a report, since it lacks {library}. Install "
                f"{package}, or set NCU_MCP_NSYS to the nsys of Nsight Systems."
            )
    except NcuMcpError as error:
        problem = str(error)
    return None, problem


def _inspect(path: Path) -> Nsys | None:
    version = _VERSION.search(ncu.query(str(path), "--version"))
    return Nsys(str(path), version[1]) if version else None


def _candidates() -> Iterator[Path]:
    yield from ncu.executables("nsys", _USUAL_PLACES)
    for path in ncu.unchecked_paths():
        for root in _FROM_NCU:
            pattern = f"{root}/{_BUNDLED}{path.suffix}".removeprefix("./")
            found = map(Path.resolve, path.resolve().parent.glob(pattern))
            yield from ncu.newest_first(found)
