import pytest
from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export import pages
from ncu_mcp.export.raw_csv import raw_csv as writing_raw_csv
from ncu_mcp.report.model import CaptureSettings, Metric, Report
from ncu_mcp.report.readers.formats import open_text
from ncu_mcp.report.readers.text.exported_settings import settings_note
from tests.support.launches import launch

SELECTION = {"launch-count": "2", "launch-skip": "40", "kernel-name": 'regex:a|b<1, "é"> &=%'}
CONDITIONS = {"set": "full", "nvtx": "", "nvtx-include": "step 1/"}
SHARED = CaptureSettings(
    ncu_version="2025.3.1",
    cache_control="none",
    clock_control="none",
    replay_mode="application",
    options=SELECTION | CONDITIONS,
)
PRIVATE = {"export": "/home/private/out", "hostname": "private", "log-file": "private.log"}
WHOLE = replace(SHARED, options=SHARED.options | PRIVATE, program=("./private", "--key", "x"))
DURATION = Metric("gpu__time_duration.sum", 5000, "ns")
LAUNCHES = [replace(launch(index=i), metrics={DURATION.name: DURATION}) for i in (0, 1)]


def note_for(launches, settings=WHOLE):
    report = Report(format="ncu-rep", launches=tuple(x.info for x in LAUNCHES), settings=settings)
    return settings_note(report, [x.info for x in launches])


@pytest.fixture
def raw_csv(tmp_path):
    def write(note, launches=LAUNCHES):
        with writing_raw_csv(tmp_path / "raw.csv", [x.info for x in launches], note) as table:
            table.add(launches)
        return (tmp_path / "raw.csv").read_text()

    return write


def test_the_raw_csv_keeps_the_settings_and_nothing_private(raw_csv):
    text = raw_csv(note_for(LAUNCHES))
    assert open_text(text).report.settings == SHARED
    assert "private" not in text


def test_the_settings_only_add_a_last_column(raw_csv):
    new, old = raw_csv(note_for(LAUNCHES)), raw_csv("")
    assert [line.rpartition(",")[0] for line in new.splitlines()] == old.splitlines()
    assert open_text(new).launch(1) == open_text(old).launch(1)
    assert open_text(old).report.settings == CaptureSettings()


def test_the_details_file_keeps_them_too():
    text = "\n".join(line for x in LAUNCHES for line in pages.details(x, note_for(LAUNCHES)))
    assert open_text(text).report.settings == SHARED


def test_a_part_of_a_report_does_not_claim_its_selection(raw_csv):
    text = raw_csv(note_for(LAUNCHES[:1]), LAUNCHES[:1])
    assert open_text(text).report.settings == replace(SHARED, options=CONDITIONS)


def test_joined_files_keep_only_what_they_share(raw_csv):
    first = raw_csv(note_for(LAUNCHES))
    flushed = raw_csv(note_for(LAUNCHES, replace(WHOLE, cache_control="all")))
    assert open_text(first + flushed).report.settings == replace(SHARED, cache_control=None)
    assert open_text(first + raw_csv("")).report.settings == CaptureSettings()


def test_a_later_format_is_refused(raw_csv):
    with pytest.raises(NcuMcpError, match="version `2`"):
        open_text(raw_csv("ncu_mcp_export=2"))
