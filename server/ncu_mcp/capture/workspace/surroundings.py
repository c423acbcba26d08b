"""What a plan says of where it will run: the program, the folder and the GPUs."""

from collections.abc import Iterator
from pathlib import Path

from ncu_mcp.capture.machine.fit import misfits
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.capture.workspace.git_ignore import would_be_staged
from ncu_mcp.report import launchers
from ncu_mcp.results.capture import Surroundings
from ncu_mcp.safe_text.quoting import code

_ENVIRONMENT_FOLDERS = (".venv", "venv")


def surroundings(request: Request, workspace: Workspace) -> Surroundings:
    program = workspace.find(request.command[0])
    gpus = [f"{gpu.index}: {gpu.name}" for gpu in workspace.machine.visible]
    is_known = launchers.runs_here(request.launcher) and not workspace.machine.has_unlisted_gpu
    return Surroundings(
        program=str(program) if program else None,
        cwd=str(workspace.cwd),
        gpus=gpus if is_known else None,
    )


def surroundings_notes(request: Request, workspace: Workspace) -> Iterator[str]:
    if own := _projects_own(request.command[0], workspace):
        yield (
            f"The project has its own {code(own, 300)}, which is not the one that will run. To use "
            "it, give that path in `command`."
        )
    if would_be_staged(workspace.out_dir):
        yield (
            f"`git add` would pick up the reports in {code(workspace.out_dir, 300)}, which hold "
            "the host's name, the command and the source. Add them to .gitignore."
        )
    if not launchers.runs_here(request.launcher):
        return
    machine, ncu = workspace.machine, workspace.setting.ncu
    if machine.gpus and not machine.visible:
        yield "CUDA_VISIBLE_DEVICES hides every GPU."
    if machine.order_may_differ:
        yield (
            "These GPUs are different models, so CUDA and nvidia-smi may number them differently. "
            "To be sure of the GPU, set CUDA_DEVICE_ORDER=PCI_BUS_ID in `env`."
        )
    if ncu:
        yield from (f"{misfit.problem} {misfit.remedy}" for misfit in misfits(ncu, machine))


def _projects_own(name: str, workspace: Workspace) -> Path | None:
    """An editor starts the server without activating the project's virtual environment."""
    if name != launchers.program_name(name):
        return None
    found = (workspace.find(f"{folder}/bin/{name}") for folder in _ENVIRONMENT_FOLDERS)
    own = next(filter(None, found), None)
    return own if own != workspace.find(name) else None
