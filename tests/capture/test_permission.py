"""The `sudo` command is shown and never run. No test runs it either."""

import re
import subprocess

import pytest

from tests.capture.helpers import corrected_call, error_of

DENIED = {"log": "==ERROR== ERR_NVGPUCTRPERM - no\n==WARNING== No kernels were profiled."}


def shown_command(message):
    return re.search(r"```sh\n(.*?)\n```", message, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("call", "left"),
    [
        ({"launcher": ["sudo"]}, []),
        ({"launcher": ["/usr/bin/sudo", "-E", "-u", "root"]}, []),
        ({"command": ["sudo", "-E", "./app"], "goal": "auto"}, []),
        ({"launcher": ["sudo", "mpirun", "-n", "2"]}, ["mpirun", "-n", "2"]),
        ({"launcher": ["srun", "sudo"]}, ["srun"]),
    ],
    ids=str,
)
def test_sudo_in_a_call_is_refused_and_nothing_runs(collect, stand_in, call, left):
    message = error_of(collect, **call)
    assert "never runs sudo" in message and "rank_env" not in message
    assert "/etc/modprobe.d/" in message and ("```sh" in message) == (not left)
    corrected = corrected_call(message)
    assert (corrected["command"], corrected.get("launcher", [])) == (["./app"], left)
    assert stand_in.calls == []


@pytest.mark.parametrize(
    "call",
    [
        {"launcher": ["sudo -E"]},
        {"command": ["sudo ./app"], "goal": "diagnosis"},
        {"command": ["sudo A=1 python train.py"], "launcher": ["srun -n 2"], "launch_skip": -1},
    ],
    ids=str,
)
def test_sudo_among_other_mistakes_is_corrected_with_them(collect, no_ncu, call):
    message = error_of(collect, dry_run=True, **call)
    assert "never runs sudo" in message
    assert "sudo" not in collect(**corrected_call(message)).argv


def test_a_denied_capture_shows_its_own_command(collect, stand_in, project):
    stand_in.play(DENIED)
    message = error_of(collect, ["true", "x"], kernel="k", env={"TOKEN": "hunter2"})
    command = shown_command(message)
    assert " ".join(stand_in.calls[0][:-2]) in command and command.endswith("/bin/true x")
    assert "sudo --preserve-env=TOKEN env" in command and "hunter2" not in message
    assert f"`import_report` on `{project}/ncu_reports/true-triage.ncu-rep`" in message
    assert len(stand_in.calls) == 1


def test_the_real_ncu_takes_what_follows_sudo(collect, real_ncu, stub, project):
    (project / "a 'b").mkdir()
    call = {"launcher": ["sudo"], "cwd": "a 'b", "env": {"CUDA_VISIBLE_DEVICES": "1"}}

    def output(*words):
        command = shown_command(error_of(collect, [stub, *words], **call))
        unprivileged = command.replace("\nsudo env ", "\nenv ")
        assert "\nsudo" not in unprivileged
        return subprocess.check_output(["sh", "-c", unprivileged], text=True)

    assert "[$HOME][; x][]" in output("args", "$HOME", "; x", "")
    assert "CUDA_VISIBLE_DEVICES is 1" in output("env", "CUDA_VISIBLE_DEVICES")
    assert (project / "a 'b/ncu_reports").is_dir()
