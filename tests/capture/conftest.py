import tempfile

import pytest

from ncu_mcp.api.capture import collect_profile
from ncu_mcp.session import Session
from tests.support import real
from tests.support.stand_in_ncu import StandIn
from tests.support.stand_in_nsys import StandInNsys
from tests.support.stub import build_stub


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working folder, and GPU locks that no other test shares."""
    for name in ("project", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("NCU_MCP_GRACE_S", "0.5")  # the stub's daemon never heeds it
    monkeypatch.delenv("NCU_MCP_LOCK_CLOCKS", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tmp_path / "project"


@pytest.fixture(scope="session")
def stub(tmp_path_factory):
    return build_stub(tmp_path_factory.mktemp("stub"))


@pytest.fixture
def real_ncu(monkeypatch):
    monkeypatch.setenv("NCU_MCP_NCU", str(real.nsight() / "ncu"))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    ncu = StandIn(tmp_path / "stand-in")
    monkeypatch.setenv("NCU_MCP_NCU", str(ncu.path))
    monkeypatch.setenv("NCU_MCP_NSYS", "none")
    return ncu


@pytest.fixture
def no_ncu(monkeypatch):
    monkeypatch.delenv("NCU_MCP_NCU", raising=False)
    monkeypatch.setenv("NCU_MCP_NSYS", "none")
    monkeypatch.setattr("ncu_mcp.nsight.ncu._candidates", list)


@pytest.fixture
def collect(session):
    return lambda command=("./app",), **rest: collect_profile(session, list(command), **rest)


@pytest.fixture
def own_session():
    with Session() as own:
        yield own


@pytest.fixture
def stand_in_nsys(stand_in, tmp_path, monkeypatch):
    nsys = StandInNsys(tmp_path / "stand-in-nsys")
    monkeypatch.setenv("NCU_MCP_NSYS", str(nsys.path))
    return nsys


@pytest.fixture
def both(stand_in, stand_in_nsys):
    """Play a program under nsys, and then the same or others under ncu."""

    def play(traced, *under_ncu, gap_us=2):
        stand_in_nsys.play_program(traced, gap_us)
        stand_in.play(*({"program": its} for its in under_ncu or [traced]))

    return play


@pytest.fixture
def diagnosed(session):
    def launch_of(result):
        info = session.reports.open(result.report).reader.report.launches[result.launch or 0]
        return info.kernel, info.grid[0], info.duration_ns / 1000

    return launch_of
