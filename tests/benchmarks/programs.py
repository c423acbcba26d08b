"""Score `import_report` on the traces of corpus/measured/programs.json.

    python -m tests.benchmarks.programs ORIGINALS

ORIGINALS is the folder into which the corpus's `originals` script wrote the public traces.
"""

import json
import re
import sys
from pathlib import Path

from ncu_mcp import api
from ncu_mcp.render.markdown.overview import render_import_report
from ncu_mcp.session import Session
from tests.support import real


def misses(case, overview):
    program, top = overview.program, overview.kernels[0]
    if overview.launch_count != case["launches"]:
        yield f"{overview.launch_count} launches"
    if program.bound not in case.get("bound", [program.bound]):
        yield f"bound by {program.bound}"
    if abs(program.gpu_busy - case.get("gpu_busy", program.gpu_busy)) > 0.05:
        yield f"busy for {program.gpu_busy}"
    if "step_ns" in case and abs((program.step_ns or 0) / case["step_ns"] - 1) > 0.1:
        yield f"a step of {program.step_ns} ns"
    if not re.search(case.get("top", ""), f"{top.name} {top.signature}"):
        yield f"{top.name} is first"
    reply = render_import_report(overview)
    yield from (f"no {its}" for its in case.get("says", ()) if not re.search(its, reply, re.I))


def main(originals):
    cases = json.loads((real.corpus() / "measured" / "programs.json").read_text())
    with Session() as session:
        for case in cases:
            name = case["trace"]
            path = str(Path(originals, name)) if "/" in name else real.measured(name)
            print(name, "; ".join(misses(case, api.import_report(session, path))) or "holds")


if __name__ == "__main__":
    main(sys.argv[1])
