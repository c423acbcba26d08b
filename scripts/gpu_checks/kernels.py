"""Checks on the example kernels: what each goal costs, and whether each finding pays."""

from functools import partial
from typing import Any, get_args

from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.capture.plan.goals import Goal
from ncu_mcp.results.capture import Capture

from .bench import EXAMPLES, Bench, Check, expect, expect_done

_BLOCK_SIZES = ("64", "128", "256")
_PASS_TOLERANCE = 0.25
_MOST_OF_FULL = 0.45  # "about a third"
_LEAST_GAIN = 1.05  # below this, a diagnosis says that a change won't pay


def passes(bench: Bench) -> None:
    goals = [goal for goal in get_args(Goal) if goal not in ("auto", "trace")]
    for goal in sorted(goals, key=lambda goal: goal not in ("diagnosis", "full")):
        reason = "To count its passes" if goal == "full" else None
        result = _second_launch(bench, "vector_add", _BLOCK_SIZES[-1], goal, reason=reason)
        bench.figures[goal] = {
            "real": result.passes,
            "planned": result.expected_passes,
            "missing": result.missing,
        }
    found = bench.figures
    incomplete = [goal for goal in goals if found[goal]["missing"] or not found[goal]["real"]]
    expect(not incomplete, f"These goals lack something: {', '.join(incomplete)}.")
    share = found["diagnosis"]["real"] / found["full"]["real"]
    expect(share <= _MOST_OF_FULL, f"`diagnosis` takes {share:.0%} of the passes of `full`.")
    off = [g for g in goals if abs(found[g]["planned"] / found[g]["real"] - 1) > _PASS_TOLERANCE]
    expect(not off, f"The plan's passes are far from the real ones for: {', '.join(off)}.")


def block_sizes(bench: Bench) -> None:
    for size in _BLOCK_SIZES:
        result = expect_done(_second_launch(bench, "vector_add", size, "triage"))
        bench.figures[f"{size}_ns"] = result.kernels[0].total_ns


def baseline(bench: Bench) -> None:
    """Blocks of 256 threads took under half the time of blocks of 64 on an H100."""
    slow = expect_done(_second_launch(bench, "vector_add", _BLOCK_SIZES[0], "diagnosis"))
    for size, verdict in ((_BLOCK_SIZES[0], "no_change"), (_BLOCK_SIZES[-1], "faster")):
        command = bench.example("vector_add", size)
        result = expect_done(bench.capture(command, "triage", baseline=slow.report))
        found = result.comparison
        bench.figures[size] = found and found.model_dump(include={"verdict", "speedup", "noise"})
        expect(found and found.verdict == verdict, f"Blocks of {size} should be `{verdict}`.")
        expect(result.hypothesis, "It doesn't give the next change.")


def pair(finding: str, program: str, variants: tuple[str, str], bench: Bench) -> None:
    """Only the slow variant needs a diagnosis; triage gives the other's time."""
    slow = expect_done(_second_launch(bench, program, variants[0], "diagnosis"))
    fixed = expect_done(_second_launch(bench, program, variants[1], "triage"))
    diagnosis = diagnose(bench.session, str(slow.report))
    bench.replies.append(diagnosis.model_dump_json(indent=1))
    found = next((its for its in diagnosis.findings if its.id == finding), None)
    gain = (slow.kernels[0].total_ns or 0) / (fixed.kernels[0].total_ns or float("inf"))
    bench.figures.update(
        limiter=diagnosis.limiter,
        findings=[its.id for its in diagnosis.findings],
        expected_gain=found.speedup.expected if found else None,
        real_gain=round(gain, 3),
        passes=slow.passes,
    )
    expect(found, f"The diagnosis doesn't find `{finding}`.")
    expect(gain > _LEAST_GAIN, f"The fix gains only {gain:.2f}x.")


def _second_launch(bench: Bench, program: str, argument: str, goal: Goal, **more: Any) -> Capture:
    command, name = bench.example(program, argument), f"{program}-{argument}-{goal}"
    result = bench.capture(command, goal, launch_skip=1, launch_count=1, name=name, **more)
    is_correct = "correct" in (result.program_output or "").split()
    expect(is_correct, f"`{program} {argument}` failed its own check of its results.")
    return result


def _pair_check(program: str) -> Check:
    finding = "low-reuse" if program == "gemm" else program.replace("_", "-")
    variants = ("naive", "tiled") if program == "gemm" else ("slow", "fixed")
    return Check(finding, partial(pair, finding, program, variants), (program,))


PASSES = Check("passes", passes, ("vector_add",), seconds=120)
BASELINE = Check("baseline", baseline, ("vector_add",))
BLOCK_SIZES = Check("block-sizes", block_sizes, ("vector_add",))
PAIRS = tuple(
    _pair_check(source.stem)
    for source in sorted((EXAMPLES / "kernels").glob("*.cu"))
    if source.stem != "vector_add"
)
