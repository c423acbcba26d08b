"""Score `diagnose` on our own slow and fixed examples, as an H100 ran them.

Run: python -m tests.benchmarks.example_pairs
"""

from pathlib import Path

from ncu_mcp import api
from ncu_mcp.session import Session
from tests.benchmarks.series import BEATEN, IN_RANGE
from tests.support import real


def pairs(session):
    """Each example's fault, its slow report, and what the fix gained."""
    for slow in sorted(Path(real.measured("check/")).glob("*/*-slow-diagnosis.ncu-rep")):
        for fixed in slow.parent.glob("*-fixed-triage.ncu-rep"):
            gain = api.compare_reports(session, str(slow), str(fixed)).speedup
            yield slow.parent.name, slow, gain


def scores(session):
    for id, slow, gain in pairs(session):
        findings = api.diagnose(session, str(slow)).findings
        ours = next(its.speedup for its in findings if its.id == id)
        yield {
            "first": findings[0].id == id,
            "in range": ours.low / IN_RANGE <= gain <= ours.high * IN_RANGE,
            "above the range": gain > ours.high * IN_RANGE,
            "above the ceiling": gain > ours.ceiling * BEATEN,
        }


if __name__ == "__main__":
    with Session() as opened:
        found = list(scores(opened))
    for name in found[0]:
        print(f"{name}: {sum(its[name] for its in found)} of {len(found)}")
