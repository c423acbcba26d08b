import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import Activity
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import real


def report_of(session, name):
    return session.reports.open(real.report(f"exports/{name}")).reader.report


def test_stats_text_gives_kernels_copies_and_cuda_calls_but_no_os_calls(session):
    report = report_of(session, "nsys-stats-2022-text.txt")
    assert report.from_nsight_systems
    assert [(i.kernel, i.duration_ns) for i in report.launches] == [("inc", 62_307_425)]
    copy = Activity("[CUDA Unified Memory memcpy HtoD]", "copy", 39_305_096, 4694, 216_512)
    assert copy in report.activities
    assert [a.kind for a in report.activities] == ["copy"] * 2 + ["api"] * 4


def test_cut_signatures_keep_their_function_names(session):
    first = report_of(session, "nsys-stats-h100-text.txt").launches[0]
    assert first.signature.endswith("…")
    assert (first.kernel, first.invocations) == ("resample_trajectory_fp32_kernel", 110)
    assert first.duration_range_ns == (28896, 30816)


def test_the_kernel_summary_csv(session):
    report = report_of(session, "nsys-kern-sum-llm-decode.csv")
    first = report.launches[0]
    assert (report.format, len(report.launches)) == ("nsys-csv", 46)
    assert first.duration_ns * first.invocations == pytest.approx(61_602_133)


def test_time_units_and_decimal_commas():
    text = "Time (%);Total Time (ms);Instances;Min (ms);Max (ms);Name\n100,0;1,5;3;0,4;0,6;k(int)\n"
    info = read_text(text).report.launches[0]
    assert (info.duration_ns, info.duration_range_ns) == (500_000, (400_000, 600_000))


def test_two_reports_of_the_same_kernels_count_once():
    text = (
        "Time (%)  Total Time (ns)  Instances    GridXYZ       BlockXYZ    Name\n"
        "--------  ---------------  ---------  ------------  ------------  ----\n"
        "   100.0          856,000          2    64   64  1    16   16  1  gemm(float *)\n\n"
        "Time (%) Total Time (ns) Instances Name\n100.0 856,000 2 gemm(float *)\n"
    )
    (info,) = read_text(text).report.launches
    assert (info.grid, info.block, info.duration_ns) == ((64, 64, 1), (16, 16, 1), 428_000)


def test_a_table_of_sizes_ends_the_table_of_kernels():
    text = "Time (%),Total Time (ns),Instances,Name\n100.0,6,2,k\n"
    text += "Total (MB),Count,Avg (MB),Operation\n"
    (info,) = read_text(text + "1.5,3,0.5,[CUDA memset]\n").report.launches
    assert info.duration_ns == 3


def test_nvtx_ranges_are_not_kernels():
    text = "Time (%),Total Time (ns),Instances,Style,Range\n100.0,5,1,PushPop,step\n"
    with pytest.raises(NcuMcpError, match="no CUDA kernels"):
        read_text(text)
