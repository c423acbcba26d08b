"""`check_environment`: what works on this machine."""

import os
from collections.abc import Iterator

from ncu_mcp.capture import machine
from ncu_mcp.capture.install import INSTALL_REMEDY, Installation, Ncu
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.known_errors import PERMISSION_REMEDY
from ncu_mcp.results.environment import Environment, GpuInfo, Problem
from ncu_mcp.session import Session

_OLDEST_SUPPORTED = "2023.2"


def check_environment(session: Session) -> Environment:
    """Show whether captures can work here (ncu, driver, GPUs, counter permission), and the remedy
    if not. Call it before a first capture or after a failed one."""
    problems: list[Problem] = []
    try:
        ncu = session.service(Installation).ncu()
        problems += _ncu_problems(ncu)
    except NcuMcpError as error:
        ncu = None
        problems.append(_blocker("no-ncu", error.problem, error.remedy))
    gpus = machine.list_gpus()
    driver = machine.driver_version(gpus)
    permission = machine.counter_permission()
    mig, wsl = machine.uses_mig(gpus, os.environ), machine.is_wsl()
    problems += _machine_problems(driver, permission, mig, wsl)
    can_capture = not any(problem.blocks_capture for problem in problems)
    works = [
        "Analysing, comparing and exporting existing reports, which needs no GPU or ncu.",
        "Planning a capture to run elsewhere: collect_profile with dry_run.",
    ]
    if ncu:
        works.append("Looking up a chip's metrics: query_metrics with `chip`.")
    if can_capture:
        works.append("Capturing with collect_profile.")
    return Environment(
        can_capture=can_capture,
        ncu=ncu.path if ncu else None,
        ncu_version=ncu.version if ncu else None,
        driver=driver,
        gpus=[GpuInfo(index=gpu.index, name=gpu.name, mig=gpu.mig) for gpu in gpus],
        counter_permission=permission,
        mig=mig,
        wsl=wsl,
        works=works,
        problems=problems,
    )


def _ncu_problems(ncu: Ncu | None) -> Iterator[Problem]:
    if ncu is None:
        problem = "No ncu was found on PATH or in the usual CUDA and Nsight Compute folders."
        yield _blocker("no-ncu", problem, INSTALL_REMEDY)
    elif ncu.version < _OLDEST_SUPPORTED:
        problem = (
            f"ncu {ncu.version} is older than {_OLDEST_SUPPORTED}, and may refuse our options."
        )
        yield _caution("old-ncu", problem, INSTALL_REMEDY)
    elif "PmSampling" not in ncu.sections:
        problem = f'ncu {ncu.version} has no PM sampling, so goal="timeline" is unavailable.'
        yield _caution("no-pm-sampling", problem, "NCU_MCP_NCU can name a newer one.")


def _machine_problems(
    driver: str | None, permission: machine.Permission, mig: bool, wsl: bool
) -> Iterator[Problem]:
    if driver is None:
        yield _blocker(
            "no-driver",
            "No NVIDIA driver or GPU was found.",
            "In a container, start it with --gpus all. For a remote GPU, run the server there "
            '(`ssh HOST ncu-mcp serve`); on a login node, capture with launcher=["srun", ...].',
        )
    if permission == "admin_only":
        problem = "The driver keeps GPU counters for administrators (ERR_NVGPUCTRPERM)."
        yield _blocker("counter-permission", problem, PERMISSION_REMEDY)
    if holders := machine.counter_holders():
        yield _caution(
            "counters-busy",
            f"These are running and may hold the counters: {', '.join(holders)}.",
            "If a capture finds them busy, wait; DCGM's owner can run `dcgmi profile --pause`.",
        )
    if mig:
        problem = "MIG is on, so clocks can't be locked."
        yield _caution("mig", problem, "Captures use free clocks, and say so. Compare cycles.")
    if wsl:
        yield _caution(
            "wsl",
            "On WSL, Windows decides who may read the counters, which can't be checked from here.",
            "Allow GPU performance counters in the NVIDIA Control Panel. It needs WSL 2, and "
            "driver 525 or later on Windows 11 (545 on Windows 10).",
        )


def _blocker(problem_id: str, problem: str, remedy: str) -> Problem:
    return Problem(id=problem_id, problem=problem, remedy=remedy, blocks_capture=True)


def _caution(problem_id: str, problem: str, remedy: str) -> Problem:
    return Problem(id=problem_id, problem=problem, remedy=remedy, blocks_capture=False)
