"""`auto` and `baseline` after a trace, on stand-ins that play one program for both profilers."""

from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.render.markdown.capture import render_collect_profile
from tests.capture.helpers import error_of, values
from tests.render.pages import Page
from tests.support import programs as p
from tests.support import real
from tests.support.programs import kernel, program

HOT, WARM, COLD = kernel("hot", 600), kernel("warm", 300, grid=512), kernel("cold", 10)


def goals(result):
    return [step.goal for step in result.steps]


def test_one_trace_and_one_run_for_the_kernels_that_matter(collect, session, both, diagnosed):
    both(program([p.RANDOM, *[p.FILL] * 600, *[kernel("warm", 700), COLD, HOT, HOT] * 30]))
    result = collect(goal="auto")
    assert (result.status, goals(result), result.warnings) == ("done", ["trace", "diagnosis"], [])
    assert [its.kernel for its in result.aimed] == ["hot", "warm"] and result.launch_count == 2
    assert (result.program.bound, result.program.step_ns) == ("kernels", 1_918_000)
    assert diagnosed(result) == ("hot", 1024, 600)
    # The longest launch in the report is another kernel's.
    assert api.diagnose(session, result.report).launch == result.launch
    first = result.changes[0]
    assert (first.target, first.finding) == ("hot", "shared-bank-conflicts")
    assert first.saves == pytest.approx(1200 / 1918 * (1 - 1 / first.kernel_speedup), abs=0.01)
    reply = render_collect_profile(result)
    assert reply.startswith("# A step takes 1.92 ms, and is bound by kernels")
    assert reply.index("for the kernel") < reply.index("## `hot`") < reply.index("`baseline`")


def test_the_page_opens_with_the_program_while_its_trace_is_there(collect, session, both):
    both(program([WARM, HOT, HOT] * 30))
    result = collect(goal="auto")
    page = Page(Path(api.export_raw(session, result.report, html=True).files["html"]).read_text())
    assert page["program"].startswith("The program A step takes 1.51 ms, and is bound by kernels.")
    assert "hot this page 80%" in page["program"] and "run" not in page
    assert page.html.index('id="program"') < page.html.index('id="verdict"')
    Path(result.files["trace"]).unlink()
    page = Page(Path(api.export_raw(session, result.report, html=True).files["html"]).read_text())
    assert "program" not in page and "run" in page


def test_at_most_five_kernels(collect, both):
    both(program([kernel(f"k{n}", 100 + n) for n in range(8)] * 5))
    assert [its.kernel for its in collect(goal="auto").aimed] == ["k7", "k6", "k5", "k4", "k3"]


def test_it_stops_after_the_trace_of_llama(collect, stand_in, stand_in_nsys):
    stand_in_nsys.play(real.measured("llm_generate.sqlite"))
    result = collect(goal="auto")
    assert (result.status, goals(result), stand_in.calls) == ("done", ["trace"], [])
    reply = render_collect_profile(result)
    assert "bound by the host" in reply and "(attention)" in reply and "stopped after" in reply
    assert result.next_capture.arguments["goal"] == "diagnosis" and result.changes == []


def test_resnet_leads_with_fusing_batch_norm(collect, stand_in, stand_in_nsys):
    stand_in_nsys.play(real.measured("resnet_train.sqlite"))
    stand_in.play({"log": "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission"})
    result = collect(goal="auto")
    assert [its.target for its in result.changes[:2]] == ["batch norm", "elementwise kernels"]
    assert "batch_norm_collect_statistics" in values(stand_in.calls[0], "--kernel-id")[0]
    assert int(values(stand_in.calls[0], "--launch-count")[0]) <= 10
    # Without permission to read counters, the trace's answer still stands.
    assert result.status == "incomplete" and "counter-permission" in result.warnings[0]


def test_jax_falls_back_to_a_survey_and_takes_the_stencil(collect, stand_in, stand_in_nsys):
    stand_in_nsys.play(real.measured("jax_step.sqlite"))
    survey = real.measured("auto/jax_step/jax_step-survey.ncu-rep")
    stand_in.play({"report": survey}, {"report": survey})
    result = collect(goal="auto")
    assert values(stand_in.calls[1], "--kernel-name") == ["loop_add_fusion"]
    assert any("no kernel records" in text and "no idle time" in text for text in result.warnings)


def test_the_fallback_names_the_trace_that_it_kept(collect, stand_in, stand_in_nsys):
    stand_in_nsys.play(real.measured("jax_step.sqlite"))
    stand_in.play({"program": program([HOT] * 3)})
    assert "app-trace.nsys-rep" in str(collect(goal="auto", keep_trace=True).warnings)


def test_the_fallback_keeps_within_max_runs(collect, stand_in, stand_in_nsys):
    stand_in_nsys.play(real.measured("jax_step.sqlite"))
    stand_in.play({"program": program([HOT] * 3)})
    result = collect(goal="auto", max_runs=2)
    assert (result.status, len(stand_in.calls)) == ("incomplete", 1)


def test_a_program_that_fails_is_not_run_again(collect, stand_in, stand_in_nsys):
    stand_in_nsys.play(real.measured("jax_step.sqlite"), exit=2)
    assert "program-failed" in error_of(collect, ["true"], goal="auto") and not stand_in.calls


@pytest.mark.parametrize("repeats", [0, 2, 40])
def test_the_winner_is_reached_however_the_autotuner_counts(collect, both, diagnosed, repeats):
    both(program([*p.tuning(9), *[p.WINNER] * 9]), program([*p.tuning(repeats), *[p.WINNER] * 9]))
    result = collect(goal="auto")
    assert (diagnosed(result), result.warnings) == (("matmul", 64, 60), [])


def test_many_candidates_are_not_all_captured(collect, both, diagnosed):
    losers = [kernel("matmul", 200 + n, 100 + n, 32 * (1 + n % 4)) for n in range(30)]
    both(program([its for one in [*losers, p.WINNER] for its in [one] * 4] + [p.WINNER] * 20))
    result = collect(goal="auto")
    assert (diagnosed(result), result.launch_count) == (("matmul", 64, 60), 1)


def test_one_grid_with_two_sizes_and_templates_of_one_name(collect, both, diagnosed):
    add, multiply = p.elementwise("AddFunctor", 2), p.elementwise("MulFunctor", 200)
    both(program([kernel("gemm", 47), add, kernel("gemm", 47), kernel("gemm", 372), multiply] * 9))
    result = collect(goal="auto")
    assert diagnosed(result) == ("gemm", 1024, 372)
    assert [its.captured_ns for its in result.aimed] == [372_000, 200_000]


def test_another_duration_is_called_out(collect, both):
    both(program([HOT] * 5), program([kernel("hot", 90)] * 5))
    assert "took 0.15x its time in the trace" in collect(goal="auto").warnings[0]


def test_a_miss_is_not_diagnosed_in_its_place(collect, both):
    both(program([HOT] * 5), program([kernel("hot", 600, grid=2)] * 5))
    result = collect(goal="auto")
    assert result.status == "incomplete" and "The aim missed" in result.warnings[0]
    assert result.hypothesis is None


def test_children_are_followed_when_the_trace_found_the_kernels_there(collect, both):
    both(program([HOT] * 5, child=True))
    result = collect(goal="auto")
    assert (result.status, values(result.argv, "--target-processes")) == ("done", ["all"])


def test_a_range_is_diagnosed_even_if_the_host_bounds_the_program(collect, both, diagnosed):
    both(program([HOT, WARM, kernel("warm", 200, 512, nvtx="step")] * 5), gap_us=5000)
    assert diagnosed(collect(goal="auto", nvtx_range="step")) == ("warm", 512, 200)
    missed = collect(goal="auto", nvtx_range="stop")
    assert missed.status == "incomplete" and "Did you mean `step`" in missed.warnings[0]


def test_a_graphs_node_is_known_from_the_trace(collect, both):
    both(program([HOT | {"graph": 1}] * 5), program([HOT] * 5))
    assert "CUDA graph's node" in str(collect(goal="auto").warnings)


def test_filters_that_only_ncu_has_mean_a_survey(collect, both, stand_in_nsys):
    both(program([HOT, *[WARM] * 5]))
    result = collect(goal="auto", launch_skip=1)
    assert (goals(result), stand_in_nsys.calls) == (["survey", "diagnosis"], [])
    assert "A trace can't apply `launch_skip`" in str(result.warnings)


def test_baseline_closes_the_loop_on_autos_kernel(collect, stand_in, both):
    both(program([kernel("warm", 700), HOT, HOT] * 9))
    before = collect(goal="auto")
    edited = [kernel("warm", 700), *[kernel("hot", 400, grid=2048)] * 2] * 9
    stand_in.play({"program": program(edited, p.FIXED)})
    after = collect(baseline=before.report_id)
    assert (after.comparison.verdict, after.comparison.speedup) == ("faster", 1.5)
    assert (after.launch_count, [its.name for its in after.kernels]) == (5, ["hot"])
    assert after.comparison.findings[0].id == "shared-bank-conflicts"
    reply = render_collect_profile(after)
    assert "1.50x faster" in reply and "## The next change" in reply
    again = collect(baseline=after.report_id)
    assert (again.comparison.verdict, again.launch_count) == ("no_change", 5)


def test_baseline_keeps_the_size_the_clocks_and_the_range(collect, stand_in):
    def sizes(large):
        return program([kernel("k", us, nvtx="step") for us in (40, large, 40)] * 3 + [HOT])

    stand_in.play({"program": sizes(900)}, {"program": sizes(450)})
    before = collect(kernel="k", launch_skip=1, clocks="none", nvtx_range="step")
    after = collect(baseline=before.report)
    for option in ("--clock-control", "--nvtx-include", "--launch-skip", "--cache-control"):
        assert values(after.argv, option) == values(before.argv, option)
    assert (after.comparison.verdict, after.comparison.speedup) == ("faster", 2)


def test_baseline_with_a_renamed_kernel(collect, stand_in):
    stand_in.play({"program": program([HOT] * 3)}, {"program": program([kernel("tiled", 200)] * 3)})
    after = collect(baseline=collect(kernel="hot", launch_skip=1).report, kernel="tiled")
    assert (after.comparison.speedup, values(after.argv, "--launch-skip")) == (3, ["1"])


def test_baseline_after_an_autotuned_kernel(collect, stand_in, both):
    both(program([*p.tuning(9), *[p.WINNER] * 9]))
    before = collect(goal="auto")
    faster = [its | {"ns": its["ns"] / 2} for its in [*p.tuning(0), *[p.WINNER] * 9]]  # cached
    stand_in.play({"program": program(faster)})
    assert collect(baseline=before.report).comparison.speedup == 2


def test_a_trace_as_baseline_compares_steps(collect, stand_in, both):
    both(program([HOT, WARM] * 9))
    before = collect(goal="trace")
    both(program([kernel("hot", 148), WARM] * 20))
    after = collect(baseline=before.report_id)
    assert (after.goal, after.comparison.speedup, stand_in.calls) == ("trace", 2, [])
    assert "for each step" in render_collect_profile(after)
