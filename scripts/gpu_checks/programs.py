"""Checks on ordinary scripts: whether `auto` says what a whole trace shows, and at what cost."""

import re
import subprocess
import time
from collections.abc import Callable
from functools import partial

from ncu_mcp.results.capture import Capture

from .bench import Bench, Check, expect, expect_done
from .workloads import expect_diagnosed, goals_of

# The most that `auto` may take, over the program's own time. A survey in its place has no target.
_TARGETS = {("trace",): 1.3, ("trace", "diagnosis"): 2.3}
_MOST_BUSY = 0.5  # it was 0.04 on an H100, but that depends on the host
_SECONDS = 150  # `kill` gives a trace half of the time that is left


def llm_generate(bench: Bench, result: Capture) -> None:
    program = result.program
    expect(goals_of(result) == ("trace",), "It didn't stop after a trace.")
    expect(program and program.bound == "host", "It doesn't say that the host bounds a token.")
    expect(program and (program.gpu_busy or 1) < _MOST_BUSY, "It takes the GPU for busy.")


def resnet_train(bench: Bench, result: Capture) -> None:
    expect(result.program and result.program.bound == "kernels", "Kernels should bound a step.")
    expect_diagnosed(bench, result, "batch_?norm|bn_")
    first = " ".join(f"{its.target} {its.change}" for its in result.changes[:1])
    expect(re.search("(?is)batch.?norm.*fus", first), f"Its first change is: {first}")


def jax_step(bench: Bench, result: Capture) -> None:
    """The nsys in ncu 2025.3 records none of JAX's kernels, so a survey may stand in."""
    expect_diagnosed(bench, result, "^loop_add_fusion")


def _timed(
    name: str, packages: tuple[str, ...], judge: Callable[[Bench, Capture], None], bench: Bench
) -> None:
    command = bench.workload(name, packages)
    started = time.monotonic()
    alone = subprocess.run(
        command, capture_output=True, text=True, cwd=bench.folder, timeout=bench.seconds_left
    )
    own_s = time.monotonic() - started
    expect(alone.returncode == 0, f"It fails without a profiler: {alone.stderr[-300:]}")
    result = bench.capture(command, "auto", kill=True)
    auto_s = time.monotonic() - started - own_s
    ratio, target = auto_s / own_s, _TARGETS.get(goals_of(result))
    bench.figures.update(
        own_s=round(own_s, 1), auto_s=round(auto_s, 1), time_ratio=round(ratio, 2), target=target
    )
    bench.figures["goals"] = goals_of(result)
    if result.program:
        bench.figures.update(result.program.model_dump(include={"bound", "step_ns", "gpu_busy"}))
    judge(bench, expect_done(result))
    slow = f"The answer is right, but took {ratio:.2f}x the program's time, not {target}x."
    expect(not target or ratio <= target, slow)


def _check(judge: Callable[[Bench, Capture], None], *packages: str) -> Check:
    name = judge.__name__
    return Check(name.replace("_", "-"), partial(_timed, name, packages, judge), seconds=_SECONDS)


CHECKS = (
    _check(llm_generate, "torch", "transformers"),
    _check(resnet_train, "torch", "torchvision"),
    _check(jax_step, "jax"),
)
