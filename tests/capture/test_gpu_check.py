"""scripts/gpu_check.py, and through it each example workload, against the stand-ins."""

import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from scripts.gpu_checks.archive import Outcome, write_archive
from scripts.gpu_checks.workloads import TRACE_S
from tests.capture.helpers import values
from tests.support import programs as p
from tests.support import real
from tests.support.installs import ROOT
from tests.support.programs import kernel, program

TIMED = ("llm-generate", "resnet-train")
PASSING = (
    *("trace", "jax-step", "baseline", "several-kernels", "endless-trace", "endless-loop"),
    *("endless-cancelled", "autotuned-matmul", "torch-compile", "cuda-graph", "nvtx-range"),
    *("child-process", "missed-filter", "cancel-in-replay", "shared-bank-conflicts"),
    "block-sizes",
)


@pytest.fixture
def played(stand_in, stand_in_nsys, session, tmp_path):
    workloads = p.workloads()
    traces = {name: stand_in_nsys.export_of(its) for name, its in workloads.items()}
    with closing(sqlite3.connect(traces["training_loop.py"])) as endless:  # nsys ended this trace
        endless.execute(f"create table ANALYSIS_DETAILS as select {TRACE_S * 10**9} as duration")
    for name in ("llm_generate", "resnet_train", "jax_step"):
        traces[f"{name}.py"] = real.measured(f"{name}.sqlite")
    stand_in_nsys.play({name: str(path) for name, path in traces.items()})
    survey = session.reports.open(real.measured("auto/jax_step/jax_step-survey.ncu-rep"))
    examples = {
        "resnet_train.py": p.recorded(traces["resnet_train.py"], tmp_path / "resnet.json"),
        "jax_step.py": program(
            {"kernel": its.kernel, "ns": its.duration_ns, "grid": its.grid, "block": its.block}
            for its in survey.reader.report.launches
        ),
        "gemm naive": program([kernel("gemm_naive", 400)] * 2, prints="correct", pass_seconds=0.05),
        "shared_bank_conflicts slow": program([{}, {}], prints="correct"),
        "shared_bank_conflicts fixed": program([{}, {}], p.FIXED, prints="correct"),
        "vector_add 64": program([kernel("vector_add", 160, block=64)] * 2, prints="correct"),
        "vector_add": program([kernel("vector_add", 72)] * 2, prints="correct"),
        "": program(),  # the other examples launch nothing, so their checks fail
    }
    stand_in.play({"programs": workloads | examples})


@pytest.fixture
def gpu_check(stand_in, project, monkeypatch):
    # Nothing can run here, so the compiler makes a program that does nothing.
    (project / "nvcc").write_text('#!/bin/sh\nfor last; do :; done; cp /bin/true "$last"\n')
    (project / "nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    monkeypatch.setenv("NCU_MCP_LOCK_CLOCKS", "0")

    def run(only, *arguments):
        script = [sys.executable, ROOT / "scripts/gpu_check.py", "--out-dir", "out"]
        script += [f"--only={name}" for name in only]
        done = subprocess.run([*script, *arguments], capture_output=True, text=True)
        (path,) = (project / "out").iterdir()
        archive = zipfile.ZipFile(path)
        checks = json.loads(archive.read("summary.json"))["checks"]
        return done, archive, {check["name"]: check for check in checks}

    return run


@pytest.mark.lengthy
def test_it_runs_to_its_end_past_failures(gpu_check, played, stand_in):
    only = (*TIMED, *PASSING, "passes", "divergence")
    done, archive, checks = gpu_check(only, "--seconds", "3000", "--python", "/bin/true")
    assert (done.returncode, done.stderr) == (1, "")
    assert {name: checks[name]["why"] for name in PASSING} == dict.fromkeys(PASSING, "")
    # Without a profiler, this Python ends at once.
    assert [checks[name]["why"][:30] for name in TIMED] == ["The answer is right, but took "] * 2
    assert [checks[name]["figures"]["target"] for name in TIMED] == [1.3, 2.3]
    assert checks["jax-step"]["figures"]["goals"] == ["survey", "diagnosis"]
    assert "no-kernels" in checks["divergence"]["why"]
    conflicts = checks["shared-bank-conflicts"]
    assert conflicts["figures"]["real_gain"] == pytest.approx(1.42, abs=0.01)
    passes = {goal: found["real"] for goal, found in checks["passes"]["figures"].items()}
    assert passes["survey"] < passes["triage"] < passes["diagnosis"] < passes["full"]
    assert b'==PROF== Profiling "matmul"' in archive.read("autotuned-matmul/ncu.log")
    assert "nvtx-range/nvtx_range-diagnosis.ncu-rep" in archive.namelist()
    assert "llm-generate/llm_generate-trace.trace.npz" in archive.namelist()
    assert {tuple(values(argv, "--clock-control")) for argv in stand_in.calls} == {("none",)}
    assert all((ROOT / argv[-1]).exists() for argv in stand_in.calls if argv[-1].endswith(".py"))


def test_a_workload_without_its_packages_is_not_run(gpu_check, project):
    (project / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "$@"\n')
    (project / "python").chmod(0o755)
    done, _, checks = gpu_check(["jax-step"], "--python", "./python")
    assert (done.returncode, list(checks)) == (0, ["jax-step"])
    assert (checks["jax-step"]["status"], checks["jax-step"]["why"]) == ("not run", "It needs jax.")


def test_checks_past_its_time_are_not_run(gpu_check, stand_in):
    done, _, checks = gpu_check(["pairs"], "--seconds", "1")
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
