import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import ids
from ncu_mcp.report.readers import versions
from ncu_mcp.report.readers.recent import Recent
from ncu_mcp.session import Session
from tests.support import pages, real


def page(nanoseconds):
    return pages.raw_csv([(pages.DURATION, "ns", nanoseconds)])


def duration_of(session, reference):
    return session.reports.open(str(reference)).reader.launch(0).value(pages.DURATION)


@pytest.fixture
def saved(tmp_path):
    (path := tmp_path / "run.csv").write_text(page(100))
    return path


def test_an_id_resolves_in_a_later_session(session, saved):
    report_id = session.reports.open(str(saved)).id
    with Session() as later:
        assert later.reports.open(report_id).path == saved


@pytest.mark.parametrize("always_read_bytes", [0, 2**20])
def test_a_change_that_keeps_size_and_mtime(session, saved, monkeypatch, always_read_bytes):
    monkeypatch.setattr(versions, "_ALWAYS_READ_BYTES", always_read_bytes)
    old_id, before = session.reports.open(str(saved)).id, saved.stat()
    while saved.stat().st_ctime_ns == before.st_ctime_ns:
        saved.write_text(page(200))
    os.utime(saved, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert duration_of(session, saved) == 200
    with pytest.raises(NcuMcpError, match="has changed since"):
        session.reports.open(old_id)


def test_an_id_whose_file_is_gone(session, saved):
    report_id = session.reports.open(str(saved)).id
    saved.unlink()
    with pytest.raises(NcuMcpError, match="no longer exists"):
        session.reports.open(report_id)


def test_pasted_text_is_never_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("NCU_MCP_CACHE_DIR", str(tmp_path))
    with Session() as session, Session() as later:
        opened = session.reports.open(page(7))
        assert opened.path is None
        assert duration_of(session, opened.id) == 7
        assert not list(tmp_path.iterdir())
        with pytest.raises(NcuMcpError, match="paste the text again"):
            later.reports.open(opened.id)


def test_an_unwritable_cache_breaks_nothing(saved, monkeypatch):
    monkeypatch.setenv("NCU_MCP_CACHE_DIR", str(saved / "under-a-file"))
    with Session() as session:
        assert duration_of(session, session.reports.open(str(saved)).id) == 100


def test_old_id_records_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("NCU_MCP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(ids, "_RECORDS_KEPT", 4)
    for number in range(20):
        ids.remember(ids.make_id(number), tmp_path)
    assert 0 < len(list(tmp_path.glob("reports/*"))) <= 4


def test_a_path_as_people_copy_it(session, saved, monkeypatch):
    monkeypatch.setenv("HOME", str(saved.parent))
    for reference in (f'"{saved}"', f" {saved}\n", "~/run.csv"):
        assert session.reports.open(reference).path == saved


@pytest.mark.parametrize("reference", ["", "a\0b", "~nobody-here/x", "x" * 1000, "r-0123456789ab"])
def test_a_reference_to_nothing(session, reference):
    with pytest.raises(NcuMcpError, match=r"[Nn]o report"):
        session.reports.open(reference)


def test_a_misspelt_name_gets_the_nearest(session, tmp_path):
    (tmp_path / "matmul.ncu-rep").touch()
    with pytest.raises(NcuMcpError, match=r"Did you mean `matmul\.ncu-rep`"):
        session.reports.open(str(tmp_path / "matmull.ncu-rep"))


def test_a_pipe_is_refused_without_waiting(session, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(NcuMcpError, match="pipe"):
        session.reports.open(str(tmp_path / "pipe"))


def test_a_folder_is_one_run_and_names_its_damaged_file(session, tmp_path):
    for rank in range(2):
        shutil.copy(real.report("nvidia:sobelFloat.ncu-rep"), tmp_path / f"rank_{rank}.ncu-rep")
    assert [i.rank for i in session.reports.open(str(tmp_path)).reader.report.launches] == [0, 1]
    (tmp_path / "rank_2.ncu-rep").touch()
    with pytest.raises(NcuMcpError, match=r"rank_2.*empty"):
        session.reports.open(str(tmp_path))


def test_concurrent_calls_get_their_own_answers(session):
    references = [*(real.report(f"nvidia:{name}") for name in real.SAMPLES), page(1), page(2)]
    expected = [duration_of(session, reference) for reference in references]
    with Session() as fresh, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda r: duration_of(fresh, r), references * 3)) == expected * 3


def test_an_evicted_report_opens_again_by_its_id(saved):
    with Session() as session:
        first = session.reports.open(str(saved))
        for number in range(50):
            session.reports.open(page(number))
        again = session.reports.open(first.id)
        assert again is not first
        assert again.reader.report == first.reader.report


def test_the_cache_drops_the_least_recently_used():
    cache = Recent(6, len)
    for key in ("aa", "bb", "cc", "aa", "dd"):
        cache.get(key, key.upper)
    assert [cache.find(key) for key in ("aa", "bb", "cc", "dd")] == ["AA", None, "CC", "DD"]
