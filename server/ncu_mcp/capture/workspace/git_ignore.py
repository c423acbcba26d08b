"""Keep reports out of git: they hold the host's name, the command and the source."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

DEFAULT_OUT_DIR = "ncu_reports"
_TIMEOUT_S = 5
_NOT_IGNORED = 1


def make_ignored(folder: Path) -> None:
    """A folder that exists is the user's, and is left as it is."""
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("# Made by ncu-mcp.\n*\n", encoding="ascii")


def would_be_staged(folder: Path) -> bool:
    """Whether `git add` would pick up a new report in a folder that exists."""
    is_in_checkout = any(os.path.lexists(its / ".git") for its in (folder, *folder.parents))
    if not (is_in_checkout and folder.is_dir() and (git := shutil.which("git"))):
        return False
    # Without the index, git runs nothing that the checkout configures.
    argv = [git, "-c", "core.fsmonitor=", "check-ignore", "--no-index", "--quiet", "a.ncu-rep"]
    try:
        done = subprocess.run(
            argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == _NOT_IGNORED
