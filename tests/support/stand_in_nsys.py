"""An `nsys` for the one thing that needs a GPU: it hands back a trace that has kernels.

Its report is already the SQLite export, so exporting only copies it.
"""

import json
import shutil
import sys
from pathlib import Path

_LAPS = 40


class StandInNsys:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "nsys"
        folder.mkdir()
        self.path.write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text()}")
        self.path.chmod(0o755)

    def play(self, traces, exit=0):
        """`traces` is an export, or maps a part of a command to the export for that command."""
        scene = {"traces": traces if isinstance(traces, dict) else {"": traces}, "exit": exit}
        (self.folder / "scene.json").write_text(json.dumps(scene))

    def play_program(self, program, gap_us=2):
        self.play(self.export_of(program, gap_us))

    def export_of(self, program, gap_us=2):
        """Of a program as the stand-in `ncu` takes it."""
        from tests.support.composed_report import mangled
        from tests.support.traces import Run

        run, pid = (
            Run().says("Process was launched by the profiler", 1),
            100 + program.get("child", 0),
        )
        for launch in [*program["launches"], *program.get("loop", []) * _LAPS]:
            since = run.now
            run.kernel(
                launch["kernel"],
                launch["ns"] / 1000,
                tuple(launch["grid"]),
                tuple(launch["block"]),
                gap=gap_us,
                signature=launch.get("signature", launch["kernel"]),
                mangled=mangled(launch),
                node=launch.get("graph"),
                pid=pid,
            )
            if "nvtx" in launch:
                run.range(launch["nvtx"], since, pid)
        return run.write(self.folder / f"{len(list(self.folder.iterdir()))}.sqlite")

    @property
    def calls(self):
        log = self.folder / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def _act(folder, words):
    if "--version" in words[:1] or "--help" in words[:2]:
        print("NVIDIA Nsight Systems version 2025.3.1.0\n--pytorch=")
        return 0
    output = next(word for word in words if word.startswith("--output=")).partition("=")[2]
    if words[0] == "export":
        shutil.copyfile(words[-1], output)
        return 0
    with (folder / "calls.jsonl").open("a") as calls:
        calls.write(json.dumps(words) + "\n")
    scene = json.loads((folder / "scene.json").read_text())
    command = " ".join(word for word in words if not word.startswith("--"))
    if trace := next(path for key, path in scene["traces"].items() if key in command):
        shutil.copyfile(trace, f"{output}.nsys-rep")
    return scene["exit"]


if __name__ == "__main__":
    sys.exit(_act(Path(sys.argv[0]).parent, sys.argv[1:]))
