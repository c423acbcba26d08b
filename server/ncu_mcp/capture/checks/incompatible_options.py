"""Options that can't go together, or that the installed `ncu` lacks. Pure."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from ncu_mcp.capture.checks.refusal import Refusal
from ncu_mcp.capture.checks.working_rules import ELSEWHERE
from ncu_mcp.capture.plan.auto_steps import NCU_FILTERS
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.nsight.ncu import Ncu
from ncu_mcp.report import launchers
from ncu_mcp.safe_text.quoting import code

_CONFLICT = "conflict"
_COLLECTIVE = re.compile(r"^(?!.*\(\?!).*(?:nccl|nvshmem)", re.IGNORECASE)  # not as an exclusion
_MOST_MPS_CLIENTS = 60  # what an MPS server takes
_STARTS_SCRIPTS = re.compile(r"(?:torch|deepspeed|accelerate).*")
_NCU_ONLY = (
    *("kernel_id", "launch_count", "sections", "metrics", "import_source", "source_folders"),
    *("replay_mode", "whole_graphs", "details", "pm_sampling_interval", "pm_sampling_buffer"),
    *("warp_sampling_interval", "warp_sampling_passes"),
)
_NO_PYTHON = frozenset({"--no-python", "--no_python"})


def conflicts(request: Request, ncu: Ncu | None) -> Iterator[Refusal]:
    yield from _tracing(request)
    if ncu:
        yield from _unsupported(request, ncu)
    yield from _ranges_and_graphs(request)
    yield from _idle_options(request)
    yield from _other_launchers(request)
    yield from _ranks(request)
    yield from _concurrent_processes(request)


def _without(request: Request, why: str, *names: str, rule: str = _CONFLICT) -> Iterator[Refusal]:
    """Refuse those of the arguments `names` that were given. `why` has a `{}` for them."""
    given = [name for name in names if name in request.arguments()]
    if given:
        blank = Request(command=())
        changes: dict[str, Any] = {name: getattr(blank, name) for name in given}
        yield Refusal(rule, why.format(" or ".join(f"`{name}`" for name in given)), **changes)


def _unsupported(request: Request, ncu: Ncu) -> Iterator[Refusal]:
    rule = "ncu-version"
    lacks = f"ncu {ncu.version} does not support {{}}. NCU_MCP_NCU can name a newer one."
    missing = [name for name in request.all_sections if name not in ncu.sections]
    if missing:
        kept = [name for name in request.sections if name in ncu.sections]
        goal = "triage" if request.goal == "timeline" else request.goal
        why = lacks.format(f"the section {', '.join(missing)}")
        yield Refusal(rule, why, sections=kept, goal=goal)
    needs = {
        "--pm-sampling-interval": ("pm_sampling_interval", "pm_sampling_buffer"),
        "--mps": ("mps_clients",),
        "--communicator": ("communicator", "communicator_host"),
        "--nvtx-push-pop-scope": ("nvtx_scope",) if request.nvtx_scope == "process" else (),
    }
    for option, names in needs.items():
        if option not in ncu.options:
            yield from _without(request, lacks, *names, rule=rule)
    if request.clock_control == "boost" and not ncu.has_boost_clocks:
        yield Refusal(rule, lacks.format("boost clocks"), clocks="base")


def _tracing(request: Request) -> Iterator[Refusal]:
    if request.goal == "trace":
        why = "A trace times the whole run and reads no counters, so it can't take {}."
        yield from _without(request, why, *NCU_FILTERS, *_NCU_ONLY)
        if request.nvtx_kind == "expression":
            yield Refusal(_CONFLICT, why.format("an NVTX expression"), nvtx_kind=None)
    elif request.goal != "auto":
        why = '{} is for a trace, which goal="trace" and "auto" make.'
        yield from _without(request, why, "trace_s", "keep_trace", "operators")


def _ranges_and_graphs(request: Request) -> Iterator[Refusal]:
    if request.replays_ranges:
        if request.goal in ("auto", "diagnosis", "source"):
            why = f"`{request.goal}` studies one kernel, and range replay merges a range's kernels."
            yield Refusal(_CONFLICT, why, replay_mode=None)
        if not request.nvtx_range and not request.profiler_api:
            why = "Range replay needs a range: `nvtx_range`, or `profiler_api`."
            yield Refusal(_CONFLICT, why, nvtx_range="RANGE_NAME")
        why = "Range replay gives one result for each range, and can't take {}."
        names = ("kernel", "kernel_regex", "kernel_id", "name_base", "nvtx_exclude", "per_shape")
        source = ("import_source", "source_folders") if request.imports_source else ()
        yield from _without(request, why, *names, *source)
    if request.replay != "kernel":
        why = "{} needs kernel replay, and so a stable capture."
        yield from _without(request, why, "whole_graphs")
    if request.goal in ("auto", "diagnosis", "source"):
        why = f"{{}} loses the per-instruction metrics that `{request.goal}` needs."
        yield from _without(request, why, "whole_graphs")


def _idle_options(request: Request) -> Iterator[Refusal]:
    """`ncu` would accept these and do nothing."""
    if not request.nvtx_range:
        yield from _without(request, "{} needs `nvtx_range`.", "nvtx_kind", "nvtx_scope")
    if request.import_source is False:
        yield from _without(request, "{} needs the source to be imported.", "source_folders")
    if not request.launcher:
        yield from _without(request, "{} needs `launcher`.", "rank_env")
    if request.communicator != "tcp":
        yield from _without(request, '{} needs communicator="tcp".', "communicator_host")
    if request.goal in ("full", "auto"):
        return
    sampled = {
        "PmSampling": request.pm_sampling_interval or request.pm_sampling_buffer,
        "SourceCounters": request.warp_sampling_interval is not None
        or request.warp_sampling_passes,
    }
    for section, is_tuned in sampled.items():
        if is_tuned and section not in request.all_sections:
            why = f"These sampling settings apply to the section {section}, which is not collected."
            yield Refusal(_CONFLICT, why, sections=[*request.sections, section])


def _other_launchers(request: Request) -> Iterator[Refusal]:
    """`launcher` goes before `ncu`, and some programs can't start that, or start no ranks."""
    launcher, command = list(request.launcher), list(request.command)
    if not launcher:
        return
    torchrun = launchers.torchrun_in(launcher)
    name = torchrun or launchers.rank_launcher(launcher) or ""
    takes_script = _STARTS_SCRIPTS.fullmatch(name) and not _NO_PYTHON.intersection(launcher)
    takes_module = launcher[-1] in ("-m", "--module")
    if takes_script and torchrun and not request.communicator and not takes_module:
        why = f"{code(name)} would run ncu as a Python script, unless it is given --no-python."
        starter = next(word for word in launcher if launchers.runs_python([word]))
        if launchers.program_name(starter) == "torchrun":
            starter = str(PurePath(starter).with_name("python"))
        is_script = command[0].endswith(".py") or command[0] == "-m"
        python = [starter] * is_script
        yield Refusal(
            _CONFLICT, why, launcher=[*launcher, "--no-python"], command=[*python, *command]
        )
    elif takes_script:
        why = f"{code(name)} would run ncu as a Python script, so it belongs in `command`."
        has_python = launchers.program_name(command[0]).startswith("python")
        whole = [*launcher, *command[has_python:]]
        shared = request.communicator and "shmem"
        yield Refusal(_CONFLICT, why, command=whole, launcher=(), communicator=shared)
    elif not name and not request.rank_env and _is_wrapper(launcher):
        why = f"`launcher` is for programs that start ranks, and {code(launcher[0])} starts none."
        yield Refusal(_CONFLICT, why, command=[*launcher, *command], launcher=())


def _is_wrapper(launcher: list[str]) -> bool:
    first = launchers.program_name(launcher[0])
    return bool(launchers.known_launcher(launcher)) or first in ELSEWHERE


def _ranks(request: Request) -> Iterator[Refusal]:
    wrapped = {"command": [*request.launcher, *request.command], "launcher": (), "processes": "mpi"}
    inner = launchers.rank_launcher(request.command) or ""
    if request.launcher and inner.startswith(("mpi", "srun")):
        why = "`command` is what each rank runs, so it can't hold the launcher too."
        yield Refusal(_CONFLICT, why, launcher=())
    if request.launcher and request.reruns_program and request.goal != "trace":
        why = (
            "A rank can't restart by itself, so application replay (and a realistic capture) must "
            "wrap the whole job, which works on one node."
        )
        yield Refusal(_CONFLICT, why, **wrapped)
    if request.launcher and request.communicator == "shmem":
        why = "The shmem communicator needs one ncu around all ranks."
        yield Refusal(_CONFLICT, why, **wrapped)
    if request.communicator == "tcp" and not request.launcher:
        why = "The tcp communicator joins one ncu per rank (`launcher`); within one ncu, use shmem."
        yield Refusal(_CONFLICT, why, communicator="shmem")
    if request.communicator == "tcp" and not launchers.rank_count(request.launcher):
        is_torchrun = launchers.torchrun_in(request.launcher)
        count = ["--nnodes", "1", "--nproc-per-node", "2"] if is_torchrun else ["-n", "2"]
        why = (
            f"The tcp communicator needs the launcher's number of ranks, as in `{' '.join(count)}`."
        )
        yield Refusal(_CONFLICT, why, launcher=[*request.launcher, *count])
    named = request.kernel or request.kernel_regex or request.kernel_id or ""
    if request.has_ranks and _COLLECTIVE.search(named) and not request.communicator:
        why = "A collective waits for its peers, so replaying it on one rank hangs."
        why += " MPS can't take the `communicator` that it needs." * bool(request.mps_clients)
        communicator = "tcp" if request.launcher else "shmem"
        yield Refusal("collectives-hang", why, communicator=communicator, mps_clients=None)


def _concurrent_processes(request: Request) -> Iterator[Refusal]:
    if request.mps_clients:
        yield from _without(request, "MPS can't be combined with {}.", "communicator")
        ranks = launchers.rank_count(request.launcher)
        if ranks and ranks != request.mps_clients:
            yield Refusal(_CONFLICT, "Under MPS, each rank is one client.", mps_clients=ranks)
        if not request.launcher and request.mps_clients > _MOST_MPS_CLIENTS:
            why = f"MPS takes at most {_MOST_MPS_CLIENTS} clients."
            yield Refusal(_CONFLICT, why, mps_clients=1)
    if not request.mps_clients and request.communicator != "shmem":
        return
    mode = "MPS" if request.mps_clients else "The shmem communicator"
    if request.reruns_program:
        why = f"{mode} works with kernel or range replay, and so only in a stable capture."
        replay = "range" if request.replays_ranges else None
        yield Refusal(_CONFLICT, why, measure="stable", replay_mode=replay)
    names = ("kernel_id", "skip_before_match", "whole_graphs", "per_shape")
    yield from _without(request, f"{mode} can't take {{}}.", *names)
