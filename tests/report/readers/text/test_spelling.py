"""A CSV that went through a spreadsheet or a script reads as before, or says what it lost."""

import csv
import io
import re
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.formats import open_text

SOBEL = Path(__file__).parents[4] / "examples/reports/sobelFloat.csv"
RESPELLINGS = {
    "capitals": str.upper,
    "lower case": str.lower,
    "title case": str.title,
    "words": lambda name: re.sub(r"[._]+", " ", name).title(),
    "SQL": lambda name: re.sub(r"\W", "_", name),
    "R": lambda name: re.sub(r"\W", ".", name),
}
DETAILS = "ID,Kernel Name,Block Size,CC,Section Name,Metric Name,Metric Unit,Metric Value\n"


def as_text(rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def detail(label="Duration", unit="us", cc="8.6", block="(32, 4, 1)"):
    row = [0, "k", block, cc, "GPU Speed Of Light Throughput", label, unit, "2.5"]
    return open_text(DETAILS + as_text([row]))


@pytest.mark.parametrize("respell", RESPELLINGS.values(), ids=RESPELLINGS)
def test_a_respelt_header_gives_the_same_diagnosis(session, respell):
    header, *rows = csv.reader(SOBEL.open())
    text = as_text([map(respell, header), *rows])
    expected, found = (api.diagnose(session, report) for report in (str(SOBEL), text))
    assert expected.findings
    assert found.model_dump(exclude={"report_id"}) == expected.model_dump(exclude={"report_id"})


@pytest.mark.parametrize("respell", RESPELLINGS.values(), ids=RESPELLINGS)
def test_a_respelt_source_page_keeps_its_counters(respell):
    header = ["Address", "Source", "Instructions Executed", "stall_long_sb (Not Issued)"]
    launch = open_text(as_text([map(respell, header), ["0x7f00", "EXIT", 8, 3]])).launch(0)
    assert {name: metric.value for name, metric in launch.metrics.items()} == {
        "inst_executed": 8,
        "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued": 3,
    }


def test_labels_can_head_the_columns():
    launch = open_text("ID,Kernel Name,Duration (ms),DRAM Throughput [%]\n0,k,2.5,80.5\n").launch(0)
    assert launch.info.duration_ns == 2.5e6
    assert launch.value("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed") == 80.5


@pytest.mark.parametrize("unit", ["Ghz", "GHZ", "ghz", "GHz.", "CYCLE/NSECOND"])
def test_labels_and_units_in_any_case(unit):
    assert (
        detail("SM FREQUENCY", unit).launch(0).value("gpc__cycles_elapsed.avg.per_second") == 25e8
    )


def test_an_unknown_scale_is_refused():
    with pytest.raises(NcuMcpError, match="scale is unknown"):
        detail("dram__bytes_read.sum", "Mb").launch(0)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, (8, 6)) for cell in ("8,6", "8.60", "8.6E+00", "86", "sm_86")),
        *((cell, (12, 0)) for cell in ("12", "120", "sm_120a")),
    ],
)
def test_a_capability_in_any_spelling(cell, expected):
    launch = detail(cc=cell).launch(0)
    parts = (f"device__attribute_compute_capability_{part}" for part in ("major", "minor"))
    assert tuple(map(launch.value, parts)) == expected


@pytest.mark.parametrize("cell", ["32x4x1", "[32, 4, 1]", "(32; 4; 1)"])
def test_a_shape_in_any_spelling(cell):
    assert detail(block=cell).report.launches[0].block == (32, 4, 1)


@pytest.mark.parametrize("cell", [{"cc": "08. Jun"}, {"block": "#VALUE!"}])
def test_a_cell_that_cannot_be_read_is_named(cell):
    assert next(iter(cell.values())) in detail(**cell).report.losses


def test_rows_without_their_metrics_names_are_refused():
    with pytest.raises(NcuMcpError, match="Metric Name"):
        open_text("ID,Kernel Name,Metric Unit,Metric Value\n0,k,us,2.5\n")
