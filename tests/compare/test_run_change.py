"""Comparisons of whole runs, and the gate that CI jobs put on them."""

import json
import random
import subprocess

import pytest
from msgspec.structs import replace

from ncu_mcp import api
from ncu_mcp.compare.run_change import compare_runs
from ncu_mcp.compare.scope import whole_runs
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.comparison import render_compare_reports
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import CaptureSettings, LaunchInfo, Report
from tests.support import real
from tests.support.client import NCU_MCP
from tests.support.launches import HEALTHY, write_raw_csv
from tests.support.runs import timed

# Of the sectors, and of the operations when it takes 0.6 of the time.
A_QUARTER = {m.GLOBAL_SECTORS: 1.5e6, m.IDEAL_SECTORS: 1.5e6} | {
    concept: HEALTHY[concept] / 4 / 0.6 for concept in HEALTHY if concept.section == m.ROOFLINE
}
UNCOUNTED = dict.fromkeys(A_QUARTER)


def loop(rounds, **microseconds):
    return [one for name, us in microseconds.items() for one in timed(us, kernel=name)] * rounds


def steps(names):
    return [one for name in names for one in timed(1000, kernel=name)]


MAIN = timed(1000, 1000, 1000)
# Each has its earlier run, its later run and its speedup.
REGRESSIONS = {
    "second-grid": (MAIN + timed(200, 200, grid=800), MAIN + timed(1000, 1000, grid=800), 0.68),
    "new-kernel": (MAIN, MAIN + timed(4000, 4000, 4000, kernel="extra"), 0.2),
    "two-of-ten": (timed(*[1000] * 10), timed(*[1000, 1000, 1000, 9000, 1000] * 2), 1 / 2.6),
    "template": (
        MAIN + timed(200, 200, kernel="void norm<4>"),
        MAIN + timed(1000, 1000, kernel="void norm<8>"),
        0.68,
    ),
    "split": (timed(*[1000] * 4, grid=4000), timed(*[600] * 16, grid=1000), 4 / 9.6),
}
MORE_REGRESSIONS = {
    "two-of-ten-in-a-longer-capture": (MAIN, timed(*[1000, 1000, 1000, 9000, 1000] * 2), 1 / 2.6),
    "new-grid": (MAIN, MAIN + timed(1000, grid=800), 0.75),
    "moved-to-a-slow-instance": (
        timed(200, 200, kernel="void norm<4>") + timed(1000, 1000, kernel="void norm<8>"),
        timed(*[1000] * 4, kernel="void norm<8>"),
        0.6,
    ),
    "moved-to-a-large-grid": (
        timed(*[200] * 4, grid=800) + timed(1000),
        timed(200, grid=800) + timed(*[1000] * 4),
        1.8 / 4.2,
    ),
    "split-with-the-same-grid": (
        timed(*[1000] * 4),
        timed(*[600] * 16, values=A_QUARTER),
        4 / 9.6,
    ),
    "more-launches-in-each-round": (
        loop(4, solve=1000, relax=500),
        (timed(1000, kernel="solve") + timed(500, 500, 500, kernel="relax")) * 4,
        0.6,
    ),
    "more-launches-in-two-rounds": (steps("ab" * 2), steps("abbbb" * 2), 0.4),
    "more-launches-in-more-rounds": (steps("ab" * 2), steps("abbbb" * 6), 0.4),
    "one-more-in-a-long-round": (steps("abbbbbbbbb" * 5), steps("abbbbbbbbbb" * 5), 10 / 11),
    "more-launches-in-one-step": (steps("abc"), steps("abbbbbbbbc"), 0.3),
    "a-longer-phase": (steps("aabbcc"), steps("aabbbbbbcc"), 0.6),
    "slower-beside-a-small-removal": (loop(3, a=1000, b=50), loop(3, a=1200), 0.875),
    "new-kernel-in-a-longer-capture": (loop(3, a=1000), loop(9, a=1000, b=500), 1 / 1.5),
    "bad-fusion": (loop(3, scale=300, add=300, relu=300), loop(3, fused=1800), 0.5),
    "largest-input": (timed(800, 400, 200, 100), timed(4000, 400, 200, 100), None),
    "one-of-ten": (timed(*[1000] * 10), timed(*[1000] * 9, 9000), None),
}
HARMLESS = {
    "gain": (MAIN + loop(3, b=500), timed(500, 500, 500) + loop(3, b=500), 1.5),
    "fusion": (loop(3, scale=300, add=300, relu=300), loop(3, fused=450), 2),
    "fusion-in-a-longer-capture": (
        loop(3, gemm=1000, add=300, relu=300),
        loop(6, gemm=1000, fused=280),
        1.25,
    ),
    "fusion-into-a-slower-kernel": (loop(3, gemm=1000, bias=500), loop(3, gemm_bias=1200), 1.25),
    "fusion-under-the-same-name": (loop(5, gemm=1000, bias=300, relu=350), loop(5, gemm=1100), 1.5),
    "fewer-launches-in-each-round": (steps("abbbb" * 2), steps("ab" * 2), 2.5),
    "gain-in-a-longer-capture": (timed(*[1000] * 4), timed(*[500] * 16), 2),
    "gain-in-a-longer-loop": (loop(4, a=1000, b=500), loop(16, a=1000, b=250), 1.2),
    "more-repeats-of-each-phase": (steps("aabb"), steps("aaaaaabbbbbb"), 1),
    "window-that-cuts-a-round": (steps("bb" + "abbbb" * 3), steps("abbbb" * 6 + "ab"), 1),
    "windows-from-other-places": (steps("cba" * 6 + "c"), steps("acb" * 3 + "a"), 1),
    "set-up-in-the-first-rounds": (steps("iaiaaa"), steps("aiai" + "a" * 12), 1),
    "removed-kernel": (loop(3, gemm=1000, transpose=500), loop(3, gemm=1000), 1.5),
    "batched": (timed(*[600] * 16, grid=1000), timed(*[1200] * 4, grid=4000), 2),
    "every-grid-halved": (
        timed(100, grid=1000) + timed(200, grid=2000) + timed(400, grid=4000),
        timed(80, grid=500) + timed(160, grid=1000) + timed(320, grid=2000),
        1.25,
    ),
    "longer-capture": (MAIN, timed(*[1000] * 12), 1),
    "shorter-capture": (timed(*[1000] * 12), MAIN, 1),
    "longer-loop-after-set-up": (
        loop(3, init=5000) + loop(4, a=1000, b=200),
        loop(3, init=5000) + loop(12, a=1000, b=200),
        1,
    ),
    "longer-capture-of-varied-inputs": (timed(100, 300, 200), timed(100, 300, 200, 900, 2000), 1),
    "shifted-window": (loop(5, a=1000, b=200)[:-1], loop(5, a=1000, b=200)[1:], 1),
}


def gate(save, before, after):
    paths = save(*before), save(*after)
    command = [NCU_MCP, "compare_reports", *paths, "--fail-over-pct", "5", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    result = json.loads(done.stdout)
    return done.returncode, result["verdict"], result["speedup"]


def compare(session, save, before, after):
    return api.compare_reports(session, save(*before), save(*after), fail_over_pct=5)


@pytest.mark.parametrize("case", REGRESSIONS)
def test_a_regression_fails_the_gate_of_the_command_line(save, case):
    before, after, speedup = REGRESSIONS[case]
    assert gate(save, before, after) == (3, "slower", pytest.approx(speedup, abs=1e-4))


@pytest.mark.parametrize("case", ["gain", "fusion"])
def test_a_gain_passes_the_gate_of_the_command_line(save, case):
    before, after, speedup = HARMLESS[case]
    assert gate(save, before, after) == (0, "faster", speedup)


@pytest.mark.parametrize("case", MORE_REGRESSIONS)
def test_other_regressions_fail_the_gate(session, save, case):
    before, after, speedup = MORE_REGRESSIONS[case]
    result = compare(session, save, before, after)
    assert result.regression
    if speedup:
        assert (result.verdict, result.speedup) == ("slower", pytest.approx(speedup, abs=1e-4))
    else:  # one launch could be a hiccup
        assert result.verdict == "not_comparable"
        assert render_compare_reports(result).startswith("# Too noisy to tell")


@pytest.mark.parametrize("case", HARMLESS)
def test_what_is_no_regression_passes_the_gate(session, save, case):
    before, after, speedup = HARMLESS[case]
    result = compare(session, save, before, after)
    verdict = "faster" if speedup > 1 else "no_change"
    assert (result.verdict, result.speedup, result.regression) == (verdict, speedup, False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (loop(3, fast=100, slow=1000), loop(6, slow=1000)),
        (loop(3, scale=300, add=300, relu=300), loop(12, fused=450)),
        (timed(*[1000] * 4, grid=4000), timed(*[600] * 16, grid=3000)),
        (timed(*[1000] * 4, values=UNCOUNTED), timed(*[600] * 16, values=UNCOUNTED)),
        (steps("a" + "b" * 20 + "c"), steps("a") + timed(*[1200] * 5, kernel="b") + steps("c")),
    ],
    ids=["one-took-over", "fusion", "split", "split-or-faster", "fewer-but-slower"],
)
def test_launch_counts_that_can_be_read_both_ways_give_no_verdict(session, save, before, after):
    result = compare(session, save, before, after)
    assert (result.verdict, result.speedup, result.regression) == ("not_comparable", None, True)
    assert render_compare_reports(result).startswith("# Either")


def test_shorter_launches_of_unknown_size_get_both_readings(session, save):
    before = timed(*[1000] * 4, values=UNCOUNTED)
    result = compare(session, save, before, timed(*[600] * 16, values=UNCOUNTED))
    assert render_compare_reports(result).startswith("# Either 1.67x faster or 2.4x slower")
    assert "ran for longer, the speedup is 1.67x" in result.summary
    assert "the same job, it is 0.42x" in result.summary
    harmless = compare(session, save, before, timed(*[500] * 8, values=UNCOUNTED))
    assert (harmless.readings, harmless.regression) == ([2, 1], False)


def test_a_fusion_that_ran_less_often_gets_both_readings(session, save):
    result = compare(session, save, loop(10, a=1000, b=1000), loop(5, x=1500, y=1500))
    assert "ran for longer, the speedup is 0.67x" in result.summary


def test_a_removal_does_not_excuse_a_kernel_elsewhere(session, save):
    before, after = loop(3, a=800, b=900, c=100, d=900), loop(3, b=900, c=300, d=900)
    result = compare(session, save, before, after)
    assert [part.kernel for part in result.configurations if part.regression] == ["c"]


def test_lists_the_kernels_that_came_and_went(session, save):
    result = compare(session, save, *HARMLESS["fusion"][:2])
    assert [(part.kernel, part.status) for part in result.configurations] == [
        ("fused", "new"),
        *((name, "gone") for name in ("scale", "add", "relu")),
    ]
    assert render_compare_reports(result).startswith("# 2.0x faster: 2.7 ms to 1.35 ms in total")
    assert result.findings == result.metrics == []


def test_a_small_part_that_regressed_is_not_hidden_by_the_total(session, save):
    result = compare(session, save, loop(3, a=9000, b=10), loop(3, a=9000, b=50))
    reply = render_compare_reports(result)
    assert reply.startswith("# Some kernels changed")
    assert "5.0x slower; fails the check" in reply


def test_a_kernel_that_lost_its_duration_fails_the_gate(session, save):
    result = compare(session, save, loop(3, a=1000, b=500), loop(3, a=1000, b=None))
    assert result.regression
    assert "leaves out `b`, whose time was not measured" in result.differences[0]


def test_many_kernels_fit_in_a_reply(session, save):
    times = {f"kernel_{'x' * 200}_{n}": 100 + n for n in range(300)}
    result = compare(session, save, loop(1, **times), loop(1, **dict.fromkeys(times, 900)))
    assert len(result.configurations) == 300
    assert len(render_compare_reports(result).encode()) <= 8000


@pytest.fixture
def summary(tmp_path):
    def write(name, *rows):
        """A row is a kernel, its launches and their mean, then any shortest and longest time."""
        lines = ["Time (%),Total Time (ns),Instances,Avg (ns),Min (ns),Max (ns),Name"]
        for kernel, count, mean, *ends in rows:
            low, high = ends or (mean * 0.98, mean * 1.02)
            share = 100 * count * mean / sum(row[1] * row[2] for row in rows)
            lines.append(f"{share:.1f},{count * mean},{count},{mean},{low},{high},{kernel}")
        (tmp_path / name).write_text("\n".join(lines))
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    ("before", "after", "verdict", "speedup"),
    [
        ((100, 100), (100, 500), "slower", 0.3333),
        ((100, 100, 100), (100, 400, 400), "slower", 0.3333),
        ((100, 100), (200, 600), "slower", 0.5),
        ((100, 500), (100, 100), "faster", 3),
        ((100, 200), (100, 1000), "not_comparable", None),
        ((1, 100), (1, 500), "no_change", 1),
        ((30, 100, 200), (30, 500, 1000), "no_change", 1),
        ((100, 100), (300, 301), "no_change", 1),
    ],
)
def test_the_counts_of_a_summary(session, summary, before, after, verdict, speedup):
    paths = (
        summary(name, *((f"k{place}", count, 10**6) for place, count in enumerate(counts)))
        for name, counts in (("before.csv", before), ("after.csv", after))
    )
    result = api.compare_reports(session, *paths, fail_over_pct=5)
    assert (result.verdict, result.speedup) == (verdict, speedup)
    assert result.regression == (verdict in ("slower", "not_comparable"))


@pytest.mark.parametrize(("slow", "verdict"), [(2, "slower"), (1, "not_comparable")])
def test_a_few_slow_launches_in_a_summary(session, summary, slow, verdict):
    before = summary("before.csv", ("a", 10, 10**6))
    after = summary("after.csv", ("a", 10, 10**6 + slow * 8 * 10**5, 10**6, 9 * 10**6))
    result = api.compare_reports(session, before, after, fail_over_pct=5)
    assert (result.verdict, result.regression) == (verdict, True)


def test_summaries_are_compared_by_their_means(session, summary):
    before = summary("before.csv", ("gemm", 100, 10**6), ("norm", 100, 10**5))
    after = summary("after.csv", ("gemm", 300, 10**6), ("norm", 300, 12 * 10**5))
    result = api.compare_reports(session, before, after)
    assert (result.verdict, result.speedup) == ("slower", 0.5)
    # A summary has no grids, so these may be the same work in smaller launches.
    whole, split = summary("a.csv", ("gemm", 4, 10**6)), summary("b.csv", ("gemm", 16, 6 * 10**5))
    assert api.compare_reports(session, whole, split).verdict == "not_comparable"


@pytest.mark.parametrize("name", real.corpus_files("reports"))
@pytest.mark.lengthy
def test_a_report_and_its_copy_do_not_differ(session, tmp_path, name):
    copy = api.export_raw(session, real.report(name), str(tmp_path)).files["raw_csv"]
    result = api.compare_reports(session, real.report(name), copy)
    assert {part.status for part in result.configurations} <= {"no_change"}
    assert result.speedup == (1 if result.before.duration_ns else None)


def captured(names, **options):
    launches = (
        LaunchInfo(index=index, kernel=name, signature=name, duration_ns=1e6)
        for index, name in enumerate(names)
    )
    options = {name.replace("_", "-"): value for name, value in options.items()}
    settings = CaptureSettings(options=options)
    return Report(format="ncu-rep", launches=tuple(launches), settings=settings)


@pytest.mark.parametrize(
    ("before", "after", "left_out", "speedup"),
    [
        (captured("abcabc"), captured("aaaa", kernel_name="a"), 2, 1),
        (captured("abc"), replace(captured("ab"), failure="The program crashed."), 1, 1),
        (captured("aa", kernel_name="a"), captured("abcabc"), 2, 1),
        (captured("aab", launch_count="3"), captured("aabbbc", launch_count="6"), 1, 1),
        (
            captured("aab", launch_count="3"),
            captured("acabac", launch_count="6"),
            0,
            3 / (3 + 4 / 3),
        ),
    ],
    ids=["filtered-later", "failed", "filtered-earlier", "past-the-limit", "within-the-limit"],
)
def test_what_a_capture_could_not_see_neither_came_nor_went(before, after, left_out, speedup):
    scope = whole_runs(before, after, None)
    run = compare_runs(scope.pairs, scope.unseen, before, after, {})
    assert (len(run.unseen), run.total.speedup) == (left_out, pytest.approx(speedup))


def test_a_longer_capture_of_any_program_is_no_change():
    chance = random.Random(0)
    for _ in range(500):
        set_up, step = (chance.choices(names, k=chance.randint(1, 8)) for names in ("ij", "abcd"))
        program = set_up + step * 30
        ends = (len(set_up) + chance.randint(len(step), 30 * len(step)) for _ in range(2))
        before, after = (captured(program[:end]) for end in ends)
        scope = whole_runs(before, after, None)
        run = compare_runs(scope.pairs, scope.unseen, before, after, {})
        assert (run.verdict, run.fails_gate(5)) == ("no_change", False), (set_up, step)


def test_a_kernel_that_was_cut_from_a_paste_is_no_gain(session, tmp_path):
    def page(name):
        return real.run_ncu("--import", real.report(f"nvidia:{name}.ncu-rep"))

    first, second = page("sobelDouble"), page("transposeCoalesced")
    (tmp_path / "before.txt").write_text(first + second)
    (tmp_path / "after.txt").write_text(
        first + second[: second.index("Section")] + "[... truncated ...]\n"
    )
    paths = (str(tmp_path / f"{side}.txt") for side in ("before", "after"))
    result = api.compare_reports(session, *paths, fail_over_pct=5)
    assert result.verdict != "faster" and result.regression
    assert "later text is incomplete" in " ".join((*result.differences, result.summary))


def test_the_reply_points_to_the_kernel_that_changed(session, tmp_path):
    before, after = (
        write_raw_csv(tmp_path / f"{us}.csv", [*timed(900, kernel="a"), *timed(us, kernel="b")])
        for us in (400, 100)
    )
    reply = render_compare_reports(api.compare_reports(session, before, after))
    assert "why `b` changed, compare again with `before_launch=1` and `after_launch=1`" in reply


def test_a_lone_launch_is_not_compared_with_itself(session, tmp_path):
    path = write_raw_csv(tmp_path / "r.csv", timed(900))
    with pytest.raises(NcuMcpError, match="no second launch"):
        api.compare_reports(session, path, path)


def test_a_new_kernel_whose_time_was_scaled_says_so(session, save):
    before, after = loop(20, kept=100, old=300), loop(5, kept=100, other=20, fused=100)
    result = api.compare_reports(session, save(*before), save(*after))
    assert "is scaled to the length of the earlier one" in render_compare_reports(result)
