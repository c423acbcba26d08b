import pytest

from ncu_mcp.api.environment import check_environment
from ncu_mcp.capture.machine import probe
from ncu_mcp.capture.machine.probe import permission_from
from ncu_mcp.render.markdown.environment import render_check_environment
from tests.capture.helpers import values
from tests.support import real
from tests.support.gpus import A100, B200, H100, P100, T4, V100, install_gpus


def problem_ids(result):
    return {problem.id for problem in result.problems}


def test_without_ncu_it_says_what_works_anyway(session, no_ncu):
    result = check_environment(session)
    assert not result.can_capture and "no-ncu" in problem_ids(result)
    assert "existing reports" in render_check_environment(result)


def test_a_wrong_ncu_setting_is_reported_and_not_passed_over(session, monkeypatch):
    monkeypatch.setenv("NCU_MCP_NCU", "/absent/ncu")
    assert "NCU_MCP_NCU does not name" in render_check_environment(check_environment(session))


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setattr("ncu_mcp.api.environment.counter_permission", lambda: "allowed")
    monkeypatch.setattr("ncu_mcp.api.environment.counter_holders", list)
    return lambda *given, **more: install_gpus(tmp_path / "smi", monkeypatch, *given, **more)


def blockers(result):
    return {problem.id for problem in result.problems if problem.blocks_capture}


@pytest.mark.parametrize(
    ("driver", "present", "expected"),
    [
        ("580.65", [H100], set()),
        ("470.82", [V100], {"driver-too-old", "unsupported-gpu"}),
        ("580.65", [V100], {"unsupported-gpu"}),
        ("580.65", [P100], {"unsupported-gpu"}),
        ("550.54", [A100], {"driver-too-old"}),
        ("580.65", [], {"no-driver"}),
    ],
)
def test_ready_only_when_ncu_the_driver_and_the_gpu_fit(
    session, real_ncu, gpus, driver, present, expected
):
    gpus(driver, *present)
    result = check_environment(session)
    assert (blockers(result), result.can_capture) == (expected, not expected)
    assert ("# Ready to capture" in render_check_environment(result)) == (not expected)


def test_a_driver_without_a_gpu(session, real_ncu, gpus, tmp_path, monkeypatch):
    gpus("580.65")
    (tmp_path / "version").write_text("NVRM version: NVIDIA UNIX Kernel Module  580.65.06  Sun")
    monkeypatch.setattr(probe, "_DRIVER_FOLDER", tmp_path)
    assert blockers(check_environment(session)) == {"no-gpu"}


def test_a_compatibility_package_makes_an_older_driver_do(session, real_ncu, gpus):
    gpus("535.104", A100, cuda="13.0")
    assert check_environment(session).can_capture


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("", {"no-visible-gpu"}), ("7,0", {"no-visible-gpu"}), ("1", {"unsupported-gpu"})],
)
def test_only_visible_gpus_count(session, real_ncu, gpus, monkeypatch, visible, expected):
    gpus("580.65", H100, V100)
    mixed = check_environment(session)
    assert mixed.can_capture and "# Ready to capture" not in render_check_environment(mixed)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert blockers(check_environment(session)) == expected


@pytest.mark.slow
def test_an_installed_ncu_that_fits_is_preferred(session, collect, gpus, monkeypatch):
    new, old = (real.nsight(version) / "ncu" for version in ("2026.1", "2023.2"))
    monkeypatch.delenv("NCU_MCP_NCU", raising=False)
    monkeypatch.setattr("ncu_mcp.nsight.ncu._candidates", lambda: [new, old])
    gpus("550.54", V100)
    assert check_environment(session).ncu == collect(dry_run=True).argv[0] == str(old)
    monkeypatch.setenv("NCU_MCP_NCU", str(new))
    named = check_environment(session)
    assert not named.can_capture and str(old) in render_check_environment(named)
    monkeypatch.delenv("NCU_MCP_NCU")
    monkeypatch.setattr("ncu_mcp.nsight.ncu._candidates", lambda: [old, new])
    gpus("580.65", B200)
    assert check_environment(session).ncu == str(new)


def test_gpus_mig_and_wsl(session, collect, real_ncu, gpus, monkeypatch):
    gpus("580.65", A100 | {"mig.mode.current": "Enabled"}, T4)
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
