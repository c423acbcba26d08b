from collections import Counter

import pytest
from hypothesis import settings

from ncu_mcp.session import Session
from tests.support import real
from tests.support.launches import write_raw_csv

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden", action="store_true", help="rewrite the files in tests/golden"
    )


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCU_MCP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def session(_private_cache):
    with Session() as shared:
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
