"""Score diagnoses, verdicts and gain estimates against the corpus's cases.

Run: python -m tests.benchmarks.accuracy [ORIGINALS]
ORIGINALS is a folder of the complete reports, whose `fixes/` has the before/after pairs.
"""

import asyncio
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from ncu_mcp import api
from ncu_mcp.diagnose.advice.ncu_estimates import estimate_for
from ncu_mcp.session import Session
from tests.benchmarks import fixes, series, tensor_cases
from tests.benchmarks.fixes import error
from tests.support import real


def faults(case, diagnosis):
    """How a diagnosis, as JSON, falls short of its case."""
    findings, wont_pay, caveats = (
        [entry["id"] for entry in diagnosis[key]] for key in ("findings", "wont_pay", "caveats")
    )
    first = findings[0] if findings else None
    checks = {
        f"limiter is {diagnosis['limiter']}": diagnosis["limiter"]
        in case.get("limiter", [diagnosis["limiter"]]),
        f"first finding is {first}": first in case.get("first", [first]),
        "a mention is missing": set(case.get("mentions", ())) <= {*findings, *wont_pay},
        f"findings are {findings}": not set(case.get("never", ())) & set(findings)
        and not (case.get("no_findings") and findings),
        f"wont_pay is {wont_pay}": set(case.get("wont_pay", ())) <= set(wont_pay),
        f"caveats are {caveats}": set(case.get("caveats", ())) <= set(caveats),
    }
    return [fault for fault, holds in checks.items() if not holds]


@dataclass
class PairScore:
    case: dict
    verdict: str
    expected: float
    ceiling: float | None
    ncu: float | None

    @property
    def error(self):
        return error(self.expected, self.case["speedup"])


def score_pair(session, case):
    before, after = real.report(case["before"]), real.report(case["after"])
    diagnosis = api.diagnose(session, before, launch=case["before_launch"])
    gains = [f.speedup for f in (*diagnosis.findings, *diagnosis.wont_pay) if f.id in case["fixes"]]
    comparison = api.compare_reports(
        session, before, after, case["before_launch"], case["after_launch"]
    )
    launch = session.reports.open(before).reader.launch(case["before_launch"])
    return PairScore(
        case,
        comparison.verdict,
        expected=(gains and gains[0].expected) or 1.0,
        ceiling=gains[0].ceiling if gains else None,
        ncu=estimate_for(launch, case["fixes"]),
    )


def main():
    cases = json.loads((real.corpus() / "cases.json").read_text())
    with Session() as session:
        held = 0
        for case in cases["diagnoses"]:
            diagnosis = api.diagnose(session, real.report(case["report"]), launch=case["launch"])
            found = faults(case, diagnosis.model_dump())
            held += not found
            if found:
                print(f"{case['report']}: {'; '.join(found)}")
        scores = [score_pair(session, case) for case in cases["pairs"]]
    print("| Report | Real | Expected | Ceiling | `ncu` |\n|---|---|---|---|---|")
    for score in scores:
        name = score.case["before"].split("/")[-1].removesuffix(".ncu-rep")
        figures = (score.case["speedup"], score.expected, score.ceiling, score.ncu)
        print(f"| {name} | " + " | ".join(f"{x:.2f}" if x else "none" for x in figures) + " |")
    with_ncu = [score for score in scores if score.ncu]
    verdicts = sum(score.verdict == score.case["verdict"] for score in scores)
    headroom = [score.ceiling / score.case["speedup"] for score in scores if score.ceiling]
    print(
        f"\nDiagnoses: {held} of {len(cases['diagnoses'])}. Verdicts: {verdicts} of {len(scores)}."
    )
    print(
        f"Median error: {statistics.median(s.error for s in scores):.1%}; worst "
        f"{max(s.error for s in scores):.0%}."
    )
    print(
        f"On the {len(with_ncu)} pairs that ncu estimates: ours "
        f"{statistics.median(s.error for s in with_ncu):.1%}, ncu's "
        f"{statistics.median(error(s.ncu, s.case['speedup']) for s in with_ncu):.1%}."
    )
    print(
        f"Ceiling over real gain: least {min(headroom):.2f}, median "
        f"{statistics.median(headroom):.2f}."
    )


if __name__ == "__main__":
    main()
    series.main()
    for originals in sys.argv[1:]:
        tensor_cases.main(Path(originals))
        asyncio.run(fixes.main(Path(originals)))
