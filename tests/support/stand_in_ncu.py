"""An `ncu` for the one thing that needs a GPU: it hands back real reports.

`play` gives it a list of scenes, one for each capture in turn. A scene either hands back a report
as it is, or profiles a program as the command line says (see played_program.py). Questions about
its version, options and sections get the real `ncu`'s answers.
"""

import functools
import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path


class StandIn:
    """A scene has any of: report, by_rank (reports), log, seconds, exit.

    Or it has `program`, or `programs`, of which the first whose key is in the command is played.
    """

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "ncu"
        folder.mkdir()
        (folder / "answers.json").write_text(json.dumps(_real_answers()))
        (folder / "imports.json").write_text(
            json.dumps([str(Path(__file__).parents[2]), *sys.path])
        )
        # The script's name is the process's, as with the real binary.
        self.path.write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text()}")
        self.path.chmod(0o755)

    def play(self, *scenes):
        (self.folder / "scenes.json").write_text(json.dumps(scenes))

    @property
    def calls(self):
        log = self.folder / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@functools.cache
def _real_answers():
    from tests.support.real import run_ncu

    questions = (("--version",), ("--help",), ("--list-chips",), ("--list-sections", "--csv"))
    return {question[0]: run_ncu(*question) for question in questions}


def _act(folder):
    answers = json.loads((folder / "answers.json").read_text())
    if question := next((word for word in sys.argv[1:4] if word in answers), None):
        print(answers[question])
        return 0
    with (folder / "calls.jsonl").open("a+") as calls:
        calls.write(json.dumps(sys.argv) + "\n")
        calls.seek(0)
        number = len(calls.readlines()) - 1
    scenes = json.loads((folder / "scenes.json").read_text())
    scene = scenes[min(number, len(scenes) - 1)]
    export = sys.argv[sys.argv.index("--export") + 1]
    rank = re.search(r"%q\{(\w+)\}", export)
    report = scene["by_rank"][int(os.environ[rank[1]])] if rank else scene.get("report")
    export = (export.replace(rank[0], os.environ[rank[1]]) if rank else export).replace("%%", "%")
    if "program" in scene or "programs" in scene:
        sys.path[:] = json.loads((folder / "imports.json").read_text())
        from tests.support.played_program import profile

        return profile(scene, sys.argv, Path(export), folder)

    def save():
        if report:
            with Path(report).open("rb") as source, Path(export).open("xb") as target:
                shutil.copyfileobj(source, target)

    def on_signal(*_):
        time.sleep(0.3)  # as the real one takes a moment to restore the clocks
        save()
        sys.exit(9)

    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)
    print(scene.get("log", ""), flush=True)
    time.sleep(scene.get("seconds", 0))
    save()
    return scene.get("exit", 0)


if __name__ == "__main__":
    sys.exit(_act(Path(sys.argv[0]).parent))
