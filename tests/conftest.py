import gc
import os
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from ncu_mcp.session import Session
from tests.support import once, real
from tests.support.launches import write_raw_csv
from tests.support.shared_reads import SharingWorker, share_disassembly

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Many images set this, and each of the hundreds of processes would then compile the package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Else each of those that loads NumPy starts threads, which spin while the tests need the cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

_MOST_WORKERS = 8


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden", action="store_true", help="rewrite the files in tests/golden"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """None for output that is to be seen, for rewriting files, and for a single file."""
    files = {argument.partition("::")[0] for argument in config.args}
    is_one_file = len(files) == 1 and Path(*files).is_file()
    if is_one_file or config.getoption("capture") == "no" or config.getoption("update_golden"):
        return 0
    return min(2 * os.cpu_count(), _MOST_WORKERS)  # the tests of captures mostly wait


def pytest_collection_finish():
    # The analysis makes many small objects, and the collector would keep walking all the others.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def _private_settings(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    answers = (own if worker_id == "master" else own.parent) / "answers"
    answers.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("NCU_MCP_NCU", raising=False)  # a test that wants it sets it
        patch.setenv("NCU_MCP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv(once.FOLDER_VARIABLE, str(answers))
        share_disassembly(patch)
        yield


@pytest.fixture(scope="session")
def session(_private_settings):
    """A test of the worker process itself needs a `Session()` of its own."""
    with Session() as shared:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("ncu_mcp.session.Worker", SharingWorker)
            assert shared.reports  # made on first use
        yield shared


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_corpus"):
        real.corpus()


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.write_line(
            "Skipped: " + "; ".join(f"{count} x {reason}" for reason, count in reasons.items())
        )


@pytest.fixture
def save(tmp_path):
    def save(*launches):
        return write_raw_csv(tmp_path / f"{len(list(tmp_path.iterdir()))}.csv", launches)

    return save
