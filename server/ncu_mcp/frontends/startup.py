"""Settings of the process that shorten a command. A program that imports the API keeps its own."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely(*, is_server: bool) -> None:
    """Imports and analyses make many small objects that stay alive, so collections only cost."""
    gc.set_threshold(100_000 if is_server else 1_000_000)


@contextmanager
def exiting_quickly() -> Iterator[None]:
    """Once all that is registered for the exit has run, nothing is gained by freeing memory."""
    statuses: list[int] = []

    @atexit.register  # before any other, so that it runs last
    def leave() -> None:
        for status in statuses:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    try:
        yield
    except SystemExit as ending:
        statuses += [ending.code] if isinstance(ending.code, int) else []
        raise


def import_lightly() -> None:
    """Only for a command that starts none of the user's programs, which would inherit these."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would spin, with nothing to do
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # saves a search of all packages
