"""What the skill and the manual show must work as written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import anyio
import pytest
import yaml

from ncu_mcp import __version__, api
from ncu_mcp.capture.plan.goals import TRIAGE
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.frontends import skill
from tests.support import programs, real
from tests.support.client import NCU_MCP, call_text, connect
from tests.support.installs import ROOT
from tests.support.once import once
from tests.support.stand_in_ncu import StandIn
from tests.support.stub import build_stub

DOCUMENTS = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("reference/*.md"),
    *ROOT.glob("examples/**/*.md"),
]
RECIPE = re.compile(r"^\| [^|]+ \| `(\{.*\})` \| `(.*)` \|$", re.MULTILINE)
# test_packaging.py runs the command that installs; the other one runs these tests.
SET_UP = ("python3 -m venv", "python3 scripts/test.py")


def blocks(name, language):
    return re.findall(
        rf"^ *```{language}\n(.*?)^ *```", (ROOT / name).read_text(), re.DOTALL | re.MULTILINE
    )


def commands(name):
    lines = (line.strip() for block in blocks(name, "sh") for line in block.splitlines())
    return [
        pytest.param(line, id=f"{name}: {line[:50]}")
        for line in lines
        if not line.startswith(SET_UP)
    ]


def shell(command, cwd, **env):
    path = f"{Path(NCU_MCP).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(cwd)} | env
    return subprocess.run(
        command, shell=True, cwd=cwd, env=environment, capture_output=True, text=True
    )


@pytest.fixture
def installed(tmp_path):
    """The installed skill, with a program to profile."""
    folder = skill.install(tmp_path)
    (folder / "build").mkdir()
    shutil.copy(shutil.which("true"), folder / "build/matmul")
    return folder


@pytest.mark.parametrize(
    "command", [*commands("README.md"), *commands("SKILL.md"), *commands("examples/README.md")]
)
@pytest.mark.lengthy
def test_shown_commands_run(command, installed):
    done = shell(command.removeprefix(".venv/bin/"), installed)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/diagnosis.md"])
def test_a_shown_answer_is_real(page, installed):
    ours = "examples/reports/uncoalesced_global.ncu-rep"
    report = ours if page == "README.md" else real.report("nvidia:transposeCoalesced.ncu-rep")
    answer = shell(f"ncu-mcp diagnose {shlex.quote(report)}", installed).stdout
    (shown,) = blocks(page, "markdown")
    assert [line for line in shown.splitlines() if line not in answer.splitlines()] == []


def test_the_python_example_runs():
    (example,) = blocks("docs/tools.md", "python")
    assert subprocess.check_output([sys.executable, "-c", example], cwd=ROOT, text=True).startswith(
        "fp64 "
    )


def test_the_template_cites_correctly(session):
    text = (ROOT / "reference/report-template.md").read_text().replace("\n> ", " ")
    result = api.check_claims(session, str(ROOT / "examples/reports/transposeCoalesced.csv"), text)
    assert [claim.verdict for claim in result.claims if not claim.in_prose] == ["ok"] * 5
    assert not result.fails_check


@pytest.mark.parametrize(
    ("arguments", "options"), RECIPE.findall((ROOT / "reference/command-recipes.md").read_text())
)
def test_a_recipes_options_are_those_of_its_call(
    session, monkeypatch, tmp_path, arguments, options
):
    monkeypatch.setenv("NCU_MCP_NCU", str(real.nsight() / "ncu"))
    monkeypatch.delenv("NCU_MCP_LOCK_CLOCKS", raising=False)
    plan = api.collect_profile(
        session, [shutil.which("true")], cwd=str(tmp_path), dry_run=True, **json.loads(arguments)
    )
    words = shlex.split(options.replace("TRIAGE", " ".join(f"--section {s}" for s in TRIAGE)))
    shown = {pair for pair in pairwise(words) if pair[0].startswith("--")}
    assert shown <= set(pairwise(plan.argv))


def test_generated_docs_are_current():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/generate_docs.py", "--check"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_installed_skill_follows_the_agent_skills_format(installed):
    text = (installed / "SKILL.md").read_text()
    header = yaml.safe_load(text.split("---\n")[1])
    assert header["name"] == installed.name == "ncu-cuda-profiling"
    assert len(header["description"]) <= 1024
    assert len(header["compatibility"]) <= 500
    assert len(text.splitlines()) < 100
    assert all((installed / link).exists() for link in re.findall(r"\]\(([^)]+)\)", text))


def test_installing_twice_keeps_the_users_edits(installed):
    (installed / "SKILL.md").write_text("mine")
    with pytest.raises(NcuMcpError, match="already exists"):
        skill.install(installed.parent)
    assert (installed / "SKILL.md").read_text() == "mine"


def test_the_analyzer_never_overwrites(installed):
    command = "python3 examples/ncu_analyzer.py --import examples/reports/sobelDouble.csv -o a.md"
    assert shell(command, installed).returncode == 0
    assert "fp64-arithmetic" in (installed / "a.md").read_text()
    assert "already exists" in shell(command, installed).stderr


def test_auto_profile_leaves_the_report_its_exports_and_its_analysis(installed, tmp_path):
    ncu = StandIn(tmp_path / "ncu")
    ncu.play({"report": real.report("nvidia:transposeCoalesced.ncu-rep")})
    shutil.copy(build_stub(tmp_path), installed / "build/matmul")
    options = '--mode memory --kernel-regex "matmul.*" -o matmul_mem'
    command = f"examples/auto_profile.sh {options} -- ./build/matmul -o x"
    done = shell(command, installed, NCU_MCP_NCU=str(ncu.path), TMPDIR=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert ncu.calls[0][-3:] == ["./build/matmul", "-o", "x"]
    left = {path.name for path in (installed / "ncu_reports").iterdir()}
    assert {
        f"matmul_mem.{end}" for end in ("ncu-rep", "raw.csv", "summary.md", "analysis.md")
    } <= left
    assert "shared-bank-conflicts" in (installed / "ncu_reports/matmul_mem.analysis.md").read_text()


@pytest.mark.lengthy
def test_auto_profile_analyses_an_autotuners_winner(installed, tmp_path):
    ncu = StandIn(tmp_path / "ncu")
    ncu.play({"program": programs.autotuned_matmul()})
    command = "examples/auto_profile.sh --mode auto -- python3 matmul.py"
    done = shell(command, installed, NCU_MCP_NCU=str(ncu.path), TMPDIR=str(tmp_path))
    assert done.stdout.startswith("# `matmul`, launch 2: 60 us"), done.stderr


def snippets():
    """The command and arguments of each client's configuration in docs/setup.md."""
    parsed = [
        *map(json.loads, blocks("docs/setup.md", "json")),
        *map(tomllib.loads, blocks("docs/setup.md", "toml")),
    ]
    servers = [next(iter(configuration.values()))["ncu-mcp"] for configuration in parsed]
    added = [
        shlex.split(b.partition(" -- ")[2]) for b in blocks("docs/setup.md", "sh") if "mcp add" in b
    ]
    return [*([server["command"], *server["args"]] for server in servers), *added]


async def first_reply(argv):
    async with connect(argv=argv, cwd=ROOT) as client:
        return await call_text(client, "diagnose", report="examples/reports/sobelDouble.csv")


@pytest.mark.parametrize("argv", snippets(), ids=" ".join)
def test_a_set_up_snippet_starts_the_server(argv):
    if argv[0] == "ssh":  # run what the remote shell would
        argv = ["sh", "-c", argv[-1].replace("/path/to/project", str(ROOT))]
    argv = [word.replace("/path/to/ncu-mcp/.venv/bin/ncu-mcp", NCU_MCP) for word in argv]
    # Most clients are given the same command.
    assert "fp64" in once(("snippet", argv), lambda: anyio.run(first_reply, argv))


def test_the_plugin_manifests_agree_with_the_package():
    plugin, market = (
        json.loads((ROOT / f".claude-plugin/{n}.json").read_text())
        for n in ("plugin", "marketplace")
    )
    assert (plugin["version"], plugin["name"]) == (__version__, market["plugins"][0]["name"])
