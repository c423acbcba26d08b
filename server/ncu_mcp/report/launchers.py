"""What a command says about the processes that will launch kernels."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PureWindowsPath

_RANK_LAUNCHERS = re.compile(
    r"(?:mpirun|mpiexec|orterun|prterun)(?:\.\w+)?|srun|jsrun|aprun|flux|horovodrun|torchrun"
    r"|deepspeed|accelerate"
)
_WRAPPERS = re.compile(
    r"(?:ba|da|z|k|c|tc|fi|a)?sh|pwsh|powershell|cmd|uvx?|poetry|pipenv|pixi|pdm|hatch|tox|nox"
    r"|conda|(?:micro)?mamba|env|time|timeout|nice|nohup|stdbuf|taskset|numactl|xargs|make|ninja"
    r"|cmake|ctest|cargo|bazel|just|npm|npx|vllm|.+\.(?:sh|bash|bat|cmd)"
)
_RANK_MODULES = re.compile(r"torch\.distributed\.(?:run|launch)|accelerate\..*|deepspeed\..*")
_SERVERS = re.compile(
    r"(?:^| )((?:vllm|sglang|lmdeploy|ollama) serve|vllm\.entrypoints\.[\w.]*api_server"
    r"|sglang\.launch_server|trtllm-serve|tritonserver|text-generation-launcher"
    r"|llama-server)(?: |$)"
)
_PYTHON = re.compile(r"i?python[\d.]*t?|pytest|torchrun|deepspeed|accelerate|.+\.py")
_RANK_COUNT = re.compile(r"(?:^| )(?:--?np|--?n|--ntasks)[ =]?(\d+)(?: |$)")
_TORCHRUN_COUNT = re.compile(r"--(nproc[-_]per[-_]node|nnodes)[ =](\S+)")
_NUMBER = re.compile(r"\d{1,9}")
_SEVERAL_PLACES = re.compile(r"(?:^| )(?:-N|--nodes|--(?:ntasks|tasks)-per-node)[ =]?(?:[2-9]|1\d)")
# These are also the usual way to start a program of one process.
_OFTEN_ALONE = re.compile(r"srun|jsrun|aprun|flux|accelerate(?:\..*)?")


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


def known_server(command: Sequence[str]) -> str | None:
    """The name of a program that runs until it is stopped, mostly with its kernels in a child."""
    words = " ".join(command).split()  # also those of `sh -c "..."`
    names = " ".join(map(program_name, words))
    if not (match := _SERVERS.search(names)):
        return None
    # Among another program's arguments, a server's name is only a word.
    before = words[: names.count(" ", 0, match.start(1))]
    starts_it = not before or known_launcher(before) or runs_python(before[:1])
    has_script = any(word.endswith(".py") or word.startswith("./") for word in before[1:])
    return match[1] if starts_it and not has_script and "-m" not in before[:-1] else None


def torchrun_in(launcher: Sequence[str]) -> str | None:
    """It starts and numbers the ranks, also under srun or mpirun."""
    names = map(program_name, launcher)
    return next((name for name in names if name in ("torchrun", "torch.distributed.run")), None)


def runs_here(launcher: Sequence[str]) -> bool:
    """False where a scheduler, or a launcher that we don't know, picks the node and the GPUs."""
    if not launcher:
        return True
    name = rank_launcher(launcher)
    return bool(name and not _OFTEN_ALONE.fullmatch(name))


def runs_python(command: Sequence[str]) -> bool:
    return any(_PYTHON.fullmatch(program_name(word)) for word in command)


def rank_count(launcher: Sequence[str]) -> int | None:
    text = " ".join(launcher[1:])
    if not torchrun_in(launcher):
        match = _RANK_COUNT.search(text)
        return int(match[1]) if match else None
    # These can also be `gpu`, or a range of nodes.
    given = {name.replace("_", "-"): value for name, value in _TORCHRUN_COUNT.findall(text)}
    factors = given.get("nproc-per-node", ""), given.get("nnodes", "1")
    return int(factors[0]) * int(factors[1]) if all(map(_NUMBER.fullmatch, factors)) else None


def starts_several_ranks(command: Sequence[str]) -> bool:
    """Whether a recorded command is likely to have run as more than one rank."""
    words = " ".join(command).split()  # also those of `sh -c "..."`
    # A launcher may come second, as after the interpreter that runs it.
    name = len(words) > 1 and (rank_launcher(words) or rank_launcher(words[1:]))
    if not name:
        return False
    start = next(i for i, word in enumerate(words) if name in (word, program_name(word)))
    own = _own_words(words[start:])
    # A colon starts another program's ranks.
    if (count := rank_count(own)) and ":" not in words:
        return count > 1
    return not _OFTEN_ALONE.fullmatch(name) or bool(_SEVERAL_PLACES.search(" ".join(own)))


def _own_words(launch: Sequence[str]) -> Sequence[str]:
    """A launcher and its options, without the program, whose own `-n` is no rank count."""
    for position, (before, word) in enumerate(pairwise(launch), 1):
        may_be_value = before.startswith("-") and "=" not in before and not before[-1].isdigit()
        is_program = word.startswith("./") or _PYTHON.fullmatch(program_name(word))
        is_subcommand = position == 1 and word in ("run", "launch")
        if not (word.startswith("-") or is_subcommand) and (is_program or not may_be_value):
            return launch[:position]
    return launch
