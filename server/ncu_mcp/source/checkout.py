"""The user's source tree. Nothing else in the package reads a source file from it."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from typing import Literal

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.safe_text.quoting import code

Language = Literal["cuda", "python", "fortran", "other"]

LARGEST_FILE = 4_000_000  # bytes
MOST_FOLDERS = 20_000

_SUFFIXES: dict[Language, str] = {
    "cuda": "cu cuh c cc cpp cxx c++ h hh hpp hxx h++ inl inc ipp tpp tcc cuinl hip",
    "python": "py",
    "fortran": "f for f77 f90 f95 f03 f08 cuf fpp fypp",
    "other": "jl rs mojo ptx cl slang chpl",
}
_LANGUAGES = {f".{end}": language for language, ends in _SUFFIXES.items() for end in ends.split()}
_INSTALLED = ("node_modules", "site-packages", "dist-packages", "__pycache__", "conda-meta")
# A folder can change again within its file system's timestamp resolution.
_SETTLED_NS = 2_000_000_000


def language_of(name: str) -> Language | None:
    """None for anything that is not a source file."""
    return _LANGUAGES.get("." + name.rpartition(".")[2].lower()) if "." in name[1:] else None


def choose_root(source_root: str | None) -> Path | None:
    if source_root:
        root = Path(os.path.expanduser(source_root)).resolve()
        if not root.is_dir():
            raise NcuMcpError(
                f"`source_root` {code(source_root, 200)} is not a folder.",
                "Give the folder that holds your checkout, or leave it out.",
            )
        return root
    root = Path(os.environ.get("CLAUDE_PROJECT_DIR") or Path.cwd()).resolve()
    is_too_wide = root == root.parent or Path.home().resolve().is_relative_to(root)
    return None if is_too_wide else root


def path_parts(recorded: str) -> list[str]:
    """The components of a path from any system. A network share's host name is dropped."""
    path = recorded.replace("\\", "/")
    parts: list[str] = []
    for part in path.split("/")[3 if path.startswith("//") else 0 :]:
        if part == ".." and parts:
            parts.pop()
        elif part not in ("", ".", ".."):
            parts.append(part)
    return parts


def split_lines(text: str) -> tuple[str, ...]:
    """As a compiler counts them: `splitlines` would also break at a form feed."""
    return tuple(text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n").split("\n"))


def decode(content: bytes) -> tuple[str, ...]:
    return split_lines(content.decode("utf-8", "replace"))


class Listing(Struct, frozen=True):
    modified_ns: int | None  # None if it was too recent to trust
    sources: dict[str, list[str]]  # by case-folded name
    folders: list[str]


class Checkout:
    """One call's view of a tree. `listings` carries its unchanged folders over to the next."""

    def __init__(self, root: Path, listings: dict[str, Listing] | None = None) -> None:
        self.root = root
        self.is_partly_searched = False
        self._listings = {} if listings is None else listings

    def matches(self, recorded: str) -> tuple[int, list[Path]]:
        """The files that share the longest suffix with a recorded path, and its length."""
        parts = path_parts(recorded)
        if not parts or not language_of(parts[-1]):
            return 0, []
        itself = Path(os.sep, *parts) if recorded.startswith("/") else Path(*parts)
        if itself.is_relative_to(self.root) and self._resolve(itself):
            return len(parts), [itself]
        lengths = {
            path: shared_suffix(recorded, path)
            for folder, listing in self._folders
            for name in listing.sources.get(parts[-1].casefold(), ())
            if self._resolve(path := Path(folder, name))
        }
        longest = max(lengths.values(), default=0)
        return longest, sorted(path for path, n in lengths.items() if n == longest and n)

    def files(self) -> Iterator[Path]:
        """Every source file, shallowest first."""
        for folder, listing in self._folders:
            yield from (Path(folder, name) for same in listing.sources.values() for name in same)

    def read(self, path: Path) -> bytes | None:
        """None unless it is a readable source file inside the root, with links resolved."""
        with suppress(OSError):
            if (real := self._resolve(path)) and real.stat().st_size <= LARGEST_FILE:
                return real.read_bytes()
        return None

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _resolve(self, path: Path) -> Path | None:
        try:
            real = path.resolve(strict=True)
        except (OSError, RuntimeError, ValueError):  # missing, a loop of links, or a NUL
            return None
        is_source = real.is_relative_to(self.root) and language_of(real.name) and real.is_file()
        return real if is_source else None

    @cached_property
    def _folders(self) -> list[tuple[str, Listing]]:
        found = []
        queue = deque([str(self.root)])
        for _ in range(MOST_FOLDERS):
            if not queue:
                break
            folder = queue.popleft()
            with suppress(OSError):
                listing = self._list(folder)
                queue += listing.folders
                found.append((folder, listing))
        self.is_partly_searched = bool(queue)
        return found

    def _list(self, folder: str) -> Listing:
        """Adding, removing or renaming a file changes its folder's time, so one stat will do."""
        modified_ns = os.stat(folder).st_mtime_ns  # noqa: PTH116 (a Path costs more than the call)
        known = self._listings.get(folder)
        if known and known.modified_ns == modified_ns:
            return known
        is_settled = time.time_ns() - modified_ns > _SETTLED_NS
        listing = Listing(modified_ns if is_settled else None, {}, [])
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    if not entry.name.startswith(".") and entry.name not in _INSTALLED:
                        listing.folders.append(entry.path)
                elif language_of(entry.name):
                    listing.sources.setdefault(entry.name.casefold(), []).append(entry.name)
        self._listings[folder] = listing
        return listing


def shared_suffix(recorded: str, path: PurePath) -> int:
    parts = path_parts(recorded)
    ignores_case = "\\" in recorded or recorded[1:2] == ":" or recorded.startswith("//")
    length = 0
    for theirs, ours in zip(reversed(parts), reversed(path.parts), strict=False):
        if theirs != ours and not (ignores_case and theirs.casefold() == ours.casefold()):
            break
        length += 1
    return length
