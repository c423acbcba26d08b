"""Launches without DRAM counters, an SM count or a duration, and whole graphs."""

import pytest

from ncu_mcp import api
from ncu_mcp.report import metrics as m

ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
MISSES, FILLS = m.SYSTEM_MEMORY_MISSES.names[0], m.SYSTEM_MEMORY_FILLED.names[0]
IDLE = {
    "gpu__time_duration.sum": ("ns", 1_000_000),
    "sm__throughput" + ELAPSED: ("%", 6),
    "gpu__compute_memory_throughput" + ELAPSED: ("%", 25),
    "lts__throughput" + ELAPSED: ("%", 25),
}


def page(*launches, grid=65536, cc="8.9", name="k"):
    names = list(launches[0])
    rows = [
        ["ID", "Kernel Name", "Block Size", "Grid Size", "CC", *names],
        ["", "", "", "", "", *(launches[0][name][0] for name in names)],
    ]
    for number, values in enumerate(launches):
        heading = [number, name + "2" * number, "(256, 1, 1)", f"({grid}, 1, 1)", cc]
        rows.append([*heading, *(values[name][1] for name in names)])
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def sectors(megabytes):
    return "sector", int(megabytes * 1e6 / 32)


@pytest.mark.parametrize("cc", ["8.7", "11.0", "12.1"])
def test_an_integrated_gpus_misses_are_dram_traffic(session, cc):
    diagnosis = api.diagnose(session, page(IDLE | {MISSES: sectors(235)}, cc=cc))
    assert diagnosis.limiter == "dram"
    assert not diagnosis.findings


def test_the_same_misses_on_a_card_cross_the_link(session):
    diagnosis = api.diagnose(session, page(IDLE | {MISSES: sectors(235)}, cc="12.0"))
    assert diagnosis.findings[0].id == "remote-memory"


@pytest.mark.parametrize(
    ("counts", "limiter"),
    [
        ({}, "unknown"),
        ({FILLS: sectors(240)}, "dram"),
        ({MISSES: sectors(50)}, "latency"),
        ({m.L2_SECTORS_FROM_L1.names[0]: sectors(50)}, "latency"),
        ({m.L2_SECTORS_FROM_L1.names[0]: sectors(500)}, "unknown"),
    ],
)
def test_latency_needs_a_count_that_rules_dram_out(session, counts, limiter):
    diagnosis = api.diagnose(session, page(IDLE | counts, cc="12.1"))
    assert diagnosis.limiter == limiter
    assert (m.MEMORY_CHART in diagnosis.missing_sections) == (limiter == "unknown")


@pytest.mark.parametrize(("written", "limiter"), [(20, "unknown"), (0, "dram")])
def test_writes_may_stay_in_l2(session, written, limiter):
    values = IDLE | {"gpu__time_duration.sum": ("ns", 85_000), MISSES: sectors(20)}
    values |= {m.L2_SECTORS_WRITTEN.names[0]: sectors(written)}
    assert api.diagnose(session, page(values, cc="12.1")).limiter == limiter


@pytest.mark.parametrize(
    ("grid", "cc", "active", "sms"),
    [
        (1, "8.6", 1 / 46, 46),
        (32, "8.9", 0.25, 128),
        (2, "9.0", 0.001, 132),
        (32, "9.0", 0.95, None),  # a small part of a GPU, which these blocks fill
        (128, "7.0", 0.7, None),  # two waves
        (4096, "8.9", 0.2, None),  # one slow block
    ],
)
def test_active_cycles_show_the_sms_of_a_small_grid(session, grid, cc, active, sms):
    cycles = {"gpc__cycles_elapsed.max": 1_000_000, "sm__cycles_active.avg": round(1e6 * active)}
    values = IDLE | {name: ("cycle", value) for name, value in cycles.items()}
    diagnosis = api.diagnose(session, page(values, grid=grid, cc=cc))
    summaries = [finding.summary for finding in diagnosis.findings if finding.id == "small-grid"]
    assert (diagnosis.limiter == "launch") == bool(sms) == bool(summaries)
    assert all(f"about {sms} SMs" in summary for summary in summaries)


def traffic(count, rate, unit="byte"):
    return {"dram__bytes.sum": (unit, count), "dram__bytes.sum.per_second": ("Gbyte/s", rate)}


def launches_of(session, text):
    return session.reports.open(text).reader.report.launches


def test_a_count_and_its_rate_give_the_duration(session):
    text = page(traffic(4000, "2.0000"), traffic(800_000_000, "800.00"))
    assert [info.duration_ns for info in launches_of(session, text)] == [2000, 1e6]
    diagnosis = api.diagnose(session, text)
    assert diagnosis.launch == 1
    assert "worked out" in diagnosis.uncertainty[0]


def test_a_count_that_was_rounded_away_gives_cycles_only(session):
    cycles = [{"sm__cycles_active.avg": ("cycle", count)} for count in (2100, 900_000)]
    first, second = traffic("0.01", "2.00", "Mbyte"), traffic("800.00", "800.00", "Mbyte")
    infos = launches_of(session, page(first | cycles[0], second | cycles[1]))
    assert [(info.duration_ns, info.cycles) for info in infos] == [(None, 2100), (None, 900_000)]
    assert api.diagnose(session, page(first | cycles[0], second | cycles[1])).launch == 1


def test_a_whole_graph_gets_no_advice_for_a_kernel(session):
    diagnosis = api.diagnose(session, page(IDLE, name="graph", grid=0))
    assert (diagnosis.limiter, diagnosis.findings, diagnosis.next_capture) == ("unknown", [], None)
    assert "--graph-profiling node" in diagnosis.next_steps[0]
    assert api.diagnose(session, page(IDLE, name="graph")).limiter == "latency"
