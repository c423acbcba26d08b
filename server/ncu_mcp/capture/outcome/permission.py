"""The `sudo` command with which the user can make a capture. It is only ever shown."""

import re
import shlex
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ncu_mcp.capture.checks.refusal import corrected_call
from ncu_mcp.capture.plan.commands import Plan
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.workspace.folders import Workspace
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.nsight.ncu import NCU_ENVIRONMENT
from ncu_mcp.report import launchers
from ncu_mcp.report.ncu_log.known_errors import PERMISSION_REMEDY
from ncu_mcp.safe_text.privacy import hide_secrets_in
from ncu_mcp.safe_text.quoting import block, code

TRACE_NEEDS_NONE = (
    'goal="trace" needs no permission, and shows which kernels matter and what bounds the program.'
)
NEVER_SUDO = "ncu-mcp never runs sudo."

_RAISES_PRIVILEGES = ("sudo", "doas", "pkexec", "run0")
_TAKES_A_VALUE = re.compile(r"-[A-Za-z]*[ugCDpRTU]|--(?:user|group|chdir)")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_GPU_CHOICE = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_NAMES_NO_SECRET = re.compile(r"[\d,]*|PCI_BUS_ID|FASTEST_FIRST")
_LONGEST_COMMAND = 4000


def without_sudo(request: Request) -> Request:
    launcher = request.launcher
    at = next((i for i, word in enumerate(launcher) if _is_sudo(word)), None)
    if at is not None:
        return without_sudo(replace(request, launcher=[*launcher[:at], *_after(launcher[at:])]))
    if request.command and _is_sudo(request.command[0]):
        return without_sudo(replace(request, command=_after(request.command)))
    return request


def sudo_refusal(plan: Plan, workspace: Workspace, unprivileged: Request) -> NcuMcpError:
    parts = (
        sudo_advice(plan, workspace),
        PERMISSION_REMEDY,
        TRACE_NEEDS_NONE,
        f"Where counters are allowed, leave sudo out. {corrected_call(unprivileged)}",
    )
    return NcuMcpError(f"Refused (invalid-argument): {NEVER_SUDO}", "\n".join(filter(None, parts)))


def sudo_advice(plan: Plan, workspace: Workspace) -> str | None:
    """None for ranks and MPS clients, which one `sudo` can't start."""
    request = plan.request
    wraps_mpi = (launchers.rank_launcher(request.command) or "").startswith(("mpi", "srun"))
    if request.launcher or plan.companions or wraps_mpi or request.goal == "trace":
        return None
    program = workspace.find(request.command[0]) or plan.argv[-len(request.command)]
    argv = [*plan.argv[: -len(request.command)], str(program), *request.command[1:]]
    argv = list(hide_secrets_in(argv))
    env = workspace.env
    literal = {n: env[n] for n in _GPU_CHOICE if n in env and _NAMES_NO_SECRET.fullmatch(env[n])}
    # Values stay out of replies, so these come from the user's terminal.
    exported = [n for n in {*request.env, *_GPU_CHOICE} & set(env) if n not in literal]
    words = [
        "sudo",
        *_preserved([name for name in exported if name not in _SEARCH_PATHS]),
        "env",
        # sudo drops these even when it is asked to preserve them.
        *(f'{name}="${name}"' for name in _SEARCH_PATHS if env.get(name)),
        # Where `pip install --user` puts packages, which root's Python wouldn't see.
        *['PYTHONUSERBASE="$HOME/.local"'] * launchers.runs_python(request.command),
        shlex.join([*(f"{n}={value}" for n, value in (literal | NCU_ENVIRONMENT).items()), *argv]),
    ]
    folders = shlex.quote(str(workspace.cwd)), shlex.quote(str(plan.report.parent))
    command = "cd {} && mkdir -p {} &&\n".format(*folders) + " ".join(words)
    if len(command) > _LONGEST_COMMAND:
        return "The user can run the command that dry_run gives under sudo, in a terminal."
    export = f", with {', '.join(map(code, sorted(exported)))} exported as for this call"
    return (
        f"For one capture, the user can run this in a terminal{export * bool(exported)}. It runs "
        f"the program as root.\n{block(command, 'sh')}\n"
        f"Then call `import_report` on {code(plan.report, 300)}."
    )


def _preserved(names: list[str]) -> Iterator[str]:
    """Unlike an assignment, this keeps a secret out of sudo's command line."""
    if names:
        yield shlex.quote(f"--preserve-env={','.join(sorted(names))}")


def _is_sudo(word: str) -> bool:
    return launchers.program_name(word) in _RAISES_PRIVILEGES


def _after(sudo: Sequence[str]) -> list[str]:
    """What follows sudo and its options."""
    at = 1
    while at < len(sudo) and sudo[at].startswith("-"):
        at += 2 if _TAKES_A_VALUE.fullmatch(sudo[at]) else 1
    return list(sudo[at:])
