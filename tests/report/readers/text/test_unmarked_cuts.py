"""Cuts that leave well-formed text, and show only in what the rest of it says."""

import random
import re
from pathlib import Path

import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import pages, real

PROFILING = '==PROF== Profiling "scale" - 0: 0%....50%....100% - 9 passes\n'


def launch(cycles="14979", duration="6.56", frequency="2.28", busy=None):
    rows = [
        ("SM Frequency", "Ghz", frequency),
        ("Elapsed Cycles", "cycle", cycles),
        ("Memory Throughput", "%", "35.82"),
        ("Duration", "us", duration),
    ]
    text = pages.details_text(rows).partition("\n")[2]
    if busy:
        memory = pages.details_text([("Mem Busy", "%", busy), ("Max Bandwidth", "%", "10.09")])
        text += memory.split("\n", 2)[2].replace(pages.SECTION, "Memory Workload Analysis")
    return text


def page(*launches):
    return "[41] app@\n" + "".join(launches)


def durations(reader):
    return [info.duration_ns for info in reader.report.launches]


@pytest.mark.parametrize("duration", ["7.30", "5.50"])
def test_cycles_that_contradict_the_duration(duration):
    reader = read_text(page(launch(duration=duration), launch()))
    assert durations(reader) == [6560]
    assert "contradict its duration" in reader.report.losses
    with pytest.raises(NcuMcpError, match="contradict its duration"):
        read_text(page(launch(duration=duration, busy="35.82")))


def test_sections_that_disagree_on_the_memory_throughput():
    reader = read_text(page(launch(busy="35.82"), launch("16644", "7.30", busy="32.45")))
    assert durations(reader) == [6560]
    assert "different memory throughputs" in reader.report.losses


@pytest.mark.parametrize(
    "figures", [("43035", "21.98", "1.88"), ("1404", "1.30", "1.08"), ("2900", "1", "2")]
)
def test_rounding_and_uneven_clocks_are_no_contradiction(figures):
    assert read_text(page(launch(*figures), launch())).report.losses is None


def test_an_example_that_someone_typed_need_not_add_up():
    assert read_text(page(launch(duration="50"), launch(duration="70"))).report.losses is None


def test_fewer_launches_than_ncu_announced():
    assert read_text(PROFILING * 2 + page(launch(), launch())).report.losses is None
    losses = read_text(PROFILING * 3 + page(launch(), launch())).report.losses
    assert "profiled 3 launches, but this text has the results of 2" in losses


@pytest.mark.parametrize("mark", ["...", "…", " ... ", ""])
def test_a_cut_from_a_heading_into_later_advice(mark):
    text = Path(real.report("exports/old-text-reductions-atomic.txt")).read_text()
    text = text[text.index("[3395]") :]
    end = text.rindex("'s theoretical occupancy")
    reader = read_text(text[: text.index("ontext", text.index("  reduce_a("))] + mark + text[end:])
    assert durations(reader) == [30_510_000]
    assert "Whole launches may have been cut out" in reader.report.losses


def test_a_cut_from_the_process_line_into_a_table():
    text = launch()
    reader = read_text(page(text[text.index("    Metric Name") :], text))
    assert durations(reader) == [6560] and "left out" in reader.report.losses


def test_dots_in_the_programs_output_are_no_cut():
    assert read_text(page(launch(), "  Saving... done\nBye... now\n")).report.losses is None


def test_dots_that_join_two_headings():
    cut = launch("16644", "7.30").replace("scale(float", "first(fl...oat")
    reader = read_text(page(launch(), cut, launch().replace("int)", "Ts...)")))
    assert durations(reader) == [6560, 6560] and reader.report.losses


@pytest.mark.parametrize("layout", [pages.raw_csv, pages.details_csv])
def test_ids_that_a_csv_skips(layout):
    *head, row = layout([(pages.DURATION, "us", "2.50")]).splitlines(keepends=True)

    def losses(*ids):
        rows = (row.replace('"0"', f'"{number}"', 1) for number in ids)
        return read_text("".join([*head, *rows])).report.losses

    assert losses(2, 0, 1) is None
    assert "ID 2 was cut or filtered out" in losses(0, 1, 3)
    assert "ID 0 (and 1 more)" in losses(2, 3)


def test_a_cut_within_the_rows_of_a_details_csv():
    text = real.run_ncu("-i", real.report("reports/rtx5090-transpose-pair.ncu-rep"), "--csv")
    truth = {one.info.signature: one.metrics for one in read_text(text).launches()}
    # Where a row's value starts, any later one fits.
    values = [found.end() for found in re.finditer(r'"(?:%|cycle|us)","', text)]
    for seed in range(40):
        start, end = sorted(random.Random(seed).sample(values, 2))
        try:
            reader = read_text(text[:start] + text[end:])
        except NcuMcpError as error:
            assert "is cut" in error.problem, seed
            continue
        if len(reader.report.launches) > 1:
            assert "lacks rows that others have" in reader.report.losses, seed
            for one in reader.launches():
                true = truth[one.info.signature]
                assert all(m == true.get(name, m) for name, m in one.metrics.items()), seed


def test_what_grep_puts_before_a_match_and_its_context():
    lines = enumerate(page(launch(), launch()).splitlines(keepends=True), 1)
    text = "".join(f"{number}{':' if 'Duration' in line else '-'}{line}" for number, line in lines)
    assert durations(read_text(text)) == [6560, 6560]
