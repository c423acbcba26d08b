"""Programs that don't end by themselves, and those that leave their kernels to a child."""

import signal
import subprocess
from pathlib import Path

import pytest

from ncu_mcp.api.capture import capture_status, collect_profile
from ncu_mcp.capture.plan.commands import Setting, make_plan
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.run.output import Output
from ncu_mcp.capture.run.process import has_captured_all
from ncu_mcp.watcher import Watcher
from tests.capture.helpers import corrected_call, error_of, until, values
from tests.support import programs as p
from tests.support import real
from tests.support.client import NCU_MCP
from tests.support.programs import program

DONE = '==PROF== Profiling "k" - 0: 0%....50%....100% - 9 passes\n'


@pytest.fixture
def cancel_at(own_session):
    def run(progress, goal, **call):
        job = collect_profile(own_session, ["./app"], goal, watcher=Watcher(patience_s=0), **call)
        until(lambda: progress in capture_status(own_session, job.job_id, wait=False).progress)
        return capture_status(own_session, job.job_id, cancel=True)

    return run


@pytest.mark.parametrize(
    ("text", "started", "finished", "programs_own"),
    [
        (DONE * 2 + "step - 3 passes\n", 2, 2, "step - 3 passes"),
        ('==PROF== Profiling "k" - 0 (1/2): 0%....50%', 1, 0, ""),
        (
            '==PROF== Profiling "k" - 0: 0%loss 1\nloss 2\n....50%....100% - 1 pass\n',
            1,
            1,
            "loss 2",
        ),
        ('==PROF== Profiling "k" - 0: 0%' + DONE + "....50%....100% - 9 passes\r\n", 2, 2, ""),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_launches_are_counted_however_their_lines_arrive(
    text, started, finished, programs_own, size
):
    output = Output()
    for start in range(0, len(text), size):
        output.feed(text[start : start + size].encode())
    assert (output.launches_started, output.launches_finished) == (started, finished)
    assert output.program_tail(100, ()) == programs_own


def test_a_timeout_after_the_last_launch_is_a_success(collect, stand_in):
    stand_in.play({"program": p.training_loop()})
    result = collect(goal="survey", launch_count=20, timeout_s=6)
    assert (result.status, result.launch_count) == ("done", 20)
    assert "kill=true" in str(result.warnings) and "was killed" not in str(result.warnings)
    assert result.next_capture.arguments["kill"] and "raw_csv" in result.files


@pytest.mark.parametrize("goal", ["survey", "auto"])
def test_so_is_a_cancellation(stand_in, cancel_at, goal):
    stand_in.play({"program": p.training_loop()})
    result = cancel_at("all 20 launches are captured", goal, launch_count=20)
    assert (result.status, result.launch_count, len(stand_in.calls)) == ("done", 20, 1)
    assert result.next_capture.arguments["kernel"] == p.GEMM["kernel"]


def test_and_ctrl_c_at_a_terminal(stand_in, project):
    stand_in.play({"report": real.report(p.SLOW), "log": DONE, "seconds": 60})
    with subprocess.Popen(
        [NCU_MCP, "collect_profile", "--launch-count", "1", "./app"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stdout=subprocess.PIPE,
        text=True,
    ) as command:
        until(lambda: stand_in.calls)
        with pytest.raises(subprocess.TimeoutExpired):
            command.wait(3)
        command.send_signal(signal.SIGINT)
        assert "Captured `triage`" in command.communicate(timeout=30)[0]
    assert command.returncode == 0


def test_a_capture_by_shape_that_was_cut_off_says_so_and_is_not_reused(collect, stand_in):
    stand_in.play({"program": p.training_loop()})
    for _ in range(2):
        result = collect(kernel=p.GEMM["kernel"], per_shape=True, timeout_s=5)
        assert result.launch_count == 2 and "new shapes" in result.warnings[0]


CONNECTED = "==PROF== Connected to process 7 (python)\n"


@pytest.mark.parametrize(
    ("launcher", "ranks"),
    [
        ("srun --gpus=1", 2),
        ("torchrun --nproc_per_node=3 --no-python", 3),
        ("torchrun --nproc-per-node gpu --no-python", 2),
        ("srun -n 2 torchrun --nnodes 2 --nproc-per-node 4 --no-python", 8),
    ],
)
def test_all_is_captured_once_every_rank_has_its_launches(launcher, ranks):
    request = Request(command=["./app"], launcher=launcher.split(), launch_count=1)
    plan, output = make_plan(request, Setting(ncu=None, rank_env="RANK"), Path("r")), Output()
    output.feed((CONNECTED * 2 + DONE * (ranks - 1)).encode())
    assert not has_captured_all(plan, output)
    output.feed(DONE.encode())
    assert has_captured_all(plan, output)


def test_a_cancellation_in_mid_replay_is_not(stand_in, cancel_at):
    stand_in.play({"program": p.training_loop() | {"pass_seconds": 60}})
    result = cancel_at("launch 1 of up to 1", "triage", launch_count=1)
    assert (result.status, result.report_id) == ("cancelled", None)


def test_nor_is_a_timeout_before_the_last_launch(collect, stand_in):
    stand_in.play({"program": program([p.GEMM] * 3, loop=[])})
    message = error_of(collect, goal="survey", launch_count=5, timeout_s=4)
    assert "3 of up to 5 launches" in message and "lower `launch_count`" in message
    assert "replay_mode" not in message


def test_a_report_that_lost_launches_to_the_stop_is_incomplete(collect, stand_in):
    stand_in.play({"report": real.report(p.SLOW), "log": DONE * 2, "seconds": 60})
    result = collect(launch_count=2, timeout_s=2)
    assert result.status == "incomplete" and "saved only 1 of the 2" in result.warnings[0]


def test_auto_never_turns_kill_on_by_itself(collect, stand_in):
    stand_in.play({"program": p.training_loop()})
    result = collect(goal="auto", launch_count=20, timeout_s=6)
    assert [values(argv, "--kill") for argv in stand_in.calls] == [[]]
    assert (result.status, result.next_capture.arguments["kill"]) == ("done", True)
    result = collect(goal="auto", launch_count=20, kill=True)
    assert (result.status, result.kernels[0].total_ns) == ("done", p.GEMM["ns"])


def test_a_server_is_not_killed_against_the_callers_word(collect, no_ncu):
    plan = collect(["vllm", "serve", "model"], kill=False, dry_run=True)
    assert "--kill" not in plan.argv and "`kill` is on" not in str(plan.notes)


def test_max_runs_counts_the_runs_of_a_realistic_capture(collect, no_ncu):
    call = {"goal": "auto", "measure": "realistic", "dry_run": True}
    assert corrected_call(error_of(collect, max_runs=2, **call))["max_runs"] == 14
    assert collect(**call).program_runs == 14


@pytest.mark.parametrize("code", [1, 9, 15, 143])
def test_a_program_that_kill_ended_has_not_failed(collect, stand_in, code):
    log = f"{DONE}==ERROR== The application returned an error code ({code})."
    stand_in.play({"report": real.report(p.SLOW), "log": log, "exit": code})
    assert collect(kill=True, launch_count=1).warnings == []
    assert f"{code}" in collect(kill=True, launch_count=2).warnings[0]  # it died before its count


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve model",
        "uv run /opt/env/bin/vllm serve model",
        "python /opt/env/bin/vllm serve model",
        "python -m vllm.entrypoints.openai.api_server",
        "python3 -m sglang.launch_server",
    ],
)
def test_a_known_server_is_followed_into_its_children_and_ended(collect, no_ncu, command):
    plan = collect(command.split(), dry_run=True)
    assert values(plan.argv, "--target-processes") + values(plan.argv, "--kill") == ["all", "yes"]
    assert "is a server" in str(plan.notes)


@pytest.mark.parametrize(
    "command",
    [
        "./client tritonserver",
        "python bench.py --backend tritonserver",
        "uv run python -m bench --target llama-server",
    ],
)
def test_a_servers_name_among_arguments_gets_no_program_killed(collect, no_ncu, command):
    assert "--kill" not in collect(command.split(), dry_run=True).argv


def test_a_servers_benchmark_is_left_to_end(collect, no_ncu):
    argv = collect(["vllm", "bench", "latency"], dry_run=True).argv
    assert values(argv, "--target-processes") + values(argv, "--kill") == ["all"]


@pytest.mark.parametrize("ending", [{}, {"loop": [p.GEMM]}], ids=["ends", "endless"])
def test_kernels_in_a_child_get_the_corrected_call(collect, stand_in, ending):
    stand_in.play({"program": program([p.GEMM], child=True, **ending)})
    call = corrected_call(error_of(collect, goal="survey", launch_count=1, timeout_s=5))
    assert collect(**call).launch_count == 1
    assert call.get("kill", False) == bool(ending)


def test_children_are_noticed_under_the_real_ncu(collect, real_ncu, stub):
    assert corrected_call(error_of(collect, [stub, "child"]))["processes"] == "children"
    assert "Corrected call" not in error_of(collect, [stub, "sleep"])
