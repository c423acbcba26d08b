"""Build the example kernels, capture them through ncu-mcp, and record the real passes and gains.

python examples/kernels/record.py [--only NAME] [--out-dir DIR] [--build-only --arch sm_90]
"""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ncu_mcp.api.capture import collect_profile
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.capture.goals import Goal
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.results.capture import Capture
from ncu_mcp.session import Session

HERE = Path(__file__).resolve().parent
BLOCK_SIZES = (64, 128, 256)


@dataclass(frozen=True)
class Pair:
    finding: str
    program: str
    slow: str = "slow"
    fixed: str = "fixed"


PAIRS = (
    Pair("low-reuse", "gemm", "naive", "tiled"),
    *(
        Pair(source.stem.replace("_", "-"), source.stem)
        for source in sorted(HERE.glob("*.cu"))
        if source.stem not in ("gemm", "vector_add")
    ),
)


def build(program: str, folder: Path, arch: str) -> None:
    source = HERE / f"{program}.cu"
    options = ["-O3", "-std=c++17", "-lineinfo", f"-arch={arch}"]
    if subprocess.run(["nvcc", *options, source, "-o", folder / program]).returncode:
        raise click.ClickException(f"{source.name} did not compile.")


@dataclass(frozen=True)
class Recorder:
    session: Session
    build_dir: Path
    out_dir: Path

    def capture(self, program: str, argument: str, goal: Goal) -> Capture:
        click.echo(f"{program} {argument}: {goal}")
        # A wrong result would only be a warning on a capture, and must stop a recording.
        if subprocess.run([self.build_dir / program, argument]).returncode:
            raise click.ClickException(f"{program} {argument} failed its own check.")
        return collect_profile(
            self.session,
            [f"./{program}", argument],
            goal,
            launch_skip=1,
            launch_count=1,
            reason="To count the passes of --set full" if goal == "full" else None,
            rerun=True,
            cwd=str(self.build_dir),
            out_dir=str(self.out_dir),
            name=f"{program}-{argument}-{goal}",
        )

    def pair(self, pair: Pair) -> dict[str, Any]:
        """Only the slow variant needs the deep capture; triage gives the other's time."""
        slow = self.capture(pair.program, pair.slow, "source")
        fixed = self.capture(pair.program, pair.fixed, "triage")
        diagnosis = diagnose(self.session, str(slow.report))
        found = next((f for f in diagnosis.findings if f.id == pair.finding), None)
        before, after = slow.kernels[0].total_ns, fixed.kernels[0].total_ns
        return {
            "finding": pair.finding,
            "gpu": diagnosis.gpu,
            "limiter": diagnosis.limiter,
            "findings": [finding.id for finding in diagnosis.findings],
            "expected_gain": found.speedup.expected if found else None,
            "real_gain": before / after if before and after else None,
            "slow": _summary(slow),
            "fixed": _summary(fixed),
        }

    def vector_add(self) -> dict[str, Any]:
        """Each block size at triage, then what each deeper goal costs."""
        goals: tuple[Goal, ...] = ("survey", "memory", "latency", "source", "full")
        captures = [self.capture("vector_add", str(size), "triage") for size in BLOCK_SIZES]
        captures += [self.capture("vector_add", str(BLOCK_SIZES[-1]), goal) for goal in goals]
        return {
            "passes": {capture.goal: capture.passes for capture in captures},
            "captures": [_summary(capture) for capture in captures],
        }


def _summary(capture: Capture) -> dict[str, Any]:
    return {
        "report": Path(str(capture.report)).name,
        "duration_ns": capture.kernels[0].total_ns,
        "passes": capture.passes,
        "expected_passes": capture.expected_passes,
    }


@click.command(help=__doc__.splitlines()[0])
@click.option("--only", multiple=True, type=click.Choice([p.stem for p in HERE.glob("*.cu")]))
@click.option("--out-dir", type=Path, default=Path("ncu_reports/examples"), show_default=True)
@click.option("--build-dir", type=Path, default=HERE / "build", show_default=True)
@click.option("--arch", default="native", show_default=True, help="nvcc's -arch")
@click.option("--build-only", is_flag=True, help="Compile, which needs no GPU")
def main(
    only: tuple[str, ...], out_dir: Path, build_dir: Path, arch: str, build_only: bool
) -> None:
    if not shutil.which("nvcc"):
        raise click.ClickException("nvcc is not on PATH. Install the CUDA Toolkit.")
    record_path = out_dir / "recordings.json"
    if record_path.exists() and not build_only:
        raise click.ClickException(f"{record_path} exists. Choose another --out-dir.")
    programs = only or ("vector_add", *(pair.program for pair in PAIRS))
    build_dir.mkdir(parents=True, exist_ok=True)
    for program in programs:
        build(program, build_dir, arch)
    if build_only:
        return
    try:
        with Session() as session:
            recorder = Recorder(session, build_dir.resolve(), out_dir.resolve())
            record = {
                "version": 1,
                "vector_add": recorder.vector_add() if "vector_add" in programs else None,
                "pairs": [recorder.pair(pair) for pair in PAIRS if pair.program in programs],
            }
    except NcuMcpError as error:
        raise click.ClickException(str(error)) from None
    record_path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    click.echo(f"Recorded in {record_path}")


if __name__ == "__main__":
    main()
