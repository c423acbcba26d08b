"""The environment that the user's program gets, and the file that its name stands for."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path


def user_environment() -> dict[str, str]:
    """This process's variables, without the private Python that `uvx` puts first on PATH."""
    env = dict(os.environ)
    first, _, rest = env.get("PATH", "").partition(os.pathsep)
    # `uv run` also sets UV, but it activates the user's own environment, which must stay.
    is_under_uvx = "UV" in env and not _is_same(env.get("VIRTUAL_ENV"), sys.prefix)
    if is_under_uvx and _is_same(first, sysconfig.get_path("scripts")):
        env["PATH"] = rest
    return env


def find_program(name: str, cwd: Path, env: Mapping[str, str]) -> Path | None:
    """As `ncu` does, look in the working folder before PATH.

    Links are not followed, since a virtual environment's Python is one.
    """
    folders = [] if os.sep in name else os.get_exec_path(env)
    found = (shutil.which(cwd / folder / name) for folder in ("", *folders))
    return next(map(Path, filter(None, found)), None)


def _is_same(path: str | None, other: str) -> bool:
    return bool(path) and os.path.realpath(str(path)) == os.path.realpath(other)
