"""The files that decide what a program does, as far as they can be known without running it."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from ncu_mcp.capture.request import Request
from ncu_mcp.capture.workspace import RECORD_SUFFIX, Workspace

FileState = tuple[str, int, int, int]

_MOST_ENTRIES = 50_000  # a larger project is always captured afresh
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH")
_UNWATCHED_FOLDERS = (".git", "__pycache__", "node_modules", ".mypy_cache", ".pytest_cache")
_SEPARATORS = re.compile(r"""[\s=,:;"'<>|&]+""")
_CODE = re.compile(
    r"\.(?:cuh?|cc?|[ch]pp|[ch]xx|hh?|inl?|inc|ptx|cubin|fatbin|pyx?|rs|jl|f\d*|cuf|cl|mojo|sh"
    r"|so(?:\.\d+)*|a|o|dll|pyd|exe|dylib|json|ya?ml|toml|ini|cfg|conf|cmake|mk)$|^Makefile$",
    re.IGNORECASE,
)
_LIBRARY = re.compile(r"\.(?:so(?:\.\d+)*|dll|ptx|cubin|fatbin)$")


def input_states(request: Request, workspace: Workspace) -> list[FileState] | None:
    """Each input's path, size and times. None if there are too many to look at."""
    named = {path: status for path in _named(request, workspace) if (status := _stat(path))}
    files = {path for path, status in named.items() if stat.S_ISREG(status.st_mode)}
    # Every file in a folder that the command names is an input; elsewhere, only code is.
    folders = [(path, True) for path, status in named.items() if stat.S_ISDIR(status.st_mode)]
    folders += [(path, False) for path in _code_folders(files, workspace)]
    programs = [path for path in files if os.access(path, os.X_OK)]
    files |= {
        p for program in programs for p in _entries(program.parent) if _LIBRARY.search(p.name)
    }
    seen: set[tuple[Path, bool]] = set()
    looked_at = 0
    while folders:
        folder, takes_all = folders.pop()
        if (key := (folder.resolve(), takes_all)) in seen:
            continue
        seen.add(key)
        if _stat(folder / "pyvenv.cfg") or _stat(folder / "conda-meta"):
            files.update(folder.glob("lib/*/site-packages"))  # touched by every install
            files.update(folder.glob("Lib/site-packages"))
            continue
        for path in _entries(folder):
            looked_at += 1
            if looked_at > _MOST_ENTRIES:
                return None
            status = _stat(path)
            if status and stat.S_ISDIR(status.st_mode):
                if path.name not in _UNWATCHED_FOLDERS:
                    # Our own reports are not inputs, but code that shares their folder is.
                    folders.append((path, takes_all and path != workspace.out_dir))
            elif status and (takes_all or _is_code(path, status)):
                files.add(path)
    statuses = ((str(path), _stat(path)) for path in files)
    return sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses if s)


def _named(request: Request, workspace: Workspace) -> Iterator[Path]:
    for word in (*request.launcher, *request.command, *request.env.values()):
        # Also look inside `--input=x` and `sh -c "./app x"`.
        for part in filter(None, {word, *_SEPARATORS.split(word)}):
            yield workspace.cwd / part
            if found := workspace.which(part):
                yield Path(found)


def _code_folders(files: set[Path], workspace: Workspace) -> Iterator[Path]:
    """The project, each script's neighbours, and the search paths."""
    upwards = (workspace.cwd, *workspace.cwd.parents)
    yield next((folder for folder in upwards if _stat(folder / ".git")), workspace.cwd)
    yield from (path.parent for path in files if path.suffix in (".py", ".sh"))
    for name in _SEARCH_PATHS:
        parts = filter(None, workspace.env.get(name, "").split(os.pathsep))
        yield from (workspace.cwd / part for part in parts)
    # An interpreter's own environment, wherever it is.
    prefixes = (path.parent.parent for path in files if path.name.startswith("python"))
    yield from (p for p in prefixes if _stat(p / "pyvenv.cfg") or _stat(p / "conda-meta"))


def _is_code(path: Path, status: os.stat_result) -> bool:
    is_program = status.st_mode & stat.S_IXUSR
    return bool(is_program or _CODE.search(path.name)) and not path.name.endswith(RECORD_SUFFIX)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
