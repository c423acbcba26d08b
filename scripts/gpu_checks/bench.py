"""What a check works with: built examples, captures within its time, and its own record."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ncu_mcp.api.capture import collect_profile
from ncu_mcp.capture.plan.goals import Goal
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.results.capture import Capture
from ncu_mcp.session import Session

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
_BUILD_S = 120
_IMPORT_S = 40


class Failed(Exception):
    pass


class LacksPackage(Exception):
    pass


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def build(program: str, folder: Path, arch: str) -> Path:
    source, target = EXAMPLES / "kernels" / f"{program}.cu", folder / program
    argv = ["nvcc", "-O3", "-std=c++17", "-lineinfo", f"-arch={arch}", source, "-o", target]
    try:
        done = subprocess.run(
            list(map(str, argv)), capture_output=True, text=True, timeout=_BUILD_S
        )
    except FileNotFoundError:
        raise Failed("nvcc is not on PATH. Install the CUDA Toolkit.") from None
    expect(done.returncode == 0, f"{source.name} did not compile: {done.stderr}")
    return target


@cache
def _lacks(python: str, package: str) -> bool:
    """A real import, which also warms the disk's cache before anything is timed."""
    argv = [python, "-c", f"import {package}"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=_IMPORT_S)
    return done.returncode != 0 and "ModuleNotFoundError" in done.stderr


@dataclass(frozen=True)
class Bench:
    session: Session
    folder: Path  # this check's own, for its reports
    builds: Mapping[str, Future[Path]]
    python: str
    deadline: float
    figures: dict[str, Any] = field(default_factory=dict)  # these go into the summary
    replies: list[str] = field(default_factory=list)  # and these into the archive

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def example(self, program: str, argument: str) -> list[str]:
        return [str(self.builds[program].result(max(0, self.seconds_left))), argument]

    def workload(self, name: str, packages: Sequence[str] = ("torch",)) -> list[str]:
        if lacking := [package for package in packages if _lacks(self.python, package)]:
            raise LacksPackage(f"It needs {' and '.join(lacking)}.")
        return [self.python, str(EXAMPLES / "workloads" / f"{name}.py")]

    def capture(self, command: Sequence[str], goal: Goal, **arguments: Any) -> Capture:
        """The only way to the GPU, so that NCU_MCP_LOCK_CLOCKS holds for every check."""
        expect(self.seconds_left > 0, "Its time ran out.")
        arguments |= {"cwd": str(self.folder), "out_dir": ".", "timeout_s": self.seconds_left}
        result = collect_profile(self.session, list(command), goal, rerun=True, **arguments)
        return self.keep(result)

    def refusal(self, command: Sequence[str], goal: Goal, **arguments: Any) -> str:
        try:
            self.capture(command, goal, **arguments)
        except NcuMcpError as error:
            self.replies.append(str(error))
            return str(error)
        raise Failed("A capture that should have failed gave a report.")

    def keep(self, result: Capture) -> Capture:
        self.replies.append(result.model_dump_json(indent=1))
        return result


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Bench], None]  # it raises if the check fails
    programs: tuple[str, ...] = ()  # the example kernels that it needs built
    seconds: float = 60  # so that one that hangs leaves time for the others


def expect_done(result: Capture) -> Capture:
    expect(result.status == "done", f"It was {result.status}. {' '.join(result.warnings)}")
    return result
