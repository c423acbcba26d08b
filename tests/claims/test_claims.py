import re

import pytest

from ncu_mcp import api
from ncu_mcp.program.kernels import group_kernels
from ncu_mcp.render.markdown.claims import render_check_claims
from ncu_mcp.render.markdown.diagnosis import render_diagnose
from ncu_mcp.report import metrics as m
from tests.support import real
from tests.support.launches import launch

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
        f"{TIME} dropped from 120 us to 89.9 us",
        f"{DRAM} = 88,35 %",
        f"| `{DRAM}` | 88.35 | % |",
        f"| {TIME} | us | 89.86 |",
        f"    {TIME}        usecond        89.86",
        f"{TIME} = 89.9 µs",
        f"{TIME} was 0.09 ms",
        f"{TIME} = 89,856 ns",
        "gpu__time_duration is 89.86 microseconds",
        f"{SECTORS} = 3.1M sectors on line 55",
        f"On line 55, {SECTORS} shows 3.15 million",
        f"{SECTORS} = 3.15e6",
        f"{SECTORS} = 0.003B",
        f"{SECTORS} = 3,100,000",
        f"{RATE} = 535 GB/s",
        f"Use `__shared__` and `__syncthreads()`; {TIME} = 89856.",
        f"- {DRAM} = 88%\n- {L2} = 57%\n1. Fuse 2 kernels",
        "Duration is 89.9 us, and the DRAM throughput is 88%.",
        "    Memory Throughput        Gbyte/s       535\n    Memory Throughput   %   88.35",
        "| Memory Throughput [%] | 88.35 |",
        f"DRAM Throughput (`{DRAM}`) is 88%.",
        "It has a block size of 256 threads.",
        "dram__bytes = 535 GB/s",
        f"{TIME} = 89856 and {DRAM} = 88.35 in this launch",
        f"{DRAM} = 88%. Run `ncu --metrics sm__not_yet.sum,lts__nor_this.max -c 1 ./app`.",
        f'{DRAM} = 88%. Capture with {{"metrics": ["sm__not_yet.sum", "lts__nor_this.max"]}}.',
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
        (f"{TIME} = 90 us. {SECTORS} is zero.", "wrong_value"),
        (f"{TIME} went from 120 us to 10 us", "wrong_value"),
        (f"{DRAM} = -88.35%", "wrong_value"),
        (f"{DRAM} = 0.88%", "wrong_value"),
        (f"{DRAM} = 88 GB/s", "wrong_value"),
        (f"{DRAM} is below 80%", "wrong_value"),
        (f"DRAM is at 57% (`{DRAM}`) and L2 at 88% (`{L2}`).", "wrong_value"),
        (f"{DRAM} = 88% and {L2} = 88%", "wrong_value"),
        (f"{DRAM} = 88%. Later, {DRAM} = 20%", "wrong_value"),
        (f"{TIME} = 89.86 ms", "wrong_value"),
        (f"{TIME} = 0 ms", "wrong_value"),
        ("Duration is 89856 ps", "wrong_value"),
        (f"With `--metrics {DRAM}`, sm__not_yet.sum = 5", "unknown_metric"),
        (f"{SECTORS} = 3.1K", "wrong_value"),
        (f"{RATE} = 535 MB/s", "wrong_value"),
        (f"{DRAM} = 88%, and dram__bandwidth_used.pct = 88%", "unknown_metric"),
        (f"{DRAM} = 88%, and gld_efficiency is 33%", "unknown_metric"),
        (f"{TIME} = 89,856 cycles", "wrong_value"),
        ("gpu__time_duration is 89856 cycles", "wrong_value"),
        (f"{RATE} = 535 GB", "wrong_value"),
        (f"{SECTORS} = 3,145,728 bytes", "wrong_value"),
        ("launch__block_size = 260", "wrong_value"),
        ("L2 Hit Rate is 90%", "wrong_value"),
        (f"{DRAM} = 88%, and the L2 hit rate is 90%", "wrong_value"),
        ("Duration: 89,856 cycles", "wrong_value"),
        ("Memory Throughput is 88 GB/s", "wrong_value"),
        (f"{DRAM} = 88%. SOL FB is 30%", "unknown_metric"),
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
    index = group_kernels(session.reports.open(path).reader.report.launches)[0].typical.index
    diagnosis = api.diagnose(session, path, launch=index)
    result = api.check_claims(session, path, render_diagnose(diagnosis), launch=index)
    assert result.ok == bool(diagnosis.evidence or diagnosis.findings), result.claims


def test_the_other_end_of_a_change_is_marked_unchecked(session):
    (claim,) = check(session, f"{TIME} went from 89.9 us to 10 us").claims
    assert (claim.verdict, claim.unchecked) == ("ok", "10 us")


@pytest.mark.parametrize(
    ("text", "unchecked"),
    [
        (f"{DRAM} shows no headroom at 95%", "shows no headroom at 95%"),
        (f"{DRAM} is not above 20%", "is not above 20%"),
        (f"{DRAM} should rise to 95%", "should rise to 95%"),
        (f"{DRAM} averaged over 3 launches is 12%", "averaged over 3 launches is 12%"),
        (f"{DRAM} is 88% higher", "is 88% higher"),
        (f"{DRAM} is 88-95%", "is 88-95%"),
        (f"{TIME} is 2x", "is 2x"),
        ("Duration is 89856 ticks", "89856 ticks"),
        (f"{DRAM} = 88 TFLOPS", "88 TFLOPS"),
        (f"{SECTORS} = 67% of all sectors", "67% of"),
        (f"See line 55 ({SECTORS})", "55"),
        ("Try a block size of 128.", "128"),
        ("The DRAM throughput is 535 GB/s.", "535 GB/s"),
    ],
)
def test_what_is_no_plain_citation_is_listed_as_unchecked(session, text, unchecked):
    result = check(session, text)
    assert [(c.verdict, c.unchecked) for c in result.claims] == [("no_value_cited", unchecked)]
    assert render_check_claims(result).startswith("# Not OK, with 1 unchecked")


@pytest.mark.parametrize(
    "text",
    [
        f"| {TIME} | 89.9 us | 10 us |",
        f"{TIME} = 89.9 us (10 us before)",
        "Duration: 89.9 -> 10 us",
    ],
)
def test_a_second_number_is_never_passed_over(session, text):
    reply = render_check_claims(check(session, text))
    assert reply.startswith("# OK, with 1 unchecked")
    assert "10 us" in reply.partition("**Not checked**")[2]


TENSOR = "sm__pipe_tensor_cycles_active"


@pytest.mark.parametrize(
    ("text", "is_right"),
    [
        (f"{TENSOR} is 89%", False),
        (f"{TENSOR} is 43%", True),
        (f"{TENSOR}.max is 89%", True),
        ("launch__registers_per_thread = 130", False),
        ("Registers Per Thread: 130", False),
        ("Registers Per Thread: 128", True),
        ("launch__registers_per_thread is about 130 registers", True),
    ],
)
def test_a_bare_name_is_the_mean_and_a_count_is_exact(session, save, text, is_right):
    values = {m.REGISTERS: 128, f"{TENSOR}.max.pct_of_peak_sustained_elapsed": 89.0}
    (claim,) = api.check_claims(session, save(launch(values, tensor=43)), text).claims
    assert claim.verdict == ("ok" if is_right else "wrong_value")


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        (f"| {TIME} | 1.42 ms | 998 us | 1.42x |", ["ok", "ok"]),
        (f"| {TIME} | ms | 1.42 | 1.00 |", ["ok", "ok"]),
        ("Duration fell from 1.42 to 1.0 ms", ["ok", "ok"]),
        (f"`{DRAM}`: 62% \u2192 **89%**", ["ok", "ok"]),
        (f"| {TIME} | 1.42 ms | 0.5 ms |", ["ok", "wrong_value"]),
        (f"| {TIME} | 2 ms | 998 us |", ["wrong_value", "ok"]),
        (f"{TIME} went from 998 us to 1.42 ms", ["wrong_value", "wrong_value"]),
        ("Duration = 1.42 ms before and Duration = 998 us after", ["ok", "ok"]),
        ("Duration = 1.42 ms before and Duration = 1.42 ms after", ["ok", "wrong_value"]),
        ("Duration = 998 us (baseline), Duration = 998 us", ["wrong_value", "ok"]),
        ("Before, Duration was 1.42 ms, but now Duration is 998 us.", ["ok", "ok"]),
        ("- **Before**: Duration = 1.42 ms\n- **After**: Duration = 998 us", ["ok", "ok"]),
        ("Before, Duration was 998 us. After it, Duration was 1.42 ms.", ["wrong_value"] * 2),
    ],
)
def test_a_before_and_after_draft_is_checked_against_both_reports(session, text, verdicts):
    before, after = (
        real.report(f"nvidia:transpose{name}.ncu-rep") for name in ("Coalesced", "NoBankConflicts")
    )
    claims = api.check_claims(session, after, text, baseline=before).claims
    assert [(c.verdict, c.in_baseline) for c in claims] == list(
        zip(verdicts, (True, False), strict=True)
    )
    assert not any(claim.unchecked for claim in claims)


@pytest.mark.parametrize(
    ("text", "verdict", "said"),
    [
        ("Duration is 6.24 us", "ok", "Right"),
        ("Duration is 15.07 us", "wrong_value", "The baseline has that value"),
        ("After the change, Duration was 15.07 us.", "wrong_value", "The baseline has that value"),
        ("Duration was 15.07 us", "no_value_cited", "**Not checked**: `15.07 us`"),
        ("Duration was 99 us", "wrong_value", "Wrong"),
    ],
)
def test_a_lone_value_is_the_later_run_s(session, text, verdict, said):
    path = real.report("reports/rtx5090-transpose-pair.ncu-rep")
    result = api.check_claims(session, path, text, 1, baseline_launch=0)
    assert [claim.verdict for claim in result.claims] == [verdict]
    assert said in render_check_claims(result)


def test_the_baseline_can_be_a_launch_of_the_same_report(session):
    path = real.report("reports/rtx5090-transpose-pair.ncu-rep")
    result = api.check_claims(session, path, "Duration: 15.07 to 6.24 us", 1, baseline_launch=0)
    assert [claim.verdict for claim in result.claims] == ["ok", "ok"]


@pytest.mark.parametrize("name", real.SAMPLES)
@pytest.mark.lengthy
def test_the_page_that_ncu_prints_passes(session, name):
    path = real.report(f"nvidia:{name}")
    page = real.run_ncu("--import", path, "--page", "details")
    rows = "\n".join(line for line in page.splitlines() if re.match(r" {4}[^ O].*  [\d.]+$", line))
    result = api.check_claims(session, path, rows)
    assert [claim for claim in result.claims if claim.is_wrong] == []
    assert sum(claim.verdict == "ok" for claim in result.claims) > 50
