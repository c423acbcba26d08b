import pytest

from ncu_mcp import api
from ncu_mcp.analysis.kernels import group_kernels
from ncu_mcp.render.markdown.diagnosis import render_diagnose
from tests.support import real

DRAM = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"  # 88.348%
L2 = "lts__throughput.avg.pct_of_peak_sustained_elapsed"  # 56.77%
TIME = "gpu__time_duration.sum"  # 89,856 ns
SECTORS = "derived__memory_l2_theoretical_sectors_global_excessive"  # 3,145,728
RATE = "dram__bytes.sum.per_second"  # 5.35e11


def check(session, text):
    return api.check_claims(session, real.report("nvidia:addConstDouble3.ncu-rep"), text)


@pytest.mark.parametrize(
    "text",
    [
        f"`{DRAM}` = 88.35%",
        f"{DRAM} is 88%.",
        f"DRAM is at 88.3 % (`{DRAM}`), so the 3 loads don't matter.",
        f"DRAM is at 88% (`{DRAM}`) and L2 at 57% (`{L2}`).",
        f"{DRAM}: 88.3% and {L2}: 56.8%",
        f"**{DRAM}**: about 90%",
        f"{DRAM} is above 80%",
        f"{DRAM} = 0.88",
        f"{DRAM} and {L2} are 88% and 57% respectively",
        f"{DRAM} is no more than 90%",
        f"{DRAM} averaged over 3 launches is 88%",
        f"{TIME} dropped from 120 us to 89.9 us",
        f"{DRAM} = 88,35 %",
        f"| `{DRAM}` | 88.35 | % |",
        f"| {TIME} | us | 89.86 |",
        f"    {TIME}        usecond        89.86",
        f"{TIME} = 89.9 µs",
        f"{TIME} was 0.09 ms",
        f"{TIME} = 89,856 ns",
        f"{TIME} for launch 0 is 90us",
        "gpu__time_duration is 89.86 microseconds",
        f"{SECTORS} = 3.1M sectors on line 55",
        f"On line 55, {SECTORS} shows 3.15 million",
        f"{SECTORS} = 3.15e6",
        f"{SECTORS} = 3,100,000",
        f"{RATE} = 535 GB/s",
        f"Use `__shared__` and `__syncthreads()`; {TIME} = 89856.",
        f"- {DRAM} = 88%\n- {L2} = 57%\n1. Fuse 2 kernels",
    ],
)
def test_accepts(session, text):
    result = check(session, text)
    assert result.ok, result.claims
    assert {claim.verdict for claim in result.claims} == {"ok"}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (f"{DRAM} = 90%", "wrong_value"),
        (f"{DRAM} = 88.5%", "wrong_value"),
        (f"{DRAM} is no more than 20%", "wrong_value"),
        (f"{DRAM} is not above 20%", "wrong_value"),
        (f"{DRAM} is just over 5%", "wrong_value"),
        (f"{DRAM} averaged over 3 launches is 12%", "wrong_value"),
        (f"{DRAM} and {L2} are 57% and 88% respectively", "wrong_value"),
        (f"{TIME} = 90 us. {SECTORS} is zero.", "wrong_value"),
        (f"{TIME} went from 120 us to 10 us", "wrong_value"),
        (f"{DRAM} should rise to 95%", "no_value_cited"),
        (f"{SECTORS} (67% of all sectors)", "no_value_cited"),
        (f"{DRAM} = -88.35%", "wrong_value"),
        (f"{DRAM} = 0.88%", "wrong_value"),
        (f"{DRAM} = 88 GB/s", "wrong_value"),
        (f"{DRAM} is below 80%", "wrong_value"),
        (f"DRAM is at 57% (`{DRAM}`) and L2 at 88% (`{L2}`).", "wrong_value"),
        (f"{DRAM} = 88% and {L2} = 88%", "wrong_value"),
        (f"{DRAM} = 88%. Later, {DRAM} = 20%", "wrong_value"),
        (f"{TIME} = 89.86 ms", "wrong_value"),
        (f"{TIME} = 0 ms", "wrong_value"),
        (f"{SECTORS} = 3.1K", "wrong_value"),
        (f"{RATE} = 535 MB/s", "wrong_value"),
        (f"{DRAM} = 88%, and dram__bandwidth_used.pct = 88%", "unknown_metric"),
        (f"{DRAM} = 88%, and gld_efficiency is 33%", "unknown_metric"),
        (f"See {DRAM}.", "no_value_cited"),
    ],
)
def test_rejects(session, text, verdict):
    result = check(session, text)
    assert not result.ok
    assert verdict in [claim.verdict for claim in result.claims]


def test_a_text_that_cites_nothing_is_not_ok(session):
    result = check(session, "The kernel is memory-bound at 88%.")
    assert (result.ok, result.claims) == (False, [])
    assert "reasoning" in result.scope


def test_suggests_the_name_that_was_meant(session):
    assert check(session, "gpu__time_duraton.sum = 90 us").claims[0].did_you_mean == TIME


def test_a_value_for_an_empty_metric_is_rejected(session):
    report = real.report("reports/h800-flash-attention.ncu-rep")
    assert (
        api.check_claims(session, report, f"{TIME} = 0 ns", launch=4).claims[0].verdict
        == "not_measured"
    )


@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_our_own_answers_pass(session, name):
    path = real.report(name)
    launch = group_kernels(session.reports.open(path).reader.report.launches)[0].typical.index
    diagnosis = api.diagnose(session, path, launch=launch)
    result = api.check_claims(session, path, render_diagnose(diagnosis), launch=launch)
    assert result.ok == bool(diagnosis.evidence or diagnosis.findings), result.claims


def test_the_other_end_of_a_change_is_marked_unchecked(session):
    (claim,) = check(session, f"{TIME} went from 89.9 us to 10 us").claims
    assert (claim.verdict, claim.unchecked) == ("ok", "10 us")
