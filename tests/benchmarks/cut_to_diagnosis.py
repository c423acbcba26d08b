"""Cut full reports down to what `goal="diagnosis"` collects, and compare the answers.

Run: python -m tests.benchmarks.cut_to_diagnosis ORIGINALS
"""

import sys
import tempfile
from pathlib import Path

from ncu_mcp import api
from ncu_mcp.report import metrics as m
from ncu_mcp.session import Session
from tests.support import thin


def answer(result):
    return result.limiter, [finding.id for finding in result.findings[:1]], result.next_capture


def answers(session, path, folder):
    """Of the whole report and of the cut one. None if it has less than `--set full` collects."""
    whole = api.diagnose(session, str(path))
    launch = session.reports.open(str(path)).reader.launch(whole.launch)
    if not all(map(launch.read, (m.COMPUTE_TOTAL, m.IDEAL_SECTORS, m.L2_SECTORS_FROM_L1))):
        return None
    cut = thin.cut_down(path, Path(folder, Path(path).name), thin.is_diagnosis)
    return answer(whole), answer(api.diagnose(session, cut, launch=whole.launch))


def main(originals):
    same = []
    with Session() as session:
        for path in sorted(originals.glob("*/*.ncu-rep")):
            with tempfile.TemporaryDirectory() as folder:
                if pair := answers(session, path, folder):
                    same.append(pair[0] == pair[1] and pair[1][2] is None)
                    if not same[-1]:
                        print(path.name, *pair)
    print(f"The same limiter and first finding, and no next capture: {sum(same)} of {len(same)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
