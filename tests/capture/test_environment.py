import os

import pytest

from ncu_mcp.api.environment import check_environment
from ncu_mcp.capture.machine import permission_from
from ncu_mcp.render.markdown.environment import render_check_environment
from tests.capture.helpers import values


def problem_ids(result):
    return {problem.id for problem in result.problems}


def test_without_ncu_it_says_what_works_anyway(session, no_ncu):
    result = check_environment(session)
    assert not result.can_capture and "no-ncu" in problem_ids(result)
    assert "existing reports" in render_check_environment(result)


def test_a_wrong_ncu_setting_is_reported_and_not_passed_over(session, monkeypatch):
    monkeypatch.setenv("NCU_MCP_NCU", "/absent/ncu")
    assert "NCU_MCP_NCU does not name" in render_check_environment(check_environment(session))


def test_gpus_mig_and_wsl(session, collect, real_ncu, project, monkeypatch):
    smi = project / "nvidia-smi"
    smi.write_text(
        "#!/bin/sh\necho '0, NVIDIA A100, 580.65, Enabled'; echo '1, T4, 580.65, [N/A]'\n"
    )
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    monkeypatch.setenv("WSL_DISTRO_NAME", "Debian")
    result = check_environment(session)
    assert (result.ncu_version, result.driver) == ("2026.1.0", "580.65")
    assert [(gpu.name, gpu.mig) for gpu in result.gpus] == [("NVIDIA A100", True), ("T4", False)]
    assert {"mig", "wsl"} <= problem_ids(result)
    for gpu, clocks in (("0", "none"), ("1", "base")):
        plan = collect(env={"CUDA_VISIBLE_DEVICES": gpu}, dry_run=True)
        assert values(plan.argv, "--clock-control") == [clocks]


@pytest.mark.parametrize(
    ("parameters", "capabilities", "permission"),
    [
        ("RmProfilingAdminOnly: 0", "0000000000000000", "allowed"),
        ("RmProfilingAdminOnly: 1", "000001ffffffffff", "allowed"),
        ("RmProfilingAdminOnly: 1", "00000000a80425fb", "admin_only"),  # root in a container
        ("", "000001ffffffffff", "unknown"),
    ],
)
def test_counter_permission(parameters, capabilities, permission):
    assert permission_from(parameters, f"CapEff:\t{capabilities}") == permission
