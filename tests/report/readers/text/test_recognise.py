import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import NcuAdvice
from ncu_mcp.report.readers import limits
from ncu_mcp.report.readers.text.recognise import read_text
from ncu_mcp.report.readers.text.signatures import function_name
from tests.support import pages
from tests.support.pages import COLUMNS, DURATION, LAYOUTS, identity, to_csv

SHARE = "sm__throughput.avg.pct_of_peak_sustained_elapsed"


def duration_of(text):
    return read_text(text).report.launches[0].duration_ns


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("printed", ["997,632", "997.632", "997 632", "997'632", "9,97,632"])
def test_a_count_of_nanoseconds_is_whole_however_it_is_grouped(layout, printed):
    assert duration_of(layout([(DURATION, "ns", printed)])) == 997_632


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((SHARE, "%", "12.5"), 1_234_000),
        ((SHARE, "%", "12,5"), 1234),
        ((SHARE, "%", "12,500"), 1234),
        (("launch__grid_size", "", "2,048"), 1_234_000),
        (("launch__grid_size", "", "2.048"), 1234),
    ],
)
def test_another_value_settles_the_convention(layout, other, expected):
    assert duration_of(layout([(DURATION, "us", "1,234"), other])) == expected


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(DURATION, "us", "1,234")], "`1,234` is ambiguous"),
        ([(DURATION, "us", "1,5"), (SHARE, "%", "2.5")], "mixes decimal points"),
        ([(DURATION, "ms", "1.898.400")], "spreadsheet"),
        ([(DURATION, "us", "12.Jan")], "`12.Jan`"),
        ([(DURATION, "us", "1,2,3")], "`1,2,3`"),
        ([(DURATION, "cycle", "12")], "scale is unknown"),
    ],
)
def test_a_doubtful_number_is_named_and_never_guessed(layout, rows, message):
    with pytest.raises(NcuMcpError, match=message):
        read_text(layout(rows))


def test_six_decimals_keep_their_point_among_german_integers():
    rows = [(DURATION, "ms", "1.898400"), ("launch__grid_size", "", "2.048"), (SHARE, "%", "2,37")]
    launch = read_text(pages.raw_csv(rows)).launch(0)
    assert [launch.value(name) for name, _, _ in rows] == [1_898_400, 2048, 2.37]


@pytest.mark.parametrize("printed", ["n/a", "(!) n/a", "nan", "(!) nan", "-nan", "no data"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_value_is_not_zero(layout, printed):
    launch = read_text(layout([(DURATION, "us", "1.5"), (SHARE, "%", printed)])).launch(0)
    assert launch.metrics[SHARE].value is None


def test_one_label_with_two_units_is_two_metrics():
    rows = [("Memory Throughput", "Gbyte/s", "376.12"), ("Memory Throughput", "%", "90.23")]
    launch = read_text(pages.details_text(rows)).launch(0)
    assert launch.value("dram__bytes.sum.per_second") == 376.12e9
    assert launch.value("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed") == 90.23


def test_the_heading_supplies_the_shape_and_the_capability():
    launch = read_text(pages.details_text([("Duration", "us", "2.5")])).launch(0)
    assert launch.value("launch__grid_size") == 64
    assert launch.value("launch__block_dim_x") == 256
    assert launch.value("device__attribute_compute_capability_minor") == 6


def test_tables_pasted_without_their_headings_are_separate_launches():
    table = "Section: GPU Speed Of Light\nDuration usecond {}\nSOL FB % 50.5\n"
    launches = read_text(table.format(2.5) + table.format(3.5)).report.launches
    assert [info.duration_ns for info in launches] == [2500, 3500]


def test_the_old_layout_wraps_a_long_name():
    name = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum.pct_of_peak_sustained_active"
    rule = f"{'-' * 70} {'-' * 15} {'-' * 30}"
    lines = ["k(), 2021-Jan-01 10:00:00, Context 1, Stream 7", rule]
    lines += [f"{name[:70]} {'%':>15} {'12.50':>30}", name[70:], rule]
    assert read_text("\n".join(lines)).launch(0).value(name) == 12.5


def test_advice_gives_its_estimate_and_the_totals_that_it_quotes():
    advice = (
        "    OPT   Est. Speedup: 64.1%\n"
        "          uncoalesced global: a total of 300 excessive\n"
        "          sectors (75% of the total 400 sectors).\n"
    )
    page = pages.details_text([("Duration", "us", "2.5")]) + "    Section: Source Counters\n"
    launch = read_text(page + advice).launch(0)
    assert launch.advice == (NcuAdvice("UncoalescedGlobalAccess", 64.1, True),)
    assert launch.value("derived__memory_l2_theoretical_sectors_global_excessive") == 300
    assert launch.value("memory_l2_theoretical_sectors_global_ideal") == 100


def test_rows_that_a_spreadsheet_sorted_go_back_to_id_order():
    rows = [[*COLUMNS, DURATION], [""] * 11 + ["ns"], [*identity(1), 20], [*identity(0), 10]]
    assert [i.duration_ns for i in read_text(to_csv(rows)).report.launches] == [10, 20]


def test_a_spreadsheets_edits_to_other_cells_lose_no_launch():
    text = pages.details_csv([(SHARE, "%", "1.5"), (DURATION, "ns", "5")])
    assert duration_of(text.replace('"8.6"', '"08. Jun"', 1)) == 5
    assert duration_of(pages.raw_csv([(DURATION.upper(), "ns", "5")], kernel="")) == 5


def test_output_that_runs_into_the_header():
    assert duration_of("done." + pages.raw_csv([(DURATION, "ns", "5")])) == 5


@pytest.mark.parametrize("layout", [pages.raw_csv, pages.details_csv])
@pytest.mark.parametrize("cut", [2, 9])
def test_a_row_cut_short_is_refused(layout, cut):
    with pytest.raises(NcuMcpError, match="cut short"):
        read_text(layout([(SHARE, "%", "1.5"), (DURATION, "ns", "12345")])[:-cut])


def test_a_raw_csv_without_its_units_is_refused():
    with pytest.raises(NcuMcpError, match="row of units"):
        read_text(to_csv([[*COLUMNS, DURATION], [*identity(), "1.5"]]))


def test_too_many_launches(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LAUNCHES", 2)
    for layout in LAYOUTS:
        assert read_text(layout([(DURATION, "ns", "5")]) * 2).report.launch_count == 2
        with pytest.raises(NcuMcpError, match="limit of 2 launches"):
            read_text(layout([(DURATION, "ns", "5")]) * 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "git lfs pull"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("==7== NVPROF is profiling process 7\n", "nvprof"),
        (to_csv([[*COLUMNS, DURATION]]), "no rows"),
        (pages.HEADING + "\n", "no metrics"),
        ("==PROF== Connected to process 7\n==PROF== Report: a.ncu-rep\n", "report file"),
        ("==PROF== Connected to process 7\n", "ends before"),
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n", "NVreg_Restrict"),
        ("name,age\nAda,36\n", "not a Nsight Compute report"),
    ],
)
def test_text_without_results_says_what_it_is(text, message):
    with pytest.raises(NcuMcpError, match=message):
        read_text(text)


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("triton_kernel", "triton_kernel"),
        ("forward pass", "forward pass"),
        ("void a::b::run<float, (int)4>(T1 *, int)", "run"),
        ("void at::<unnamed>::copy<at::<unnamed>::Op<2>, 4>(T1)", "copy"),
        ("void unnamed>::Cat<unnamed>::Opaque<2>, int, 64>(T1 *)", "Cat"),
        ("(anonymous namespace)::k(int)", "k"),
        ("std::enable_if<!T7, void>::type internal::gemvx::kernel<int>(T13)", "kernel"),
        ("void at::native::reduce_kernel<(int)512, at::nat…", "reduce_kernel"),
        ("void at::native::vectorized_eleme…", "vectorized_eleme…"),
        ("_Z9transposePfS_ii", "transpose"),
        ("_ZN2at6native4fillIfEEvPT_", "fill"),
    ],
)
def test_function_name(signature, name):
    assert function_name(signature) == name
