"""`check_environment`: what works on this machine."""

import os
from collections.abc import Iterator

from ncu_mcp.capture.machine import fit
from ncu_mcp.capture.machine.empty_trace import try_tracing
from ncu_mcp.capture.machine.probe import (
    Machine,
    Permission,
    counter_holders,
    counter_permission,
    is_wsl,
    probe,
)
from ncu_mcp.capture.outcome.permission import TRACE_NEEDS_NONE
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight.ncu import INSTALL_REMEDY, Installation, Ncu
from ncu_mcp.report.ncu_log.known_errors import PERMISSION_REMEDY
from ncu_mcp.results.environment import Environment, GpuInfo, Problem
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.session import Session

_ELSEWHERE = (
    "If this is a container, start it with `--gpus all`. If the GPU is on another machine, run the "
    "server there (`ssh HOST ncu-mcp serve`). On a Slurm login node, capture with "
    '`launcher=["srun", ...]`.'
)


def check_environment(session: Session) -> Environment:
    """Show whether captures can work here (ncu, nsys, GPUs, permission), and the remedy if
    not. Call it before a first capture or after a failed one."""
    machine, installation = probe(os.environ), session.service(Installation)
    problems: list[Problem] = []
    try:
        ncu = fit.choose(installation.allowed(), machine)
        problems += _ncu_problems(ncu, machine, installation)
    except NcuMcpError as error:
        ncu = None
        problems.append(_blocker("no-ncu", error.problem, error.remedy))
    permission, wsl = counter_permission(), is_wsl()
    problems += _gpu_problems(machine)
    problems += _counter_problems(permission, machine.mig, wsl)
    nsys, trace_problem = try_tracing()
    if trace_problem:
        instead = "`auto` will use a survey, which can miss the kernel that matters."
        problems.append(_caution("no-trace", f'goal="trace" won\'t work. {instead}', trace_problem))
    can_capture = not any(problem.blocks_capture for problem in problems)
    works = [
        "You can analyse, compare and export existing reports.",
        "`collect_profile` with `dry_run` gives a command to run on another machine.",
    ]
    if ncu:
        works.append("`query_metrics` with `chip` looks up the metrics that a chip has.")
    if not trace_problem and (machine.visible or machine.has_unlisted_gpu):
        works.append(TRACE_NEEDS_NONE)
    if can_capture:
        works.append("`collect_profile` can capture.")
    return Environment(
        can_capture=can_capture,
        ncu=ncu.path if ncu else None,
        ncu_version=ncu.version if ncu else None,
        nsys=nsys.path if nsys else None,
        nsys_version=nsys.version if nsys else None,
        can_trace=not trace_problem,
        driver=machine.driver,
        gpus=[
            GpuInfo(index=gpu.index, name=gpu.name, mig=gpu.mig, visible=gpu in machine.visible)
            for gpu in machine.gpus
        ],
        counter_permission=permission,
        mig=machine.mig,
        wsl=wsl,
        works=works,
        problems=problems,
    )


def _ncu_problems(
    ncu: Ncu | None, machine: Machine, installation: Installation
) -> Iterator[Problem]:
    if ncu is None:
        problem = "No ncu was found on PATH or in the usual CUDA and Nsight Compute folders."
        yield _blocker("no-ncu", problem, INSTALL_REMEDY)
        return
    misfits = list(fit.misfits(ncu, machine))
    yield from misfits
    if misfits:
        fitting = (one for one in installation.found() if not any(fit.misfits(one, machine)))
        if other := next(fitting, None):
            problem = f"ncu {other.version} at {code(other.path, 300)} fits this machine."
            yield _caution("better-ncu", problem, "Set NCU_MCP_NCU to that path, or unset it.")
    elif machine.has_unlisted_gpu or not all(fit.is_checked(ncu, gpu) for gpu in machine.visible):
        problem = "Whether this ncu supports the GPU can't be checked from here."
        yield _caution("gpu-not-checked", problem, 'A capture with goal="survey" will tell.')
    if "PmSampling" not in ncu.sections:
        problem = f'ncu {ncu.version} cannot sample counters over time, as goal="timeline" needs.'
        yield _caution("no-pm-sampling", problem, "For that, set NCU_MCP_NCU to a newer ncu.")


def _gpu_problems(machine: Machine) -> Iterator[Problem]:
    if machine.visible or machine.has_unlisted_gpu:
        return
    if machine.gpus:
        yield _blocker(
            "no-visible-gpu",
            "CUDA_VISIBLE_DEVICES hides every GPU from the server.",
            "Unset it, or give it a GPU's number, in the client's settings or in a call's `env`.",
        )
    elif machine.driver:
        problem = "An NVIDIA driver is loaded, but no GPU can be reached."
        remedy = f"See what `nvidia-smi` says, and reboot if the driver was updated. {_ELSEWHERE}"
        yield _blocker("no-gpu", problem, remedy)
    else:
        yield _blocker("no-driver", "No NVIDIA driver or GPU was found.", _ELSEWHERE)


def _counter_problems(permission: Permission, mig: bool, wsl: bool) -> Iterator[Problem]:
    if permission == "admin_only":
        problem = "The driver lets only administrators read GPU counters (ERR_NVGPUCTRPERM)."
        once = 'For one capture, collect_profile with launcher=["sudo"] prints a command to run.'
        yield _blocker("counter-permission", problem, f"{PERMISSION_REMEDY} {once}")
    if holders := counter_holders():
        yield _caution(
            "counters-busy",
            f"These are running and may hold the counters: {', '.join(holders)}.",
            "If a capture fails for that reason, wait for them to end. Whoever runs DCGM can pause "
            "it with `dcgmi profile --pause`.",
        )
    if mig:
        problem = "MIG is on, so clocks can't be locked."
        yield _caution("mig", problem, "Times will vary with the clock, so compare cycle counts.")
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
