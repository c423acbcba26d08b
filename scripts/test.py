#!/usr/bin/env python3
"""Set up an environment in .venv and run the tests. Arguments are passed to pytest."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALLED = VENV / "installed-from"

sys.path.insert(0, str(ROOT))

from tests.support.installs import NSIGHT_VERSION, TOOLS, find_nsight  # noqa: E402


def install_package() -> None:
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    # An editable install goes stale only with its place, its requirements or its version.
    sources = (ROOT / "pyproject.toml", ROOT / "server/ncu_mcp/__init__.py")
    wanted = b"\n".join([bytes(ROOT), *(path.read_bytes() for path in sources)])
    if INSTALLED.exists() and INSTALLED.read_bytes() == wanted:
        return
    INSTALLED.unlink(missing_ok=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-e", ".[dev]"], cwd=ROOT, check=True)
    INSTALLED.write_bytes(wanted)


def install_nsight(version: str) -> None:
    """Without it the tests that need it are skipped, and pytest says so."""
    conda = shutil.which("micromamba") or shutil.which("conda")
    if conda and not find_nsight(version):
        prefix = TOOLS / f"nsight-compute-{version}"
        package = f"nsight-compute={version}"
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.run([conda, "create", "-q", "-y", "-p", prefix, *channel, package], check=False)


def main() -> int:
    install_package()
    older = ["2025.3", "2023.2"] if "slow" in sys.argv[1:] else []
    for version in [NSIGHT_VERSION, *older]:
        install_nsight(version)
    return subprocess.run([PYTHON, "-m", "pytest", *sys.argv[1:]], cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
