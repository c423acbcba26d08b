"""The example kernels. Compiling needs `nvcc`; the rest needs a GPU, and skips without one."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ncu_mcp.analysis.rules import RULES
from ncu_mcp.api.environment import check_environment
from tests.capture.helpers import error_of
from tests.support import real
from tests.support.installs import ROOT

KERNELS = ROOT / "examples" / "kernels"
PROGRAMS = sorted(path.stem for path in KERNELS.glob("*.cu"))

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def record(*arguments):
    argv = [sys.executable, KERNELS / "record.py", "--build-dir", "build", "--out-dir", "out"]
    subprocess.run([*argv, *arguments], check=True)


@pytest.fixture
def gpu(session):
    if not check_environment(session).can_capture:
        pytest.skip("needs a GPU")


def test_each_finding_has_a_pair():
    pairs = {name.replace("_", "-") for name in PROGRAMS} - {"gemm", "vector-add"} | {"low-reuse"}
    assert pairs == {rule.id for rule in RULES}


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_compiles_and_explains_its_usage(program):
    record("--build-only", "--arch", "sm_80", "--only", program)
    done = subprocess.run([f"build/{program}", "wrong"], capture_output=True, text=True)
    assert done.returncode == 64 and done.stderr.startswith("usage:")


def test_the_recording_script_computes_the_real_gain(stand_in, project, monkeypatch):
    # The kernels can't run here, so the compiler makes a program that does nothing.
    (project / "nvcc").write_text('#!/bin/sh\nfor last; do :; done; cp /bin/true "$last"\n')
    (project / "nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    names = ("transposeCoalesced", "transposeNoBankConflicts")
    stand_in.play(*({"report": real.report(f"nvidia:{name}.ncu-rep")} for name in names))
    record("--only", "shared_bank_conflicts")
    (pair,) = json.loads((project / "out/recordings.json").read_text())["pairs"]
    assert pair["finding"] in pair["findings"] and pair["slow"]["passes"] == 42
    assert pair["real_gain"] == pytest.approx(1.42, abs=0.01)


def test_on_a_gpu_triage_costs_at_most_a_third_of_full(gpu, project):
    record("--only", "vector_add")
    passes = json.loads((project / "out/recordings.json").read_text())["vector_add"]["passes"]
    assert passes["survey"] == 1
    assert passes["triage"] <= passes["full"] / 3


@pytest.mark.parametrize("program", [name for name in PROGRAMS if name != "vector_add"])
def test_on_a_gpu_the_fault_is_found_and_its_fix_pays(gpu, project, program):
    record("--only", program)
    (pair,) = json.loads((project / "out/recordings.json").read_text())["pairs"]
    assert pair["finding"] in pair["findings"]
    assert pair["real_gain"] > 1.05


def test_on_a_gpu_auto_and_a_missed_filter(gpu, collect):
    record("--build-only", "--only", "gemm")
    result = collect(["build/gemm", "naive"], goal="auto")
    assert (result.status, result.kernels[0].name) == ("done", "gemm_naive")
    assert "`gemm_naive`" in error_of(collect, ["build/gemm", "naive"], kernel="gemm")
