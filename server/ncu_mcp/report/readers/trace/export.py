"""Have `nsys` turn its own report into SQLite, which is the only form that we can read."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight.nsys import INSTALL_REMEDY, Nsys
from ncu_mcp.safe_text.quoting import code

_TIMEOUT_S = 600
_TOO_NEW = ("missing required fields", "Version number is invalid", "newer version")
_ELSEWHERE = "run `nsys export --type sqlite` where it was made, and give the .sqlite file."


@contextmanager
def exported(report: Path, installed: Iterable[Nsys]) -> Iterator[Path]:
    """The export holds the program's environment, so it lives in a private folder."""
    failures: dict[str, str] = {}
    for nsys in installed:
        with tempfile.TemporaryDirectory(prefix="ncu-mcp-") as folder:
            target = Path(folder, "trace.sqlite")
            said = _export(nsys, report.absolute(), target)
            if said is None:
                yield target
                return
            failures[nsys.version] = said
    raise _refusal(failures)


def _export(nsys: Nsys, report: Path, target: Path) -> str | None:
    """What nsys printed, if it failed."""
    argv = [nsys.path, "export", "--type=sqlite", "--quiet=true", f"--output={target.name}"]
    try:
        done = subprocess.run(
            [*argv, report],
            cwd=target.parent,
            env={**os.environ, "TMPDIR": str(target.parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise NcuMcpError(
            f"nsys did not finish exporting this trace in {_TIMEOUT_S} s.",
            f"Trace a shorter part of the run, or {_ELSEWHERE}",
        ) from None
    return None if done.returncode == 0 and target.exists() else done.stdout


def _refusal(failures: dict[str, str]) -> NcuMcpError:
    if not failures:
        return NcuMcpError(
            "Reading a Nsight Systems report needs nsys, and none was found.",
            f"{INSTALL_REMEDY} Or {_ELSEWHERE}",
        )
    versions = " or ".join(map(code, failures))
    if any(sign in said for said in failures.values() for sign in _TOO_NEW):
        return NcuMcpError(
            f"This trace is too new for nsys {versions}.",
            f"Set NCU_MCP_NSYS to a newer nsys, or {_ELSEWHERE}",
        )
    return NcuMcpError(
        f"This trace is cut short or damaged: nsys {versions} can't read it.",
        "Copy it again, or trace again.",
    )
