"""However a capture ends, none of its processes is left. Under the real `ncu`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from ncu_mcp.api.capture import capture_status, collect_profile
from ncu_mcp.watcher import Watcher
from tests.capture.helpers import MPIRUN, error_of, hanging_processes, is_alive, until
from tests.support import real
from tests.support.client import NCU_MCP, connect

pytestmark = pytest.mark.usefixtures("real_ncu")

IMPATIENT = Watcher(patience_s=0)


def tree_of(pid_file, count=2):
    """The stub, its daemon, and each ncu above them."""
    stubs = hanging_processes(pid_file, count)
    above = [p for stub in stubs for p in stub.parents() if p.name() == "ncu"]
    assert above
    return [process.pid for process in (*stubs, *above)]


def assert_ends(pids):
    until(lambda: not any(map(is_alive, pids)))


def test_a_timeout(own_session, stub):
    job = collect_profile(own_session, [stub, "hang", "pids"], timeout_s=5, watcher=IMPATIENT)
    pids = tree_of("pids")
    message = error_of(capture_status, own_session, job.job_id)
    assert "timed out after 5 s" in message and "kill=true" in message
    assert "clocks may still be locked" not in message  # ncu left by itself
    assert not any(map(is_alive, pids))


def test_a_cancellation_of_ranks(own_session, stub):
    real.require(shutil.which("mpirun"), "Open MPI")
    job = collect_profile(own_session, [stub, "hang", "pids"], launcher=MPIRUN, watcher=IMPATIENT)
    pids = tree_of("pids", count=4)
    assert capture_status(own_session, job.job_id, wait=False).status == "running"
    assert capture_status(own_session, job.job_id, cancel=True).status == "cancelled"
    assert not any(map(is_alive, pids))


def launcher_of_remote_tasks(project, name):
    """It takes signals as srun does. Its tasks would be on another node, so it starts none."""
    path = project / name
    path.write_text(
        f"#!{sys.executable}\n"
        "import os, signal, sys, time\n"
        "forwards = os.environ.get('SLURM_DISABLE_STATUS')\n"
        "signal.signal(signal.SIGINT, lambda *_: forwards and sys.exit(open('asked', 'w')))\n"
        "open('started', 'w')\n"
        "time.sleep(60)\n"
    )
    path.chmod(0o755)
    return [str(path)]


@pytest.mark.parametrize(("name", "is_asked"), [("srun", True), ("aprun", False)])
def test_ncu_on_another_node_is_asked_to_stop_or_the_reply_warns(
    own_session, project, name, is_asked
):
    launcher = launcher_of_remote_tasks(project, name)
    job = collect_profile(own_session, ["./app"], launcher=launcher, watcher=IMPATIENT)
    until((project / "started").exists)
    warnings = capture_status(own_session, job.job_id, cancel=True).warnings
    assert (project / "asked").exists() == is_asked
    assert any("--clock-control reset" in warning for warning in warnings) != is_asked


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("srun"), reason="needs Slurm")
def test_ncu_under_the_real_srun_saves_its_report(own_session, stand_in):
    stand_in.play({"by_rank": [real.report("nvidia:sobelFloat.ncu-rep")] * 2, "seconds": 60})
    job = collect_profile(own_session, ["./app"], launcher=["srun", "-n", "2"], watcher=IMPATIENT)
    until(lambda: len(stand_in.calls) == 2)
    report = capture_status(own_session, job.job_id, cancel=True).report
    assert len(list(Path(report).iterdir())) == 2


@pytest.mark.anyio
async def test_a_cancelled_mcp_call(stub, project):
    async with connect(cwd=project, env={"TMPDIR": os.environ["TMPDIR"]}) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(
                client.call_tool, "collect_profile", {"command": [stub, "hang", "pids"]}
            )
            pids = await anyio.to_thread.run_sync(tree_of, "pids")
            group.cancel_scope.cancel()
        await anyio.to_thread.run_sync(assert_ends, pids)


def serve_and_capture(stub):
    server = subprocess.Popen(
        [NCU_MCP, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"name": "collect_profile", "arguments": {"command": [stub, "hang", "pids"]}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        if message["method"] == "initialize":
            server.stdout.readline()
    return server


@pytest.mark.parametrize("ending", ["lost client", signal.SIGTERM, signal.SIGKILL])
def test_the_end_of_the_server(stub, ending):
    with serve_and_capture(stub) as server:
        pids = tree_of("pids")
        if ending == "lost client":
            server.stdin.close()
        else:
            server.send_signal(ending)
        server.wait(30)
    assert_ends(pids)


def test_ctrl_c_in_the_terminal(stub):
    with subprocess.Popen(
        [NCU_MCP, "collect_profile", stub, "hang", "pids"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        pids = tree_of("pids")
        command.send_signal(signal.SIGINT)
        assert command.wait(30) != 0
    assert not any(map(is_alive, pids))
