import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.native.reader import Library, NativeReader
from ncu_mcp.report.readers.native.worker import Worker
from ncu_mcp.report.readers.versions import version_of
from tests.support import real, report_files
from tests.support.installs import ROOT
from tests.support.worker_faults import crash, hang


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # lets the worker import the faults
    return Path(real.report("nvidia:addConstDouble3.ncu-rep"))


@pytest.fixture
def library():
    shared = Library(Worker())
    yield shared
    shared.close()


def test_a_crash_costs_one_call(sample, library):
    reader = NativeReader(version_of(sample), library)
    with pytest.raises(NcuMcpError, match="crashed"):
        reader.run(crash, 0)
    assert reader.launch(0).value("gpu__time_duration.sum") == 89_856


def test_a_hang_costs_one_call(sample, library):
    reader = NativeReader(version_of(sample), library)
    stuck = library.worker.pid
    with pytest.raises(NcuMcpError, match="no answer in 1 s"):
        library.worker.map((sample, None), 1, hang, [0])
    with suppress(psutil.NoSuchProcess):
        psutil.Process(stuck).wait(timeout=10)
    assert reader.launch(0).value("gpu__time_duration.sum") == 89_856


def test_a_worker_killed_between_calls_costs_nothing(sample, library):
    reader = NativeReader(version_of(sample), library)
    worker = psutil.Process(library.worker.pid)
    worker.kill()
    worker.wait()
    assert reader.launch(0).metrics


def test_closing_ends_a_call_under_way(sample, library):
    reader = NativeReader(version_of(sample), library)
    threading.Timer(0.3, library.close).start()
    with pytest.raises(NcuMcpError):
        reader.run(hang, 0)
    assert library.worker.pid is None


def test_a_worker_that_has_grown_is_replaced(sample, tmp_path):
    library = Library(Worker(memory_limit=1))
    path = Path(report_files.repeated(sample, tmp_path / "many.ncu-rep", 20))
    reader = NativeReader(version_of(path), library)
    first = library.worker.pid
    assert [launch.info.index for launch in reader.launches()] == list(range(20))
    assert library.worker.pid not in (first, None)
    library.close()


def test_what_was_read_needs_no_worker_again(sample, library):
    reader = NativeReader(version_of(sample), library)

    def parts():
        return reader.launch(0), reader.code(0), reader.timelines(0, ["none"])

    first = parts()
    library.worker.close()
    assert parts() == first
    assert library.worker.pid is None


@pytest.mark.parametrize("busy", [False, True])
def test_no_worker_outlives_a_killed_parent(sample, busy):
    script = f"""
import os, threading
from ncu_mcp.report.readers.native import extract, worker
from tests.support.worker_faults import hang
worker._GRACE_S = 0
ours, source = worker.Worker(), ({str(sample)!r}, None)
ours.map(source, 60, extract.counters, [0])
print(ours.pid, flush=True)
threading.Timer(0.2, os.kill, (os.getpid(), {int(signal.SIGKILL)})).start()
if {busy}:
    ours.map(source, 1.5, hang, [0])
"""
    pid = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout)
    for _ in range(200):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        threading.Event().wait(0.1)
    pytest.fail("the worker is still running")
