import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers import limits
from ncu_mcp.report.readers.trace.ranks import join_ranks
from ncu_mcp.report.readers.trace.sqlite import read_export
from ncu_mcp.report.readers.trace.stored import HEADER, write_table
from tests.support import real
from tests.support.traces import Run


def error_of(session, path):
    with pytest.raises(NcuMcpError) as caught:
        api.import_report(session, str(path))
    return str(caught.value)


@pytest.fixture
def export(tmp_path):
    run = Run()
    for step in range(6):
        since = run.now
        run.copy(10).kernel("a", 100).kernel("b", 30, pid=200).range(f"step {step % 2}", since)
    return Path(run.write(tmp_path / "t.sqlite"))


@pytest.fixture
def table(export):
    with export.with_suffix(".npz").open("xb") as file:
        write_table(read_export(export), file)
    return export.with_suffix(".npz")


@pytest.fixture(scope="module")
def nsys_report(tmp_path_factory):
    """Of a program without kernels, since there is no GPU."""
    folder = tmp_path_factory.mktemp("nsys")
    argv = [
        real.nsys(),
        "profile",
        "-t",
        "cuda",
        "-s",
        "none",
        "--cpuctxsw=none",
        "-o",
        "r",
        "true",
    ]
    subprocess.run(argv, cwd=folder, env={"TMPDIR": str(folder), "PATH": "/bin"}, check=True)
    return folder / "r.nsys-rep"


@pytest.fixture
def real_nsys(monkeypatch):
    monkeypatch.setenv("NCU_MCP_NSYS", str(real.nsys()))


def test_our_table_answers_as_the_export_does(session, export, table):
    first, second = (api.import_report(session, str(path)).model_dump() for path in (export, table))
    assert {name for name in first if first[name] != second[name]} == {"report_id", "format"}


def test_an_old_export_lacks_columns(session, export):
    with closing(sqlite3.connect(export)) as database:
        for column in ("mangledName", "graphNodeId", "shortName"):
            database.execute(f"ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN {column}")
        database.execute("DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME")
    assert [k.name for k in api.import_report(session, str(export)).kernels] == ["a", "b"]


def test_reading_writes_nothing_beside_a_trace(session, export):
    api.import_report(session, str(export))
    assert list(export.parent.iterdir()) == [export]


@pytest.mark.parametrize("kept", [0.3, 0.9])
@pytest.mark.parametrize("kind", ["export", "table"])
def test_a_cut_file_is_refused(session, request, kind, kept):
    path = request.getfixturevalue(kind)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "cut short" in error_of(session, path)


def test_a_table_from_a_newer_release(session, table, tmp_path):
    with zipfile.ZipFile(table) as old, zipfile.ZipFile(tmp_path / "new.npz", "w") as new:
        new.writestr(HEADER, old.read(HEADER).replace(b'"version":1', b'"version":2'))
    assert "newer ncu-mcp" in error_of(session, tmp_path / "new.npz")


@pytest.mark.parametrize("header", ["{}", "[1]", '{"x":' + "[" * 100_000], ids=len)
def test_a_table_with_a_damaged_header(session, tmp_path, header):
    with zipfile.ZipFile(tmp_path / "bad.npz", "w") as archive:
        archive.writestr(HEADER, header)
    assert "cut short or damaged" in error_of(session, tmp_path / "bad.npz")


def test_another_database(session, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    assert "not an export of Nsight Systems" in error_of(session, tmp_path / "a.db")


def test_too_many_launches(session, export, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACED_LAUNCHES", 5)
    assert "limit of 5 launches" in error_of(session, export)


def test_a_warning_explains_a_trace_without_kernels(session, tmp_path):
    run = Run().says("No NVTX events collected.").says("Installed CUDA driver is not supported")
    assert "driver is not supported" in error_of(session, run.write(tmp_path / "t.sqlite"))


def test_the_real_nsys_exports_a_report_under_any_name(session, real_nsys, nsys_report, tmp_path):
    (tmp_path / "saved.bin").write_bytes(nsys_report.read_bytes())
    assert "no kernel records" in error_of(session, tmp_path / "saved.bin")
    assert [path.name for path in tmp_path.iterdir()] == ["saved.bin"]


def test_and_refuses_a_cut_one(session, real_nsys, nsys_report, tmp_path):
    (tmp_path / "r.nsys-rep").write_bytes(nsys_report.read_bytes()[:-2000])
    assert "cut short or damaged" in error_of(session, tmp_path / "r.nsys-rep")


def test_without_nsys_a_report_gets_the_way_round(session, nsys_report, monkeypatch):
    monkeypatch.delenv("NCU_MCP_NSYS", raising=False)
    monkeypatch.setattr("ncu_mcp.nsight.nsys._candidates", list)
    assert "nsys export --type sqlite" in error_of(session, nsys_report)


def test_ranks_are_joined_on_one_clock(export):
    one = read_export(export)
    joined = join_ranks([one, one], [5000, 7000])
    assert (len(joined.launches), joined.variants, len(joined.gpus)) == (24, one.variants, 2)
    assert joined.launches["start"][:2].tolist() == [12_000, 14_000]
    assert set(joined.launches["process"]) == {0, 1, 2, 3}


@pytest.mark.parametrize("tool", ["diagnose", "inspect_kernel", "map_to_source"])
def test_other_tools_say_what_to_capture(session, export, tool):
    capture = getattr(api, tool)(session, str(export)).next_capture
    assert (capture.arguments["goal"], capture.arguments["kernel"]) == ("diagnosis", "a")


def test_launches_without_times_are_not_taken_for_idle_time(session, export):
    with closing(sqlite3.connect(export)) as database, database:
        database.execute('UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET "end" = NULL WHERE rowid = 3')
    assert [its.id for its in api.import_report(session, str(export)).caveats] == ["lost-records"]
    with closing(sqlite3.connect(export)) as database:
        database.execute('ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN "end"')
    assert "no `end` column" in error_of(session, export)
