"""A capture loses no work and leaks nothing. Under the real `ncu`."""

import subprocess
from pathlib import Path

import pytest
from rich.pretty import pretty_repr

from ncu_mcp import api
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.process import grace_s
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.capture import render_collect_profile
from tests.capture.helpers import error_of, hanging_processes, is_alive
from tests.support import programs as p
from tests.support import real

SECRET = "tops" + "ecret-9f3a"


def git(*words):
    return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout


def test_the_program_and_its_child_get_time_to_save(collect, real_ncu, stub, monkeypatch):
    monkeypatch.delenv("NCU_MCP_GRACE_S")
    assert grace_s() >= 30
    message = error_of(collect, [stub, "checkpoint", "parts"], timeout_s=5)
    assert len(Path("parts").read_text().split()) == 2 * 30
    assert "timed out" in message and "clocks may still be locked" not in message


def test_a_detached_helper_is_left_running_and_named(collect, real_ncu, stub):
    message = error_of(collect, [stub, "detach", "pids"])
    (helper,) = hanging_processes("pids", 1)
    try:
        assert is_alive(helper.pid) and f"stub (pid {helper.pid})" in message
    finally:
        helper.kill()


def test_git_does_not_stage_a_folder_that_we_made(collect, stand_in, session):
    stand_in.play({"report": real.report(p.SLOW)})
    git("init", "-q")
    result = collect(out_dir="deep/er")
    api.export_raw(session, Path(result.files["raw_csv"]).read_text())
    git("add", "-A")
    assert git("ls-files") == "" and "git add" not in str(
        collect(out_dir="deep/er", dry_run=True).notes
    )


def test_a_folder_that_exists_is_left_alone_and_named(collect, no_ncu, project):
    git("init", "-q")
    assert "`git add` would pick up" in str(collect(out_dir=".", dry_run=True).notes)
    (project / ".gitignore").write_text("*.ncu-rep\n")
    assert "git add" not in str(collect(out_dir=".", dry_run=True).notes)


@pytest.mark.parametrize(
    "call", [{"dry_run": True}, {"goal": "survey"}, {"goal": "full"}, {"launcher": ["sudo"]}]
)
def test_a_secret_in_the_command_is_never_shown(collect, stand_in, call):
    stand_in.play({"program": p.program([p.GEMM] * 3)})
    try:
        result = collect(["./app", "--wandb-key", SECRET], **call)
    except NcuMcpError as error:
        shown = str(error)
    else:
        shown = result.model_dump_json() + render_collect_profile(result)
    assert SECRET not in shown and ("--wandb-key" in shown or "your `command`" in shown)
    assert all(SECRET in argv for argv in stand_in.calls)


def test_no_export_takes_the_name_of_another_report(collect, stand_in, session):
    stand_in.play({"report": real.report("nvidia:sobelFloat.ncu-rep")})
    first = Path(collect(name="run").report)
    first.with_name("run-2.ncu-rep").touch()
    assert Path(api.export_raw(session, str(first)).files["raw_csv"]).name == "run-3.raw.csv"
    second = collect(name="run", rerun=True)
    assert [Path(second.report).name, Path(second.files["raw_csv"]).name] == [
        "run-4.ncu-rep",
        "run-4.raw.csv",
    ]


@pytest.mark.parametrize("show", [repr, pretty_repr])
def test_a_request_never_shows_its_environment(show):
    shown = show(Request(command=["./app"], env={"TOKEN": SECRET}))
    assert "./app" in shown and SECRET not in shown
