"""Where a capture runs: its folders, its environment, and the machine."""

import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from filelock import SoftFileLock, Timeout

from ncu_mcp.capture.machine.fit import choose
from ncu_mcp.capture.machine.probe import Machine, probe
from ncu_mcp.capture.machine.user_setup import find_program, user_environment
from ncu_mcp.capture.plan.commands import Setting
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.tracing import NSYS_SUFFIX, TABLE_SUFFIX
from ncu_mcp.capture.workspace.git_ignore import DEFAULT_OUT_DIR, make_ignored
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight.ncu import Installation
from ncu_mcp.nsight.nsys import find_working
from ncu_mcp.report import launchers
from ncu_mcp.report.aims import AIM_SUFFIX
from ncu_mcp.report.suffixes import RAW_CSV_SUFFIX, REPORT_SUFFIX
from ncu_mcp.safe_text.privacy import names_a_secret, secrets_in
from ncu_mcp.safe_text.quoting import code

RECORD_SUFFIX = ".capture.json"

_TAKE_OVER_S = 0.1  # the first try only removes a dead owner's file
_RANK_VARIABLES = {
    "srun": "SLURM_PROCID",
    "jsrun": "OMPI_COMM_WORLD_RANK",
    "orterun": "OMPI_COMM_WORLD_RANK",
    "prterun": "OMPI_COMM_WORLD_RANK",
    "aprun": "ALPS_APP_PE",
    "flux": "FLUX_TASK_RANK",
}


@dataclass(frozen=True, slots=True)
class Workspace:
    cwd: Path
    out_dir: Path
    setting: Setting
    machine: Machine
    env: Mapping[str, str] = field(repr=False)  # all that the program will see
    secrets: tuple[str, ...] = field(repr=False)  # to hide wherever the program's words are shown

    def unused_stem(self, request: Request) -> Path:
        """A report name that takes nothing's place."""
        return next(
            stem
            for stem in self._stems(request)
            if not _is_used(stem) and not os.path.lexists(_reservation(stem))
        )

    @contextmanager
    def reserved_stem(self, request: Request) -> Iterator[Path]:
        """An unused name that no other capture gets, on any GPU or node.

        ncu writes its report late and refuses a file that exists, so a hidden one holds the name.
        It names its owner, so one that a killed process left on this host is taken over.
        """
        make_ignored(self.out_dir)
        for stem in self._stems(request):
            if _is_used(stem):
                continue
            try:
                reservation = SoftFileLock(_reservation(stem)).acquire(timeout=_TAKE_OVER_S)
            except Timeout:
                continue
            with reservation:
                if not _is_used(stem):  # by a capture that ended meanwhile
                    yield stem
                    return

    def finds(self, program: str) -> bool:
        return os.path.lexists(self.cwd / program) or self.find(program) is not None

    def find(self, program: str) -> Path | None:
        return find_program(program, self.cwd, self.env)

    def _stems(self, request: Request) -> Iterator[Path]:
        wanted = request.name.removesuffix(REPORT_SUFFIX) if request.name else _name(request)
        return (self.out_dir / (wanted if n == 1 else f"{wanted}-{n}") for n in count(1))


def open_workspace(request: Request, installation: Installation) -> Workspace:
    cwd = Path(os.path.expanduser(request.cwd or ".")).resolve()
    if not cwd.is_dir():
        raise NcuMcpError(f"`cwd` {code(cwd, 300)} is not a folder.", "Give one that exists.")
    out_dir = (cwd / Path(os.path.expanduser(request.out_dir or DEFAULT_OUT_DIR))).resolve()
    if out_dir.exists() and not out_dir.is_dir():
        raise NcuMcpError(f"`out_dir` {code(out_dir, 300)} is a file.", "Give a folder.")
    env = {**user_environment(), **request.env}
    inherited = (value for name, value in os.environ.items() if names_a_secret(name))
    machine = probe(env)
    may_trace = request.goal == "trace" or (request.goal == "auto" and not request.names_one_kernel)
    nsys, nsys_problem = find_working() if may_trace else (None, "")
    setting = Setting(
        ncu=None if request.goal == "trace" else choose(installation.allowed(), machine),
        nsys=nsys,
        nsys_problem=nsys_problem,
        mig=machine.mig,
        rank_env=rank_variable(request, env),
    )
    given = (*secrets_in(request.launcher), *secrets_in(request.command))
    secrets = (*request.env.values(), *inherited, *given, platform.node())
    return Workspace(cwd, out_dir, setting, machine, env, secrets)


def _is_used(stem: Path) -> bool:
    ends = ("", REPORT_SUFFIX, RECORD_SUFFIX, AIM_SUFFIX, TABLE_SUFFIX, NSYS_SUFFIX)
    # Another report's export would pass for this one's.
    more = (f"-rank_0{NSYS_SUFFIX}", RAW_CSV_SUFFIX)
    return any(os.path.lexists(f"{stem}{end}") for end in (*ends, *more))


def _reservation(stem: Path) -> Path:
    return stem.with_name(f".{stem.name}.reserved")


def _name(request: Request) -> str:
    """After the script or the program, and the goal."""
    names = [launchers.program_name(word) for word in request.command]
    program = next((name for name in names if name.endswith(".py")), names[0])
    stem = re.sub(r"[^\w+-]", "_", program.removesuffix(".py"))[:40].lstrip("+-")
    return f"{stem}-{request.goal}"


def rank_variable(request: Request, env: Mapping[str, str]) -> str | None:
    if launchers.torchrun_in(request.launcher):
        return "RANK"
    launcher = next((word for word in request.launcher if launchers.rank_launcher([word])), "")
    name = launchers.program_name(launcher)
    if not name.startswith("mpi"):
        return _RANK_VARIABLES.get(name)
    # MPICH, MVAPICH and Intel MPI also call theirs mpirun, and start ranks through Hydra.
    path = Path(shutil.which(launcher, path=env.get("PATH")) or launcher).resolve()
    beside_hydra = path.with_name("mpiexec.hydra").exists()
    is_open_mpi = path.name in ("orterun", "prterun", "prte") or "openmpi" in path.name
    return "PMI_RANK" if beside_hydra and not is_open_mpi else "OMPI_COMM_WORLD_RANK"
