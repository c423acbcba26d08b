import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.capture.helpers import corrected_call, error_of, until
from tests.support import real
from tests.support.client import NCU_MCP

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


@pytest.mark.parametrize(
    "name", ["app", "data/in.bin", "src/k.cu", "src/new.py", "lib/libk.so.1", "notes.txt"]
)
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


def test_a_record_from_the_first_release_still_opens(capture, collect):
    record = Path(capture().report).with_suffix(".capture.json")
    saved = json.loads(record.read_text())
    del saved["call"]
    record.write_text(json.dumps(saved))
    assert is_refused(collect)


@pytest.mark.parametrize(
    "call",
    [
        {"command": [sys.executable, "train.py"]},
        {"command": ["./script"]},
        {"command": ["env", "./app"]},
        {"command": ["perl", "x"]},
    ],
    ids=str,
)
def test_what_an_interpreter_loads_is_in_doubt_so_the_earlier_report_is_named(
    capture, collect, call
):
    Path("script").write_text("#!/bin/sh")
    Path("script").chmod(0o755)
    first, second, third = (collect(**CALL | call) for _ in range(3))
    assert not any("earlier capture" in note for note in first.notes)
    assert any(first.report in note for note in second.notes)
    assert any(second.report in note for note in third.notes)


def test_a_library_that_is_linked_from_elsewhere_is_watched(capture, collect, tmp_path):
    gcc = real.require(shutil.which("gcc"), "gcc")

    def build(source, *options):
        subprocess.run([gcc, "-xc", "-", *options], input=source, text=True, check=True)

    library = ("-shared", "-o", tmp_path / "libk.so")
    build("int k() { return 0; }", *library)
    linking = (f"-L{tmp_path}", "-lk", f"-Wl,-rpath,{tmp_path}")
    build("int k(); int main() { return k(); }", "-o", "app", *linking)
    capture()
    assert is_refused(collect)
    build("int k() { return 1; }", *library)
    assert not is_refused(collect)


def test_the_verdict_is_the_same_under_any_hash_seed(capture, project):
    for name in "abcdef":
        (project / name).symlink_to("data")

    def run(seed):
        # The seed is in the environment, which is an input, so the child takes it out again.
        start = "import os; del os.environ['PYTHONHASHSEED']; import ncu_mcp.__main__"
        argv = [sys.executable, "-c", start, "collect_profile", "./app", *"abcdef"]
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.run(argv, env=env, capture_output=True, text=True).stderr

    assert ["reuse-first" in run(seed) for seed in "1234"] == [False, True, True, True]


def test_captures_on_two_gpus_get_two_names(collect, stand_in, project):
    stand_in.play({"report": real.report("nvidia:addConstDouble.ncu-rep"), "seconds": 2})
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda gpu: collect(env={"CUDA_VISIBLE_DEVICES": gpu}), "01"))
    names = sorted(Path(result.report).name for result in results)
    assert names == ["app-triage-2.ncu-rep", "app-triage.ncu-rep"]
    assert not list((project / "ncu_reports").glob(".*.reserved"))


def test_a_killed_capture_keeps_no_name(collect, stand_in, project):
    stand_in.play({"seconds": 60}, {"report": real.report("nvidia:addConstDouble.ncu-rep")})
    with subprocess.Popen([NCU_MCP, "collect_profile", "--name", "mine", "./app"]) as command:
        until(lambda: stand_in.calls)
        command.kill()
    assert list((project / "ncu_reports").glob(".*.reserved"))
    assert Path(collect(name="mine").report).name == "mine.ncu-rep"
    assert not list((project / "ncu_reports").glob(".*.reserved"))
