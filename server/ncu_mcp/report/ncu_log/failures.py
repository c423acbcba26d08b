"""From `ncu`'s log to a cause and a remedy. Pure."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report.ncu_log.known_errors import (
    KERNEL_WAITS,
    NO_DRIVER,
    NO_METRICS,
    OUT_OF_MEMORY,
    known_error,
)
from ncu_mcp.safe_text.privacy import redact_output

_QUOTE_LIMIT = 200
_KERNELS_KEPT = 200
_WARNINGS_READ = 200

_ERROR = re.compile(r"==(?i:ERROR)== ?(.*)")
_NOTHING_PROFILED = re.compile(
    r"(?i)==(?:WARNING|PROF)== ?No (?:kernels|ranges|workloads) were profiled"
)
_KERNEL_LIST = re.compile(r"^Available Kernels:[ \t\r]*\n((?:[ \t]*\d+\. .*\n?)+)", re.MULTILINE)
_EXIT_CODE = re.compile(r"application returned an error code \((\d+)\)", re.IGNORECASE)
_HELPER_FAULT = re.compile(
    r"CalledProcessError|BrokenProcessPool|SubprocException|DataLoader worker.{0,40}exited"
)
# These follow a real error, or stand in for one that only the program printed.
_GENERIC = re.compile(
    r"application returned an error code|An error occurred while trying to profile"
    r"|Failed to (?:profile|prepare|create report(?! file)|wait for profiling)"
    r"|An error was reported by [\w ]+\W*$"
    r"|^Unknown ?Error\W*$",
    re.IGNORECASE,
)
_FAILED_ON = re.compile(r"==(?i:ERROR)== ?Failed to profile")
_SHUTDOWN = re.compile(r"==(?i:PROF)== ?Trying to shutdown")
_PROFILING = re.compile(r'==(?i:PROF)== ?Profiling "([^"\n]*)"(.*)')
_COLLECTIVE = re.compile(r"nccl|nvshmem|all_?(?:reduce|gather)|cross_device", re.IGNORECASE)
_BACKED_UP = re.compile(r"==(?i:WARNING)== ?(?:Performance Warning: )?Backing up device")
_WARNING = re.compile(r"==(?i:WARNING)== ?(.*)")
# ncu only warns when it passes over a launch for one of these reasons.
_SKIPS_LAUNCHES = ("graph-unsupported", "stream-capture", "range-unsupported", "unsupported-gpu")
_MAY_HIDE_A_HANG = ("out-of-memory", "launch-failed", "program-killed", "ncu-error")
_KILLED = ("9", "137")
# ncu gives a signal's number as the error code, a shell adds 128, and Windows has its own codes.
_CRASHES = {
    code: crash
    for codes, crash in (
        (("4", "132"), "an illegal instruction (SIGILL)"),
        (("6", "134"), "an abort (SIGABRT), as after a failed assertion"),
        (("7", "135"), "a bus error (SIGBUS)"),
        (("8", "136"), "an arithmetic fault (SIGFPE)"),
        (("11", "139"), "a segmentation fault (SIGSEGV)"),
        (("3221225477",), "an access violation"),
    )
    for code in codes
}
_FINISHED = re.compile(r"100% - [0-9]+ pass")


class Failure(Struct, frozen=True):
    id: str
    cause: str
    remedy: str
    available_kernels: tuple[str, ...] = ()


_WAITS_FOR_RANKS = (
    "A collective waits for the other ranks, which can't answer while ncu replays it. Profile "
    "all ranks together with `communicator` (--communicator, ncu 2026.1 or later), or choose "
    "another kernel with `kernel`."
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
    return _hang(log) or _warned_of(log, (NO_METRICS.id, *_SKIPS_LAUNCHES))


def _hang(log: str, secrets: Sequence[str] = ()) -> Failure | None:
    """ncu also warns of a kernel that is only slow, so the launch must never have finished."""
    last = log[max((found.start() for found in _PROFILING.finditer(log)), default=0) :]
    if _FINISHED.search(last) or _collective_in_progress(log):
        return None
    return _warned_of(last, (KERNEL_WAITS.id,), secrets)


def _warned_of(log: str, ids: Sequence[str], secrets: Sequence[str] = ()) -> Failure | None:
    warned = (_explain(line, secrets) for line in _WARNING.findall(log)[:_WARNINGS_READ])
    return next((one for one in warned if one.id in ids), None)


def _first_cause(errors: Sequence[str], log: str, secrets: Sequence[str]) -> Failure | None:
    specific = [line for line in errors if not _GENERIC.search(line)]
    if specific:
        return _explain(specific[0], secrets)
    if errors and re.search(NO_DRIVER.pattern, log):
        return Failure(NO_DRIVER.id, NO_DRIVER.cause, NO_DRIVER.remedy)
    if errors and (hang := _hang(log, secrets)):  # the errors come from stopping it
        return hang
    exit_code = _EXIT_CODE.search("\n".join(errors))
    if exit_code and exit_code[1] in _KILLED and _was_told_to_stop(log):
        return Failure(
            "program-killed",
            "ncu was told to stop, by Ctrl-C, a time limit or --kill, and so ended the program.",
            "Give it more time, or capture fewer launches or sections.",
        )
    # An error of ncu's own that names no cause, after it ran short of room for its copy.
    if len(errors) > bool(exit_code) and _BACKED_UP.search(log):
        cause = "Replay failed after it copied the GPU's memory to the host, which may be full."
        return Failure(OUT_OF_MEMORY.id, cause, OUT_OF_MEMORY.remedy)
    if errors and errors[0].lower().startswith("unknown"):
        return _explain(errors[0], secrets)
    nothing_profiled = bool(_NOTHING_PROFILED.search(log))
    kernels = _available_kernels(log)
    if exit_code:
        return _program_failure(exit_code[1], log, nothing_profiled, kernels)
    if errors == ["Failed to create report."] or (nothing_profiled and not _FAILED_ON.search(log)):
        return _warned_of(log, _SKIPS_LAUNCHES, secrets) or no_kernels(kernels)
    return _explain(errors[0], secrets) if errors else None


def _was_told_to_stop(log: str) -> bool:
    """After a fault, ncu also shuts the program down, but it logs an error first."""
    shutdown = _SHUTDOWN.search(log)
    return bool(shutdown and not _ERROR.search(log, 0, shutdown.start()))


def _collective_in_progress(log: str) -> str | None:
    """The kernel that ncu began last, if it never finished and waits for other ranks."""
    kernel, progress = (_PROFILING.findall(log) or [("", "")])[-1]
    return kernel if _COLLECTIVE.search(kernel) and "pass" not in progress else None


def no_kernels(available: tuple[str, ...] = ()) -> Failure:
    if available:
        return Failure(
            "no-kernels",
            "No kernels were profiled: the filter matched none of those that ran.",
            "A kernel filter must equal the bare function name, unless it is a regex. Also "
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
    if known := known_error(line):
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
    if re.search(OUT_OF_MEMORY.pattern, log):
        return Failure(OUT_OF_MEMORY.id, OUT_OF_MEMORY.cause + outcome, OUT_OF_MEMORY.remedy)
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
            OUT_OF_MEMORY.remedy,
            kernels,
        )
    if crash := _CRASHES.get(exit_code):
        return Failure(
            "program-failed",
            f"The program failed with error code {exit_code}. Unless it returned that itself, it "
            f"crashed with {crash}.{outcome}",
            "Read its output, and run it without ncu. If it crashes only under ncu, try a newer "
            "ncu, and turn off any other profiler in the program.",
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
