"""Each rule has a call that breaks it, and the corrected call follows it."""

import inspect
import json

import pytest

from ncu_mcp.api.capture import collect_profile
from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.frontends.tools import TOOLS
from ncu_mcp.render.markdown.capture import render_collect_profile
from tests.capture.helpers import corrected_call, error_of, values

pytestmark = pytest.mark.usefixtures("no_ncu")

RANKS = {"launcher": ["srun", "-n", "4"]}
RANGE = {"replay_mode": "range", "nvtx_range": "step"}
BROKEN = [
    ("collectives-hang", RANKS | {"kernel": "ncclAll", "mps_clients": 4}, {"communicator": "tcp"}),
    ("focused-sections", {"goal": "full", "kernel": "k"}, {"goal": "full"}),
    (
        "focused-sections",
        {"sections": ["SourceCounter"], "kernel": "k"},
        {"sections": ["SourceCounters"]},
    ),
    (
        "focused-sections",
        {"sections": ["Occupancy,SchedulerStats"], "kernel": "k"},
        {"sections": ["Occupancy", "SchedulerStats"]},
    ),
    ("focused-sections", {"sections": ["regex:.*"]}, {}),
    ("focused-sections", {"sections": sorted(goals.KNOWN_SECTIONS), "kernel": "k"}, {}),
    ("focused-sections", {"metrics": ["regex:.*"], "kernel": "k"}, {}),
    ("focused-sections", {"goal": "survey", "sections": ["Occupancy"]}, {}),
    *(
        ("filter-before-expanding", {"goal": goal}, {"kernel": "KERNEL_NAME"})
        for goal in ("memory", "latency", "source", "timeline", "full")
    ),
    ("filter-before-expanding", {"sections": ["SourceCounters"]}, {}),
    ("filter-before-expanding", {"goal": "memory", "kernel_regex": ".*"}, {}),
    ("filter-before-expanding", {"goal": "memory", "launch_count": 100}, {}),
    ("filter-before-expanding", {"launch_count": 0}, {"launch_count": 1}),
    ("filter-before-expanding", {"launch_count": -1}, {"launch_count": 1}),
    ("filter-before-expanding", {"launch_count": 10**6}, {}),
    ("children-only-when-needed", {"processes": "single", "process_filter": "x"}, {}),
    ("stable-or-realistic", {"measure": "realistic", "clocks": "base"}, {"measure": "realistic"}),
    ("stable-or-realistic", {"measure": "realistic", "replay_mode": "kernel"}, {}),
    ("stable-or-realistic", {"measure": "realistic", **RANGE}, {"replay_mode": "app-range"}),
    ("conflict", {"kernel": "a", "kernel_regex": "b"}, {}),
    ("conflict", {"replay_mode": "range"}, {}),
    ("conflict", {"kernel": "k", **RANGE}, RANGE),
    ("conflict", {"kernel_id": "::k:1", **RANGE}, RANGE),
    ("conflict", {"import_source": True, **RANGE}, RANGE),
    ("conflict", {"nvtx_exclude": "a/", **RANGE}, RANGE),
    ("conflict", {"goal": "auto", **RANGE}, {"goal": "auto"}),
    ("conflict", {"whole_graphs": True, "measure": "realistic"}, {}),
    ("conflict", {"whole_graphs": True, "goal": "source", "kernel": "k"}, {}),
    ("conflict", {"pm_sampling_interval": 20000, "kernel": "k"}, {"sections": ["PmSampling"]}),
    ("conflict", {"warp_sampling_interval": 0, "kernel": "k"}, {"sections": ["SourceCounters"]}),
    ("conflict", {"source_folders": ["src"], "import_source": False}, {}),
    ("conflict", {"nvtx_scope": "process"}, {}),
    ("conflict", {"name_base": "mangled"}, {}),
    ("conflict", {"kernel_id": "::k:2", "launch_skip": 1}, {"kernel_id": "::k:2"}),
    ("conflict", {"per_shape": True, **RANGE}, RANGE),
    ("conflict", {"per_shape": True, "mps_clients": 1}, {}),
    ("conflict", {"per_shape": True, "kill": True, "measure": "realistic"}, {}),
    ("conflict", {"measure": "realistic", **RANKS}, {"command": ["srun", "-n", "4", "./app"]}),
    ("conflict", {"communicator": "tcp"}, {"communicator": "shmem"}),
    ("conflict", {"communicator": "shmem", **RANKS}, {"processes": "mpi"}),
    ("conflict", {"communicator": "tcp", "launcher": ["srun"]}, {}),
    ("conflict", {"communicator": "shmem", "kernel_id": "::k:1"}, {}),
    ("conflict", {"mps_clients": 1, "communicator": "shmem"}, {}),
    ("conflict", {"mps_clients": 1, "measure": "realistic"}, {}),
    ("conflict", {"mps_clients": 1, "whole_graphs": True}, {}),
    ("conflict", {"mps_clients": 2, **RANKS}, {"mps_clients": 4}),
    ("conflict", {"command": ["mpirun", "./app"], **RANKS}, {}),
    ("collectives-hang", {"kernel_regex": "ncclDev", **RANKS}, {"communicator": "tcp"}),
    (
        "collectives-hang",
        {"kernel_regex": "nccl", "command": ["torchrun", "t.py"]},
        {"communicator": "shmem"},
    ),
    ("invalid-argument", {"command": []}, {}),
    (
        "invalid-argument",
        {"command": ["python 'my train.py' -v"]},
        {"command": ["python", "my train.py", "-v"]},
    ),
    ("invalid-argument", {"command": ["A=1", "B=2", "./app"]}, {"command": ["./app"]}),
    ("invalid-argument", {"command": ["ncu", "./app"]}, {}),
    ("invalid-argument", {"command": ["ssh", "host", "./app"]}, {}),
    ("invalid-argument", {"command": ["./app", "a\0b"]}, {}),
    ("invalid-argument", {"launcher": ["mpirun -n 2"]}, {"launcher": ["mpirun", "-n", "2"]}),
    ("invalid-argument", {"launcher": ["my_launcher"]}, {"rank_env": "PMI_RANK"}),
    ("invalid-argument", {"kernel": "matmul.*"}, {"kernel_regex": "matmul.*"}),
    ("invalid-argument", {"kernel": "*gemm*"}, {"kernel_regex": ".*gemm.*"}),
    ("invalid-argument", {"kernel_regex": "*gemm"}, {"kernel_regex": ".*gemm"}),
    ("invalid-argument", {"kernel_regex": "gemm("}, {"kernel_regex": r"gemm\("}),
    ("invalid-argument", {"kernel_id": "::at::k:1"}, {}),
    ("invalid-argument", {"launch_skip": -1}, {"launch_skip": 0}),
    ("invalid-argument", {"goal": "timeline", "kernel": "k", "pm_sampling_interval": 1}, {}),
    ("invalid-argument", {"goal": "latency", "kernel": "k", "warp_sampling_interval": 32}, {}),
    ("invalid-argument", {"timeout_s": 0}, {}),
    ("invalid-argument", {"timeout_s": float("nan")}, {}),
    ("invalid-argument", {"name": "../elsewhere"}, {"name": "elsewhere"}),
    ("invalid-argument", {"goal": "auto", "max_runs": 1}, {}),
]


@pytest.mark.parametrize(("rule", "call", "kept"), BROKEN, ids=lambda value: str(value)[:60])
def test_a_refusal_names_its_rule_and_one_step_recovers(collect, rule, call, kept):
    message = error_of(collect, dry_run=True, **call)
    assert f"({rule})" in message
    corrected = corrected_call(message)
    assert kept.items() <= corrected.items()
    assert collect(**corrected).status == "planned"


def test_a_refusal_keeps_environment_values_out(collect):
    message = error_of(collect, ["TOKEN=s3cret-a", "./app"], goal="full", env={"B": "s3cret-b"})
    assert "s3cret" not in message
    assert "with your `env`" in message


@pytest.mark.parametrize(
    ("goal", "added"),
    [
        ("triage", ""),
        ("memory", "MemoryWorkloadAnalysis MemoryWorkloadAnalysis_Tables"),
        ("latency", "SchedulerStats WarpStateStats SourceCounters"),
        ("timeline", "PmSampling"),
        (
            "source",
            "MemoryWorkloadAnalysis MemoryWorkloadAnalysis_Tables SchedulerStats WarpStateStats "
            "SourceCounters InstructionStats",
        ),
    ],
)
def test_each_goal_asks_for_its_sections_alone(collect, goal, added):
    plan = collect(goal=goal, kernel="k", dry_run=True)
    assert values(plan.argv, "--section") == [
        "SpeedOfLight",
        "LaunchStats",
        "Occupancy",
        *added.split(),
    ]
    assert values(plan.argv, "--import-source") == ["yes"] * (goal == "source")
    assert values(plan.argv, "--launch-count") == ["1"]
    assert "--set" not in plan.argv
    assert plan.expected_passes < plan.full_passes


def test_a_survey_takes_one_pass_and_has_a_limit(collect):
    plan = collect(goal="survey", dry_run=True)
    assert values(plan.argv, "--metrics") == ["gpu__time_duration.sum"]
    assert "--section" not in plan.argv
    assert (plan.expected_passes, values(plan.argv, "--launch-count")) == (1, ["500"])


@pytest.mark.parametrize(
    "chosen",
    [
        {"kernel": "k"},
        {"kernel_regex": "k"},
        {"kernel_id": "::k:2"},
        {"nvtx_range": "step"},
        {"launch_skip": 0},
        {"launch_count": 2},
        {"profiler_api": True},
    ],
)
def test_any_filter_allows_a_deep_capture(collect, chosen):
    plan = collect(goal="full", reason="To archive", dry_run=True, **chosen)
    assert values(plan.argv, "--set") == ["full"]
    assert plan.expected_passes == plan.full_passes


@pytest.mark.parametrize(
    ("command", "launcher"),
    [
        (["./app"], None),
        (["python", "train.py"], None),
        (["/bin/bash", "-c", "./app"], "bash"),
        (["./run.sh"], "run.sh"),
        (["torchrun", "train.py"], "torchrun"),
        (["python3", "-m", "torch.distributed.run", "train.py"], "torch.distributed.run"),
        (["mpirun", "-n", "2", "./app"], "mpirun"),
        (["srun", "./app"], "srun"),
        (["uv", "run", "train.py"], "uv"),
    ],
)
def test_children_are_followed_only_behind_a_launcher(collect, command, launcher):
    plan = collect(command, dry_run=True)
    assert values(plan.argv, "--target-processes") == ["all" if launcher else "application-only"]
    assert any(f"`{launcher}` is a launcher" in note for note in plan.notes) == bool(launcher)
    assert plan.argv[-len(command) :] == command


def conditions(plan):
    flags = ("--cache-control", "--clock-control", "--replay-mode")
    return [values(plan.argv, flag)[0] for flag in flags]


def test_stable_and_realistic_are_kept_apart(collect):
    stable, realistic = (collect(measure=m, dry_run=True) for m in ("stable", "realistic"))
    assert (conditions(stable), stable.program_runs) == (["all", "base", "kernel"], 1)
    assert conditions(realistic) == ["none", "none", "application"]
    assert realistic.program_runs == realistic.expected_passes > 1
    assert values(realistic.argv, "--app-replay-mode") == ["strict"]
    assert "runs about 9 times" in render_collect_profile(realistic)
    assert "are flushed" in stable.trade_off and "are not flushed" in realistic.trade_off


def test_clock_locking_can_be_forbidden(collect, monkeypatch):
    monkeypatch.setenv("NCU_MCP_LOCK_CLOCKS", "0")
    plan = collect(clocks="boost", dry_run=True)
    assert conditions(plan) == ["all", "none", "kernel"]
    assert "NCU_MCP_LOCK_CLOCKS" in render_collect_profile(plan)


def test_mig_gets_free_clocks_and_a_label(collect):
    plan = collect(env={"CUDA_VISIBLE_DEVICES": "MIG-1234"}, dry_run=True)
    assert conditions(plan) == ["all", "none", "kernel"]
    assert "MIG instance" in render_collect_profile(plan)


def test_a_dry_run_needs_no_ncu_and_writes_nothing(collect, project):
    assert collect(dry_run=True).argv[0] == "ncu"
    assert "No ncu was found" in error_of(collect)
    assert list(project.iterdir()) == []


def test_a_huge_command_stays_within_the_reply_budget(collect):
    command = ["./app", *["x" * 100] * 1000]
    assert len(render_collect_profile(collect(command, dry_run=True))) < 4000
    assert len(error_of(collect, command, goal="full")) < 4000


def test_the_arguments_are_the_requests_fields_and_fit_the_tool_list():
    parameters = set(inspect.signature(collect_profile).parameters) - {"session", "watcher"}
    assert parameters == set(Request.__struct_fields__)
    tool = next(tool for tool in TOOLS if tool.name == "collect_profile")
    assert len(json.dumps(tool.schema) + tool.description) < 5500
