"""One capture per GPU at a time, across all of this user's servers and commands."""

import hashlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ncu_mcp.capture.machine.probe import visible_devices

_GPUS = 16  # more than one machine holds
_RETRY_S = 0.1


@contextmanager
def hold_gpus(
    env: Mapping[str, str],
    patience_s: float,
    cancelled: threading.Event,
    on_wait: Callable[[], None],
) -> Iterator[bool]:
    """Hold every GPU that the program can see. Yields False if the turn never came."""
    # In the temporary folder, since a home folder may be shared among a cluster's nodes.
    user = hashlib.sha256(bytes(Path.home())).hexdigest()[:8]
    folder = Path(tempfile.gettempdir()) / f"ncu-mcp-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    paths = [folder / f"gpu{index}.lock" for index in _indexes(env)]
    deadline = time.monotonic() + patience_s
    while (held := _take_all(paths)) is None:
        on_wait()
        if cancelled.wait(_RETRY_S) or time.monotonic() > deadline:
            yield False
            return
    with held:
        yield True


def _indexes(env: Mapping[str, str]) -> list[int]:
    """A UUID may be any of the GPUs, so it takes them all."""
    visible = visible_devices(env)
    if visible and all(entry.isdecimal() for entry in visible):
        return sorted({int(entry) % _GPUS for entry in visible})
    return list(range(_GPUS))


def _take_all(paths: list[Path]) -> ExitStack | None:
    with ExitStack() as held:
        try:
            for path in paths:
                held.enter_context(FileLock(path, blocking=False))
        except Timeout:
            return None
        return held.pop_all()
