"""From `ncu`'s log to a cause and a remedy. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ncu_mcp.privacy import redact_output

_QUOTE_LIMIT = 200
_KERNELS_KEPT = 200

_ERROR = re.compile(r"==(?i:ERROR)== ?(.*)")
_NOTHING_PROFILED = re.compile(r"==(?i:WARNING== ?No (?:kernels|ranges|workloads) were profiled)")
_KERNEL_LIST = re.compile(r"^Available Kernels:[ \t\r]*\n((?:[ \t]*\d+\. .*\n?)+)", re.MULTILINE)
_EXIT_CODE = re.compile(r"application returned an error code \((\d+)\)", re.IGNORECASE)
_HELPER_FAULT = re.compile(
    r"CalledProcessError|BrokenProcessPool|SubprocException|DataLoader worker.{0,40}exited"
)
# These follow a real error, or stand in for one that only the program printed.
_GENERIC = re.compile(
    r"application returned an error code|An error occurred while trying to profile"
    r"|Failed to (?:profile|prepare|create report|wait for profiling)|An error was reported by the"
    r"|^Unknown ?Error\W*$",
    re.IGNORECASE,
)
_FAILED_ON = re.compile(r"==(?i:ERROR)== ?Failed to profile")
_PROFILING = re.compile(r'==(?i:PROF)== ?Profiling "([^"\n]*)"(.*)')
_COLLECTIVE = re.compile(r"nccl|nvshmem|all_?(?:reduce|gather)|cross_device", re.IGNORECASE)
_BACKED_UP = re.compile(r"==(?i:WARNING)== ?Backing up device memory")
_MAY_HIDE_A_HANG = ("out-of-memory", "launch-failed", "program-killed", "ncu-error")
_KILLED = ("9", "137")


@dataclass(frozen=True, slots=True)
class Failure:
    id: str
    cause: str
    remedy: str
    available_kernels: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Known:
    id: str
    pattern: str
    cause: str  # `{line}` stands for ncu's own words
    remedy: str


PERMISSION_REMEDY = (
    "A retry will fail too; someone with the rights must act. On a host or cluster node, its "
    "administrator loads the nvidia module with NVreg_RestrictProfilingToAdminUsers=0 "
    "(/proc/driver/nvidia/params shows the setting). In a container, whoever starts it adds "
    "--cap-add=SYS_ADMIN. On WSL or Windows, allow GPU performance counters in the NVIDIA Control "
    "Panel."
)

_NO_DRIVER = _Known(
    "no-driver",
    r"failed to connect to the CUDA driver|Failed to load (?:the )?driver|Driver (?:is|could) not",
    "ncu could not connect to a CUDA driver, so nothing could be profiled. Either there is none "
    "here, or the driver is too old for this version of ncu.",
    "If nvidia-smi works, point NCU_MCP_NCU at the ncu of the CUDA version that it shows, and take "
    "any `stubs` folder out of LD_LIBRARY_PATH. If not, capture on a machine with an NVIDIA GPU "
    "(in a container, start it with --gpus all). check_environment shows what is missing, and "
    "existing reports can be analysed anywhere.",
)

_OUT_OF_MEMORY = _Known(
    "out-of-memory",
    r"out of memory|OutOfMemory|bad_alloc|Context(?:Save|Restore)Failed"
    r"|Failed to (?:save|restore|allocate|back ?up) (?:\w+ ){0,2}memory",
    "Memory ran out. Kernel replay keeps a copy of the GPU's memory, on the host if need be.",
    'Use replay_mode="application", which keeps no copy, or profile a small reproducer.',
)

_WAITS_FOR_RANKS = (
    "A collective kernel waits for the other ranks, which ncu holds back while it replays. Profile "
    "all ranks together with `communicator` (--communicator, ncu 2026.1 or later), or choose "
    "another kernel with `kernel`."
)

_KNOWN = (
    _Known(
        "counter-permission",
        r"ERR_NVGPUCTRPERM",
        "This user may not read the GPU's performance counters (ERR_NVGPUCTRPERM).",
        PERMISSION_REMEDY,
    ),
    _Known(
        "counters-busy",
        r"driver resource was unavailable|ResourceUnavailable",
        "Another tool holds the GPU's counters: DCGM, a CUPTI client (such as Nsight Systems or "
        "torch.profiler) or another ncu.",
        "Stop that tool. For DCGM, its owner can run `dcgmi profile --pause` (later `--resume`).",
    ),
    _Known(
        "clock-lock",
        r"LockingClocksFailed|\block\w* (?:the |GPU )*clock",
        "The GPU's clocks could not be locked, as on a MIG instance.",
        'Capture with clocks="none" (--clock-control none); times then follow the free clock.',
    ),
    _Known(
        "lock-file",
        r"lock file|InterprocessLockFailed",
        "ncu could not take its lock file, which another user probably owns: {line}",
        "Ask its owner or an administrator to make it writable (by default it is "
        "$TMPDIR/nvidia/nsight_compute/lock.*, or nsight-compute-lock* in older versions). Do not "
        "delete it: it makes captures on one GPU take turns.",
    ),
    _Known(
        "launch-failed",
        r"Launch ?Failed",
        "A kernel failed while it was profiled (LaunchFailed), so its metrics are missing or n/a. "
        "It may fault, outlast the display watchdog, or not survive replay.",
        "Check it with compute-sanitizer. If it is clean, shorten it or turn the watchdog off, "
        'and try fewer sections or replay_mode="application".',
    ),
    _OUT_OF_MEMORY,
    _Known(
        "library-not-loaded",
        r"LibraryNotLoaded",
        "The driver's profiling library could not be loaded (LibraryNotLoaded): the container "
        "hides it, or this ncu is too old for the GPU.",
        "Use an ncu that matches the GPU and driver (NCU_MCP_NCU), or capture on another host.",
    ),
    _Known(
        "driver-too-old",
        r"Insufficient ?driver|driver is not compatible",
        "The driver is older than this ncu needs.",
        "Point NCU_MCP_NCU at the ncu of the CUDA version that nvidia-smi shows, or update the "
        "driver.",
    ),
    _Known(
        "unknown-device-error",
        r"Unknown Error on device|Windows Subsystem for Linux",
        "ncu could not profile this device, as happens on WSL or when ncu and the driver differ.",
        "Match ncu to the driver. WSL must be version 2, with driver 525 or later on Windows 11 "
        "and 545 or later on Windows 10.",
    ),
    _Known(
        "mps",
        r"\bMPS\b",
        "Profiling under MPS failed: {line}",
        "Set mps_clients to the number of client processes, or run without the MPS daemon.",
    ),
    _Known(
        "pm-sampling-unsupported",
        r"PM Sampling is not supported",
        "This GPU has no PM sampling (Volta and vGPUs don't).",
        'Use another goal than "timeline".',
    ),
    _Known(
        "graph-unsupported",
        r"(?:Graph kernel nodes|Kernel nodes of a graph).*not supported",
        "ncu cannot profile this CUDA graph node by node: {line}",
        "Use whole_graphs=true (--graph-profiling graph); it has no per-instruction metrics.",
    ),
    _Known(
        "unsupported-gpu",
        r"Profiling is not supported|confidential computing",
        "This ncu cannot profile this GPU: {line}",
        "`ncu --list-chips` lists what it supports. Volta needs an older ncu, and a new GPU a "
        "newer one (NCU_MCP_NCU).",
    ),
    _Known(
        "unknown-metric",
        r"Failed to find metric|Metric \S+ is not supported",
        "A requested metric cannot be collected here: {line}",
        "Look its name up for this chip with query_metrics (ncu --query-metrics).",
    ),
    _Known(
        "metrics-inaccessible",
        r"Failed to access the following|metrics? (?:is|are) not (?:accessible|available)",
        "This GPU or its driver doesn't give some of the metrics, as with NVLink's on a machine "
        "without it, or those of shared units on MIG: {line}",
        "Leave out the section that asks for them: name the `sections` or the `goal` that you "
        "need, in place of --set full.",
    ),
    _Known(
        "unknown-section",
        r"did not match any section",
        "A section name is wrong: {line}",
        "Give exact names, one per --section (a pattern needs the prefix regex:); "
        "`ncu --list-sections` lists them.",
    ),
    _Known(
        "replay-mismatch",
        r"across replay passes|consistent (?:kernel order|set of kernels)"
        r"|Unexpected (?:number of )?profiled kernel",
        "The program launched different kernels on each run, which application replay can't match.",
        "Fix its seeds and turn autotuning off, narrow the filter, or use kernel replay.",
    ),
    _Known(
        "program-not-found",
        r"does not exist or is not an executable|is not an executable binary",
        "ncu could not start the program: {line}",
        "Check the path against `cwd`. A script needs its interpreter first, as in python x.py.",
    ),
    _Known(
        "report-not-written",
        r"Failed to save the report|Unable to write to file|already exists",
        "ncu could not write the report: {line}",
        "Choose an `out_dir` that is writable and has space.",
    ),
    _NO_DRIVER,
    _Known(
        "bad-option",
        r"\boption\b|regular expression|\bregex\b",
        "ncu refused its command line: {line}",
        "Correct that option; `ncu --help` lists what this version takes.",
    ),
)


def classify(log: str, secrets: Sequence[str] = ()) -> Failure | None:
    """Explain the first real error in `log`; later ones are its consequences. None if clean."""
    errors = [line.strip() for line in _ERROR.findall(log) if line.strip()]
    failure = _first_cause(errors, log, secrets)
    if failure and errors and failure.id in _MAY_HIDE_A_HANG and _collective_in_progress(log):
        return replace(failure, remedy=f"{failure.remedy} {_WAITS_FOR_RANKS}")
    return failure


def unfinished(log: str) -> Failure | None:
    """For a log with no results and no error."""
    if kernel := _collective_in_progress(log):
        cause = f"It ends in a collective kernel, where ncu probably hung: {_quote(kernel)}"
        return Failure("collective-hung", cause, _WAITS_FOR_RANKS)
    return None


def _first_cause(errors: Sequence[str], log: str, secrets: Sequence[str]) -> Failure | None:
    specific = [line for line in errors if not _GENERIC.search(line)]
    if specific:
        return _explain(specific[0], secrets)
    if errors and re.search(_NO_DRIVER.pattern, log):
        return Failure(_NO_DRIVER.id, _NO_DRIVER.cause, _NO_DRIVER.remedy)
    exit_code = _EXIT_CODE.search("\n".join(errors))
    # An error of ncu's own that names no cause, after it ran short of room for its copy.
    if len(errors) > bool(exit_code) and _BACKED_UP.search(log):
        cause = "Replay failed after it copied the GPU's memory to the host, which may be full."
        return Failure(_OUT_OF_MEMORY.id, cause, _OUT_OF_MEMORY.remedy)
    if errors and errors[0].lower().startswith("unknown"):
        return _explain(errors[0], secrets)
    nothing_profiled = bool(_NOTHING_PROFILED.search(log))
    kernels = _available_kernels(log)
    if exit_code:
        return _program_failure(exit_code[1], log, nothing_profiled, kernels)
    if errors == ["Failed to create report."] or (nothing_profiled and not _FAILED_ON.search(log)):
        return no_kernels(kernels)
    return _explain(errors[0], secrets) if errors else None


def _collective_in_progress(log: str) -> str | None:
    """The kernel that ncu began last, if it never finished and waits for other ranks."""
    kernel, progress = (_PROFILING.findall(log) or [("", "")])[-1]
    return kernel if _COLLECTIVE.search(kernel) and "pass" not in progress else None


def no_kernels(available: tuple[str, ...] = ()) -> Failure:
    if available:
        return Failure(
            "no-kernels",
            "No kernels were profiled: the filter matched none of those that ran.",
            "A kernel name must equal the bare function name; use a regex for part of one, and "
            "check that the skip is below the number of launches.",
            available,
        )
    return Failure(
        "no-kernels",
        "No kernels were profiled.",
        'If child processes launch them, use processes="children" (--target-processes all). '
        'Otherwise lower the skip, check the NVTX range, or run goal="survey" with no filter.',
    )


def _explain(line: str, secrets: Sequence[str]) -> Failure:
    quoted = _quote(redact_output(line, secrets))
    for known in _KNOWN:
        if re.search(known.pattern, line[:2000], re.IGNORECASE):
            return Failure(known.id, known.cause.format(line=quoted), known.remedy)
    return Failure(
        "ncu-error",
        f"ncu reported: {quoted}",
        'Check that the program runs without ncu, then try goal="survey", which replays nothing.',
    )


def _program_failure(
    exit_code: str, log: str, nothing_profiled: bool, kernels: tuple[str, ...]
) -> Failure:
    outcome = " No kernels were profiled." if nothing_profiled else ""
    if re.search(_OUT_OF_MEMORY.pattern, log):
        return Failure(_OUT_OF_MEMORY.id, _OUT_OF_MEMORY.cause + outcome, _OUT_OF_MEMORY.remedy)
    if _HELPER_FAULT.search(log):
        return Failure(
            "helper-process-failed",
            f"A child process of the program failed, and ncu logged no kernel fault.{outcome}",
            "If it is a helper that works without ncu, keep ncu out of it: "
            'process_filter="exclude-tree:NAME" (--target-processes-filter).',
            kernels,
        )
    if exit_code in _KILLED:
        return Failure(
            "program-killed",
            f"The program was killed (code {exit_code}).{outcome} A common cause is host memory "
            "running out, since kernel replay backs the GPU's memory up there.",
            _OUT_OF_MEMORY.remedy,
            kernels,
        )
    return Failure(
        "program-failed",
        f"The program itself failed with error code {exit_code[:12]}.{outcome}",
        "Read its output, and make it run cleanly without ncu first.",
        kernels,
    )


def _available_kernels(log: str) -> tuple[str, ...]:
    lines = (line for block in _KERNEL_LIST.findall(log) for line in block.splitlines())
    names = (line.partition(". ")[2].strip()[:_QUOTE_LIMIT] for line in lines)
    return tuple(dict.fromkeys(filter(None, names)))[:_KERNELS_KEPT]


def _quote(line: str) -> str:
    """Foreign text as one short code span."""
    text = "".join(c if c.isprintable() and c != "`" else " " for c in line[:_QUOTE_LIMIT])
    return f"`{text.strip().rstrip('.')}`."
