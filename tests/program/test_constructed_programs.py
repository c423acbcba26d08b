"""Runs that the recordings lack."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncu_mcp import api
from ncu_mcp.program.names import functor_of
from ncu_mcp.program.overlap import _first_come
from ncu_mcp.render.markdown.overview import render_import_report
from tests.support.traces import Run

FILL = "vectorized_elementwise_kernel"


@pytest.fixture
def read(session, tmp_path):
    return lambda run, **more: api.import_report(session, run.write(tmp_path / "t.sqlite"), **more)


def step_us(overview):
    return pytest.approx(overview.program.step_ns / 1000, rel=0.03)


@pytest.mark.parametrize("is_long_first", [True, False])
def test_two_phases(read, is_long_first):
    phases = [(50, ("forward", 700), ("backward", 1300)), (300, ("score", 100))]
    run = Run()
    for phase in phases if is_long_first else phases[::-1]:
        run.loop(*phase)
    overview = read(run)
    assert (step_us(overview), len(overview.program.phases)) == (2004, 2)
    assert [kernel.name for kernel in overview.kernels] == ["backward", "forward", "score"]
    assert "300 steps of 102 us" in render_import_report(overview)


def test_a_kernel_hidden_behind_another_stream_saves_nothing(read):
    run = Run()
    for _ in range(30):
        run.kernel("prefetch", 900, at=run.now + 20, stream=8)
        run.kernel("first", 600).kernel("second", 400)
    overview = read(run)
    assert [kernel.name for kernel in overview.kernels] == ["first", "second", "prefetch"]
    assert overview.kernels[2].tags == ["hidden"] and overview.kernels[2].program_share < 0.01
    assert overview.program.gpu_busy == pytest.approx(1, abs=0.01)


def test_streams_that_share_the_work_hide_nothing(read):
    run = Run()
    for _ in range(30):
        for stream in (1, 2, 3):
            run.kernel("chunk", 500, at=run.now + stream, stream=stream)
        run.wait(505).kernel("join", 200)
    assert read(run).kernels[0].program_share == pytest.approx(0.71, abs=0.01)


@pytest.mark.parametrize(
    ("launches", "more", "bound"),
    [
        ([(f"op{i % 7}", 2) for i in range(20)], {"gap": 6}, "launches"),
        ([("a", 3), ("b", 3)], {"gap": 2}, "launches"),
        ([("a", 300), ("b", 200)], {"wait": 4000}, "host"),
        ([("a", 300), ("b", 200)], {"wait": 200}, "kernels"),
    ],
)
def test_what_bounds_a_step(read, launches, more, bound):
    overview = read(Run().loop(100, *launches, **more))
    assert overview.program.bound == bound
    assert ("CUDA graph" in render_import_report(overview)) == (bound == "launches")


def test_copies_bound_a_step_only_if_no_kernel_hides_them(read, tmp_path):
    serial, overlapped = Run(), Run()
    for _ in range(20):
        serial.copy(900).kernel("k", 300)
        overlapped.copy(900, at=overlapped.now, stream=9).kernel("k", 1000)
    assert read(serial).program.bound == "copies"
    (tmp_path / "t.sqlite").unlink()
    assert read(overlapped).program.bound == "kernels"


def test_a_stall_in_every_few_steps_counts(read):
    run = Run()
    for _ in range(25):
        run.loop(4, ("a", 700), ("b", 300)).wait(9000)
    overview = read(run)
    assert overview.program.bound == "host" and "the mean is" in render_import_report(overview)


def test_a_slow_first_step_does_not(read):
    run = Run().kernel("a", 700).wait(9e6).kernel("b", 300).wait(3e6)
    overview = read(run.loop(9, ("a", 700), ("b", 300)))
    assert (overview.program.bound, step_us(overview)) == ("kernels", 1004)


@pytest.mark.parametrize("clears_cache", [True, False])
def test_autotuning_is_not_the_work_however_long_it_takes(read, clears_cache):
    run = Run()
    for grid, block, us in ((4096, 32, 900), (64, 256, 60), (1024, 64, 400), (256, 128, 150)):
        run.loop(150, *[(FILL, 80)] * clears_cache, ("matmul", us, grid, block)).wait(1e5)
    overview = read(run.loop(20, ("matmul", 60, 64, 256), ("bias", 20)))
    top = overview.kernels[0]
    assert (top.name, top.configurations[0].grid[0], top.tags) == ("matmul", 64, ["autotuning"])
    assert (overview.program.bound, step_us(overview)) == ("kernels", 84)


def test_candidates_that_differ_only_in_their_build(read):
    run = Run()
    for registers, us in ((40, 900), (64, 100), (128, 400)):
        for _ in range(50):
            run.kernel("k", us, registers=registers)
    for _ in range(10):
        run.kernel("k", 100, registers=64)
    assert read(run).kernels[0].typical_ns == 100_000


def test_one_grid_with_two_problem_sizes(read):
    overview = read(Run().loop(40, *[("gemm", 47)] * 3, ("gemm", 172), ("gemm", 172)))
    assert (overview.kernels[0].typical_ns, step_us(overview)) == (172_000, 495)
    assert overview.next_capture.arguments["launch_skip"] == 4


def test_a_step_is_a_token_and_not_a_layer(read):
    run = Run()
    for _ in range(12):
        run.loop(32, ("qkv", 20), ("attend", 30), ("mlp", 50)).kernel("head", 200)
    assert step_us(read(run)) == 32 * 106 + 202


@pytest.mark.parametrize("epochs", [3, 30])
def test_and_a_batch_and_not_an_epoch(read, epochs):
    run = Run()
    for _ in range(epochs):
        run.loop(200, ("forward", 100), ("backward", 200)).loop(30, ("forward", 100), ("score", 9))
    assert step_us(read(run)) == 304


def test_steps_whose_kernels_vary_with_their_sizes(read):
    run, chance = Run(), random.Random(1)
    for _ in range(60):
        size = chance.randrange(6)
        run.loop(12, (f"gemm{size}", 100 + size), ("norm", 20), (f"attend{size % 2}", 50))
        run.kernel("update", 300)
    assert read(run).program.step_ns == pytest.approx(2.44e6, rel=0.05)


def test_a_run_without_steps(read):
    overview = read(Run().copy(100).kernel("build", 200).kernel("solve", 5000).copy(100))
    program = overview.program
    assert (program.bound, program.step_ns, overview.kernels[0].name) == ("kernels", None, "solve")


def test_a_long_start_up_kernel_is_named_but_not_first(read):
    overview = read(Run().kernel("make_data", 9e4).loop(100, ("relax", 200)))
    assert [(k.name, k.tags) for k in overview.kernels] == [
        ("relax", []),
        ("make_data", ["initialisation"]),
    ]
    assert "another 90 ms of kernels" in render_import_report(overview)


def test_ranks_on_their_own_gpus(read):
    run = Run()
    for _ in range(20):
        for rank in (0, 1):
            run.kernel("solve", 400, at=run.now, pid=100 + rank, gpu=rank)
            run.kernel("ncclDevKernel_AllReduce", 550, at=run.now + 400, pid=100 + rank, gpu=rank)
        run.wait(1000)
    overview = read(run)
    program = overview.program
    assert (program.gpus, program.processes, len(program.phases)) == (2, 2, 1)
    assert (program.gpu_busy, overview.kernels[1].program_share) == pytest.approx(
        (0.95, 0.4), abs=0.01
    )
    assert overview.next_capture.arguments["kernel"] == "solve"  # a collective would hang
    assert "waiting for other ranks" in render_import_report(overview)


def test_whole_graphs_keep_the_gpu_busy(read):
    run = Run()
    for _ in range(20):
        run.graph(900)
    overview = read(run)
    assert (overview.launch_count, overview.program.bound) == (0, "kernels")
    assert overview.next_capture is None and 'goal="trace"' in overview.next_steps[0]


def test_operator_ranges_never_blame_the_host(read):
    run = Run()
    for step in range(20):
        since = run.now
        run.kernel("k", 100).range(f"aten::mul, seq = 1, op_id = {step}", since).wait(900)
    overview = read(run)
    assert (overview.program.bound, overview.kernels[0].launched_in) == (None, "aten::mul")


def test_a_range_holds_the_launches_of_its_own_process_and_all_its_threads(read):
    run = Run()
    for _ in range(5):
        since = run.now
        run.kernel("forward", 100).kernel("backward", 300, thread=555).kernel("other", 900, pid=200)
        run.range("step", since).kernel("log", 500)
    overview = read(run, nvtx_range="step")
    assert [kernel.name for kernel in overview.kernels] == ["backward", "forward"]
    assert [(its.name, its.launches) for its in overview.nvtx_ranges] == [("step", 10)]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), min_size=1, max_size=12))
def test_each_instant_goes_to_the_first_interval_that_covers_it(intervals):
    seen, expected = set(), []
    for start, length in intervals:
        expected.append(len(set(range(start, start + length)) - seen))
        seen |= set(range(start, start + length))
    start, length = np.array(intervals, float).T
    assert _first_come(start, start + length).tolist() == expected


@pytest.mark.parametrize(
    ("signature", "functor"),
    [
        (
            "void Kokkos::Impl::cuda_parallel_launch_local_memory<Kokkos::Impl::ParallelFor<"
            "heat::relax(int)::[lambda(int) (instance 1)], Kokkos::RangePolicy<Kokkos::Cuda>>>(T1)",
            "relax",
        ),
        ("void cuda_parallel_launch_constant_memory<ParallelReduce<Norm<double>, Cuda>>()", "Norm"),
        (
            "void at::native::reduce_kernel<512, ReduceOp<float, at::native::MeanOps<float>>>",
            "MeanOps",
        ),
        ("void reduce_kernel<256, float>(float *)", None),
        ("void gemm<Tile>(float *)", None),
    ],
)
def test_a_wrapper_is_named_by_its_functor(signature, functor):
    kernel = signature.partition("<")[0].split("::")[-1].removeprefix("void ")
    assert functor_of(kernel, signature) == functor


def test_candidates_that_are_compiled_and_timed_in_turn(read):
    run = Run()
    for grid in range(25):
        run.wait(5e4).loop(4, ("Delay", 1200), ("gemm", 300 + grid, 64 + grid), ("redzone", 25))
    overview = read(run.loop(50, ("stencil", 700), ("fused", 250)))
    assert (overview.program.bound, overview.kernels[0].name) == ("kernels", "stencil")


def test_algorithms_of_other_names_that_are_tried_for_each_layer(read):
    run, times = Run(), {"implicit": 9000, "winograd": 5000, "fprop": 400}
    for layer in range(6):
        for name, us in times.items():
            run.loop(3, (name, us, 64 + layer))
    overview = read(run.loop(40, *[("fprop", 400, 64 + layer) for layer in range(6)], ("sum", 9)))
    assert (overview.kernels[0].name, step_us(overview)) == ("fprop", 6 * 402 + 11)


def test_work_that_is_shorter_than_one_round_of_trials_is_still_the_work(read):
    run = Run()
    for layer in range(6):
        for name, us in ("fft", 15000), ("implicit", 9000), ("winograd", 12000), ("conv", 400):
            run.loop(3, (name, us, 128 << layer))
    overview = read(run.loop(100, ("conv", 400, 128), ("gelu", 70)))
    assert (overview.kernels[0].name, step_us(overview)) == ("conv", 474)


def test_a_sweep_before_other_work_is_no_autotuning(read):
    run = Run()
    for size in range(1, 9):
        run.loop(10, ("swept", 100 * size, 64 * size), ("check", 5))
    assert read(run.loop(40, ("other", 100))).kernels[0].name == "swept"


def test_tokens_among_which_prompts_come(read):
    run = Run()
    for token in range(200):
        run.loop(
            12 * (token in (5, 14, 33, 41, 70, 96, 103, 131, 160, 177)),
            ("prefill", 300),
            ("attend", 90),
        )
        run.loop(12, ("qkv", 200), ("attend", 90), ("mlp", 100)).kernel("head", 100)
    assert step_us(read(run)) == 12 * 396 + 102


def test_kernels_that_copies_hide_can_gain_nothing(read):
    run = Run()
    for _ in range(30):
        run.kernel("k", 800, at=run.now + 10).copy(1000, gap=0, stream=9)
    overview = read(run)
    assert (overview.program.bound, round(overview.program.gpu_busy, 1)) == ("copies", 0.8)
    assert "at most 1.00x" in render_import_report(overview)


def test_a_benchmarks_fill_is_neither_diagnosed_nor_fused(read):
    overview = read(Run().loop(50, (FILL, 85), ("softmax", 30)))
    assert (overview.next_capture.arguments["kernel"], overview.program.groups) == ("softmax", [])
