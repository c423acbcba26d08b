"""What a command's first word says about the processes that will launch kernels."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from ncu_mcp.capture.request import Request

_RANK_LAUNCHERS = re.compile(
    r"(?:mpirun|mpiexec|orterun|prterun)(?:\.\w+)?|srun|jsrun|aprun|flux|horovodrun|torchrun"
    r"|deepspeed|accelerate"
)
_WRAPPERS = re.compile(
    r"(?:ba|da|z|k|c|tc|fi|a)?sh|pwsh|powershell|cmd|uvx?|poetry|pipenv|pixi|pdm|hatch|tox|nox"
    r"|conda|(?:micro)?mamba|env|time|timeout|nice|nohup|stdbuf|taskset|numactl|xargs|make|ninja"
    r"|cmake|ctest|cargo|bazel|just|npm|npx|.+\.(?:sh|bash|bat|cmd)"
)
_RANK_MODULES = re.compile(r"torch\.distributed\.(?:run|launch)|accelerate\..*|deepspeed\..*")
_PYTHON = re.compile(r"i?python[\d.]*t?|pytest|torchrun|deepspeed|accelerate|.+\.py")
_RANK_COUNT = re.compile(r"(?:^| )(?:--?np|--?n|--ntasks)[ =]?(\d+)(?: |$)")


def program_name(word: str) -> str:
    return PureWindowsPath(word).name.removesuffix(".exe")  # splits on both kinds of slash


def rank_launcher(command: Sequence[str]) -> str | None:
    """The launcher in `command` that starts several ranks, if there is one."""
    first = program_name(command[0])
    if _RANK_LAUNCHERS.fullmatch(first):
        return first
    if _WRAPPERS.fullmatch(first):
        return next(filter(_RANK_LAUNCHERS.fullmatch, map(program_name, command[1:])), None)
    if _PYTHON.fullmatch(first):
        return next(filter(_RANK_MODULES.fullmatch, command[1:]), None)
    return None


def known_launcher(command: Sequence[str]) -> str | None:
    """The name of a first word that leaves the GPU work to its children."""
    first = program_name(command[0])
    return rank_launcher(command) or (first if _WRAPPERS.fullmatch(first) else None)


def runs_python(command: Sequence[str]) -> bool:
    return any(_PYTHON.fullmatch(program_name(word)) for word in command)


def rank_count(launcher: Sequence[str]) -> int | None:
    match = _RANK_COUNT.search(" ".join(launcher[1:]))
    return int(match[1]) if match else None


def follows_children(request: Request) -> bool:
    if request.processes == "children" or request.process_filter:
        return True
    # Under a launcher prefix each rank has its own ncu, whose application is the rank itself.
    wraps_ranks = request.processes == "mpi" and not request.launcher
    return wraps_ranks or request.communicator == "shmem" or bool(known_launcher(request.command))


def has_ranks(request: Request) -> bool:
    return bool(request.launcher or request.processes == "mpi" or rank_launcher(request.command))
