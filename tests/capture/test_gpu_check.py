"""scripts/gpu_check.py, and through it each example workload, against the stand-in."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from scripts.gpu_checks.archive import Outcome, write_archive
from tests.capture.helpers import values
from tests.support import programs as p
from tests.support.installs import ROOT
from tests.support.programs import kernel, program

WORKLOADS = (
    *("endless-loop", "endless-cancelled", "autotuned-matmul", "torch-compile", "cuda-graph"),
    *("nvtx-range", "child-process", "missed-filter", "cancel-in-replay"),
)


@pytest.fixture
def gpu_check(stand_in, project, monkeypatch):
    # The kernels can't run here, so the compiler makes a program that does nothing.
    (project / "nvcc").write_text('#!/bin/sh\nfor last; do :; done; cp /bin/true "$last"\n')
    (project / "nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    monkeypatch.setenv("NCU_MCP_LOCK_CLOCKS", "0")
    examples = {
        "gemm naive": program([kernel("gemm_naive", 400)] * 2, prints="correct", pass_seconds=0.05),
        "shared_bank_conflicts slow": program([{}, {}], prints="correct"),
        "shared_bank_conflicts fixed": program([{}, {}], p.FIXED, prints="correct"),
        "vector_add": program([{}, {}], prints="correct"),
        "": program(),  # the other examples launch nothing, so their checks fail
    }
    stand_in.play({"programs": p.workloads() | examples})

    def run(*arguments):
        script = [sys.executable, ROOT / "scripts/gpu_check.py", "--out-dir", "out"]
        done = subprocess.run([*script, *arguments], capture_output=True, text=True)
        (path,) = (project / "out").iterdir()
        archive = zipfile.ZipFile(path)
        checks = json.loads(archive.read("summary.json"))["checks"]
        return done, archive, {check["name"]: check for check in checks}

    return run


def test_it_runs_to_its_end_past_failures(gpu_check, stand_in):
    done, archive, checks = gpu_check("--seconds", "3000")
    assert (done.returncode, done.stderr) == (1, "")
    assert {name: checks[name]["why"] for name in WORKLOADS} == dict.fromkeys(WORKLOADS, "")
    assert "not run" not in {check["status"] for check in checks.values()}
    assert "no-kernels" in checks["divergence"]["why"]
    conflicts = checks["shared-bank-conflicts"]
    assert conflicts["status"] == checks["block-sizes"]["status"] == "passed"
    assert conflicts["figures"]["real_gain"] == pytest.approx(1.42, abs=0.01)
    passes = {goal: found["real"] for goal, found in checks["passes"]["figures"].items()}
    assert passes["survey"] < passes["triage"] < passes["diagnosis"] < passes["full"]
    assert b'==PROF== Profiling "matmul"' in archive.read("autotuned-matmul/ncu.log")
    assert "nvtx-range/nvtx_range-diagnosis.ncu-rep" in archive.namelist()
    assert {tuple(values(argv, "--clock-control")) for argv in stand_in.calls} == {("none",)}
    assert all((ROOT / argv[-1]).exists() for argv in stand_in.calls if argv[-1].endswith(".py"))


def test_only_runs_what_is_named(gpu_check):
    done, _, checks = gpu_check("--only", "nvtx-range")
    assert (done.returncode, list(checks)) == (0, ["nvtx-range"])


def test_checks_past_its_time_are_not_run(gpu_check, stand_in):
    done, _, checks = gpu_check("--only", "pairs", "--seconds", "1")
    assert (done.returncode, stand_in.calls) == (1, [])
    assert {check["why"] for check in checks.values()} == {"No time was left."}


def test_the_archive_keeps_the_first_reports_that_fit(project):
    for name, size in (("a", 60_000), ("b", 60_000), ("c", 20_000)):
        (project / name).mkdir()
        (project / name / "r.ncu-rep").write_bytes(os.urandom(size))
    write_archive(project / "out.zip", [Outcome(name, "passed") for name in "abc"], project, 10**5)
    summary = json.loads(zipfile.ZipFile(project / "out.zip").read("summary.json"))
    assert summary["reports_left_out"] == ["b/r.ncu-rep"]
    assert (project / "out.zip").stat().st_size < 10**5
