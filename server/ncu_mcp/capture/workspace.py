"""Where a capture runs: its folders, its environment, and the machine."""

import os
import platform
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ncu_mcp import launchers
from ncu_mcp.capture import machine
from ncu_mcp.capture.install import Ncu
from ncu_mcp.capture.plan import REPORT_SUFFIX, Setting
from ncu_mcp.capture.request import Request
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.privacy import names_a_secret, secrets_in
from ncu_mcp.quoting import code

RECORD_SUFFIX = ".capture.json"

_DEFAULT_OUT_DIR = "ncu_reports"
_RANK_VARIABLES = {
    "srun": "SLURM_PROCID",
    "jsrun": "OMPI_COMM_WORLD_RANK",
    "orterun": "OMPI_COMM_WORLD_RANK",
    "prterun": "OMPI_COMM_WORLD_RANK",
    "aprun": "ALPS_APP_PE",
    "flux": "FLUX_TASK_RANK",
    "torchrun": "RANK",
}


@dataclass(frozen=True, slots=True)
class Workspace:
    cwd: Path
    out_dir: Path
    setting: Setting
    env: Mapping[str, str] = field(repr=False)  # all that the program will see
    secrets: tuple[str, ...] = field(repr=False)  # to hide wherever the program's words are shown

    def unused_stem(self, request: Request) -> Path:
        """A report name that takes nothing's place."""
        wanted = request.name.removesuffix(REPORT_SUFFIX) if request.name else _name(request)
        names = (wanted if n == 1 else f"{wanted}-{n}" for n in count(1))
        return self.out_dir / next(name for name in names if not self._is_taken(name))

    def _is_taken(self, stem: str) -> bool:
        endings = ("", REPORT_SUFFIX, RECORD_SUFFIX)
        return any(os.path.lexists(self.out_dir / f"{stem}{ending}") for ending in endings)

    def finds(self, program: str) -> bool:
        return os.path.lexists(self.cwd / program) or self.which(program) is not None

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.env.get("PATH"))


def open_workspace(request: Request, ncu: Ncu | None) -> Workspace:
    cwd = Path(os.path.expanduser(request.cwd or ".")).resolve()
    if not cwd.is_dir():
        raise NcuMcpError(f"`cwd` {code(cwd, 300)} is not a folder.", "Give one that exists.")
    out_dir = (cwd / Path(os.path.expanduser(request.out_dir or _DEFAULT_OUT_DIR))).resolve()
    if out_dir.exists() and not out_dir.is_dir():
        raise NcuMcpError(f"`out_dir` {code(out_dir, 300)} is a file.", "Give a folder.")
    env = {**os.environ, **request.env}
    inherited = (value for name, value in os.environ.items() if names_a_secret(name))
    setting = Setting(
        ncu=ncu, mig=machine.uses_mig(machine.list_gpus(), env), rank_env=_rank_env(request, env)
    )
    secrets = (*request.env.values(), *inherited, *secrets_in(request.command), platform.node())
    return Workspace(cwd, out_dir, setting, env, secrets)


def _name(request: Request) -> str:
    """After the script or the program, and the goal."""
    names = [launchers.program_name(word) for word in request.command]
    program = next((name for name in names if name.endswith(".py")), names[0])
    stem = re.sub(r"[^\w+-]", "_", program.removesuffix(".py"))[:40].lstrip("+-")
    return f"{stem}-{request.goal}"


def _rank_env(request: Request, env: Mapping[str, str]) -> str | None:
    launcher = next((word for word in request.launcher if launchers.rank_launcher([word])), "")
    name = launchers.program_name(launcher)
    if not name.startswith("mpi"):
        return _RANK_VARIABLES.get(name)
    # MPICH, MVAPICH and Intel MPI also call theirs mpirun, and start ranks through Hydra.
    path = Path(shutil.which(launcher, path=env.get("PATH")) or launcher).resolve()
    beside_hydra = path.with_name("mpiexec.hydra").exists()
    is_open_mpi = path.name in ("orterun", "prterun", "prte") or "openmpi" in path.name
    return "PMI_RANK" if beside_hydra and not is_open_mpi else "OMPI_COMM_WORLD_RANK"
