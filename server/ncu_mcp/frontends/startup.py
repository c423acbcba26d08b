"""Settings of the process that shorten a command. A program that imports the API keeps its own."""

import atexit
import gc
import os


def collect_rarely(*, is_server: bool) -> None:
    """Imports and analyses make many small objects that stay alive, so collections only cost."""
    gc.set_threshold(100_000 if is_server else 1_000_000)
    atexit.register(gc.freeze)  # which spares the last one


def import_lightly() -> None:
    """Only for a command that starts none of the user's programs, which would inherit these."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would spin, with nothing to do
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # saves a search of all packages
