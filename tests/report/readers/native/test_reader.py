import csv
import gzip
import math
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import zstandard

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import NvtxRange
from ncu_mcp.report.readers import limits
from ncu_mcp.report.readers.native import unpack
from ncu_mcp.report.readers.text.recognise import read_text
from ncu_mcp.session import Session
from tests.support import real
from tests.support import report_files as files


@pytest.fixture
def sample():
    return Path(real.report("nvidia:addConstDouble3.ncu-rep"))


def names_and_duration(action):
    duration = action.metric_by_name("gpu__time_duration.sum")
    value = duration.value() if duration and not math.isnan(duration.value()) else None
    return action.name(), action.name(action.NameBase_DEMANGLED), value


@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_our_list_of_launches_agrees_with_nvidias_reader(session, name):
    import ncu_report

    path = real.report(name)
    actions = [action for part in ncu_report.load_report(path) for action in part]
    listed = session.reports.open(path).reader.report.launches
    expected = [names_and_duration(action) for action in actions]
    assert [(i.kernel, i.signature, i.duration_ns) for i in listed] == expected
    assert listed[0].gpu == actions[0]["device__attribute_display_name"].value()


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("rtx2070-2019-matrixmul-few-metrics.nsight-cuprof-report", (20, 10, 1)),
        ("v100-2019-spmv-full.nsight-cuprof-report", (2016, 1, 1)),
        ("v100-mpi-jacobi-atomics.ncu-rep", (4096, 1, 1)),
        ("xavier-darknet-fill.nsight-cuprof-report", (9216, 1, 1)),
    ],
)
def test_a_grid_stored_in_threads_is_given_in_blocks(session, name, grid):
    assert session.reports.open(real.report(f"reports/{name}")).reader.launch(0).info.grid == grid


def test_ranges_graphs_and_processes_are_numbered_as_ncu_does(session, sample, tmp_path):
    result = files.first_result(sample)

    def named(name, process, more=b""):
        renamed = files.field(6, name) + files.field(7, f"{name}(int)")
        return files.result_block(result + renamed + more, process=process)

    ranges = files.nvtx_state("solver", ["on node-b", "a:b"], ["epoch 1"])
    blocks = [
        named("late", (9, "node-b"), ranges),
        files.as_workload(result, "range"),
        named("early", (8, "node-b")),
        files.as_workload(result, "graph"),
        named("other", (99, "node-a")),
    ]
    path = files.with_blocks(sample, tmp_path / "mixed.ncu-rep", blocks)
    reader = session.reports.open(path).reader
    page = real.run_ncu("-i", path, "--page", "raw", "--csv")
    expected = [row["Kernel Name"] for row in csv.DictReader(page.splitlines())][1:]
    assert [info.signature for info in reader.report.launches] == expected
    assert [launch.info for launch in reader.launches()] == list(reader.report.launches)
    assert reader.report.launches[1].grid is None
    assert reader.launch(1).value("gpu__time_duration.sum") == 89_856
    assert reader.code(5).instructions
    nvtx = (
        NvtxRange("epoch 1", "start_end", "solver"),
        NvtxRange("on <hidden>", "push_pop", "solver"),
        NvtxRange("a:b", "push_pop", "solver"),
    )
    for found in (reader, read_text(page), read_text(real.run_ncu("-i", path, "--page", "raw"))):
        assert [info.nvtx for info in found.report.launches] == [()] * 5 + [nvtx]


@pytest.mark.parametrize("name", ["a.ncu-repz", "a.ncu-rep", "a.txt", os.fsdecode(b"\xff.ncu-rep")])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_report_is_recognised_by_content(sample, tmp_path, monkeypatch, name, compressed):
    data = sample.read_bytes()
    (tmp_path / name).write_bytes(zstandard.compress(data) if compressed else data)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with Session() as session:
        launch = session.reports.open(str(tmp_path / name)).reader.launch(0)
    assert launch.value("gpu__time_duration.sum") == 89_856
    assert not list(scratch.iterdir())


def test_ncus_own_compressed_report(session, sample, tmp_path):
    real.run_ncu("-i", sample, "-o", tmp_path / "small.ncu-repz")
    packed, plain = (session.reports.open(str(p)).reader for p in (tmp_path / "small", sample))
    assert packed.launch(0) == plain.launch(0)
    assert packed.code(0).sources == plain.code(0).sources


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:3], "cut short"),
        (lambda data: data[:10], "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"junk", "damaged"),
        (lambda data: data + bytes(4096), "zeros"),
        (lambda data: bytes(len(data)), "not a Nsight Compute report"),
        (lambda data: data.replace(b"\n", b"\r\n"), "line endings"),
        (lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"), "line endings"),
        (lambda data: data.replace(b"\r\n", b"\n"), "damaged"),
        (lambda data: data.decode(errors="replace").encode(), "saved as text"),
        (lambda data: data.decode("latin-1").encode("utf-16"), "saved as text"),
        (lambda data: zstandard.compress(data)[:-100], "cut short"),
        (lambda data: zstandard.compress(b"other data"), "zstd archive"),
        (gzip.compress, "gzip"),
        (lambda data: b"\x7fELF" + data, "program"),
    ],
)
def test_a_damaged_report_is_refused_by_name(session, sample, tmp_path, damage, message):
    path = tmp_path / "a.ncu-rep"
    path.write_bytes(damage(sample.read_bytes()))
    with pytest.raises(NcuMcpError, match=message):
        session.reports.open(str(path))


def test_the_size_limits(session, tmp_path):
    path = tmp_path / "huge"
    for start, size, limit in ((b"NVR\0", 2**32 + 1, "4 GiB"), (b"text", 2**30 + 1, "1 GiB")):
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)
        with pytest.raises(NcuMcpError, match=f"limit of {limit}"):
            session.reports.open(str(path))


def test_the_limit_on_decompressed_size(session, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_REPORT_BYTES", 2**20)
    (path := tmp_path / "bomb").write_bytes(zstandard.compress(sample.read_bytes() + bytes(2**21)))
    with pytest.raises(NcuMcpError, match="Once decompressed"):
        session.reports.open(str(path))


def test_the_limit_on_launches(session, sample, tmp_path):
    blocks = [files.result_block(b"")] * limits.MAX_LAUNCHES
    with pytest.raises(NcuMcpError, match="limit of 100,000 launches"):
        session.reports.open(files.with_blocks(sample, tmp_path / "many.ncu-rep", blocks))


def test_a_file_replaced_under_an_open_reader_is_noticed(session, sample, tmp_path):
    path = shutil.copy(sample, tmp_path)
    reader = session.reports.open(path).reader
    shutil.copy(real.report("nvidia:sobelFloat.ncu-rep"), path)
    with pytest.raises(NcuMcpError, match="changed or removed"):
        reader.launch(0)
    shutil.copy(sample, path)
    assert reader.launch(0).value("gpu__time_duration.sum") == 89_856


def test_one_report_does_not_change_the_next_ones_metrics(sample):
    with Session() as first:
        alone = first.reports.open(str(sample)).reader.launch(0)
    with Session() as second:
        second.reports.open(real.report("reports/rtx5090-transpose-pair.ncu-rep")).reader.launch(0)
        assert second.reports.open(str(sample)).reader.launch(0) == alone
