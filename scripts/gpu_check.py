"""Run everything that needs a GPU, most important first, and leave one archive of the results.

It goes on after a failure, and ends within its time. It needs ncu and nvcc. A workload whose
packages are missing (torch, triton, torchvision, transformers or jax) is not run.
NCU_MCP_LOCK_CLOCKS=0 leaves the GPU's clocks alone.
"""

import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import click

from gpu_checks import kernels, programs, tracing, workloads
from gpu_checks.archive import Outcome, write_archive
from gpu_checks.bench import Bench, Check, Failed, LacksPackage, build, expect
from ncu_mcp.api.environment import check_environment
from ncu_mcp.capture.run.output import Output
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.session import Session

# With half a minute to stop the last capture and pack the archive, this is under nine minutes.
_SECONDS = 500
_LEAST_USEFUL_S = 5


def environment(bench: Bench) -> None:
    found = check_environment(bench.session)
    bench.figures.update(found.model_dump(mode="json", exclude={"works", "problems"}))
    bench.replies.append(found.model_dump_json(indent=1))
    expect(found.can_capture, " ".join(its.problem for its in found.problems))


CHECKS = (
    Check("environment", environment),
    tracing.TRACE,
    *programs.CHECKS,
    kernels.BASELINE,
    *tracing.OTHERS,
    workloads.ENDLESS_LOOP,
    *workloads.OTHERS,
    kernels.PASSES,
    *kernels.PAIRS,
    kernels.BLOCK_SIZES,
)


def run_check(check: Check, bench: Bench, outcome: Outcome) -> None:
    feed, started = Output.feed, time.monotonic()

    def feed_and_log(output: Output, chunk: bytes) -> None:
        outcome.log += chunk
        feed(output, chunk)

    outcome.figures, outcome.replies = bench.figures, bench.replies
    outcome.status, outcome.why = "failed", "It was interrupted."
    try:
        # A capture saves no output by design, and the raw log is what explains a failed check.
        with patch.object(Output, "feed", feed_and_log):
            check.run(bench)
        outcome.status, outcome.why = "passed", ""
    except LacksPackage as error:
        outcome.status, outcome.why, outcome.lacks_packages = "not run", str(error), True
    except (Failed, NcuMcpError) as error:
        outcome.why = str(error)
    except Exception as error:
        outcome.why = repr(error)
        outcome.replies.append(traceback.format_exc())
    finally:
        outcome.seconds = round(time.monotonic() - started, 1)


def run_checks(
    checks: Sequence[tuple[Check, Outcome]], work: Path, python: str, arch: str, seconds: float
) -> None:
    deadline = time.monotonic() + seconds
    needed = dict.fromkeys(program for check, _ in checks for program in check.programs)
    (work / "build").mkdir()
    builders = ThreadPoolExecutor(os.cpu_count())
    builds = {program: builders.submit(build, program, work / "build", arch) for program in needed}
    try:
        with Session() as session:
            for check, outcome in checks:
                if deadline - time.monotonic() > _LEAST_USEFUL_S:
                    (work / check.name).mkdir()
                    own = min(deadline, time.monotonic() + check.seconds)
                    run_check(
                        check, Bench(session, work / check.name, builds, python, own), outcome
                    )
                else:
                    outcome.why = "No time was left."
                click.echo(outcome.line())
    finally:
        builders.shutdown(cancel_futures=True)


@click.command(help=__doc__)
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(["pairs", *(check.name for check in CHECKS)]),
    help="Run just this check; repeat it for more. `pairs` is the check of every finding.",
)
@click.option("--out-dir", type=Path, default="ncu_reports", show_default=True)
@click.option("--python", default=sys.executable, help="For the workloads. Default: this one.")
@click.option("--arch", default="native", show_default=True, help="nvcc's -arch.")
@click.option("--seconds", type=float, default=_SECONDS, show_default=True, help="For all checks.")
def main(only: tuple[str, ...], out_dir: Path, python: str, arch: str, seconds: float) -> None:
    wanted = {*only, *(check.name for check in kernels.PAIRS if "pairs" in only)}
    checks = [(check, Outcome(check.name)) for check in CHECKS if not only or check.name in wanted]
    outcomes = [outcome for _, outcome in checks]
    out_dir.mkdir(parents=True, exist_ok=True)
    target = out_dir / time.strftime("gpu-check-%Y%m%d-%H%M%S.zip")
    if os.sep in python:  # each check runs in a folder of its own
        python = str(Path(python).absolute())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # a time limit still leaves the archive
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        try:
            run_checks(checks, Path(work), python, arch, seconds)
        finally:
            write_archive(target, outcomes, Path(work))
            passed = sum(outcome.status == "passed" for outcome in outcomes)
            click.echo(f"{passed} of {len(outcomes)} checks passed. The results are in {target}")
    sys.exit(any(its.status != "passed" and not its.lacks_packages for its in outcomes))


if __name__ == "__main__":
    main()
