"""Give an export's files their names only once all are whole, and never another file's name."""

import itertools
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.suffixes import REPORT_SUFFIX
from ncu_mcp.safe_text.quoting import code


class Drafts:
    """The hidden folders of exports under way.

    A server that is told to stop unwinds none of its threads, so closing this removes them.
    """

    def __init__(self) -> None:
        self._folders: set[Path] = set()
        self._lock = threading.Lock()

    @contextmanager
    def inside(self, folder: Path) -> Iterator[Path]:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with self._lock:
                draft = Path(tempfile.mkdtemp(prefix=".export-", dir=folder))
                self._folders.add(draft)
        except OSError as error:
            raise NcuMcpError(
                f"The export can't be written to {code(folder, 300)}: {error.strerror}.",
                "Give an `out_dir` that you can write to.",
            ) from error
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            with self._lock:
                self._folders.discard(draft)

    def publish(self, draft: Path, stem: str, suffixes: Mapping[str, str]) -> dict[str, Path]:
        """Move each `draft / kind` out, under the first name that is free with every suffix."""
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        with self._lock:
            while True:
                name = next(names)
                paths = {kind: draft.with_name(name + suffix) for kind, suffix in suffixes.items()}
                is_another_report = name != stem and draft.with_name(name + REPORT_SUFFIX).exists()
                if not is_another_report and _move_if_free(draft, paths):
                    return paths

    def close(self) -> None:
        with self._lock:
            for draft in self._folders:
                shutil.rmtree(draft, ignore_errors=True)


def _move_if_free(draft: Path, paths: Mapping[str, Path]) -> bool:
    with ExitStack() as undo:
        for path in paths.values():
            try:
                path.touch(exist_ok=False)  # a rename alone would replace another's file
            except FileExistsError:
                return False
            undo.callback(path.unlink)
        for kind, path in paths.items():
            (draft / kind).replace(path)
        undo.pop_all()
    return True
