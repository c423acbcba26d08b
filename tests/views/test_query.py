import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.query import render_query_metrics
from tests.support import real

SOBEL = "nvidia:sobelDouble.ncu-rep"


@pytest.fixture
def with_ncu(monkeypatch):
    monkeypatch.setenv("NCU_MCP_NCU", str(real.nsight() / "ncu"))


def names(result):
    return [row.metric for row in result.metrics]


@pytest.mark.parametrize(
    "pattern", ["gpu__time_duration.sum", "Duration", "gpu__time*", r"^gpu__t\w+\.sum$"]
)
def test_finds_by_name_label_glob_or_regex(session, pattern):
    row = api.query_metrics(session, pattern, real.report(SOBEL)).metrics[0]
    assert (row.metric, row.value, row.unit) == ("gpu__time_duration.sum", 628_032, "ns")


def test_a_broad_pattern_is_capped_and_says_so(session):
    result = api.query_metrics(session, "_", real.report(SOBEL))
    assert len(result.metrics) == 40 < result.match_count
    assert f"{result.match_count - 40} more" in render_query_metrics(result)
    everything = api.query_metrics(session, "_", real.report(SOBEL), limit=2000)
    assert len(render_query_metrics(everything).encode()) <= 8000


@pytest.mark.usefixtures("with_ncu")
@pytest.mark.parametrize(
    ("report", "name", "status", "instead"),
    [
        (SOBEL, "dram__bytes_raed.sum", "misspelt", "dram__bytes_read"),
        (SOBEL, "dram__bytes_read.summ", "misspelt", "dram__bytes_read.sum"),
        (SOBEL, "sm__inst_executed_pipe_tmem.sum", "unsupported", None),
        (SOBEL, "sm__ctas_launched.sum", "not_collected", None),
        (
            "reports/rtx5090-transpose-pair.ncu-rep",
            "dram__bytes_read.sum",
            "renamed",
            "dram__bytes_op_read.sum",
        ),
    ],
)
@pytest.mark.lengthy
def test_says_why_a_metric_is_missing(session, report, name, status, instead):
    missing = api.query_metrics(session, name, real.report(report)).missing
    assert missing.status == status
    assert instead is None or instead in missing.use_instead


@pytest.mark.usefixtures("with_ncu")
def test_verifies_a_name_against_a_chip(session):
    name = "dram__bytes_read.sum"
    assert names(api.query_metrics(session, name, chip="gh100")) == [name]
    assert api.query_metrics(session, name, chip="gb202").missing.use_instead == [
        "dram__bytes_op_read.sum"
    ]


def test_needs_something_to_search(session):
    with pytest.raises(NcuMcpError, match="`report`, `chip`"):
        api.query_metrics(session, "dram")
