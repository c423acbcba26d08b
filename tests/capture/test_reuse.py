from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.capture.helpers import corrected_call, error_of
from tests.support import real

CALL = {"command": ["./app", "--input=data/in.bin"], "goal": "memory", "kernel": "k"}


@pytest.fixture
def capture(collect, stand_in, project):
    """To be called in the test, since pytest changes the environment after set-up."""
    for name in ("app", "data/in.bin", "src/k.cu", "lib/libk.so.1", "notes.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("a")
    stand_in.play({"report": real.report("nvidia:addConstDouble.ncu-rep")})
    return lambda: collect(**CALL)


def is_refused(collect, **changes):
    return any("already has" in note for note in collect(**CALL | changes, dry_run=True).notes)


def test_a_repeat_is_refused_and_rerun_overrides(capture, collect, stand_in):
    first = capture()
    Path("notes.txt").write_text("not an input")
    message = error_of(collect, **CALL | {"goal": "triage"})
    assert "(reuse-first)" in message and first.report in message
    assert len(stand_in.calls) == 1
    assert collect(**corrected_call(message)).report != first.report


def test_code_in_the_output_folder_is_watched(capture, collect):
    collect(**CALL, out_dir="src")
    assert is_refused(collect, out_dir="src")
    Path("src/k.cu").write_text("b")
    assert not is_refused(collect, out_dir="src")


def test_a_repeat_that_waited_in_the_queue_is_refused(capture, collect, stand_in):
    stand_in.play({"report": real.report("nvidia:addConstDouble.ncu-rep"), "seconds": 1})
    with ThreadPoolExecutor() as pool:
        errors = [call.exception() for call in [pool.submit(capture) for _ in range(2)]]
    assert ["reuse-first" in str(error) for error in errors].count(True) == 1
    assert len(stand_in.calls) == 1


def test_another_request_is_captured(capture, collect, monkeypatch):
    capture()
    assert is_refused(collect)
    for changes in (
        {"goal": "latency"},
        {"import_source": True},
        {"metrics": ["dram__bytes.sum"]},
        {"kernel": "other"},
        {"launch_skip": 1},
        {"measure": "realistic"},
        {"env": {"SIZE": "2"}},
        {"command": ["./app"]},
        {"cwd": "src", "out_dir": "../ncu_reports"},
    ):
        assert not is_refused(collect, **changes), changes
    monkeypatch.setenv("INHERITED", "1")
    assert not is_refused(collect)


@pytest.mark.parametrize("name", ["app", "data/in.bin", "src/k.cu", "src/new.py", "lib/libk.so.1"])
def test_a_changed_file_is_captured(capture, collect, name):
    capture()
    assert is_refused(collect)
    Path(name).write_text("b")
    assert not is_refused(collect)


def test_a_lost_report_or_a_foreign_record_is_captured(capture, collect):
    first = capture()
    record = Path(first.report).with_suffix(".capture.json")
    saved = record.read_text()
    assert "app" not in saved
    for damaged in (saved.replace('"version":1', '"version":2'), saved[:20]):
        record.write_text(damaged)
        assert not is_refused(collect)
    record.write_text(saved)
    assert is_refused(collect)
    Path(first.report).unlink()
    assert not is_refused(collect)
