import pytest
from msgspec.structs import replace

from ncu_mcp.api.diagnosis import load_timeline
from ncu_mcp.diagnose.sampling.timeline import build_timeline, timeline_metrics
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch, LaunchInfo, Metric, Timeline
from tests.support import real

DRAM = "pmsampling:dramc__throughput" + m.ELAPSED
ISSUE = "pmsampling:sm__inst_executed_realtime" + m.ELAPSED
SWITCHES = "profiler__pmsampler_ctxsw_0"


def rows(session, name, launch=0):
    timeline = load_timeline(session.reports.open(real.report(name)), launch)
    return {series.label: series for series in timeline.series}


def busy_span(series):
    half = max(filter(None, series.percents)) / 2
    busy = [n for n, percent in enumerate(series.percents) if percent and percent > half]
    return series.edges_ns[busy[0]], series.edges_ns[busy[-1] + 1]


def sampled(name, values, start=0):
    return Timeline(name, "%", tuple(range(start, start + 1000 * len(values), 1000)), tuple(values))


def build(duration, *timelines):
    metrics = {t.metric: Metric(t.metric, 0) for t in timelines}
    metrics["gpu__time_duration.sum"] = Metric("gpu__time_duration.sum", duration)
    launch = Launch(LaunchInfo(index=0, kernel="k", signature="k"), metrics)
    return build_timeline(launch, timelines).series


def test_passes_without_timestamps_line_up_with_the_kernel(session):
    found = rows(session, "nvidia:addConstDouble3.ncu-rep")
    for label in ("SMs active", "DRAM"):  # two passes, 260 ms apart
        assert found[label].extent.basis == "context switch"
        start, end = busy_span(found[label])
        assert start == pytest.approx(0, abs=2000)
        assert end == pytest.approx(found[label].extent.length_ns, rel=0.05)


def test_each_row_has_the_recorded_extent_of_its_own_pass(session):
    found = rows(session, "reports/orin-flash-attention.ncu-rep")
    assert found["Issue on active SMs"].extent.length_ns == 120_896
    assert found["L2"].extent.length_ns == 209_216
    assert "SMs active" not in found  # the timed pass had another clock


def test_samples_that_stop_early_do_not_shorten_the_extent(session):
    found = rows(session, "reports/a100-mma-align-1-16b.ncu-rep")
    cut, whole = found["SMs active"], found["DRAM"]
    assert cut.edges_ns[-1] / cut.extent.length_ns == pytest.approx(0.94, abs=0.01)
    assert whole.edges_ns[-1] >= whole.extent.length_ns


@pytest.mark.parametrize(
    ("name", "launch"),
    [("h800-flash-attention", 2), ("a100-cutlass-gemm", 0)],
    ids=["a shared GPU", "samples longer than the kernel"],
)
def test_an_extent_that_cannot_be_known_is_not_drawn(session, name, launch):
    found = rows(session, f"reports/{name}.ncu-rep", launch)
    assert [series.extent for series in found.values()] == [None] * len(found)


@pytest.mark.parametrize(
    "name", ["a100-mma-align-1-16b", "a40-fp64-stencil-2-cuda", "gh200-triton-silu"]
)
def test_an_inferred_start_is_within_2_us_of_the_recorded_one(session, name):
    reader = session.reports.open(real.report(f"reports/{name}.ncu-rep")).reader
    launch = reader.launch(0)
    timelines = reader.timelines(0, timeline_metrics(launch))
    recorded = build_timeline(launch, timelines)
    inferred = build_timeline(launch, [t for t in timelines if "workload" not in t.metric])
    for known, guess in zip(recorded.series, inferred.series, strict=True):
        assert (known.extent.basis, guess.extent.basis) == ("recorded", "context switch")
        assert guess.edges_ns[0] == pytest.approx(known.edges_ns[0], abs=2000)


def test_sm_activity_places_only_its_own_pass():
    burst = [0] * 10 + [50] * 100 + [0] * 10
    issue, dram = build(100_000, sampled(ISSUE, burst), sampled(DRAM, burst, start=10**8))
    assert (issue.extent.basis, issue.edges_ns[0]) == ("SM activity", -10_000)
    assert dram.extent is None


def test_a_time_sliced_kernel_has_no_inferred_extent():
    switches = Timeline(SWITCHES, "", (5000, 50_000, 70_000), (1, 0, 1))
    assert build(100_000, sampled(DRAM, [0] * 150), switches)[0].extent is None


def test_lost_samples_and_a_busy_first_sample_are_not_drawn():
    whole = sampled(DRAM, [99, 10, 20, 30, 40])
    (series,) = build(100_000, replace(whole, times_ns=(0, 1000, 2000, 50_000, 51_000)))
    assert series.edges_ns == (1000, 2000, 3000, 50_000, 51_000, 52_000)
    assert series.percents == (10, 20, None, 30, 40)


def test_a_long_series_is_averaged_down():
    (series,) = build(1e8, sampled(DRAM, [0, 100] * 48_000))
    assert set(series.percents) == {50}
    assert (len(series.percents), series.edges_ns[-1]) == (240, 96_000_000)
