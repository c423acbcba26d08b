"""From a request to the commands that will run, and what they will cost. Pure."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.capture.plan.notes import plan_notes, trade_off
from ncu_mcp.capture.plan.options import Option, capture_options
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.nsight.ncu import Ncu
from ncu_mcp.nsight.nsys import Nsys
from ncu_mcp.report import launchers
from ncu_mcp.report.suffixes import REPORT_SUFFIX

# With MPS these belong to the ncu that starts a client, not to the one that measures.
_CLIENT_FLAGS = (
    "--nvtx",
    "--nvtx-push-pop-scope",
    "--target-processes",
    "--target-processes-filter",
)
_LONGEST_MPS_WAIT_S = 120


class Setting(Struct, frozen=True, kw_only=True):
    """What planning needs to know of the machine."""

    ncu: Ncu | None  # None plans for the newest version
    nsys: Nsys | None = None  # looked for only where a trace is wanted
    nsys_problem: str = ""  # why there is none, and the remedy
    mig: bool = False
    rank_env: str | None = None  # the variable in which the launcher gives each rank its number


class Plan(Struct, frozen=True, kw_only=True):
    request: Request  # with the defaults that this machine calls for
    argv: tuple[str, ...]
    companions: tuple[tuple[str, ...], ...]  # MPS clients, started before `argv`
    report: Path  # a folder where each rank writes its own
    expected_passes: int
    program_runs: int
    trade_off: str
    notes: tuple[str, ...]


def one_report_per_rank(request: Request) -> bool:
    return bool(request.launcher) and not request.mps_clients


def make_plan(asked: Request, setting: Setting, stem: Path) -> Plan:
    """Plan a validated request. `stem` is the report's path without its suffix."""
    request = with_defaults(asked, setting)
    per_rank = one_report_per_rank(request)
    export = str(stem).replace("%", "%%")
    if per_rank:
        export += f"/rank_%q{{{request.rank_env or setting.rank_env}}}"
    options = [*capture_options(request), *_coordination(request)]
    if _has(setting.ncu, "--rename-kernels"):  # else a file found by ncu can rename them
        options.append(("--rename-kernels", "off"))
    has_only_durations = request.goal == "survey" and not (request.sections or request.metrics)
    if has_only_durations and not request.imports_source and _has(setting.ncu, "--import-sass"):
        options.append(("--import-sass", "no"))  # the code would be nearly all of the report
    options.append(("--export", export + REPORT_SUFFIX))
    argv, companions = _commands(request, setting.ncu, options)
    passes = request.expected_passes
    return Plan(
        request=request,
        argv=argv,
        companions=companions,
        report=stem if per_rank else stem.with_name(stem.name + REPORT_SUFFIX),
        expected_passes=passes,
        program_runs=request.program_runs,
        trade_off=trade_off(request),
        notes=tuple(plan_notes(asked, request, setting.ncu, setting.mig)),
    )


def with_defaults(request: Request, setting: Setting) -> Request:
    if setting.mig:
        request = replace(request, clocks="none")
    request = replace(request, kill=request.kills)
    # PyTorch runs the backward pass on another thread, outside a thread's own push/pop ranges.
    wants_scope = request.nvtx_range and launchers.runs_python(request.command)
    if wants_scope and not request.nvtx_scope and _has(setting.ncu, "--nvtx-push-pop-scope"):
        request = replace(request, nvtx_scope="process")
    return request


def _coordination(request: Request) -> Iterator[Option]:
    if request.replay == "application":
        yield "--app-replay-mode", "strict"  # the one mode that every version has
    if request.communicator:
        yield "--communicator", request.communicator
    if request.communicator == "tcp":
        yield "--communicator-tcp-num-peers", str(launchers.rank_count(request.launcher))
        yield ("--lockstep-kernel-launch",)
    if request.communicator_host:
        yield "--communicator-tcp-hostname", request.communicator_host
    if request.mps_clients:
        yield "--mps", "control"


def program_words(request: Request) -> tuple[str, ...]:
    first, *arguments = request.command
    # ncu reads `@x` as a response file and `-x` as an option; 2023.2 has no `--` to stop that.
    return (f"./{first}" if first.startswith(("@", "-")) else first, *arguments)


def _commands(
    request: Request, ncu: Ncu | None, options: list[Option]
) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    program = program_words(request)
    clients = request.mps_clients or 0
    if not clients or (clients == 1 and not request.launcher):
        return (*request.launcher, *_ncu_words(ncu, options), *program), ()
    own = [option for option in options if option[0] in _CLIENT_FLAGS]
    client = (*request.launcher, *_ncu_words(ncu, [("--mps", "client"), *own]))
    wait_s = max(1, int(min(request.timeout_s / 2, _LONGEST_MPS_WAIT_S)))
    control = [option for option in options if option not in own]
    control += [("--mps-num-clients", str(clients)), ("--mps-timeout", str(wait_s))]
    return _ncu_words(ncu, control), ((*client, *program),) * (1 if request.launcher else clients)


def _ncu_words(ncu: Ncu | None, options: Iterable[Option]) -> tuple[str, ...]:
    # A config.ncu-cfg in the working directory would otherwise add options of its own.
    words = [ncu.path if ncu else "ncu", "--config-file", "off"]
    for flag, *value in options:
        is_renamed = flag.startswith("--warp-sampling") and not _has(ncu, flag)
        option = [flag.replace("warp-", "") if is_renamed else flag, *value]
        # A value such as `-k` would be read as the next option.
        words += ["=".join(option)] if value and value[0].startswith("-") else option
    return tuple(words)


def _has(ncu: Ncu | None, option: str) -> bool:
    return ncu is None or option in ncu.options
