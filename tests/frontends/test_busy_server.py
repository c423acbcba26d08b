"""A server with much to do still answers, holds little in flight, and drops what is cancelled."""

import sys

import anyio
import pytest

from tests.support import real, report_files
from tests.support.client import call_error, call_text, connect
from tests.support.installs import ROOT
from tests.support.stub import build_stub

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:ping is removed")]
EXAMPLE = str(ROOT / "examples/reports/transposeCoalesced.csv")
HANG_S = 120


async def until(condition):
    with anyio.fail_after(HANG_S):
        while not condition():
            await anyio.sleep(0.02)


async def test_queued_captures_hold_up_nothing(tmp_path):
    env = {"NCU_MCP_NCU": str(real.nsight() / "ncu"), "TMPDIR": str(tmp_path)}
    call = {"command": [str(build_stub(tmp_path)), "hang", "pids"]}
    waiting, answered = set(), []

    async def capture(number):
        async def on_progress(*_):
            waiting.add(number)

        answered.append(await client.call_tool("collect_profile", call, None, on_progress))

    async with connect(cwd=tmp_path, env=env, mode="legacy") as client:
        await call_text(client, "collect_profile", **call, dry_run=True)
        async with anyio.create_task_group() as group:
            for number in range(45):  # anyio lends 40 threads
                group.start_soon(capture, number)
            await until(lambda: len(waiting) == 45 or answered)
            await client.send_ping()
            assert "shared-bank-conflicts" in await call_text(client, "diagnose", report=EXAMPLE)
            assert "There is no job" in await call_error(client, "capture_status", job_id="j-0")
            assert not answered
            group.cancel_scope.cancel()


async def test_few_analyses_run_at_once_even_if_they_are_cancelled(tmp_path):
    """`check_environment` takes turns as a diagnosis does, and this `ncu` can hold it mid-way."""
    ncu, gate, started = tmp_path / "ncu", tmp_path / "gate", tmp_path / "started"
    started.mkdir()
    ncu.write_text(
        f"#!{sys.executable}\n"
        "import os, time\n"
        f"open(os.path.join({str(started)!r}, str(os.getpid())), 'w').close()\n"
        f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)\n"
    )
    ncu.chmod(0o755)

    def starts():
        return len(list(started.iterdir()))

    async def is_responsive():
        await client.send_ping()
        return "There is no job" in await call_error(client, "capture_status", job_id="j-0")

    async with connect(cwd=tmp_path, env={"NCU_MCP_NCU": str(ncu)}, mode="legacy") as client:
        try:
            for _ in range(2):
                async with anyio.create_task_group() as group:
                    for _ in range(20):
                        group.start_soon(client.call_tool, "check_environment", {})
                    await until(lambda: starts() >= 3)
                    assert await is_responsive()
                    group.cancel_scope.cancel()
            assert await is_responsive()
        finally:
            gate.touch()
        assert "no-ncu" in await call_text(client, "check_environment", format="json")
    assert starts() == 3 + 1


async def test_a_cancelled_export_leaves_no_file(tmp_path):
    sample = real.report("nvidia:sobelFloat.ncu-rep")
    report, out = tmp_path / "long.ncu-rep", tmp_path / "out"
    report_files.repeated(sample, report, 200)
    out.mkdir()
    call = {"report": str(report), "out_dir": str(out), "tables": ["csv", "json"]}
    async with connect(cwd=tmp_path) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "export_raw", call)
            await until(lambda: any(out.iterdir()))
            group.cancel_scope.cancel()
        await until(lambda: not any(out.glob(".export-*")))
        assert not any(out.iterdir())
        assert "raw.csv" in await call_text(client, "export_raw", report=EXAMPLE, out_dir=str(out))
