import csv
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.api.export import export_raw
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export.cells import measured
from ncu_mcp.export.raw_csv import RawCsv
from ncu_mcp.session import Session
from tests.support import client, pages, real, report_files
from tests.support.installs import ROOT

NVTX = "reports/rtx3070-nvtx-daxpy.ncu-rep"
READ_TABLE = {
    "csv": pandas.read_csv,
    "json": pandas.read_json,
    "parquet": pandas.read_parquet,
}


def rows_of(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def verdict(session, report, launch):
    result = diagnose(session, report, launch=launch)
    return result.limiter, [finding.id for finding in result.findings][:1]


def check_round_trip(session, name, folder):
    path = real.report(name)
    exported = export_raw(session, path, str(folder)).files["raw_csv"]
    before, after = (session.reports.open(file).reader for file in (path, exported))
    for old, new in zip(before.launches(), after.launches(), strict=True):
        for field in ("signature", "grid", "block", "duration_ns", "invocations", "nvtx"):
            assert getattr(new.info, field) == getattr(old.info, field)
        assert new.opcodes == old.opcodes
        assert [new.metrics[m.name].value for m in measured(old)] == [
            m.value for m in measured(old)
        ]
    assert verdict(session, exported, 0) == verdict(session, path, 0)


@pytest.mark.parametrize(
    "name",
    [
        NVTX,
        "nvidia:transposeCoalesced.ncu-rep",
        "reports/gtx1660s-raytracer.ncu-rep",
        "reports/rtx5090-histogram-atomics.ncu-rep",
        "exports/new-print-summary-text.txt",
        "exports/gui-csv-h800-cutedsl-softmax.csv",
        "exports/fail-launchfailed-na.txt",
    ],
)
def test_the_raw_csv_imports_as_the_same_report(session, tmp_path, name):
    check_round_trip(session, name, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_every_report_survives_the_round_trip(session, tmp_path, name):
    check_round_trip(session, name, tmp_path)


def test_the_layout_is_ncus(session, tmp_path):
    path = real.report(NVTX)
    ours = rows_of(export_raw(session, path, str(tmp_path)).files["raw_csv"])
    printed = real.run_ncu("-i", path, "--page", "raw", "--csv", "--print-units", "base")
    theirs = list(csv.reader(printed.splitlines()))
    assert ours[0][:13] == theirs[0][:13]
    assert set(theirs[0]) <= set(ours[0])
    assert [row[:1] + row[6:13] for row in ours] == [row[:1] + row[6:13] for row in theirs]


@pytest.mark.parametrize("name", real.SAMPLES)
def test_the_bundled_examples_hold_the_samples_figures(session, name):
    example = ROOT / "examples" / "reports" / name.replace(".ncu-rep", ".csv")
    paths = (str(example), real.report(f"nvidia:{name}"))
    bundled, sample = (session.reports.open(path).reader.launch(0) for path in paths)
    assert {m.name: m.value for m in measured(bundled)} == {
        m.name: m.value for m in measured(sample)
    }


def test_no_file_is_overwritten(session, tmp_path):
    path = shutil.copy(real.report(NVTX), tmp_path / "run.ncu-rep")
    (tmp_path / "run.summary.md").write_text("mine")
    (tmp_path / "run-2.raw.csv").symlink_to(tmp_path / "elsewhere")
    written = export_raw(session, str(path)).files
    assert [Path(file).name for file in written.values()] == ["run-3.raw.csv", "run-3.summary.md"]
    assert (tmp_path / "run.summary.md").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 5


def test_a_failed_export_leaves_nothing(session, tmp_path):
    with pytest.raises(NcuMcpError, match="No metric"):
        export_raw(session, real.report(NVTX), str(tmp_path), metric="no-such-thing")
    assert not list(tmp_path.iterdir())


def test_an_unusable_folder(session, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NcuMcpError, match="out_dir"):
        export_raw(session, real.report(NVTX), str(tmp_path / "file"))


def test_the_summary_and_the_details(session, tmp_path):
    written = export_raw(session, real.report(NVTX), str(tmp_path), details=True).files
    assert "| `daxpy_kernel` | 1 | 249.2 us | 59.0% |" in Path(written["summary"]).read_text()
    assert "Section: GPU Speed Of Light Throughput" in Path(written["details"]).read_text()
    stored, printed = (
        session.reports.open(path).reader.launch(1)
        for path in (real.report(NVTX), written["details"])
    )
    assert len(printed.metrics) > 100
    assert printed.metrics.items() <= stored.metrics.items()


@pytest.mark.parametrize("format", READ_TABLE)
def test_tidy_tables_are_filtered_and_exact(session, tmp_path, format):
    path = real.report(NVTX)
    result = export_raw(
        session, path, str(tmp_path), tables=[format], kernel="daxpy", metric="^gpu__|display_name"
    )
    frame = READ_TABLE[format](result.files[f"table_{format}"]).set_index("metric")
    launch = session.reports.open(path).reader.launch(1)
    assert (set(frame["launch"]), set(frame["kernel"])) == ({1}, {"daxpy_kernel"})
    assert len(frame) == result.table_rows > 2
    assert frame["text"].dropna().to_list() == ["NVIDIA GeForce RTX 3070"]
    values = frame["value"].dropna().to_dict()
    assert values == pytest.approx({name: launch.value(name) for name in values}, rel=1e-14)


@settings(max_examples=15)
@given(
    st.lists(st.integers(0, 2**64 - 1) | st.floats(-1e300, 1e300), min_size=1, max_size=20),
    st.text('ab"\\,/é:{}', max_size=8),
)
def test_no_digit_or_character_is_lost(session, tmp_path_factory, numbers, word):
    values = {f"m__{i}.avg": n for i, n in enumerate([*numbers, 2**53 + 1, 0.1 + 0.2, 1.125e-30])}
    note = f'x{word},"value":"1"'
    rows = [(name, "", repr(value)) for name, value in values.items()]
    text = pages.raw_csv([*rows, ("m__empty.avg", "", "n/a"), ("note", "", note)])
    folder = str(tmp_path_factory.mktemp("exact"))
    written = export_raw(session, text, folder, tables=["csv", "json"]).files
    source, again = (session.reports.open(x).reader.launch(0) for x in (text, written["raw_csv"]))
    records = {row["metric"]: row for row in json.loads(Path(written["table_json"]).read_text())}
    cells = {row[4]: row[5] for row in rows_of(written["table_csv"])}
    assert again.metrics == source.metrics
    for name, value in values.items():
        assert float(source.value(name)) == float(value)
        assert records[name]["value"] == json.loads(cells[name]) == source.value(name)
    assert 2**53 + 1 in (row["value"] for row in records.values())
    assert (records["note"]["text"], records["m__empty.avg"]["value"]) == (note, None)


def test_metrics_that_come_and_go_over_many_chunks(session, tmp_path):
    """`dram__*` fits the first launches only as a regex, and the last one as a glob."""
    names = [(f"m__{i % 170}.sum", "gpu__dram__a.sum") for i in range(299)] + [("dram__b.sum",)]
    text = "".join(pages.raw_csv([(n, "", i) for n in own]) for i, own in enumerate(names))
    result = export_raw(session, text, str(tmp_path), tables=list(READ_TABLE), metric="dram__*")
    header, _, *rows = rows_of(result.files["raw_csv"])
    for i, (own, row) in enumerate(zip(names, rows, strict=True)):
        cells = {n: c for n, c in zip(header, row, strict=True) if c and n.endswith(".sum")}
        assert (row[0], cells) == (str(i), dict.fromkeys(own, str(i)))
    for format, read in READ_TABLE.items():
        table = read(result.files[f"table_{format}"])
        assert table[["launch", "metric", "value"]].values.tolist() == [[299, "dram__b.sum", 299]]


def test_text_that_is_not_unicode_is_replaced(session, tmp_path):
    text = pages.raw_csv([(pages.DURATION, "ns", "5")], kernel="a\ud800b")
    written = export_raw(session, text, str(tmp_path), tables=list(READ_TABLE)).files
    for format, read in READ_TABLE.items():
        assert set(read(written[f"table_{format}"])["kernel"]) == {"a?b"}


@pytest.mark.parametrize("kernel", ['=HYPERLINK("x")', "+cmd", "-cmd", "@SUM(A1)"])
def test_a_kernel_name_stays_text_in_a_spreadsheet(session, tmp_path, kernel):
    text = pages.raw_csv([(pages.DURATION, "ns", "5"), ("=note", "=unit", "=1+1")], kernel)
    written = export_raw(session, text, str(tmp_path), tables=["csv"]).files
    cells = [c for kind in ("raw_csv", "table_csv") for row in rows_of(written[kind]) for c in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert session.reports.open(written["raw_csv"]).reader.report.launches[0].signature == kernel


def test_no_host_or_address_is_written(session, tmp_path):
    sample, host = real.report("nvidia:sobelFloat.ncu-rep"), "gpu-node-17"
    ranges = report_files.nvtx_state("io", [f"send to {host}", "recv from 10.1.2.3"])
    block = report_files.result_block(report_files.first_result(sample) + ranges, process=(1, host))
    binary = report_files.with_blocks(sample, tmp_path / "a.ncu-rep", [block])
    text = pages.raw_csv([("launch__note", "", f"{host} 10.1.2.3")]).replace("127.0.0.1", host)
    for report in (binary, text):
        result = export_raw(session, report, str(tmp_path), details=True, tables=["csv", "json"])
        written = "".join(Path(file).read_text() for file in result.files.values())
        assert "<hidden>" in written
        assert not any(secret in written for secret in (host, "10.1.2.3", "127.0.0.1"))


@pytest.mark.anyio
async def test_over_stdio_from_pasted_text(tmp_path):
    async with client.connect(cwd=tmp_path) as connection:
        pasted = pages.details_text([("Duration", "us", "2,50")])
        result = await client.call_json(connection, "export_raw", report=pasted)
        again = await client.call_text(connection, "export_raw", report=result["files"]["raw_csv"])
    assert result["files"]["raw_csv"] == str(tmp_path / "ncu_reports" / "pasted.raw.csv")
    assert "pasted-2.raw.csv" in again


def test_a_server_loads_pandas_only_for_a_table():
    script = (
        "import sys; from ncu_mcp import api; from ncu_mcp.session import Session\n"
        "from ncu_mcp.frontends import mcp_server\n"
        "from ncu_mcp.frontends.tools import TOOLS; [tool.schema for tool in TOOLS]\n"
        "with Session() as session: api.diagnose(session, sys.argv[1])\n"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, real.report(NVTX)], check=True)


def test_an_export_that_is_cut_off_leaves_nothing(tmp_path, monkeypatch):
    """A server that is told to stop closes its session and exits, with the export mid-way."""
    halfway, exited = threading.Event(), threading.Event()

    def stall(*_):
        halfway.set()
        exited.wait(30)

    monkeypatch.setattr(RawCsv, "save", stall)
    report = str(ROOT / "examples/reports/sobelFloat.csv")
    with ThreadPoolExecutor() as pool:
        with Session() as own:
            pool.submit(export_raw, own, report, str(tmp_path), tables=["csv"])
            assert halfway.wait(30)
            assert [path.name[0] for path in tmp_path.iterdir()] == ["."]
        left = list(tmp_path.iterdir())
        exited.set()
    assert left == list(tmp_path.iterdir()) == []
