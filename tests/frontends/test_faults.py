"""An unexpected error leaves its traceback on stderr, and nothing private."""

import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.client import call_error
from tests.support.installs import ROOT

FAULTY = """
from ncu_mcp.frontends import cli
from ncu_mcp.report import store

def broken_open(self, reference):
    try:
        {}["private-node"]
    except KeyError as error:
        raise ValueError("192.0.2.7 refused private-token") from error

store.ReportStore.open = broken_open
cli.main()
"""


def check_log(log):
    for expected in ("Traceback", "ncu_mcp.api.diagnosis:", "broken_open", "KeyError"):
        assert expected in log
    for private in ("private", "192.0.2.7", str(ROOT)):
        assert private not in log


def test_the_cli_logs_it():
    argv = [sys.executable, "-c", FAULTY, "diagnose", "any"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "unexpected ValueError" in done.stderr
    check_log(done.stderr)


@pytest.mark.anyio
async def test_the_server_logs_it(tmp_path):
    server = StdioServerParameters(command=sys.executable, args=["-c", FAULTY, "serve"])
    log = tmp_path / "stderr"
    with log.open("w") as errlog:
        async with Client(stdio_client(server, errlog)) as client:
            reply = await call_error(client, "diagnose", report="any")
    assert "unexpected ValueError" in reply
    assert "broken_open" not in reply
    check_log(log.read_text())
