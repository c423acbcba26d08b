import re

import pytest

from tests.capture.helpers import values

pytestmark = pytest.mark.usefixtures("no_ncu")


@pytest.mark.parametrize(
    ("call", "includes"),
    [
        ({"nvtx_range": "step"}, ["step/", "step"]),
        ({"nvtx_range": "step/"}, ["step/"]),
        ({"nvtx_range": "step", "nvtx_kind": "push_pop"}, ["step/"]),
        ({"nvtx_range": "step", "nvtx_kind": "start_end"}, ["step"]),
        ({"nvtx_range": "app@a step"}, ["app@a step/", "app@a step"]),
        ({"nvtx_range": "layer[0]/mm, 2+*/"}, [r"layer\[0\]\/mm\, 2\+\*/"]),
        ({"nvtx_range": "a/*/b]", "nvtx_kind": "expression"}, ["a/*/b]"]),
        ({"nvtx_range": "a/,b,c", "nvtx_kind": "expression"}, ["a/", "b,c"]),
    ],
)
def test_nvtx_ranges_of_both_kinds(collect, call, includes):
    argv = collect(dry_run=True, **call).argv
    assert "--nvtx" in argv
    assert values(argv, "--nvtx-include") == includes


def test_a_python_program_keeps_its_backward_pass_in_range(collect):
    def scope(command, **more):
        argv = collect(command, nvtx_range="step", dry_run=True, **more).argv
        return values(argv, "--nvtx-push-pop-scope")

    assert scope(["python", "train.py"]) == ["process"]
    assert scope(["python", "train.py"], nvtx_scope="thread") == scope(["./app"]) == []


@pytest.mark.parametrize(
    ("call", "name", "base"),
    [
        ({"kernel": "gemm"}, "gemm", []),
        ({"kernel": "regex:gemm.*"}, "regex:gemm.*", []),
        ({"kernel_regex": "(?<!s)gemm"}, "regex:(?<!s)gemm", []),
        ({"kernel_regex": "gemm<float"}, "regex:gemm<float", ["demangled"]),
        ({"kernel": "_Z4gemmPf"}, "_Z4gemmPf", ["mangled"]),
    ],
)
def test_kernel_filters(collect, call, name, base):
    argv = collect(dry_run=True, **call).argv
    assert (values(argv, "--kernel-name"), values(argv, "--kernel-name-base")) == ([name], base)


@pytest.mark.parametrize(
    ("typed", "matches", "misses"),
    [
        (
            "gemm<16, float>",
            "void gemm<(int)16, float>(float *)",
            "void gemm<(int)160, float>(float *)",
        ),
        ("gemm<16,float>", "void gemm<16, float>(float *)", "void sgemm<16, float>(float *)"),
        ("at::native::fill", "void at::native::fill<float>(int)", "void at::fill<float>(int)"),
    ],
)
def test_template_text_is_matched_against_the_demangled_name(collect, typed, matches, misses):
    argv = collect(kernel=typed, dry_run=True).argv
    assert values(argv, "--kernel-name-base") == ["demangled"]
    pattern = values(argv, "--kernel-name")[0].removeprefix("regex:")
    assert re.search(pattern, matches) and not re.search(pattern, misses)


def test_ranks_leave_collectives_out_unless_they_have_a_communicator(collect):
    call = {"launcher": ["srun", "--ntasks=8"], "dry_run": True}
    argv = collect(**call).argv
    pattern = values(argv, "--kernel-name")[0].removeprefix("regex:")
    assert re.search(pattern, "gemm") and not re.search(pattern, "ncclDevKernel_AllReduce")
    assert argv[:3] == ["srun", "--ntasks=8", "ncu"]
    assert values(argv, "--export")[0].endswith("/rank_%q{SLURM_PROCID}.ncu-rep")
    argv = collect(communicator="tcp", **call).argv
    assert "--kernel-name" not in argv and "--lockstep-kernel-launch" in argv
    assert values(argv, "--communicator-tcp-num-peers") == ["8"]


def test_mpich_is_told_from_open_mpi(collect, project):
    for name in ("mpirun", "mpiexec.hydra"):
        (project / name).touch(0o755)
    argv = collect(launcher=[str(project / "mpirun")], dry_run=True).argv
    assert "%q{PMI_RANK}" in values(argv, "--export")[0]


def test_the_program_is_killed_only_on_request(collect):
    assert "--kill" not in collect(dry_run=True).argv
    assert values(collect(kill=True, dry_run=True).argv, "--kill") == ["yes"]
