"""Cut, wrap, interleave or prefix a real page: what comes back is true, or the page is refused."""

import random
import re
from functools import cache
from pathlib import Path

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import UNNAMED_KERNEL
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import damage, pages, real

SEEDS = 40
PAGES = [
    "exports/old-text-reductions-atomic.txt",
    "exports/euro-spaces-2020-text-dgemm.txt",
    "exports/new-print-summary-text.txt",
    "exports/nsys-stats-h100-text.txt",
    "exports/nsys-kern-sum-llm-decode.csv",
    "exports/raw-csv-orin-few-metrics.csv",
    "exports/details-csv-rules-sm120-llm-na.csv",
    "reports/rtx5090-transpose-pair.ncu-rep",
    "reports/rtx3070-nvtx-daxpy.ncu-rep",
    "reports/rtx3070-nvtx-daxpy.ncu-rep --page raw",
    "reports/rtx5090-bank-conflict-pair-basic.ncu-rep --csv",
]


@cache
def intact(name):
    path, *options = name.split()
    if name.startswith("exports/"):
        return Path(real.report(path)).read_text()
    return real.run_ncu("--import", real.report(path), *options)


@cache
def another_run(name):
    """The same kernels with other values, as a second rank prints them."""
    changed = r"(?<=[.,][1-9])[0-9]\b(?![,)])"
    return re.sub(changed, lambda digit: str((int(digit[0]) + 1) % 10), intact(name))


@cache
def launches_of(text):
    return list(read_text(text).launches())


def belongs_to(got, true):
    printed = {metric.value for metric in true.metrics.values()}
    return (
        got.info.duration_ns in (None, true.info.duration_ns)
        and {a.percent for a in got.advice} <= {a.percent for a in true.advice}
        # Without its section, a row can get another name.
        and all(
            m == true.metrics[name] if name in true.metrics else m.value in printed
            for name, m in got.metrics.items()
        )
    )


def read(text):
    try:
        reader = read_text(text)
        return list(reader.launches()), reader.report.losses
    except NcuMcpError as error:
        return [], error.problem


def strangers(got, truth):
    """Those whose values aren't all of one launch of their name. A damaged name fits any."""

    def candidates(one):
        return [true for true in truth if true.info.signature == one.info.signature] or truth

    return [one.info for one in got if not any(belongs_to(one, t) for t in candidates(one))]


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize(
    "harm",
    [
        damage.cut_with_a_mark,
        damage.wrap,
        damage.keep_the_start,
        damage.keep_the_end,
        damage.add_output,
    ],
)
@pytest.mark.lengthy
def test_every_value_is_that_launchs_own(name, harm):
    truth = launches_of(intact(name))
    for seed in range(SEEDS):
        text = harm(intact(name), random.Random(seed))
        got, notice = read(text)
        assert not strangers(got, truth), seed
        if harm in (damage.cut_with_a_mark, damage.wrap):  # these always show
            assert {o.info.kernel for o in got} <= {
                UNNAMED_KERNEL,
                *(t.info.kernel for t in truth),
            }, seed
            assert notice or [one.metrics for one in got] == [one.metrics for one in truth], seed


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.lengthy
def test_a_cut_that_nothing_marks(name):
    """What is left can be a page that ncu could have printed, and then nothing shows the cut."""
    truth = launches_of(intact(name))
    for seed in range(SEEDS):
        # So it is with two halves of a CSV cell, ...
        text = damage.cut_without_a_mark(intact(name), random.Random(seed), in_lines="csv" in name)
        got, _ = read(text)
        # ... and with a launch that has all its rows, or no other launch to be held against.
        checked = [o for o in got if all(o.metrics.keys() != t.metrics.keys() for t in truth)]
        assert not strangers(checked, truth) or len(got) == 1, seed


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.lengthy
def test_two_runs_that_print_at_once(name):
    runs = intact(name), another_run(name)
    for seed in range(SEEDS):
        text = damage.interleave(runs, random.Random(seed))
        assert not strangers(read(text)[0], launches_of(runs[0]) + launches_of(runs[1])), seed


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.lengthy
def test_ranks_that_tag_their_lines_are_read_whole(name):
    runs = intact(name), another_run(name)
    first, second = ([one.metrics for one in launches_of(run)] for run in runs)
    for seed, prefix in enumerate(damage.PREFIXES):
        tagged = [damage.prefixed(run, prefix, rank) for rank, run in enumerate(runs)]
        got, notice = read(damage.interleave(tagged, random.Random(seed), in_lines=True))
        assert not notice, prefix
        assert [one.metrics for one in got] in (first + second, second + first), prefix


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.lengthy
def test_a_prefix_and_a_cut_together(name):
    for seed, prefix in enumerate(damage.PREFIXES + damage.PLAIN_PREFIXES):
        text = damage.prefixed(intact(name), prefix)
        assert read(text) == (launches_of(intact(name)), None), prefix
        text = damage.cut_with_a_mark(text, random.Random(seed))
        assert not strangers(read(text)[0], launches_of(intact(name))), prefix


def page(*durations):
    rows = [[("Duration", "ms", ms), ("DRAM Throughput", "%", "9.5")] for ms in durations]
    return "[41] app@\n" + "".join(pages.details_text(own).partition("\n")[2] for own in rows)


def test_a_number_cut_short_is_not_read():
    text = page("3.50", "51.02")
    reader = read_text(text[: text.index("1.02")])
    assert [info.duration_ns for info in reader.report.launches] == [3_500_000]
    assert "`scale` was left out" in reader.report.losses


def test_the_first_row_of_an_old_table_cut_short_is_not_read():
    rule = f"{'-' * 70} {'-' * 15} {'-' * 30}"
    text = f"{pages.HEADING}\n{rule}\n{'Duration':70} {'msecond':>15} {'51.02':>30}\n"
    assert read_text(text).report.launches[0].duration_ns == 51_020_000
    with pytest.raises(NcuMcpError, match="not whole"):
        read_text(text.replace("51.02", "5"))


def test_the_launches_around_a_cut_are_kept_with_a_caveat(session):
    text = page("1.11", "2.22", "3.33", "4.44")
    text = re.sub(r"(?s)\.22.*\.33", "\n... [300 characters truncated] ...\n.33", text)
    overview = api.import_report(session, text)
    assert (overview.launch_count, overview.kernels[0].total_ns) == (2, 5_550_000)
    for caveats in (overview.caveats, api.diagnose(session, text).caveats):
        assert caveats[0].id == "incomplete-text"


def test_one_broken_launch_is_left_out_and_two_refuse_the_page():
    text = page("1.11", "2.22", "3.33")
    reader = read_text(text.replace("2.22", "2."))
    assert [info.duration_ns for info in reader.report.launches] == [1_110_000, 3_330_000]
    assert "`Duration` is not whole" in reader.report.losses
    with pytest.raises(NcuMcpError, match="cut, wrapped or mixed"):
        read_text(text.replace("2.22", "2.").replace("3.33", "3."))


def test_a_page_that_lost_its_line_breaks_is_refused(session):
    with pytest.raises(NcuMcpError, match="line breaks"):
        session.reports.open(page("1.11", "2.22").replace("\n", " "))


def test_an_excerpt_of_an_nsys_summary_says_how_much_is_missing():
    text = "Time (%),Total Time (ns),Instances,Name\n60.0,600,1,a\n15.0,150,1,b\n"
    assert "25% of the time" in read_text(text).report.losses
