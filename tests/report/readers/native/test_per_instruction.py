"""We read per-instruction counters ourselves, and keep the long lists from NVIDIA's reader."""

import tempfile

import pytest

from ncu_mcp.report.readers.native import slim
from ncu_mcp.session import Session
from tests.support import real

REPORTS = ["nvidia:sobelDouble.ncu-rep", "nvidia:transposeCoalesced.ncu-rep", "ml_add_rmsnorm"]


def path_of(name):
    return real.report(name) if ":" in name else real.measured(f"{name}.ncu-rep")


@pytest.mark.parametrize("name", REPORTS)
def test_our_counters_are_those_of_nvidias_reader(session, name):
    reader = session.reports.open(path_of(name)).reader
    code = reader.code(0)
    assert {"inst_executed", "smsp__pcsamp_sample_count"} <= code.collected
    for metric, instances in reader.instances(0, sorted(code.collected)).items():
        ours = {i.pc: i.counters[metric] for i in code.instructions if metric in i.counters}
        assert ours == {its.correlation_id: its.value for its in instances if its.value}, metric


def test_a_slim_copy_is_not_needed(session, monkeypatch, tmp_path):
    path = path_of("ml_add_rmsnorm")
    expected = session.reports.open(path).reader.launch(1)
    monkeypatch.setattr(slim, "_LONG_BYTES", 1000)
    with Session() as own:
        reader = own.reports.open(path).reader
        reader._for_worker.unlink()
        assert reader.launch(1) == expected
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with Session() as own:
        assert own.reports.open(path).reader.launch(1) == expected


def test_a_slim_copy_loses_nothing(session, monkeypatch):
    path = path_of("ml_add_rmsnorm")
    whole = session.reports.open(path).reader
    monkeypatch.setattr(slim, "_LONG_BYTES", 1000)
    with Session() as own:
        reader = own.reports.open(path).reader
        assert reader._for_worker.stat().st_size < reader.path.stat().st_size
        assert (reader.launch(1), reader.code(1)) == (whole.launch(1), whole.code(1))
        assert reader.instances(1, ["inst_executed"]) == whole.instances(1, ["inst_executed"])
