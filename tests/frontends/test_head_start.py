"""The command line reads a report while it imports a tool, and answers as if it hadn't."""

import json
import subprocess
import sys

import pytest

from ncu_mcp import api
from ncu_mcp.frontends.head_start import reading_ahead
from ncu_mcp.program.selection import select_launch
from ncu_mcp.report.readers.native import code
from ncu_mcp.session import Session
from tests.frontends.test_cli import run
from tests.support import real

SERIES = "ml_add_rmsnorm.ncu-rep"


@pytest.fixture
def disassemblies(monkeypatch):
    started, start = [], code.Disassembly
    monkeypatch.setattr(
        code, "Disassembly", lambda *its: started.append(start(*its)) or started[-1]
    )
    return started


@pytest.mark.parametrize("launch", [None, 2])
def test_the_code_that_is_read_ahead_is_the_code_that_the_tool_takes(launch, disassemblies):
    report = real.measured(SERIES)
    words = ["--format", "json", report, *[f"--launch={launch}"] * (launch is not None)]
    with Session() as session, reading_ahead(session, words, needs_code=True):
        reader = session.reports.open(report).reader
        assert list(reader._ahead) == [select_launch(reader.report, launch=launch).launch.index]
        disassemblies.clear()
        api.diagnose(session, report, launch=launch)
    assert not disassemblies


def test_a_wrong_guess_at_the_launch_gives_way_to_the_choice(disassemblies):
    report = real.measured("auto/jax_step/jax_step-survey.ncu-rep")
    with Session() as session, reading_ahead(session, [report], needs_code=True):
        reader = session.reports.open(report).reader
        assert list(reader._ahead) == [select_launch(reader.report).launch.index]
        assert len(disassemblies) == 2


def test_a_read_that_was_given_up_can_be_made_later(session):
    report = real.measured(SERIES)
    with Session() as own:
        opened = own.reports.open(report)
        with opened.reading_ahead(range(5)):
            pass
        assert opened.reader.code(4) == session.reports.open(report).reader.code(4)


def test_the_command_answers_as_the_api_does(session):
    report = real.measured(SERIES)
    answer = json.loads(run("diagnose", report, "--format", "json").stdout)
    assert answer == api.diagnose(session, report).model_dump(mode="json")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--launch", "99"], 1, "There is no launch 99"),
        (["--launch", "x"], 2, "not a valid integer"),
        (["--kernel"], 2, "requires an argument"),
        (["--kernel", "nothing"], 1, "No kernel in this report matches"),
    ],
)
def test_a_bad_call_is_reported_once_by_the_tool(words, status, said):
    done = run("diagnose", real.measured(SERIES), *words)
    assert (done.returncode, done.stderr.count(said)) == (status, 1)
    assert "Traceback" not in done.stderr


def test_the_read_starts_before_pydantic_is_imported():
    modules = "ncu_mcp.frontends.cli, ncu_mcp.program.program"
    check = f"import sys, {modules}; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
