"""The example kernels. Compiling them needs `nvcc`, and running them a GPU."""

import shutil
import subprocess
import sys

import pytest

from ncu_mcp.api.environment import check_environment
from ncu_mcp.diagnose.rules import RULES
from scripts.gpu_checks.bench import build
from scripts.gpu_checks.kernels import PAIRS
from tests.support.installs import ROOT

KERNELS = ROOT / "examples" / "kernels"
PROGRAMS = sorted(path.stem for path in KERNELS.glob("*.cu"))

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def test_each_finding_has_a_pair():
    assert {check.name for check in PAIRS} == {rule.id for rule in RULES}


@needs_nvcc
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.lengthy
def test_it_compiles_and_explains_its_usage(program, project):
    done = subprocess.run(
        [build(program, project, "sm_80"), "wrong"], capture_output=True, text=True
    )
    assert done.returncode == 64 and done.stderr.startswith("usage:")


@needs_nvcc
@pytest.mark.slow
def test_on_a_gpu_each_fault_is_found_and_its_fix_pays(session):
    if not check_environment(session).can_capture:
        pytest.skip("needs a GPU")
    only = ["--only", "passes", "--only", "pairs"]
    subprocess.run([sys.executable, ROOT / "scripts/gpu_check.py", *only], check=True)
