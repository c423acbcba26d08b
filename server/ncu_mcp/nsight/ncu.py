"""Find `ncu`, and ask it what it can do."""

import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

from msgspec import Struct

from ncu_mcp.cache_folder import cache_folder
from ncu_mcp.errors import NcuMcpError

# Otherwise ncu copies its rule files to ~/Documents, and runs whatever Python it finds there.
NCU_ENVIRONMENT = MappingProxyType({"NV_COMPUTE_PROFILER_DISABLE_STOCK_FILE_DEPLOYMENT": "1"})
INSTALL_REMEDY = (
    "Install Nsight Compute (it is in the CUDA Toolkit, and on conda-forge as nsight-compute), or "
    "set NCU_MCP_NCU to its ncu."
)

_QUERY_TIMEOUT_S = 30
_LISTING_VERSION = 1
_VERSION = re.compile(r"Nsight Compute.*?Version (\d{4}\.\d+(?:\.\d+)?)", re.DOTALL)
_PREFIX_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
_USUAL_PLACES = (
    "usr/local/cuda/bin/ncu",
    "usr/local/cuda-*/bin/ncu",
    "opt/nvidia/nsight-compute/*/ncu",
    "usr/local/NVIDIA-Nsight-Compute*/ncu",
    "opt/cuda/bin/ncu",
    "opt/nvidia/hpc_sdk/*/*/compilers/bin/ncu",
    "usr/lib/nsight-compute/ncu",
    "Program Files/NVIDIA Corporation/Nsight Compute*/target/windows-*/ncu.exe",
)


class Ncu(Struct, frozen=True, dict=True):
    """An installed `ncu`. Plans go by the options and sections it has, not by its version."""

    path: str
    version: str
    options: frozenset[str]
    sections: frozenset[str]
    has_boost_clocks: bool

    @cached_property
    def chips(self) -> list[str]:
        return list_chips(self.path, self.version)


class Installation:
    """The installed copies of `ncu`. It remembers what each can do, as asking takes a second."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Ncu] = {}
        self._lock = threading.Lock()  # or many calls at once would each ask

    def allowed(self) -> Iterator[Ncu]:
        """The one that NCU_MCP_NCU names, or else every one."""
        return map(self._inspected, locate())

    def found(self) -> Iterator[Ncu]:
        return map(self._inspected, _search())

    def close(self) -> None:
        self._known.clear()

    def _inspected(self, located: tuple[str, str]) -> Ncu:
        with self._lock:
            if located not in self._known:
                self._known[located] = _inspect(*located)
            return self._known[located]


def locate() -> Iterator[tuple[str, str]]:
    """The path and version of each `ncu` that may be used, in order of preference."""
    named = os.environ.get("NCU_MCP_NCU")
    if not named:
        return _search()
    path = shutil.which(Path(os.path.expanduser(named)))
    if path and (version := _version(path)):
        return iter([(str(Path(path).absolute()), version)])
    raise NcuMcpError(
        "NCU_MCP_NCU does not name a working Nsight Compute ncu.",
        "Set it to the ncu executable itself, or unset it.",
    )


def list_chips(path: str, version: str) -> list[str]:
    return re.findall(r"\b[a-z]{2}\d\w+", listing(path, version, "--list-chips"))


def listing(path: str, version: str, *options: str) -> str:
    """Each takes `ncu` as long as opening a report, so it is kept until `ncu` is replaced."""
    argv = (path, "--config-file", "off", *options)
    key = ascii((_LISTING_VERSION, argv, version, Path(path).stat().st_mtime_ns))
    kept = cache_folder("listings") / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    with suppress(OSError, ValueError):  # another process may be writing it
        return str(json.loads(kept.read_bytes()))
    done = _run(*argv)
    if done and done.returncode == 0:
        with suppress(OSError):
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            kept.write_text(json.dumps(done.stdout), encoding="ascii")
    return done.stdout if done else ""


def query(*argv: str) -> str:
    """What a short informational command prints; nothing if it can't run."""
    done = _run(*argv)
    return done.stdout if done else ""


def _run(*argv: str) -> subprocess.CompletedProcess[str] | None:
    try:
        return subprocess.run(
            argv,
            env={**os.environ, **NCU_ENVIRONMENT},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_QUERY_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None


def _search() -> Iterator[tuple[str, str]]:
    # The version check also passes over npm-check-updates, whose command has the same name.
    paths = map(str, dict.fromkeys(_candidates()))
    return ((path, version) for path in paths if (version := _version(path)))


def _inspect(path: str, version: str) -> Ncu:
    help_text = query(path, "--help")
    rows = csv.reader(listing(path, version, "--list-sections", "--csv").splitlines())
    return Ncu(
        path=path,
        version=version,
        options=frozenset(re.findall(r"^  (?:-\w \[ )?(--[\w-]+)", help_text, re.MULTILINE)),
        sections=frozenset(row[0] for row in rows if len(row) > 2) - {"Identifier"},
        has_boost_clocks="force-boost" in help_text,
    )


def _version(path: str) -> str | None:
    match = _VERSION.search(query(path, "--version"))
    return match[1] if match else None


def unchecked_paths() -> Iterator[Path]:
    """Where an `ncu` that may be used could be, without running any."""
    named = os.environ.get("NCU_MCP_NCU")
    if not named:
        yield from _candidates()
    elif path := shutil.which(Path(os.path.expanduser(named))):
        yield Path(path)


def _candidates() -> Iterator[Path]:
    return executables("ncu", _USUAL_PLACES)


def executables(name: str, usual_places: Iterable[str]) -> Iterator[Path]:
    prefixes = [Path(os.environ[its]) / "bin" for its in _PREFIX_VARIABLES if its in os.environ]
    for folder in (*map(Path, os.get_exec_path()), *prefixes):
        # A relative entry would run whatever a checkout ships; a .bat would need a shell.
        path = shutil.which(name, path=folder) if folder.is_absolute() else None
        if path and Path(path).suffix.lower() not in (".bat", ".cmd"):
            yield Path(path)
    for pattern in usual_places:
        yield from newest_first(Path(os.sep).absolute().glob(pattern))


def newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: list(map(int, re.findall(r"\d+", str(path)))))[::-1]
