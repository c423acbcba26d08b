"""Checks on `goal="trace"`, and on the aim that is taken from a trace."""

import secrets
import zipfile
from pathlib import Path

from .bench import Bench, Check, expect, expect_done
from .workloads import TRACE_S, auto, expect_ended, goals_of

_STEPS, _LAUNCHES_IN_STEP, _KERNELS = 300, 4, 3  # of several_kernels.py
_SAME_TIME = 0.1
_MOST_EXTRA_S = 20  # to start nsys, end the program and read the trace


def trace(bench: Bench) -> None:
    command, secret = bench.workload("several_kernels"), secrets.token_hex()
    result = expect_done(bench.capture(command, "trace", env={"CHECK_TOKEN": secret}))
    program = result.program
    bench.figures.update(launches=result.launch_count, bound=program and program.bound)
    expect((result.launch_count or 0) >= _STEPS * _LAUNCHES_IN_STEP, "It lost launches.")
    expect(program and program.bound == "kernels", "Kernels should bound a step.")
    in_step = [phase.launches for phase in program.phases[:1]] if program else []
    expect(in_step == [_LAUNCHES_IN_STEP], f"It found a step of {in_step} launches.")
    leaks = [path.name for path in bench.folder.rglob("*") if secret.encode() in _contents(path)]
    expect(not leaks, f"The environment reached {leaks}.")
    again = expect_done(bench.capture(command, "trace", baseline=result.report)).comparison
    speedup = bench.figures["speedup_of_same_code"] = again and again.speedup
    expect(speedup and abs(speedup - 1) < _SAME_TIME, "Two traces disagree on the step's time.")


def several_kernels(bench: Bench) -> None:
    result = auto(bench, bench.workload("several_kernels"), "softmax|layer_norm|tanh")
    expect(goals_of(result) == ("trace", "diagnosis"), "It wasn't one trace and one run of ncu.")
    kernels = {its.kernel for its in result.aimed}
    expect(len(kernels) == _KERNELS, f"It captured only {sorted(kernels)}.")
    others = [warning for warning in result.warnings if warning.startswith("Under ncu")]
    expect(not others, " ".join(others))


def endless_trace(bench: Bench) -> None:
    command = bench.workload("training_loop")
    result = expect_done(bench.capture(command, "trace", kill=True, trace_s=TRACE_S))
    program = result.program
    bench.figures.update(seconds=result.seconds, step_ns=program and program.step_ns)
    expect(program and program.step_ns, "It found no step.")
    expect(program and program.is_cut_short, "It doesn't say that the program was cut short.")
    expect((result.seconds or 0) < TRACE_S + _MOST_EXTRA_S, "It ran on long after `trace_s`.")
    expect_ended(command[-1], result)


def _contents(path: Path) -> bytes:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes() if path.is_file() else b""


TRACE = Check("trace", trace)
OTHERS = (Check("several-kernels", several_kernels), Check("endless-trace", endless_trace))
