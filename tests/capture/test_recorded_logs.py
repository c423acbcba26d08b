"""What `ncu` 2025.3.1 printed on an H100: we read it rightly, and the stand-in prints the same."""

import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest

from ncu_mcp.capture.run.output import Output
from ncu_mcp.nsight.ncu import NCU_ENVIRONMENT
from ncu_mcp.report.ncu_log.failures import classify
from tests.capture.helpers import hanging_processes, until
from tests.support import programs as p
from tests.support import real

_STARTS = re.compile(r"(?=^==WARNING== Note: Running with unmodified)", re.MULTILINE)
FAILURES = {
    ("cancel-in-replay", 0): "program-killed",
    ("endless-cancelled", 0): "program-killed",
    ("child-process", 0): "no-kernels",
    ("missed-filter", 0): "no-kernels",
}


def runs_of(check):
    return list(
        filter(None, _STARTS.split(Path(real.measured(f"check/{check}/ncu.log")).read_text()))
    )


@pytest.mark.parametrize("chunk_bytes", [7, 10**6])
def test_every_run_is_counted_and_classified(chunk_bytes):
    checks = [path.parent.name for path in Path(real.measured("check/")).glob("*/ncu.log")]
    runs = {(check, n): log for check in checks for n, log in enumerate(runs_of(check))}
    assert len(runs) == 71
    for key, log in runs.items():
        output, data = Output(), log.encode()
        for start in range(0, len(data) + chunk_bytes, chunk_bytes):
            output.feed(data[start : start + chunk_bytes])
        assert output.launches_started == log.count('Profiling "')
        assert output.is_replaying == (key == ("cancel-in-replay", 0))
        assert re.fullmatch("|correct|The autotuner chose .*", output.program_tail(999, ()))
        failure = classify(output.log())
        assert (failure and failure.id, failure) == (FAILURES.get(key), classify(log))


@pytest.mark.parametrize("check", ["cancel-in-replay", "endless-cancelled"])
def test_a_stop_is_not_blamed_on_memory(check):
    failure = classify(
        "==WARNING== Backing up device memory in system memory.\n" + runs_of(check)[0]
    )
    assert "told to stop" in failure.cause and "memory" not in failure.cause + failure.remedy


@pytest.mark.parametrize(
    ("check", "run", "report", "goal"),
    [
        ("passes", 4, "vector_add-256-memory", "memory"),
        ("cuda-graph", 1, "cuda_graph-diagnosis", "diagnosis"),
    ],
)
def test_harmless_warnings_are_not_shown(check, run, report, goal, stand_in, collect):
    path = real.measured(f"check/{check}/{report}.ncu-rep")
    stand_in.play({"log": runs_of(check)[run], "report": path})
    result = collect(goal=goal, launch_skip=1, launch_count=1, clocks="none")
    assert (result.status, result.warnings) == ("done", [])


def test_another_metric_that_cannot_be_read_is(stand_in, collect):
    log = runs_of("passes")[4].replace("ctc__tx_bytes_data_user.sum,", "dram__bytes.sum,")
    stand_in.play(
        {"log": log, "report": real.measured("check/passes/vector_add-256-memory.ncu-rep")}
    )
    assert "Unable to access" in collect(launch_count=1, clocks="none").warnings[0]


GEMM = p.kernel("gemm_naive", 400)
TWICE = {"launches": [GEMM] * 2, "prints": "correct"}


def _form(log):
    """Without ids, paths and passes, and with only the first of a series of launches."""
    log = re.sub(
        r'(==PROF== Profiling ")[^"]*(".*pass.*\n)(?:==PROF== Profiling.*\n)*', r"\1\2", log
    )
    return re.sub(r"(?<=process )\d+|/\S*/[\w.-]+|\d+ pass(es)?", "_", log).strip().splitlines()


@pytest.mark.parametrize(
    ("check", "run", "options", "program", "stop_at", "code"),
    [
        ("cancel-in-replay", 1, "--launch-count 500", TWICE, None, 0),
        ("missed-filter", 0, "--kernel-name gemm --launch-count 2", TWICE, None, 0),
        ("missed-filter", 1, "--kernel-name gemm_naive --launch-count 2", TWICE, None, 0),
        ("passes", 1, "--set full --launch-count 1", TWICE, None, 0),
        ("child-process", 0, "--launch-count 500", {"launches": [GEMM], "child": True}, None, 0),
        ("endless-loop", 0, "--launch-count 150 --kill yes", {"loop": [GEMM]}, None, 0),
        ("endless-cancelled", 0, "--launch-count 40", {"loop": [GEMM]}, rb"\(40/40.*\n", 9),
        (
            *("cancel-in-replay", 0, "--set full --launch-count 2"),
            *({"launches": [GEMM], "pass_seconds": 60}, rb"\(1/2\): ", 9),
        ),
    ],
)
def test_the_stand_in_prints_the_same(check, run, options, program, stop_at, code, stand_in):
    stand_in.play({"program": p.program() | program})
    log, ended = _play(stand_in, options, stop_at, lambda ncu: ncu.terminate())
    assert (_form(log), ended) == (_form(runs_of(check)[run]), code)


def test_and_ends_as_the_real_one_when_its_program_is_ended(stand_in, stub, tmp_path):
    def end_program(ncu):
        ncu.children(recursive=True)[-1].terminate()

    stand_in.play({"program": p.program(loop=[GEMM])})
    log, code = _play(stand_in, "--launch-count 1", rb"pass.*\n", end_program)
    argv = [real.nsight() / "ncu", "--config-file", "off", stub, "hang", tmp_path / "pids"]
    env = os.environ | NCU_ENVIRONMENT
    with psutil.Popen(argv, stdout=subprocess.PIPE, text=True, env=env) as ncu:
        program, daemon = sorted(hanging_processes(tmp_path / "pids"), key=_is_detached)
        daemon.kill()
        until(lambda: not daemon.is_running())  # ncu loses the code if both end together
        program.terminate()
        (error,) = re.findall("==ERROR==.*", ncu.stdout.read())
    assert (re.findall("==ERROR==.*", log), code) == ([error], ncu.returncode)


def _is_detached(process):
    return os.getsid(process.pid) != os.getsid(0)


def _play(stand_in, options, stop_at, stop):
    argv = [stand_in.path, "--export", Path("r.ncu-rep").absolute(), "--clock-control", "none"]
    with psutil.Popen([*argv, *options.split(), "/bin/true"], stdout=subprocess.PIPE) as ncu:
        log = b""
        while chunk := os.read(ncu.stdout.fileno(), 65536):
            log += chunk
            if stop_at and re.search(stop_at, log):
                stop(ncu)
                stop_at = None
    return log.decode(), ncu.returncode
