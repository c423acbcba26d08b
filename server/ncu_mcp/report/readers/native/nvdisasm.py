"""Run NVIDIA's disassembler in the background."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

_TIMEOUT_S = 20
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # which save a tenth of its start


class Run:
    """It writes to a file, so it never waits for a reader. `close` ends it."""

    def __init__(self, code: bytes, *options: str) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="ncu-mcp-")
        path, self._listing = (Path(self._folder.name, name) for name in ("code", "listing"))
        if not (executable := find_nvdisasm()):
            return
        path.write_bytes(code)
        with suppress(OSError), self._listing.open("wb") as listing:
            self._process = subprocess.Popen(
                [executable, "--no-dataflow", *options, path],
                stdin=subprocess.DEVNULL,
                stdout=listing,
                stderr=subprocess.DEVNULL,
                env=_HUGE_PAGES | os.environ,
            )

    def output(self) -> str:
        """Empty if it failed, or was closed."""
        if not self._process:
            return ""
        # Given a timeout, `wait` polls, and so wakes up to 50 ms late.
        watchdog = threading.Timer(_TIMEOUT_S, self._process.kill)
        watchdog.start()
        try:
            return "" if self._process.wait() else self._listing.read_text("utf-8", "replace")
        except OSError:
            return ""
        finally:
            watchdog.cancel()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._folder.cleanup()


def find_nvdisasm() -> str | None:
    """The wheel's copy, which is in the `nvidia` namespace package, or else a toolkit's."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    candidates = [path for root in roots or () for path in Path(root).glob("cu*/bin/**/nvdisasm*")]
    return str(max(candidates)) if candidates else shutil.which("nvdisasm")
