"""How the stand-in `ncu` profiles a program: its filters, its progress lines and its endings.

A program is a description of launches, whose measurements come from one real report:

    report        that report
    launches      what it launches first; with no `loop`, by default the report's own launches
    loop          what it then launches for ever; an empty one is a server that waits
    child         whether a child process makes the launches
    prints        its own output
    pass_seconds  how long a pass takes, for stopping it in mid-replay

A launch copies the report's launch number `of` (0), and may change its kernel, signature, grid,
block, ns (the duration), nvtx (a push/pop range) and graph (the id of its CUDA graph).
"""

import itertools
import os
import re
import signal
import subprocess
import time
from collections import Counter, defaultdict

from tests.support.composed_report import Source

_FLAGS_WITHOUT_VALUE = ("--nvtx", "--lockstep-kernel-launch")
_MOST_LAPS = 5000
_LONGEST_NAME = 32
_CHILD_START_S = 1.0


class _Stopped(Exception):
    pass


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
    signal.signal(signal.SIGTERM, _stop)
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGCHLD, _stop)
    captured, seen, was_killed = [], {}, True
    try:
        time.sleep(_CHILD_START_S * program.get("child", False))
        print(f"==PROF== Connected to process {application.pid} ({command[0]})", flush=True)
        was_killed = _run(program, source, options, captured, seen)
    except _Stopped:
        print("\n==PROF== Received signal")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    print(program.get("prints", ""))
    os.killpg(application.pid, signal.SIGKILL)
    application.wait()
    if was_killed:
        print("==PROF== Trying to shutdown target application")
        print("==ERROR== The application returned an error code (9).")
    else:
        print(f"==PROF== Disconnected from process {application.pid}")
    if captured:
        source.write(export, captured, argv)
        print(f"==PROF== Report: {export}")
    else:
        print("==WARNING== No kernels were profiled.")
        if seen:
            print("Available Kernels:")
            print(*(f"{i}. {name}" for i, name in enumerate(sorted(seen), 1)), sep="\n")
    return 9 if was_killed else 0


def _stop(*_):
    raise _Stopped


def _parse(words):
    options, words = defaultdict(list), list(words)
    while words[0].startswith("--"):
        flag, equals, value = words.pop(0).partition("=")
        options[flag].append(value if equals or flag in _FLAGS_WITHOUT_VALUE else words.pop(0))
    return options, words


def _run(program, source, options, captured, seen):
    """Returns whether `--kill` ended the program."""
    default = () if "loop" in program else source.own_launches
    first = [source.describe(its) for its in program.get("launches", default)]
    loop = [source.describe(its) for its in program.get("loop", ())]
    launches = itertools.chain(first, *itertools.repeat(loop, _MOST_LAPS))
    if program.get("child") and options["--target-processes"] != ["all"]:
        launches = ()
    limit = _number(options, "--launch-count")
    is_per_shape = options["--filter-mode"] == ["per-launch-config"]
    for launch in _chosen(launches, options, is_per_shape, seen):
        _replay(launch, len(captured), source.passes, program.get("pass_seconds", 0))
        captured.append(launch)
        if len(captured) == limit and options["--kill"] == ["yes"]:
            return True
    if "loop" in program:
        time.sleep(600)
    return False


def _chosen(launches, options, is_per_shape, seen):
    skip, limit = _number(options, "--launch-skip"), _number(options, "--launch-count")
    base = (options["--kernel-name-base"] or ["function"])[0]
    ranges = [text.removesuffix("/") for text in options["--nvtx-include"] if text.endswith("/")]
    _, _, *id_name, nth = (options["--kernel-id"] or [":::"])[0].split(":")
    invocations, matches = Counter(), Counter()
    for launch in itertools.islice(launches, _number(options, "--launch-skip-before-match"), None):
        name = launch[{"function": "kernel", "demangled": "signature"}.get(base, base)]
        shape = name, launch["grid"], launch["block"]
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


def _matches(text, name):
    return re.search(text[6:], name) if text.startswith("regex:") else text in ("", name)


def _number(options, flag):
    return int((options[flag] or [0])[0])


def _replay(launch, number, passes, pass_seconds):
    name = launch["kernel"]
    shown = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
    print(f'==PROF== Profiling "{shown}" - {number}: 0%', end="", flush=True)
    for percent in (50, 100):
        time.sleep(pass_seconds * passes / 2)
        print(f"....{percent}%", end="", flush=True)
    print(f" - {passes} pass{'es' * (passes > 1)}", flush=True)
