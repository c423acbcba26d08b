"""`goal="trace"` under the real `nsys`. Without a GPU it traces no kernel, but all else is real."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from ncu_mcp.api.capture import capture_status, collect_profile
from ncu_mcp.api.environment import check_environment
from ncu_mcp.capture import trace_run
from ncu_mcp.nsight.nsys import find_working
from ncu_mcp.watcher import Watcher
from tests.capture.helpers import MPIRUN, corrected_call, error_of, is_alive, until
from tests.support import real
from tests.support.client import NCU_MCP

pytestmark = pytest.mark.usefixtures("real_ncu")

SECRET = "tops" + "ecret-9f3a"
IMPATIENT = Watcher(patience_s=0)
# It never ends, and has a child in a session of its own that takes a while to save its work.
# The child is no shell, as nsys waits 30 s for one that another program has turned into.
_SAVER = """
import os, signal, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1), open("saved", "w"), os._exit(0)))
print(os.getpid(), file=open("pids", "a"), flush=True)
time.sleep(600)"""
ENDLESS = f"setsid {sys.executable} -IS -c '{_SAVER}' & echo $$ >> pids; sleep 600"


@pytest.fixture(autouse=True)
def _bundled_nsys(monkeypatch):
    monkeypatch.setenv("NCU_MCP_NSYS", str(real.nsys()))
    monkeypatch.setenv("NCU_MCP_GRACE_S", "20")


@pytest.fixture
def with_kernels(monkeypatch):
    """Put the kernels that need a GPU into the real export, whose strings all stay."""
    read = trace_run.read_export

    def read_with_kernels(export, secrets):
        with closing(sqlite3.connect(export)) as database, database:
            table = "CUPTI_ACTIVITY_KIND_KERNEL"
            database.execute(f"CREATE TABLE {table} (start, end, demangledName)")
            database.execute("INSERT INTO StringIds VALUES (99999, 'k')")
            rows = [(1000 * step, 1000 * step + 900) for step in range(9)]
            database.executemany(f"INSERT INTO {table} VALUES (?, ?, 99999)", rows)
        return read(export, secrets)

    monkeypatch.setattr(trace_run, "read_export", read_with_kernels)


def started(count=2):
    until(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) >= count, 90)


def leftovers(tmp_path):
    """Whatever still runs with this test's temporary folder, or is still in it."""
    found = [path.name for path in (tmp_path / "tmp").glob(".ncu-mcp-*")]
    for process in psutil.process_iter(["environ", "name"]):
        is_ours = (process.info["environ"] or {}).get("TMPDIR", "").startswith(str(tmp_path))
        found += [process.info["name"]] * (is_ours and process.pid != os.getpid())
    return found


def test_the_nsys_beside_ncu_is_found(monkeypatch):
    monkeypatch.delenv("NCU_MCP_NSYS")
    monkeypatch.setattr("ncu_mcp.nsight.ncu.executables", lambda *_: iter(()))
    assert find_working()[0].path == str(real.nsys().resolve())


def test_turning_nsys_off_is_not_taken_for_a_mistake(monkeypatch):
    monkeypatch.setenv("NCU_MCP_NSYS", "none")
    nsys, why = find_working()
    assert nsys is None and "turned nsys off" in why and "unset" not in why


def test_check_environment_tries_an_empty_trace(session):
    found = check_environment(session)
    assert found.can_trace and "no-trace" not in [problem.id for problem in found.problems]


def test_an_importer_that_lacks_a_library_gets_its_remedy(session, tmp_path, monkeypatch):
    nsys, importer = tmp_path / "host/target/nsys", tmp_path / "host/desktop/QdstrmImporter"
    said = "QdstrmImporter: error while loading shared libraries: libdw.so.1: cannot open"
    for path, script in ((nsys, f'exec {real.nsys()} "$@"'), (importer, f"echo '{said}' >&2")):
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    monkeypatch.setenv("NCU_MCP_NSYS", str(nsys))
    found = check_environment(session)
    assert not found.can_trace and "Install libdw1" in str(found.problems)


def test_a_secret_reaches_no_file_that_is_kept(collect, project, tmp_path, with_kernels):
    script = 'echo "$WORD in $TMPDIR with $LD_LIBRARY_PATH"'
    command = ["sh", "-c", script, "--api-key", SECRET + "2"]
    result = collect(command, goal="trace", env={"WORD": SECRET, "LD_LIBRARY_PATH": ""})
    assert (result.status, result.launch_count) == ("done", 9)
    assert result.program_output.startswith(f"<hidden> in {tmp_path / 'tmp'} with {os.devnull}")
    assert SECRET not in result.model_dump_json() and not leftovers(tmp_path)
    kept = sorted((project / "ncu_reports").iterdir())
    assert [path.name for path in kept] == [".gitignore", "sh-trace.trace.npz"]
    shutil.unpack_archive(kept[1], tmp_path / "unpacked", "zip")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in files)


def test_the_report_is_kept_when_asked_and_only_for_its_owner(collect, with_kernels):
    kept = Path(collect(["true"], goal="trace", keep_trace=True).files["nsys_report"])
    assert (kept.name, kept.stat().st_mode & 0o077) == ("true-trace.nsys-rep", 0)


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["true"], "(no-kernels)"),
        (["sh", "-c", "echo no such file; exit 3"], "code 3"),
        (["./absent"], "(program-not-found)"),
    ],
)
def test_failures(collect, project, tmp_path, command, says):
    assert says in error_of(collect, command, goal="trace")
    assert not list(project.glob("ncu_reports/[!.]*")) and not leftovers(tmp_path)


@pytest.mark.parametrize(
    "call", [{"kill": True, "trace_s": 3}, {"timeout_s": 8}, {"timeout_s": 10, "trace_s": 2}]
)
def test_an_endless_program_is_traced_and_saves_its_work(collect, tmp_path, with_kernels, call):
    result = collect(["sh", "-c", ENDLESS], goal="trace", **call)
    assert (result.status, result.program.is_cut_short) == ("done", True)
    assert Path("saved").exists() and not leftovers(tmp_path)
    assert ("kill=true" in str(result.warnings)) == ("kill" not in call)


def test_without_kill_the_program_outlasts_its_trace(collect, with_kernels):
    result = collect(["sh", "-c", "sleep 6; echo finished"], goal="trace", trace_s=2)
    assert (result.program_output, result.program.is_cut_short) == ("finished", True)


@pytest.mark.parametrize("launcher", [None, MPIRUN], ids=["alone", "ranks"])
def test_a_cancellation_keeps_the_trace(own_session, tmp_path, with_kernels, launcher):
    real.require(not launcher or shutil.which("mpirun"), "Open MPI")
    command, ranks = ["sh", "-c", ENDLESS], 2 if launcher else 1
    job = collect_profile(own_session, command, "trace", launcher=launcher, watcher=IMPATIENT)
    started(2 * ranks)
    result = capture_status(own_session, job.job_id, cancel=True)
    assert (result.launch_count, result.program.processes) == (9 * ranks, ranks)
    assert not leftovers(tmp_path)


def test_a_server_that_is_killed_leaves_nothing(tmp_path):
    with subprocess.Popen(
        [NCU_MCP, "collect_profile", "--goal=trace", "--", "sh", "-c", ENDLESS]
    ) as cli:
        started()
        cli.send_signal(signal.SIGKILL)
    until(lambda: not leftovers(tmp_path), 90)
    assert Path("saved").exists()


def test_a_detached_helper_is_left_running_and_can_still_print(collect, tmp_path, with_kernels):
    helper = "import os, time\nwhile not os.path.exists('go'): print(1, flush=True); time.sleep(.1)"
    start = "import subprocess as s, sys; s.Popen(sys.argv[1:], start_new_session=True)"
    command = [sys.executable, "-IS", "-c", start, sys.executable, "-IS", "-c", helper]
    (warning,) = collect(command, goal="trace").warnings
    pid = int(warning.partition("(pid ")[2].partition(")")[0])
    assert is_alive(pid) and "nsys" not in leftovers(tmp_path)  # the one that listens
    Path("go").touch()
    until(lambda: not leftovers(tmp_path))


def test_a_trace_takes_no_counters(collect):
    call = corrected_call(error_of(collect, goal="trace", sections=["Occupancy"], launch_skip=3))
    plan = collect(**call, dry_run=True)
    assert (
        call == {"command": ["./app"], "goal": "trace"} and "--cuda-graph-trace=node" in plan.argv
    )


def test_nsys_takes_every_option(collect, with_kernels):
    assert collect(["true"], goal="trace", operators=True, kill=True).status == "done"
    assert "cudaProfilerStart" in error_of(collect, ["true"], goal="trace", profiler_api=True)
