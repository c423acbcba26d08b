"""Read a repository's commits and blobs, without running anything that it configures.

No command here looks at the work tree, so none applies a filter or refreshes the index.
"""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Hashable, Iterable
from io import BytesIO
from pathlib import Path

from msgspec import Struct

from ncu_mcp.report.readers.recent import Recent

SECONDS = 3.0  # for all of one call's commands

_MOST_COMMITS = 5000  # that changed a file of the name
_OUT_OF_TIME = "the history is too long to search in full"
_OPTIONS = (
    "--no-pager",
    "--no-replace-objects",
    *("-c", "core.fsmonitor="),
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "diff.relative=false"),
    *("-c", "log.follow=false"),
)
_ENVIRONMENT = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops the fetch in a git too old to know the above
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_FLUSH": "1",  # a search that is stopped has then printed what it found
}
_RAW_DIFF = ("-z", "--raw", "--no-abbrev", "--no-ext-diff", "--no-textconv", f"-O{os.devnull}")
_LOG = ("--all", "--full-history", "--root", "-c", "--no-renames", "--no-show-signature")
_PLAIN = ("--format=%H %cd", "--date=short", "--encoding=UTF-8", "--no-color")
_COMMIT = re.compile(r"([0-9a-f]{40,64}) (\d{4}-\d\d-\d\d)")
# The last mode and id are the commit's own; a merge has one more of each for every parent.
_REGULAR_FILE = re.compile(r":+(?:\d{6} )+100\d{3} (?:[0-9a-f]{40,64} )+([0-9a-f]{40,64}) [A-Z]+")


class Version(Struct, frozen=True):
    """A file as a commit left it."""

    commit: str
    date: str
    path: Path
    blob: str


Searches = Recent[Hashable, tuple[list[Version], str | None]]  # each with its problem


class Git:
    """One call's use of git. `problem` says why its answers may be incomplete."""

    def __init__(self, searches: Searches) -> None:
        self.problem: str | None = None
        self._searches = searches
        self._seconds_left = SECONDS

    def versions(self, top: Path, folder: Path, name: str) -> list[Version]:
        """Of every file of that name under the folder, on any branch, newest first."""
        if self._run(top, "rev-parse", "--is-shallow-repository").startswith(b"true"):
            self.problem = "the clone is shallow"
            return self._search(top, folder, name)  # it can deepen while its branches stay put
        tips = self._run(top, "log", "--all", "--no-walk", "--no-show-signature", *_PLAIN)
        found, self.problem = self._searches.get(
            (top, folder, name, hash(tips), self.problem),
            lambda: (self._search(top, folder, name), self.problem),
        )
        return found

    def _search(self, top: Path, folder: Path, name: str) -> list[Version]:
        parts = (re.sub(r"[*?\[\\]", r"\\\g<0>", p) for p in (*folder.relative_to(top).parts, name))
        *folders, file = parts
        pattern = ":(top,glob,icase)" + "/".join([*folders, "**", file])
        limit = f"--max-count={_MOST_COMMITS}"
        output = self._run(top, "log", *_LOG, *_PLAIN, *_RAW_DIFF, limit, "--", pattern)
        found, commit, commits = [], None, 0
        fields = iter(os.fsdecode(output).split("\0")[:-1])
        for field in fields:
            if header := _COMMIT.match(field.lstrip()):
                commit, commits = header, commits + 1
            elif field.lstrip().startswith(":"):
                path = top / next(fields, "")
                if commit and (entry := _REGULAR_FILE.fullmatch(field.lstrip())):
                    found.append(Version(commit[1], commit[2], path, entry[1]))
        if commits == _MOST_COMMITS:
            self.problem = f"only the newest {_MOST_COMMITS:,} changes to the file were searched"
        return found

    def sizes(self, top: Path, blobs: Iterable[str]) -> dict[str, int]:
        asked = list(blobs)
        output = self._run(top, "cat-file", "--batch-check", lines=asked).decode("ascii", "replace")
        sizes = {blob: int(size) for blob, size in re.findall(r"(\w+) blob (\d+)\n", output)}
        if len(sizes) < len(asked) and self.problem != _OUT_OF_TIME:
            self.problem = "this clone lacks some versions of the file, and nothing is fetched"
        return sizes

    def contents(self, top: Path, sizes: dict[str, int]) -> dict[str, bytes]:
        output = self._run(top, "cat-file", "--batch", lines=sizes)
        found, stream = {}, BytesIO(output)
        for blob, size in sizes.items():
            if b" blob " in stream.readline() and len(content := stream.read(size + 1)) > size:
                found[blob] = content[:size]
        return found

    def renamed(self, top: Path, version: Version) -> Path | None:
        """The path that took the file's place between its commit and HEAD."""
        renames = ("-r", "-M30%", "--diff-filter=R")
        output = self._run(top, "diff-tree", *renames, *_RAW_DIFF, version.commit, "HEAD", "--")
        fields = os.fsdecode(output).split("\0")[:-1]
        pairs = zip(fields[1::3], fields[2::3], strict=False)
        return next((top / new for old, new in pairs if top / old == version.path), None)

    def _run(self, top: Path, *arguments: str, lines: Iterable[str] = ()) -> bytes:
        """What the command printed, even if it failed or was stopped."""
        # A relative entry would run whatever `git` a checkout ships.
        folders = os.pathsep.join(f for f in os.get_exec_path() if Path(f).is_absolute())
        program = shutil.which("git.exe" if os.name == "nt" else "git", path=folders)
        if not program or not Path(program).is_absolute():
            self.problem = "git is not installed"
            return b""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        started = time.monotonic()
        try:
            done = subprocess.run(
                [program, "-C", top, *_OPTIONS, *arguments],
                input="".join(f"{line}\n" for line in lines).encode(),
                env=inherited | _ENVIRONMENT | {"PATH": folders},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=max(self._seconds_left / 2, 0),  # the rest is for reading what it finds
                check=True,
            )
        except subprocess.TimeoutExpired as stopped:
            self.problem = _OUT_OF_TIME
            return stopped.stdout or b""
        except (subprocess.CalledProcessError, OSError, ValueError) as error:
            self.problem = "git could not read the history"
            return getattr(error, "stdout", b"")
        finally:
            self._seconds_left -= time.monotonic() - started
        return done.stdout
