"""Other people's exports, as they saved them and as their tools would save them again."""

import re
from pathlib import Path

import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.formats import decode
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import real

TEXT = "exports/new-text-rtx5070ti-softmax.txt"
CSV = "exports/details-csv-rules-copy-blocked.csv"


def text_of(name):
    return decode(Path(real.report(name)).read_bytes())


def contents(reader):
    return list(reader.launches())


@pytest.mark.parametrize("case", real.cases("exports"), ids=lambda case: case and case["file"])
def test_labelled_cases(session, case):
    if "error_names" in case:
        with pytest.raises(NcuMcpError, match=case["error_names"]):
            session.reports.open(real.report(case["file"]))
        return
    reader = session.reports.open(real.report(case["file"])).reader
    assert reader.report.launch_count == case["launches"]
    if "first_duration_ns" in case:
        assert reader.report.launches[0].duration_ns == case["first_duration_ns"]
    assert all(launch.metrics for launch in reader.launches())


def test_results_after_an_error_are_kept_with_its_cause():
    reader = read_text(text_of("exports/fail-launchfailed-na.txt"))
    assert "LaunchFailed" in reader.report.failure
    assert reader.report.launches[0].grid is None
    assert reader.launch(0).metrics["gpu__time_duration.sum"].value is None


def test_old_labels_and_units_become_current_names_in_base_units():
    launch = read_text(text_of("exports/euro-spaces-2020-text-dgemm.txt")).launch(0)
    assert launch.value("fbpa__throughput.avg.pct_of_peak_sustained_elapsed") == 36.45
    assert launch.value("gpc__cycles_elapsed.max") == 51_458_926
    assert launch.value("dram__bytes.sum.per_second") == 327.72e9
    assert launch.read("dram__cycles_elapsed.avg.per_second").unit == "hz"
    assert launch.value("dram__cycles_elapsed.avg.per_second") == 878.08e6


def test_a_summary_keeps_its_range_and_count():
    info = read_text(text_of("exports/new-print-summary-text.txt")).report.launches[0]
    assert (info.invocations, info.duration_ns, info.duration_range_ns) == (14, 1750, (1700, 1980))


def test_the_gui_export_names_its_gpu_and_shape():
    launch = read_text(text_of("exports/gui-csv-h800-cutedsl-softmax.csv")).launch(0)
    assert (launch.info.gpu, launch.info.grid) == ("NVIDIA H800", (16384, 2, 1))
    assert launch.value("thread_inst_executed") == 5_280_946_840


@pytest.mark.parametrize("name", [TEXT, CSV])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(name, encoding):
    text = text_of(name)
    saved = ("Résultats\n" + text).replace("\n", "\r\n").encode(encoding, "replace")
    assert contents(read_text(decode(saved))) == contents(read_text(text))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: re.sub(r"(?m)^ +", "", re.sub(" +", " ", text)),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: re.sub(r"(?m)^", "> ", text),
        lambda text: re.sub(r"(?m)^", " 3: ", text),
        lambda text: re.sub(r"(?m)^", "2026-01-02T03:04:05.1234567Z ", text),
        lambda text: text.replace("Section:", "\x1b[1mSection:\x1b[0m"),
        lambda text: text.replace("---", "\u2014"),
        lambda text: text.replace("  ", " \u00a0"),
        lambda text: f"Why is this slow?\n```\n{text}```\nDuration ms 5\n",
    ],
)
def test_a_mangled_paste_gives_the_same_metrics(change):
    def known(reader):
        return [
            (one.info, {name: m for name, m in one.metrics.items() if " " not in name})
            for one in reader.launches()
        ]

    text = text_of(TEXT)
    got, expected = known(read_text(change(text))), known(read_text(text))
    for (info, metrics), (expected_info, expected_metrics) in zip(got, expected, strict=True):
        assert info == expected_info
        assert metrics.items() <= expected_metrics.items()
        assert not any(
            isinstance(expected_metrics[name].value, int | float)
            for name in expected_metrics.keys() - metrics.keys()
        )


@pytest.mark.parametrize("name", [TEXT, CSV, "exports/raw-csv-orin-few-metrics.csv"])
def test_appended_runs_add_up(name):
    text = text_of(name)
    once = [i.duration_ns for i in read_text(text).report.launches]
    twice = read_text(f'{text}\n1,2,3\nsay "hi\n==PROF== Connected\n{text}').report.launches
    assert [info.duration_ns for info in twice] == once * 2
    assert [info.index for info in twice] == list(range(len(twice)))
