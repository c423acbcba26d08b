"""What happens once `ncu` has written a report, for which a stand-in hands back real ones."""

import json
import os
import shutil
from pathlib import Path

import pytest

from ncu_mcp.api.capture import capture_status, collect_profile
from ncu_mcp.capture.outcome.completeness import check_collected
from ncu_mcp.capture.plan.passes import FULL_PASSES
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.render.markdown.capture import render_collect_profile
from ncu_mcp.watcher import Watcher
from tests.capture.helpers import MPIRUN, corrected_call, error_of, until
from tests.support import real
from tests.support.client import call_json, connect

FULL = "nvidia:transposeCoalesced.ncu-rep"
BASIC = "reports/rtx5090-bank-conflict-pair-basic.ncu-rep"
IMPATIENT = Watcher(patience_s=0)


def scene(name, **more):
    return {"report": real.report(name), **more}


def test_a_capture_leaves_the_report_and_both_exports(collect, stand_in, project):
    stand_in.play(scene(FULL, log="hello"))
    result = collect(goal="source", kernel="transposeCoalesced", name="matmul_mem")
    assert (result.status, result.passes, result.missing, result.warnings) == ("done", 42, [], [])
    assert result.report == str(project / "ncu_reports/matmul_mem.ncu-rep")
    assert stand_in.calls == [result.argv]
    assert "gpu__time_duration.sum" in Path(result.files["raw_csv"]).read_text()
    assert "transposeCoalesced" in Path(result.files["summary"]).read_text()
    assert result.program_output == "hello"
    assert result.report_id in render_collect_profile(result)


def test_nothing_is_overwritten_even_by_a_failure(collect, stand_in, project):
    stand_in.play(scene(FULL), {"log": "==ERROR== LaunchFailed", "exit": 9}, scene(BASIC))
    first = collect(name="run")
    saved = {path: path.read_bytes() for path in (project / "ncu_reports").iterdir()}
    assert "(launch-failed)" in error_of(collect, name="run", rerun=True)
    third = collect(name="run", rerun=True)
    assert (Path(first.report).name, Path(third.report).name) == ("run.ncu-rep", "run-2.ncu-rep")
    assert all(path.read_bytes() == content for path, content in saved.items())
    assert not {"-f", "--force-overwrite"} & set(third.argv)


def test_what_was_not_collected_is_named(collect, stand_in):
    stand_in.play(scene(BASIC))
    result = collect(goal="latency", launch_skip=0, metrics=["gpu__time_duration", "no__such.sum"])
    assert (result.status, result.fails_check) == ("incomplete", True)
    assert result.missing == ["SchedulerStats", "WarpStateStats", "SourceCounters", "no__such.sum"]
    assert "SchedulerStats" in render_collect_profile(result)


@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_a_real_report_is_found_complete_for_the_set_it_was_captured_with(session, name):
    reader = session.reports.open(real.report(name)).reader
    extras = ["ComputeWorkloadAnalysis", "SpeedOfLight_RooflineChart"]
    request = Request(command=["x"], goal="full", sections=extras)
    collected = check_collected(request, [reader.launch(0)])
    if reader.report.settings.options.get("set") == "full":
        assert collected.missing == ()
        assert 0.75 < collected.passes / FULL_PASSES < 1.3
        is_sampled = reader.report.settings.ncu_version >= "2024.2"
        timeline = check_collected(Request(command=["x"], goal="timeline"), [reader.launch(0)])
        assert not is_sampled or timeline.missing == ()
    elif (collected.passes or 99) <= 12:
        assert "WarpStateStats" in collected.missing


def test_a_report_without_measurements_is_a_failure(collect, stand_in, tmp_path):
    (tmp_path / "cut").write_bytes(Path(real.report(FULL)).read_bytes()[:5000])
    stand_in.play(
        {"report": str(tmp_path / "cut")}, scene("reports/gh200-triton-silu-no-duration.ncu-rep")
    )
    assert "was kept, but is of no use" in error_of(collect)
    assert "holds no measurement" in error_of(collect)


def test_a_program_that_fails_after_its_kernels_still_gives_a_report(collect, stand_in):
    stand_in.play(scene(FULL, log="==ERROR== The application returned an error code (9).", exit=9))
    assert "was killed" in collect().warnings[0]
    assert collect(kill=True).warnings == []


def test_a_missed_filter_returns_the_available_kernels(collect, stand_in):
    stand_in.play({"log": Path(real.report("exports/fail-no-kernels.csv")).read_text()})
    message = error_of(collect, kernel="add_kernel_fp32")
    assert "`broadcast_add_bias_fp16_kernel`" in message
    assert corrected_call(message)["kernel"] == "add_kernel_cu_fp32"
    message = error_of(collect, kernel="add_kernel_cu_fp32", launch_skip=5)
    assert corrected_call(message)["launch_skip"] == 0


def test_a_permission_error_is_not_retried(collect, stand_in):
    stand_in.play({"log": "==ERROR== ERR_NVGPUCTRPERM - no\n==WARNING== No kernels were profiled."})
    assert "NVreg_RestrictProfilingToAdminUsers=0" in error_of(collect, goal="auto")
    assert len(stand_in.calls) == 1


def test_a_timeout_lets_ncu_finish_and_keeps_its_report(collect, stand_in, project, session):
    stand_in.play(scene(FULL, seconds=60))
    message = error_of(collect, name="partial", timeout_s=2)
    kept = project / "ncu_reports/partial.ncu-rep"
    assert "timed out" in message and str(kept) in message
    assert session.reports.open(str(kept)).reader.report.launch_count == 1


def test_no_saved_file_holds_an_environment_value(collect, stand_in, project):
    stand_in.play(scene(FULL, log="token hunter2\n==WARNING== odd hunter2"))
    result = collect(env={"TOKEN": "hunter2"}, details=True)
    assert result.warnings == ["ncu warned: `odd <hidden>`"]
    assert "hunter2" not in result.model_dump_json()
    files = list((project / "ncu_reports").iterdir())
    assert len(files) == 6 and not any(b"hunter2" in path.read_bytes() for path in files)


def test_a_survey_ranks_kernels_and_admits_its_limit(collect, stand_in):
    stand_in.play(scene("reports/a10-linear-105-launches.ncu-rep"))
    result = collect(goal="survey", launch_count=105)
    times = [kernel.total_ns for kernel in result.kernels]
    assert result.launch_count == 105 and times == sorted(times, reverse=True)
    assert "stopped at its limit" in result.warnings[0]
    assert len(render_collect_profile(result)) < 4000


def test_ranks_under_open_mpi_are_imported_as_one_run(collect, stand_in, session):
    real.require(shutil.which("mpirun"), "Open MPI")
    stand_in.play({"by_rank": [real.report(FULL)] * 2})
    result = collect(launcher=MPIRUN)
    assert (result.status, result.ranks) == ("done", 2)
    assert sorted(p.name for p in Path(result.report).iterdir()) == [
        "rank_0.ncu-rep",
        "rank_1.ncu-rep",
    ]
    assert [i.rank for i in session.reports.open(result.report_id).reader.report.launches] == [0, 1]
    assert "(reuse-first)" in error_of(collect, launcher=MPIRUN)
    stand_in.play({"by_rank": [None, real.report(FULL)]})
    result = collect(launcher=MPIRUN, rerun=True)
    assert (result.status, result.warnings) == ("incomplete", ["Only 1 of 2 ranks wrote a report."])


def test_captures_on_one_gpu_take_turns(own_session, stand_in):
    stand_in.play(scene(FULL, seconds=60), scene(FULL))

    def start(gpu, **more):
        env = {"CUDA_VISIBLE_DEVICES": gpu}
        return collect_profile(own_session, ["./app"], env=env, watcher=IMPATIENT, **more).job_id

    def look(job_id):
        return capture_status(own_session, job_id, wait=False)

    first = start("0", name="a")
    until(lambda: stand_in.calls)
    second = start("1,0", name="b")
    until(lambda: "waiting" in look(second).progress)
    assert (look(first).status, look(second).status) == ("running", "queued")
    assert capture_status(own_session, start("2")).status == "done"
    assert "in the queue" in error_of(capture_status, own_session, start("0", timeout_s=0.2))
    assert capture_status(own_session, start("0"), cancel=True).status == "cancelled"
    assert len(stand_in.calls) == 2
    assert capture_status(own_session, first, cancel=True).report.endswith("a.ncu-rep")
    assert capture_status(own_session, second).status == "done"
    assert first in error_of(capture_status, own_session, "j-none")


@pytest.mark.anyio
async def test_an_mcp_client_gets_progress_and_a_report_it_can_diagnose(stand_in, project):
    stand_in.play(scene(FULL, log='==PROF== Profiling "k": 0%....100% - 9 passes', seconds=1))
    seen = []

    async def on_progress(done, total, message):
        seen.append((done, message))

    async with connect(cwd=project, env={"TMPDIR": os.environ["TMPDIR"]}) as client:
        call = {"command": ["./app"], "format": "json"}
        reply = await client.call_tool("collect_profile", call, progress_callback=on_progress)
        result = json.loads(reply.content[0].text)
        diagnosis = await call_json(client, "diagnose", report=result["report_id"])
    assert diagnosis["limiter"] == "l1"
    assert "profiling launch 1 of up to 10 (triage)" in [message for _, message in seen]
    assert [done for done, _ in seen] == sorted({done for done, _ in seen})
