"""The real `ncu` on a static program, which is as far as it goes without a GPU."""

import shutil

import pytest

from ncu_mcp.capture.machine.chips import chip_metrics, has_metric
from ncu_mcp.nsight.ncu import Installation
from tests.capture.helpers import MPIRUN, corrected_call, error_of
from tests.support import real
from tests.support.installs import find_nsight

RANGE = {"nvtx_range": "step"}
# Every argument that reaches the command line, in as few runs as their conflicts allow.
MATRIX = {
    "survey": {"goal": "survey", "processes": "children", "process_filter": "exclude-tree:cc1"},
    "triage": {"launch_skip": 2, "launch_count": 3, "skip_before_match": 1, "kill": True},
    "memory": {"goal": "memory", "kernel": "gemm<16, float>", "metrics": ["dram__bytes.sum"]},
    "latency": {
        "goal": "latency",
        "kernel_id": "::regex:^k:2",
        "warp_sampling_interval": 0,
        "warp_sampling_passes": 20,
    },
    "source": {"goal": "source", "kernel": "_Z1kv", "source_folders": ["a", "b"], "clocks": "none"},
    "full": {
        "goal": "full",
        "reason": "To archive",
        "kernel_regex": "^(?!x)",
        "profiler_api": True,
    },
    "auto": {"goal": "auto", "nvtx_range": "d@a[0], b", "nvtx_exclude": "c/", "processes": "mpi"},
    "sections": {
        "kernel": "-k",
        "sections": ["ComputeWorkloadAnalysis", "SpeedOfLight_RooflineChart"],
    },
    "shapes": {"kernel": "k", "per_shape": True, "launch_skip": 1, "kill": True},
    "realistic": {"measure": "realistic", "kernel": "k", "kill": True},
    "application": {"replay_mode": "application", "goal": "source", **RANGE},
    "range": {"replay_mode": "range", "goal": "full", "reason": "To archive", **RANGE},
    "app-range": {"replay_mode": "app-range", "measure": "realistic", "profiler_api": True},
    "graphs": {"whole_graphs": True, "goal": "memory", "launch_skip": 1},
    "timeline": {
        "goal": "timeline",
        "kernel": "k",
        "pm_sampling_interval": 400000,
        "pm_sampling_buffer": 50000000,
    },
    "scope": {"nvtx_scope": "process", "nvtx_kind": "push_pop", **RANGE},
    "mps": {"mps_clients": 1, "replay_mode": "range", **RANGE},
    "boost": {"clocks": "boost"},
    "shmem": {"communicator": "shmem", "kernel_regex": "nccl"},
}
LACKS = {
    "2026.1": (),
    "2025.3": ("boost", "shmem"),
    "2023.2": ("boost", "shmem", "timeline", "scope", "mps"),
}
VERSIONS = ["2026.1", *(pytest.param(v, marks=pytest.mark.slow) for v in ("2025.3", "2023.2"))]


def assert_accepted(message):
    # ncu starts the program only once it has accepted every option.
    assert "the stub ran" in message, message
    # With any options or none, 2025.3 now and then crashes as it exits.
    assert "(no-kernels)" in message or "Segmentation fault" in message, message


@pytest.fixture(params=VERSIONS)
def version(request, monkeypatch):
    monkeypatch.setenv("NCU_MCP_NCU", str(real.nsight(request.param) / "ncu"))
    return request.param


@pytest.mark.parametrize("case", MATRIX)
@pytest.mark.lengthy
def test_ncu_accepts_the_plan_or_the_plan_is_refused_first(collect, stub, version, case):
    message = error_of(collect, [stub], **MATRIX[case])
    if case in LACKS[version]:
        assert "(ncu-version)" in message
        assert collect(**corrected_call(message), dry_run=True).status == "planned"
    else:
        assert_accepted(message)


def test_only_a_bare_survey_leaves_out_the_code(collect, real_ncu):
    calls = ({"goal": "survey"}, {"goal": "survey", "import_source": True}, {"goal": "triage"})
    plans = [collect(dry_run=True, **call) for call in calls]
    assert ["--import-sass" in plan.argv for plan in plans] == [True, False, False]


def test_mps_clients_run_beside_their_control(collect, stub, real_ncu):
    call = {"mps_clients": 2, "timeout_s": 6, "nvtx_scope": "process", **RANGE}
    plan = collect([stub], dry_run=True, **call)
    assert [argv[-1] for argv in plan.client_argvs] == [stub, stub] and stub not in plan.argv
    message = error_of(collect, [stub], **call)
    # A client is found when it first calls CUDA, which the stub never does.
    assert "Failed to discover MPS clients" in message and message.count("the stub ran") == 2


@pytest.mark.parametrize("more", [{}, {"communicator": "tcp", "communicator_host": "127.0.0.1"}])
def test_each_rank_of_open_mpi_gets_its_own_ncu(collect, stub, real_ncu, project, more):
    real.require(shutil.which("mpirun"), "Open MPI")
    message = error_of(collect, [stub, "env", "OMPI_COMM_WORLD_RANK"], launcher=MPIRUN, **more)
    assert_accepted(message)
    assert "RANK is 0" in message and "RANK is 1" in message
    assert not list(project.glob("ncu_reports/[!.]*"))


def test_awkward_names_and_arguments_arrive_untouched(collect, stub, real_ncu, project):
    shutil.copy(stub, project / "@x")
    (project / "config.ncu-cfg").write_text("[*]\n--section = NoSuchSection\n")
    words = ["--help", "--", "", "a b", "$HOME", "@file", "; touch pwned", "é"]
    message = error_of(collect, ["@x", "args", *words], out_dir="100%d é")
    assert_accepted(message)
    assert "".join(f"[{word}]" for word in words) in message


def test_secrets_that_the_program_prints_are_hidden(collect, stub, real_ncu, monkeypatch):
    monkeypatch.setenv("DB_PASS", "inherited-value")
    assert "inherited-value" not in error_of(collect, [stub, "env", "DB_PASS"])
    said = error_of(collect, [stub, "args", "--wandb-key", "given-value", "plain-word"])
    assert "given-value" not in said and "plain-word" in said


def test_stdin_is_closed_and_rule_files_stay_out_of_home(collect, stub, real_ncu, project):
    assert "stdin is closed" in error_of(collect, [stub, "stdin"], env={"HOME": str(project)})
    assert not (project / "Documents").exists()


def test_output_is_bounded(collect, stub, real_ncu):
    message = error_of(collect, [stub, "flood"])
    assert_accepted(message)
    assert len(message) < 3000 and "the end of 50,000,0" in message


def test_an_environment_value_reaches_the_program_and_no_reply(collect, stub, real_ncu):
    message = error_of(collect, [stub, "env", "KEY"], env={"KEY": "hunter2", "LEVEL": "WARNING"})
    assert "KEY is <hidden>" in message and "hunter2" not in message
    assert_accepted(message)


def test_real_failures_get_their_cause(collect, stub, real_ncu):
    assert "failed with error code 7" in error_of(collect, [stub, "exit", "7"])
    assert "(program-not-found)" in error_of(collect, ["./absent"])
    assert "(program-not-found)" in error_of(collect, [stub], launcher=["/absent/srun"])


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine with no driver")
def test_no_driver_is_named(collect, real_ncu):
    assert "(no-driver)" in error_of(collect, [shutil.which("true")])


def test_chip_metrics(real_ncu):
    assert "DRAM" in chip_metrics("GH100")["dram__bytes_read"]
    assert has_metric("gh100", "dram__bytes_read.sum.per_second")
    assert not has_metric("gh100", "dram__bytes_read.pct")
    assert not has_metric("gb202", "dram__bytes_read.sum")
    assert "Did you mean `gh100`?" in error_of(chip_metrics, "h100")


def test_chip_metrics_say_that_they_need_ncu(no_ncu):
    assert "needs ncu" in error_of(chip_metrics, "gh100")


def test_ncu_is_found_beyond_path_and_past_its_npm_namesake(project, monkeypatch):
    real.nsight()
    for folder in ("npm", "cuda/bin"):
        (project / folder).mkdir(parents=True)
    (project / "npm/ncu").write_text("#!/bin/sh\necho 17.1.0\n")
    (project / "npm/ncu").chmod(0o755)
    (project / "cuda/bin/ncu").symlink_to(find_nsight() / "ncu")
    monkeypatch.delenv("NCU_MCP_NCU", raising=False)
    monkeypatch.setenv("PATH", f"{project / 'npm'}:/usr/bin:/bin")
    monkeypatch.setenv("CUDA_HOME", str(project / "cuda"))
    ncu = next(Installation().allowed())
    assert ncu.version.startswith("20") and "npm" not in ncu.path
    assert "--kernel-name" in ncu.options and "SpeedOfLight" in ncu.sections
