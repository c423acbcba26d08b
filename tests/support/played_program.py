"""How the stand-in `ncu` profiles a program: its filters, its progress lines and its endings.

A program is a description of launches, whose measurements come from one real report:

    report        that report
    launches      what it launches first, or a JSON file of that; with no `loop`, by default the
                  report's own launches
    loop          what it then launches for ever; an empty one is a server that waits
    child         whether a child process makes the launches
    prints        its own output
    pass_seconds  how long a pass takes, for stopping it in mid-replay

A launch copies the report's launch number `of` (0), and may change its kernel, signature,
mangled, grid, block, shared (bytes), ns (the duration) and nvtx (a push/pop range). Its graph (the
id of its CUDA graph) shows only in a trace.

The messages follow the logs of ncu 2025.3.1 on an H100, as test_recorded_logs.py checks.
"""

import contextlib
import functools
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

from ncu_mcp.safe_text import ncu_regex
from tests.support.composed_report import Source

_FLAGS_WITHOUT_VALUE = ("--nvtx", "--lockstep-kernel-launch")
_MOST_LAPS = 5000
_LONGEST_NAME = 32
_CHILD_START_S = 1.0
_SHUTDOWN = "==PROF== Trying to shutdown target application"
_FREE_CLOCKS = (
    "==WARNING== Note: Running with unmodified GPU clocks. If not controlled otherwise, profiling "
    "results may be inconsistent."
)
_LINK_METRICS = [
    f"ctc__{way}_bytes_data_user.sum{rollup}"
    for way in ("rx", "tx")
    for rollup in ("", ".pct_of_peak_sustained_elapsed", ".per_second")
]


class _Stopped(Exception):
    """By the signal in `args`: SIGCHLD if the application was ended, and not `ncu`."""


def profile(scene, argv, export, folder):
    """Returns `ncu`'s exit code."""
    options, command = _parse(argv[1:])
    if options["--kernel-id"] and options["--launch-skip"]:
        print(
            "==ERROR== The option --launch-skip is not compatible with --kernel-id specified with "
            "context, stream, invocation filter"
        )
        return 1
    program = scene.get("program") or next(
        its for key, its in scene["programs"].items() if key in " ".join(command)
    )
    source = Source(program["report"], options, folder)
    script = "sleep 600 & wait" if program.get("child") else "exec sleep 600"
    application = subprocess.Popen(["sh", "-c", script], process_group=0)
    is_followed = not program.get("child") or options["--target-processes"] == ["all"]
    run, code = _Run(source, options, program.get("pass_seconds", 0)), 0
    try:
        _on_signals(_stop)
        time.sleep(_CHILD_START_S * program.get("child", False))
        if is_followed:
            _connect(options, application.pid, command[0])
        is_killed = is_followed and run.profile(_launches(program, source))
        if "loop" in program and not is_killed:
            time.sleep(600)
        _on_signals(_ignore)
    except _Stopped as stopped:
        is_killed = stopped.args != (signal.SIGCHLD,)
        code = signal.SIGKILL.value if is_killed else abs(application.wait())
    with contextlib.suppress(ProcessLookupError):
        os.killpg(application.pid, signal.SIGKILL)
    application.wait()
    if run.replaying:
        print(f"{_SHUTDOWN}\n" * is_killed)
        print(f'==ERROR== Failed to profile "{run.replaying}" in process {application.pid}')
    if program.get("prints"):
        print(program["prints"])
    if is_killed or run.replaying:
        print(_SHUTDOWN)
    elif is_followed:
        print(f"==PROF== Disconnected from process {application.pid}")
    if code:
        print(f"==ERROR== The application returned an error code ({code}).")
    if run.captured:
        source.write(export, run.captured, argv)
        print(f"==PROF== Report: {export}")
    elif not run.replaying:
        _say_nothing_was_profiled(run.seen)
    return code


def _on_signals(handler):
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, handler)


def _stop(number, _):
    _on_signals(_ignore)
    raise _Stopped(number)


def _ignore(*_):
    """Unlike SIG_IGN, this leaves a child's exit code to be read."""


def _connect(options, pid, program):
    if options["--clock-control"] == ["none"]:
        print(_FREE_CLOCKS)
    binary = os.path.realpath(shutil.which(program) or program)
    print(f"==PROF== Connected to process {pid} ({binary})", flush=True)
    if options["--set"] == ["full"] or "MemoryWorkloadAnalysis_Tables" in options["--section"]:
        names = ", ".join(_LINK_METRICS)
        print(f"==WARNING== Unable to access the following 6 metrics: {names}.\n\n", flush=True)


def _say_nothing_was_profiled(seen):
    print("==WARNING== No kernels were profiled.")
    print(
        "==WARNING== Profiling kernels launched by child processes requires the "
        "--target-processes all option."
    )
    if seen:
        print("Available Kernels:")
        print(*(f"{i}. {name}" for i, name in enumerate(sorted(seen), 1)), sep="\n")


def _parse(words):
    options, words = defaultdict(list), list(words)
    while words[0].startswith("--"):
        flag, equals, value = words.pop(0).partition("=")
        options[flag].append(value if equals or flag in _FLAGS_WITHOUT_VALUE else words.pop(0))
    return options, words


def _launches(program, source):
    first = program.get("launches", () if "loop" in program else source.own_launches)
    if isinstance(first, str):
        first = json.loads(Path(first).read_text())
    loop = [source.describe(its) for its in program.get("loop", ())]
    return itertools.chain(map(source.describe, first), *itertools.repeat(loop, _MOST_LAPS))


class _Run:
    def __init__(self, source, options, pass_seconds):
        self._passes, self._options, self._pass_seconds = source.passes, options, pass_seconds
        self._limit = _number(options, "--launch-count")
        self.captured, self.seen, self.replaying = [], {}, None

    def profile(self, launches):
        """Returns whether `--kill` ended the program."""
        is_per_shape = self._options["--filter-mode"] == ["per-launch-config"]
        for launch in _chosen(launches, self._options, is_per_shape, self.seen):
            self._replay(launch)
            if len(self.captured) == self._limit and self._options["--kill"] == ["yes"]:
                return True
        return False

    def _replay(self, launch):
        name, number = launch["kernel"], len(self.captured)
        shown = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
        title = f'"{shown}" - {number} ({number + 1}/{self._limit})'
        if any(not text.startswith("regex:") for text in self._options["--kernel-name"]):
            title = f'"{name}"'
        self.replaying = name
        print(f"==PROF== Profiling {title}: ", end="", flush=True)
        for progress in ("0%", "....50%", "....100%"):
            time.sleep(self._pass_seconds * self._passes / 3)
            print(progress, end="", flush=True)
        self.captured.append(launch)
        self.replaying = None
        print(f" - {self._passes} pass{'es' * (self._passes > 1)}", flush=True)


def _chosen(launches, options, is_per_shape, seen):
    skip, limit = _number(options, "--launch-skip"), _number(options, "--launch-count")
    base = (options["--kernel-name-base"] or ["function"])[0]
    ranges = [text.removesuffix("/") for text in options["--nvtx-include"] if text.endswith("/")]
    _, _, *id_name, nth = (options["--kernel-id"] or [":::"])[0].split(":")
    invocations, matches = Counter(), Counter()
    for launch in itertools.islice(launches, _number(options, "--launch-skip-before-match"), None):
        name = launch[{"function": "kernel", "demangled": "signature"}.get(base, base)]
        shape = name, launch["grid"], launch["block"], launch.get("shared")
        seen[name] = True
        invocations[shape] += 1
        if options["--nvtx-include"] and launch.get("nvtx") not in ranges:
            continue
        if not all(_matches(text, name) for text in (*options["--kernel-name"], ":".join(id_name))):
            continue
        if nth and not re.fullmatch(nth, str(invocations[shape])):
            continue
        group = shape if is_per_shape else None
        matches[group] += 1
        if skip < matches[group] <= skip + limit:
            yield launch


@functools.cache
def _matches(text, name):
    return not text or bool(ncu_regex.passes(text, [name]))


def _number(options, flag):
    return int((options[flag] or [0])[0])
