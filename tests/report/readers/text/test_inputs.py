"""The corpus's small files, rebuilt after public bug reports, as a user's assistant reads them."""

import re

import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.frontends.tools import TOOLS
from ncu_mcp.watcher import Watcher
from tests.support import real


def call(session, name, path):
    return next(tool for tool in TOOLS if tool.name == name).call(
        session, {"report": path}, Watcher()
    )


def says(pattern, text):
    return re.search(pattern, text, re.IGNORECASE)


@pytest.mark.parametrize("case", real.input_cases(), ids=lambda case: case and case["file"])
def test_case(session, case):
    path = real.report(f"inputs/{case['file']}")
    try:
        overview, overview_text = call(session, "import_report", path)
        diagnosis, diagnosis_text = call(session, "diagnose", path)
    except NcuMcpError as error:
        expected = case.get("error_says") or case.get("or_error_says")
        assert expected, f"refused: {error}"
        assert [pattern for pattern in expected if not says(pattern, str(error))] == [], error
        return
    assert "error_says" not in case
    first = session.reports.open(path).reader.report.launches[0]
    exact = {
        "launches": overview.launch_count,
        "first_duration_ns": first.duration_ns,
        "kernel": first.kernel,
        "chosen_launch": diagnosis.launch,
    }
    assert {key: exact[key] for key in exact if key in case} == {
        key: case[key] for key in exact if key in case
    }
    if "limiter" in case:
        assert diagnosis.limiter in case["limiter"]
    if "first" in case:
        assert diagnosis.findings and diagnosis.findings[0].id in case["first"]
    text = f"{overview_text}\n{diagnosis_text}"
    assert [pattern for pattern in case.get("says", ()) if not says(pattern, text)] == []
    assert [pattern for pattern in case.get("never_says", ()) if says(pattern, text)] == []
