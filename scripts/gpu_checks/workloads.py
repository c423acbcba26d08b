"""Checks on whole programs: whether `auto` reaches the right kernel, and how captures end."""

import json
import re
import time
from typing import Any

import psutil

from ncu_mcp.api.capture import capture_status
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.results.capture import Capture
from ncu_mcp.watcher import Watcher

from .bench import Bench, Check, expect, expect_done

_MATRIX_PRODUCT = "gemm|nvjet|cutlass"
_SOFTMAX = "softmax"
TRACE_S = 15  # several seconds of it go on importing PyTorch
_LARGEST_WINNING_GRID = 64  # tiles of 16 or 32 are far slower
_SHORT_KERNEL_NS = 100_000  # the long one moves 2 GB
_POLL_S = 0.02


def endless_loop(bench: Bench) -> None:
    command = bench.workload("training_loop")
    expect_ended(command[-1], auto(bench, command, _MATRIX_PRODUCT, kill=True, trace_s=TRACE_S))


def endless_cancelled(bench: Bench) -> None:
    """Without `kill`, the job says when it has everything, and cancelling it then is a success."""
    command = bench.workload("training_loop")
    result = _cancel_at(bench, "are captured", command, "survey", launch_count=40)
    expect(expect_done(result).launch_count == 40, f"It kept {result.launch_count} of 40 launches.")
    _expect_no_blame(result)


def autotuned_matmul(bench: Bench) -> None:
    auto(bench, bench.workload("autotuned_matmul", ("torch", "triton")), "^matmul")
    expect(bench.figures["grid"][0] <= _LARGEST_WINNING_GRID, "It diagnosed a losing candidate.")


def torch_compile(bench: Bench) -> None:
    env = {"TORCHINDUCTOR_UNIQUE_KERNEL_NAMES": "0", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    command = bench.workload("compiled_function", ("torch", "triton"))
    auto(bench, command, "^triton_", env=env)
    is_the_long_one = bench.figures["duration_ns"] > _SHORT_KERNEL_NS
    expect(is_the_long_one, "It diagnosed the short one of the two kernels.")


def cuda_graph(bench: Bench) -> None:
    result = auto(bench, bench.workload("cuda_graph"), _SOFTMAX)
    expect("CUDA graph" in " ".join(result.warnings), "It doesn't say that this is a graph's node.")


def nvtx_range(bench: Bench) -> None:
    auto(bench, bench.workload("nvtx_range"), _SOFTMAX, nvtx_range="step")


def child_process(bench: Bench) -> None:
    auto(bench, bench.workload("child_process"), _SOFTMAX)


def missed_filter(bench: Bench) -> None:
    command = bench.example("gemm", "naive")
    kernel = _corrected(bench.refusal(command, "auto", kernel="gemm")).get("kernel")
    result = auto(bench, command, "^gemm_naive", kernel=kernel)
    expect(len(result.steps) == 1, "`auto` ran the program twice for a kernel that was named.")


def cancel_in_replay(bench: Bench) -> None:
    command = bench.example("gemm", "naive")
    slow = {"reason": "For a replay long enough to cancel", "launch_count": 2}
    result = _cancel_at(bench, "launch 1 of", command, "full", **slow)
    bench.figures["warnings"] = result.warnings
    expect(result.status == "cancelled", f"It was {result.status}.")
    expect_ended(command[0], result)
    expect_done(bench.capture(command, "survey"))  # the GPU and its counters are free again


def auto(bench: Bench, command: list[str], kernel_pattern: str, **arguments: Any) -> Capture:
    result = expect_done(bench.capture(command, "auto", **arguments))
    expect_diagnosed(bench, result, kernel_pattern)
    expect("survey" not in goals_of(result), f"It didn't trace. {' '.join(result.warnings)}")
    return result


def goals_of(result: Capture) -> tuple[str, ...]:
    return tuple(step.goal for step in result.steps)


def expect_diagnosed(bench: Bench, result: Capture, kernel_pattern: str) -> None:
    bound = result.program and result.program.bound
    expect("diagnosis" in goals_of(result), f"It diagnosed no kernel, and the bound is {bound}.")
    diagnosis = diagnose(bench.session, str(result.report), launch=result.launch)
    bench.figures.update(
        kernel=diagnosis.kernel,
        grid=diagnosis.grid,
        block=diagnosis.block,
        duration_ns=diagnosis.duration_ns,
        limiter=diagnosis.limiter,
        passes=[step.passes for step in result.steps],
        traced_and_captured_ns=[(its.chosen_ns, its.captured_ns) for its in result.aimed],
    )
    is_expected = re.search(kernel_pattern, diagnosis.signature, re.IGNORECASE)
    expect(is_expected, f"It diagnosed `{diagnosis.kernel}`.")
    expect("The aim missed" not in " ".join(result.warnings), "It missed a launch that it chose.")
    expect(not diagnosis.missing_sections, f"The diagnosis lacks {diagnosis.missing_sections}.")
    _expect_no_blame(result)


def expect_ended(program: str, result: Capture) -> None:
    running = psutil.process_iter(["cmdline"])
    left = [its.pid for its in running if program in (its.info["cmdline"] or ())]
    expect(not left, f"These processes are still running: {left}.")
    _expect_no_blame(result)


def _expect_no_blame(result: Capture) -> None:
    blames = [
        text
        for text in result.warnings
        if re.search("was killed|program (itself )?failed|told to stop", text)
    ]
    expect(not blames, " ".join(blames))


def _cancel_at(bench: Bench, progress: str, *call: Any, **arguments: Any) -> Capture:
    state = bench.capture(*call, watcher=Watcher(patience_s=0), **arguments)
    while state.job_id and progress not in (state.progress or ""):
        time.sleep(_POLL_S)
        state = capture_status(bench.session, state.job_id, wait=False)
    expect(state.job_id, f"It ended before its progress said `{progress}`.")
    started = time.monotonic()
    result = bench.keep(capture_status(bench.session, str(state.job_id), cancel=True))
    bench.figures["seconds_to_stop"] = round(time.monotonic() - started, 1)
    return result


def _corrected(message: str) -> dict[str, Any]:
    call = re.search(r"```json\n(.*)\n```", message)
    expect(call, f"The error has no corrected call: {message}")
    return dict(json.loads(call[1] if call else ""))


ENDLESS_LOOP = Check("endless-loop", endless_loop, seconds=90)
OTHERS = (
    Check("child-process", child_process),
    Check("cuda-graph", cuda_graph),
    Check("autotuned-matmul", autotuned_matmul, seconds=90),
    Check("nvtx-range", nvtx_range),
    Check("missed-filter", missed_filter, ("gemm",)),
    Check("cancel-in-replay", cancel_in_replay, ("gemm",)),
    Check("endless-cancelled", endless_cancelled),
    Check("torch-compile", torch_compile, seconds=120),
)
