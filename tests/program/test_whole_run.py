import re
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.program import Program
from ncu_mcp.program.whole_run import summarise_ranks
from ncu_mcp.render.markdown.overview import render_import_report
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import LaunchInfo, Report
from tests.support import real
from tests.support.launches import launch, write_raw_csv
from tests.support.runs import timed

NVTX = "reports/rtx3070-nvtx-daxpy.ncu-rep"


def test_ranks_kernels_by_time_and_by_what_could_be_saved(session, tmp_path):
    at_roof = launch({m.DURATION: 5e6}, kernel="copy", dram=92)
    wasteful = launch({m.GLOBAL_SECTORS: 48e6}, kernel="gather", l1=90)
    overview = api.import_report(
        session, write_raw_csv(tmp_path / "r.csv", [wasteful, at_roof, wasteful])
    )
    assert [(k.name, k.launches, k.total_ns) for k in overview.kernels] == [
        ("copy", 1, 5e6),
        ("gather", 2, 2e6),
    ]
    (opportunity,) = overview.opportunities
    assert (opportunity.kernel, opportunity.finding) == ("gather", "uncoalesced-global")
    assert 1e6 < opportunity.saveable_ns < 2e6


def test_a_warm_up_is_recognised_and_not_taken_as_typical(session, tmp_path):
    path = write_raw_csv(
        tmp_path / "r.csv", [launch({m.DURATION: ns}) for ns in (3e6, 1.1e6, 1e6, 1.2e6)]
    )
    (configuration,) = api.import_report(session, path).kernels[0].configurations
    assert (configuration.warm_up_launch, configuration.range_ns) == (0, (1e6, 1.2e6))
    assert api.diagnose(session, path).launch == 1
    assert "warm-up" in [caveat.id for caveat in api.diagnose(session, path, launch=0).caveats]


def test_every_tool_takes_the_size_with_the_most_time_as_typical(session, tmp_path):
    durations = (1e5, 1e5, 1e5, 1e5, 9e6, 1e5)
    path = write_raw_csv(tmp_path / "r.csv", [launch({m.DURATION: ns}) for ns in durations])
    (kernel,) = api.import_report(session, path).kernels
    assert kernel.typical_launch == kernel.configurations[0].typical_launch == 4
    assert api.diagnose(session, path).launch == 4


def test_after_autotuning_the_last_configuration_is_typical(session, tmp_path):
    tried = ((64, 9e6), (128, 1e6), (256, 2e6), (128, 1e6))
    path = write_raw_csv(
        tmp_path / "r.csv", [launch({m.BLOCK_SIZE: n, m.DURATION: ns}) for n, ns in tried]
    )
    assert api.import_report(session, path).kernels[0].tags == ["autotuning"]
    assert api.diagnose(session, path).block == (128, 1, 1)


def test_initialisation_is_tagged(session):
    overview = api.import_report(session, real.report("reports/gh200-triton-silu.ncu-rep"))
    assert ["initialisation" in kernel.tags for kernel in overview.kernels] == [False, True]


def test_nvtx_ranges_are_shown_and_selectable(session):
    ranges = api.import_report(session, real.report(NVTX)).nvtx_ranges
    assert [(r.name, r.launches) for r in ranges[:2]] == [("run_test", 3), ("daxpy", 1)]
    assert (
        api.diagnose(session, real.report(NVTX), nvtx_range="init_data/").kernel
        == "init_data_kernel"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "daxpi_kernel"}, "Did you mean `daxpy_kernel`"),
        ({"nvtx_range": "daxpi"}, "Did you mean `daxpy`"),
        ({"launch": 3}, "0 to 2"),
        ({"launch": 0, "kernel": "daxpy"}, "first match is 1"),
    ],
)
def test_a_selection_that_misses_says_what_there_is(session, arguments, message):
    with pytest.raises(NcuMcpError, match=message):
        api.diagnose(session, real.report(NVTX), **arguments)


def test_says_what_a_report_can_and_cannot_answer(session):
    full = api.import_report(session, real.report("nvidia:sobelDouble.ncu-rep"))
    assert list(full.cannot_answer) == ["CPU time, copies, start-up and stream overlap"]
    assert (
        full.settings.cache_control,
        full.settings.clock_control,
        full.settings.replay_passes,
    ) == ("all", "base", 42)
    basic = api.import_report(session, real.report("reports/a10-linear-105-launches.ncu-rep"))
    assert "which unit limits" in basic.can_answer
    assert "why warps stall" in basic.cannot_answer


def test_names_the_slowest_rank_and_where_it_loses():
    times = [(0, "halo", 10), (0, "solve", 90), (1, "halo", 110), (1, "solve", 90)]
    launches = [
        LaunchInfo(index=i, kernel=name, signature=name, duration_ns=ns, rank=rank)
        for i, (rank, name, ns) in enumerate(times)
    ]
    ranks = summarise_ranks(launches)
    assert (ranks.slowest_rank, ranks.imbalance, ranks.kernel, ranks.launch) == (
        1,
        1.333,
        "halo",
        2,
    )


def test_the_stages_of_a_reduction_are_not_autotuning(session, tmp_path):
    stages = [(256, 9e5)] * 3 + [(128, 9e4), (32, 3e3)]
    launches = [launch({m.BLOCK_SIZE: n, m.DURATION: ns}) for n, ns in stages]
    assert api.diagnose(session, write_raw_csv(tmp_path / "r.csv", launches)).duration_ns == 9e5


@pytest.mark.parametrize(
    ("launches", "is_autotuned"),
    [
        ([(64, 128, 9), (64, 256, 14), (32, 256, 40), (64, 128, 9)], True),
        ([(64, 128, 9)] * 3 + [(32, 256, 14)] * 3 + [(64, 128, 9)], True),
        ([(64, 128, 9), (64, 256, 14), (32, 256, 40), (64, 256, 14)], False),  # not the fastest
        ([(8, 512, 90), (64, 64, 5), (32, 256, 80), (64, 64, 5)], True),  # a far faster winner
        ([(8, 512, 90), (32, 256, 80)] + [(64, 64, 5)] * 3, True),  # which was tried last
        ([(4096, 256, 90), (256, 128, 80)] + [(1, 64, 5)] * 3, False),  # a reduction's last stage
        ([(64, 256, 14), (64, 128, 9)] * 4, False),  # two sizes of input by turns
        ([(64, 256, 14)] * 3 + [(32, 128, 9)] * 3, False),  # one size after the other
        ([(1024, 256, 9), (1, 1024, 3)] * 4, False),  # a reduction in two stages
        ([(4096, 256, 9), (16, 256, 3), (1, 32, 2)] * 2, False),
        ([(4096, 256, 9), (16, 128, 3), (1, 128, 3), (4096, 256, 9), (16, 128, 3)], False),
    ],
)
def test_two_block_sizes_are_autotuning_only_if_the_best_is_chosen(launches, is_autotuned):
    infos = tuple(
        LaunchInfo(
            index=i, kernel="k", signature="k", grid=(g, 1, 1), block=(b, 1, 1), duration_ns=ns
        )
        for i, (g, b, ns) in enumerate(launches)
    )
    assert Program(Report(format="", launches=infos)).rank()[0].is_tuned == is_autotuned


def test_generic_names_with_different_shapes_are_different_kernels(session):
    path = real.report("inputs/generic-triton-names.txt")
    kernels = api.import_report(session, path).kernels
    assert [(k.launches, "autotuning" in k.tags) for k in kernels] == [(2, False)] * 3
    assert api.diagnose(session, path).duration_ns == 900_000


@pytest.mark.parametrize(
    ("launches", "chosen"),
    [
        ([("distribution_elementwise_grid_stride_kernel", 900)] * 3 + [("mine", 100)], "mine"),
        ([("generate_seed_pseudo", 900), ("gen_sequenced", 500), ("mine", 100)], "mine"),
        ([("vectorized_elementwise_kernel", 900), ("cunn_SoftMaxForward", 99)], "cunn_"),
        ([("vectorized_elementwise_kernel", 80), ("mine", 20)] * 9, "mine"),  # clears the cache
        ([("paths", 900), ("mine", 100)], "paths"),
        ([("ampere_sgemm_128x64_nn", 9000), ("mine", 5)], "ampere_"),
        ([("solve", 9000)] + [("sum_up", 5)] * 4, "solve"),
        ([("set_up", 900)] + [("relax", 20)] * 30, "relax"),
    ],
)
def test_what_only_prepares_data_is_not_diagnosed(session, save, launches, chosen):
    path = save(*(one for name, us in launches for one in timed(us, kernel=name)))
    assert api.diagnose(session, path).kernel.startswith(chosen)


def test_a_kernel_without_a_duration_makes_the_ranking_incomplete(session):
    path = real.report("reports/gtx1660s-raytracer.ncu-rep")
    assert "incomplete" in api.diagnose(session, path).selection
    assert "failed-capture" in [c.id for c in api.diagnose(session, path, kernel="trace").caveats]


def test_a_gain_per_unit_of_work_is_no_saving(session):
    path = real.report("reports/rtx5090-bank-conflict-full.ncu-rep")
    assert api.import_report(session, path).opportunities == []


def test_the_next_capture_reaches_the_diagnosed_kernel(session):
    lambdas = api.diagnose(session, real.report("exports/new-text-hopper-pytorch-silu.txt"))
    assert lambdas.next_capture.arguments["kernel"] == "vectorized_elementwise_kernel"
    path = real.report("exports/nsys-kern-sum-llm-decode.csv")
    launches = session.reports.open(path).reader.report.launches
    for info in launches[:8]:
        argv = api.diagnose(session, path, launch=info.index).next_capture.argv
        pattern = argv[argv.index("--kernel-name") + 1]
        if pattern.startswith("regex:"):
            assert [i for i in launches if re.search(pattern[6:], i.signature)] == [info]
        else:
            assert [i for i in launches if i.kernel == pattern] == [info]


def test_a_saving_in_a_minor_kernel_is_not_the_next_step(session, tmp_path):
    page = Path(real.report("exports/old-text-reductions-atomic.txt")).read_text()
    slower = tmp_path / "minor-kernels-with-room.txt"
    slower.write_text(re.sub(r" (79|8[012])\.(\d\d)$", r" 65.\2", page, flags=re.MULTILINE))
    overview = api.import_report(session, str(slower))
    assert overview.kernels[0].share > 0.99 and overview.opportunities[0].launch != 0
    assert "`launch=0`" in overview.next_steps[0]
    assert "could save" not in render_import_report(overview)


@pytest.mark.parametrize(
    "name", ["inputs/compute-total-only.txt", "exports/euro-spaces-2020-text-dgemm.txt"]
)
def test_totals_without_their_units_do_not_show_what_limits(session, name):
    overview = api.import_report(session, real.report(name))
    assert overview.kernels[0].limiter == "unknown"
    assert "which unit limits" in overview.cannot_answer


def test_the_shape_that_follows_the_timing_loops_is_typical(session, tmp_path):
    (fill,) = timed(80, kernel="FillFunctor")
    (loser,), (winner,) = timed(400, grid=1024), timed(60, grid=64)
    launches = [*[fill, loser] * 6, *[fill, winner] * 6, *[winner] * 3]
    overview = api.import_report(session, write_raw_csv(tmp_path / "r.csv", launches))
    kernel = overview.kernels[0]
    assert (kernel.tags, kernel.configurations[0].grid) == (["autotuning"], (64, 1, 1))
    assert launches[kernel.typical_launch] is winner
    assert f"`launch={kernel.typical_launch}`" in overview.next_steps[0]
    assert api.diagnose(session, overview.report_id).launch == kernel.typical_launch


def test_nobody_is_told_to_rebuild_a_library(session, tmp_path):
    def reply(kernel):
        path = write_raw_csv(tmp_path / f"{kernel}.csv", [launch(kernel=kernel)])
        return render_import_report(api.import_report(session, path))

    assert "-lineinfo" in reply("stencil")
    assert "-lineinfo" not in reply("ampere_sgemm_128x64_nn")
