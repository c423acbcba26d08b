"""Installed as users would, and driven by clients that we didn't write."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from ncu_mcp.frontends.tools import TOOLS
from tests.support.client import NCU_MCP, call_json, call_text, connect
from tests.support.installs import ROOT
from tests.support.real import require

SCRIPTS = Path(NCU_MCP).parent
UV = str(SCRIPTS / "uv")
INSPECTOR = "@modelcontextprotocol/inspector@2.19.0"
EXAMPLE = "examples/reports/transposeCoalesced.csv"
WITH_SCRIPTS = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}

pytestmark = [pytest.mark.slow, pytest.mark.packaging]


def output(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository that holds the working tree as it is now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in output("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Snapshot")):
        output("git", *step, cwd=folder)
    return folder


def test_the_readmes_first_command(clone):
    command = re.search(r"```sh\n(.*)", (clone / "README.md").read_text())[1]
    assert "`uncoalesced_global.cu:8`" in output("sh", "-c", command, cwd=clone)


@pytest.mark.anyio
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_installed_outside_the_checkout(clone, tmp_path, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":  # built from the sdist, so that is checked too
        output(UV, "build", "--out-dir", tmp_path, clone)
        requirement = next(tmp_path.glob("*.whl"))
    output(UV, "venv", "--python", sys.executable, tmp_path / "env")
    output(UV, "pip", "install", "--python", tmp_path / "env", requirement)
    command = str(tmp_path / "env" / SCRIPTS.name / "ncu-mcp")
    output(command, "install-skill", tmp_path)
    installed = tmp_path / "ncu-cuda-profiling"
    assert "shared-bank-conflicts" in output(command, "diagnose", EXAMPLE, cwd=installed)
    async with connect(argv=(command, "serve"), cwd=installed) as client:
        assert len((await client.list_resources()).resources) == 7
        assert ".html" in await call_text(client, "export_raw", report=EXAMPLE, html=True)


@pytest.mark.anyio
async def test_the_plugins_command_starts_the_server(clone):
    server = json.loads((clone / ".claude-plugin/plugin.json").read_text())["mcpServers"]["ncu-mcp"]
    argv = [
        server["command"],
        *(a.replace("${CLAUDE_PLUGIN_ROOT}", str(clone)) for a in server["args"]),
    ]
    async with connect(argv=argv, cwd=clone, env=WITH_SCRIPTS) as client:
        assert "shared-bank-conflicts" in await call_text(client, "diagnose", report=EXAMPLE)
        plan = await call_json(client, "collect_profile", command=["python", "x.py"], dry_run=True)
    assert plan["surroundings"]["program"] == str(SCRIPTS / "python")  # and not uvx's own


@pytest.mark.anyio
async def test_the_command_that_mcp_dev_gives_the_inspector(clone, tmp_path):
    argv = (UV, "run", "--with", f"mcp=={version('mcp')}", "mcp", "run", "server/main.py")
    environment = WITH_SCRIPTS | {"UV_PROJECT_ENVIRONMENT": str(tmp_path / "env")}
    async with connect(argv=argv, cwd=clone, env=environment) as client:
        assert "shared-bank-conflicts" in await call_text(client, "diagnose", report=EXAMPLE)


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector_lists_and_calls_tools(era):
    npx = require(shutil.which("npx"), "npx")
    inspect = (npx, "-y", INSPECTOR, "--cli", NCU_MCP, "serve", "--protocol-era", era, "--method")
    assert len(json.loads(output(*inspect, "tools/list"))["tools"]) == len(TOOLS)
    call = ("tools/call", "--tool-name", "diagnose", "--tool-arg", f"report={ROOT / EXAMPLE}")
    assert "shared-bank-conflicts" in json.loads(output(*inspect, *call))["content"][0]["text"]
