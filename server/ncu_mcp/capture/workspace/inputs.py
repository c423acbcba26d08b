"""The files that decide what a compiled program does. What an interpreter loads can't be known."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.capture.workspace.git_ignore import DEFAULT_OUT_DIR
from ncu_mcp.nsight.ncu import query
from ncu_mcp.report import launchers

FileState = tuple[str, int, int, int]

_MOST_ENTRIES = 50_000  # a larger project is always captured afresh
_UNWATCHED_FOLDERS = (".git", DEFAULT_OUT_DIR)
_OUR_FILE = re.compile(
    r"\.(?:ncu-rep|capture\.json|reserved|raw\.csv|summary\.md|analysis\.md|details\.txt"
    r"|aim\.json|trace\.npz|nsys-rep)$"
)
_LINKED_LIBRARY = re.compile(r"=> (/.*) \(0x")


def input_states(request: Request, workspace: Workspace) -> list[FileState] | None:
    """Each input's path, size and times. None if there may be others, or too many to look at."""
    upwards = (workspace.cwd, *workspace.cwd.parents)
    project = next((folder for folder in upwards if _stat(folder / ".git")), workspace.cwd)
    name = request.command[0]
    program = Path(os.path.realpath(workspace.find(name) or workspace.cwd / name))
    if _may_load_other_code(request, program, project) or not (ldd := shutil.which("ldd")):
        return None
    libraries = _LINKED_LIBRARY.findall(query(ldd, str(program)))
    if any("libpython" in library for library in libraries):
        return None
    return _states([project, program, *map(Path, libraries), *_named(request, workspace)])


def _may_load_other_code(request: Request, program: Path, project: Path) -> bool:
    command = request.command
    # No list of interpreters is complete, but each is installed elsewhere and takes a script.
    may_interpret = len(command) > 1 and not program.is_relative_to(project)
    return (
        may_interpret
        or _is_script(program)
        or launchers.runs_python(command)
        or bool(launchers.known_launcher(command))
        or not launchers.runs_here(request.launcher)
    )


def _is_script(program: Path) -> bool:
    if not shutil.which(program):
        return False
    try:
        with program.open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return True


def _named(request: Request, workspace: Workspace) -> Iterator[Path]:
    words = (*request.launcher, *request.command[1:])
    lists = (
        *request.env.values(),
        *(workspace.env.get(name, "") for name in ("LD_LIBRARY_PATH", "LD_PRELOAD")),
    )
    names = (
        *words,
        *(word.partition("=")[2] for word in words),
        *(part for value in lists for part in value.split(os.pathsep)),
    )
    return (workspace.cwd / name for name in names if name)


def _states(roots: list[Path]) -> list[FileState] | None:
    """Of these files, and of every file under these folders, but for what captures leave."""
    states, seen = [], set()
    pending = [os.path.realpath(root) for root in roots]
    while pending:
        path = pending.pop()
        if path in seen or not (status := _stat(Path(path))):
            continue
        seen.add(path)
        if stat.S_ISREG(status.st_mode):
            states.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        elif stat.S_ISDIR(status.st_mode):
            try:
                with os.scandir(path) as entries:
                    pending += (_target(entry) for entry in entries if _is_watched(entry.name))
            except OSError:
                return None
        if len(seen) + len(pending) > _MOST_ENTRIES:
            return None
    return sorted(states)


def _is_watched(name: str) -> bool:
    return name not in _UNWATCHED_FOLDERS and not _OUR_FILE.search(name)


def _target(entry: os.DirEntry[str]) -> str:
    """A file has one name here, whichever link leads to it first."""
    return os.path.realpath(entry) if entry.is_symlink() else entry.path


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
