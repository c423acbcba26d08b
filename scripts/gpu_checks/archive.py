"""Pack the outcomes of the checks into one file that is small enough to send."""

import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

# The rest of 15 MB is for the summaries and the archive's own index.
_MOST_BYTES = 14_000_000
_LARGEST_REPORT = 2_000_000  # compressed, so that one survey can't crowd out the others
_LOG_END_BYTES = 100_000


@dataclass
class Outcome:
    name: str
    status: Literal["passed", "failed", "not run"] = "not run"
    why: str = ""
    lacks_packages: bool = False  # so it wasn't run, which is no failure
    seconds: float = 0
    figures: dict[str, Any] = field(default_factory=dict)
    replies: list[str] = field(default_factory=list)
    log: bytearray = field(default_factory=bytearray)

    def line(self) -> str:
        figures = json.dumps(self.figures) if self.figures else ""
        words = f"{self.status} {self.name} ({self.seconds:.0f} s) {self.why[:400]} {figures}"
        return " ".join(words.split())


def write_archive(
    target: Path, outcomes: Sequence[Outcome], work: Path, most_bytes: int = _MOST_BYTES
) -> None:
    """Each check's reports are in the folder of its name, under `work`."""
    left_out = []
    with target.open("xb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for outcome in (its for its in outcomes if its.status != "not run"):
            archive.writestr(f"{outcome.name}/ncu.log", _both_ends(bytes(outcome.log)))
            archive.writestr(f"{outcome.name}/replies.txt", "\n\n".join(outcome.replies))
        # The traces' tables come first, since they are small.
        patterns = [f"{its.name}/*{end}" for end in (".trace.npz", ".ncu-rep") for its in outcomes]
        reports = (path for pattern in patterns for path in sorted(work.glob(pattern)))
        for path in reports:
            name, size = path.relative_to(work).as_posix(), len(zlib.compress(path.read_bytes()))
            if size <= min(_LARGEST_REPORT, most_bytes - file.tell()):
                archive.write(path, name)
            else:
                left_out.append(name)
        keys = ("name", "status", "why", "seconds", "figures")
        checks = [{key: getattr(outcome, key) for key in keys} for outcome in outcomes]
        summary = {"version": 1, "checks": checks, "reports_left_out": left_out}
        archive.writestr("summary.json", json.dumps(summary, indent=1))
        lines = [its.line() for its in outcomes] + [f"too large to keep: {n}" for n in left_out]
        archive.writestr("summary.txt", "\n".join(lines) + "\n")


def _both_ends(log: bytes) -> bytes:
    if len(log) <= 2 * _LOG_END_BYTES:
        return log
    return log[:_LOG_END_BYTES] + b"\n[the middle is left out]\n" + log[-_LOG_END_BYTES:]
