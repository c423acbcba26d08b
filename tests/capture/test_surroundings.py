"""A plan shows the program, the folder and the GPUs that a capture will really use."""

import os
import sys
import sysconfig

import pytest
from mcp import types

from ncu_mcp.render.markdown.capture import render_collect_profile
from tests.capture.helpers import corrected_call, error_of, values
from tests.support.client import call_json, call_text, connect
from tests.support.gpus import H100, T4, V100, install_gpus
from tests.support.installs import ROOT

OUR_SCRIPTS = sysconfig.get_path("scripts")


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return str(path)


def test_uvxs_python_is_not_the_users(collect, stub, real_ncu, tmp_path, monkeypatch):
    users = program(tmp_path / "bin/python")
    rest = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", f"{OUR_SCRIPTS}:{rest}")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("UV", raising=False)

    def python():
        return collect(["python", "train.py"], dry_run=True).surroundings.program

    assert python() == f"{OUR_SCRIPTS}/python"  # the user put it on PATH
    monkeypatch.setenv("UV", "uv")
    assert python() == users
    assert f"PATH is {tmp_path}/bin:" in error_of(collect, [stub, "env", "PATH"])
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # as under `uv run`
    assert python() == f"{OUR_SCRIPTS}/python"


def test_the_program_shown_is_the_one_that_ncu_runs(collect, stub, real_ncu, project):
    (project / "true").symlink_to(stub)
    assert collect(["true"], dry_run=True).surroundings.program == str(project / "true")
    assert "the stub ran" in error_of(collect, ["true"])
    assert "program was not found" in render_collect_profile(collect(["absent"], dry_run=True))


def test_a_virtual_environment_that_is_not_active_is_pointed_out(collect, no_ncu, project):
    own = program(project / ".venv/bin/python")
    assert any(own in note for note in collect(["python", "x.py"], dry_run=True).notes)
    plan = collect(["python", "x.py"], env={"PATH": ".venv/bin"}, dry_run=True)
    assert plan.surroundings.program == own and not any(own in note for note in plan.notes)


@pytest.mark.parametrize(
    ("call", "shown", "note"),
    [
        ({}, ["0: NVIDIA H100", "1: T4", f"2: {V100['name']}"], "can't profile"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "1, 0,-1,2"}}, ["1: T4", "0: NVIDIA H100"], "PCI_BUS_ID"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "GPU-1abc"}}, ["1: T4"], ""),
        ({"env": {"CUDA_VISIBLE_DEVICES": ""}}, [], "hides every GPU"),
        ({"launcher": ["srun"]}, None, ""),
    ],
)
def test_the_visible_gpus(collect, real_ncu, project, monkeypatch, call, shown, note):
    install_gpus(project / "smi", monkeypatch, "580.65", H100, T4, V100)
    plan = collect(dry_run=True, **call)
    assert (plan.surroundings.gpus, plan.surroundings.cwd) == (shown, str(project))
    assert note in render_collect_profile(plan) and "GPU-1abc" not in plan.model_dump_json()


@pytest.mark.parametrize(
    ("launcher", "command", "expected"),
    [
        (
            "torchrun --nproc-per-node 2",
            "t.py",
            "torchrun --nproc-per-node 2 --no-python|python t.py",
        ),
        ("v/bin/torchrun", "-m t", "v/bin/torchrun --no-python|v/bin/python -m t"),
        (
            "python3 -m torch.distributed.run",
            "t.py",
            "python3 -m torch.distributed.run --no-python|python3 t.py",
        ),
        ("srun torchrun", "t.py", "srun torchrun --no-python|python t.py"),
        ("torchrun -m", "t", "|torchrun -m t"),
        ("deepspeed", "python t.py", "|deepspeed t.py"),
        ("accelerate launch", "t.py", "|accelerate launch t.py"),
        ("numactl -N 0", "./app", "|numactl -N 0 ./app"),
    ],
)
def test_a_launcher_that_cannot_start_ncu_is_corrected(
    collect, no_ncu, launcher, command, expected
):
    message = error_of(collect, command.split(), launcher=launcher.split(), dry_run=True)
    call = corrected_call(message)
    assert f"{' '.join(call.get('launcher', []))}|{' '.join(call['command'])}" == expected
    export = values(collect(**call).argv, "--export")[0]
    assert ("%q{RANK}" in export) == ("launcher" in call)


def test_a_jobs_name_is_not_a_launcher(collect, no_ncu):
    for name in ("flux", "deepspeed"):
        argv = collect(launcher=["srun", "-J", name], dry_run=True).argv
        assert "%q{SLURM_PROCID}" in values(argv, "--export")[0]


def test_a_launcher_that_leaves_the_machine_gets_no_advice_on_ranks(collect, no_ncu):
    message = error_of(collect, launcher=["docker", "run", "image"], dry_run=True)
    assert "Run the server where the program runs" in message and "rank_env" not in message


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_clients_roots_give_the_project_folder(project, tmp_path, mode):
    other = tmp_path / "my prøject"
    other.mkdir()
    roots = [tmp_path / "on-the-laptop", ROOT / "examples"]

    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=root.as_uri()) for root in roots])

    async def folder():
        plan = await call_json(client, "collect_profile", command=["./app"], dry_run=True)
        return plan["surroundings"]["cwd"]

    async with connect(cwd=project, mode=mode, list_roots_callback=list_roots) as client:
        assert "fp64" in await call_text(client, "diagnose", report="reports/sobelDouble.csv")
        roots[:] = [other]
        assert await folder() == str(other)
        roots[:] = [other, project]
        assert await folder() == str(project)


@pytest.mark.anyio
async def test_a_client_that_fails_to_give_roots_is_still_served(project, tmp_path):
    async def list_roots(_):
        return types.ErrorData(code=types.INTERNAL_ERROR, message="no")

    env = {"CLAUDE_PROJECT_DIR": str(project)}
    async with connect(cwd="/", env=env, mode="legacy", list_roots_callback=list_roots) as client:
        plan = await call_json(client, "collect_profile", command=["./app"], dry_run=True)
    assert plan["surroundings"]["cwd"] == str(project)
