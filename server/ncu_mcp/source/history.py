"""Find the version of a file that was built, in the checkout's git history."""

from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct

from ncu_mcp.results.source import Revision
from ncu_mcp.source.checkout import LARGEST_FILE, Checkout, decode, path_parts, shared_suffix
from ncu_mcp.source.git import Git, Searches, Version

IN_DOUBT = "…"  # stands for a line on which the versions that fit disagree

_MOST_BYTES = 64_000_000


class Past(Struct, frozen=True):
    """What a search found. With no revision and no problem, no commit has the file."""

    revisions: tuple[Revision, ...] = ()  # one for each text that fits, newest first
    text: tuple[str, ...] = ()
    today: Path | None = None  # the file that continues it
    problem: str | None = None


class History:
    def __init__(self, checkout: Checkout, searches: Searches) -> None:
        self._checkout = checkout
        self._git = Git(searches)

    def search(
        self, recorded: str, near: Path | None, size: int, fits: Callable[[bytes], bool]
    ) -> Past | None:
        """None outside a repository. `near`, the file as it is today, may be in a submodule."""
        root = self._checkout.root
        start = near.parent if near else root
        top = next((f for f in (start, *start.parents) if (f / ".git").exists()), None)
        if top is None:
            return None
        git = self._git
        git.problem = None
        folder = top if top.is_relative_to(root) else root
        versions = self._closest(
            recorded, near, git.versions(top, folder, path_parts(recorded)[-1])
        )
        contents = self._read(top, versions, size) if versions else {}
        texts = {blob: decode(content) for blob, content in contents.items() if fits(content)}
        # Later entries win, so each text gets the commit that brought it in.
        fitting = {(texts[v.blob], v.path): v for v in versions if v.blob in texts}
        if not fitting:
            return Past(problem=git.problem)
        problem = git.problem  # of the search, not of following a rename
        by_text = {text: version for (text, _), version in reversed(fitting.items())}
        by_path = {version.path: version for version in reversed(fitting.values())}
        todays = {self._today(top, version) for version in by_path.values()} - {None}
        return Past(
            tuple(
                Revision(commit=v.commit, date=v.date, file=self._checkout.relative(v.path))
                for v in sorted(by_text.values(), key=versions.index)
            ),
            tuple(same[0] if len(set(same)) == 1 else IN_DOUBT for same in zip_longest(*by_text)),
            todays.pop() if len(todays) == 1 else None,
            problem,
        )

    def _closest(self, recorded: str, near: Path | None, versions: list[Version]) -> list[Version]:
        """A file of the same name in another folder is another file, whatever its size."""
        lengths = {
            path: shared_suffix(recorded, path)
            for path in {version.path for version in versions}
            if path.is_relative_to(self._checkout.root) and ".." not in path.parts
        }
        longest = max(1, shared_suffix(recorded, near) if near else 0, *lengths.values())
        return [version for version in versions if lengths.get(version.path) == longest]

    def _read(self, top: Path, versions: list[Version], size: int) -> dict[str, bytes]:
        """The blobs that could have this size with other line endings, the nearest first."""
        sizes = self._git.sizes(top, dict.fromkeys(version.blob for version in versions))
        wanted, total = {}, 0
        for blob, stored in sorted(sizes.items(), key=lambda item: abs(item[1] - size)):
            if size / 2 <= stored <= min(2 * size, LARGEST_FILE):
                if (total := total + stored) > _MOST_BYTES:
                    self._git.problem = "the file has too many versions to compare them all"
                    break
                wanted[blob] = stored
        return self._git.contents(top, wanted) if wanted else {}

    def _today(self, top: Path, version: Version) -> Path | None:
        path = version.path if self._checkout.read(version.path) else None
        path = path or self._git.renamed(top, version)
        return path if path and self._checkout.read(path) else None
