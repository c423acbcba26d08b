import pytest
from msgspec.structs import replace

from ncu_mcp import api
from ncu_mcp.api.profiles import Profiles
from ncu_mcp.compare.credit import finding_changes
from ncu_mcp.compare.launches import Side
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.comparison import render_compare_reports
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Report
from tests.diagnose.faults import FAULTS
from tests.support import real
from tests.support.runs import timed


def statuses(comparison):
    return {change.id: change.status for change in comparison.findings}


def samples(session, before, after):
    return api.compare_reports(
        session, *(real.report(f"nvidia:{n}.ncu-rep") for n in (before, after))
    )


def test_a_fixed_counter_is_not_a_faster_kernel(session):
    result = samples(session, "addConstDouble3", "addConstDouble")
    assert (result.verdict, statuses(result)) == ("no_change", {"uncoalesced-global": "fixed"})
    assert "no faster" in result.summary
    assert result.differences == []  # three times the threads, but the same bytes


def test_names_the_new_limiter_and_the_metrics_that_moved(session):
    result = samples(session, "transposeCoalesced", "transposeNoBankConflicts")
    assert (result.before.limiter, result.after.limiter) == ("l1", "dram")
    moved = {change.metric: change.after for change in result.metrics}
    assert moved["derived__memory_l1_wavefronts_shared_excessive"] == 0


def test_a_regression_shows_its_new_finding(session):
    result = samples(session, "transposeNoBankConflicts", "transposeCoalesced")
    assert (result.verdict, statuses(result)) == ("slower", {"shared-bank-conflicts": "new"})


def test_differing_clocks_are_stated(session):
    (difference,) = samples(session, "sobelDouble", "sobelFloat").differences
    assert "1.05 to 0.94 GHz" in difference


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ((1000,), (980,), "no_change"),
        ((1000,), (950,), "faster"),
        ((1000, 1001, 1002), (980, 981, 982), "faster"),
        ((900, 1000, 1100), (1050, 850, 950), "no_change"),
        ((100, 100, 250, 100, 100), (170,) * 5, "slower"),
        ((100, 900, 300, 2000), (200, 1800, 600, 4000), "slower"),
        ((5000, 1000, 1001, 1002), (1000, 1001, 1002), "no_change"),
        ((3.0,), (2.8,), "no_change"),
    ],
    ids=[
        "floor",
        "past-floor",
        "tight-spread",
        "wide-spread",
        "outlier",
        "varied-inputs",
        "warm-up",
        "timer-jitter",
    ],
)
def test_noise(session, save, before, after, verdict):
    assert (
        api.compare_reports(session, save(*timed(*before)), save(*timed(*after))).verdict == verdict
    )


def test_another_gpu_is_not_comparable_and_fails_a_gate(session, save):
    paths = save(*timed(1000)), save(*timed(500, gpu="NVIDIA H100"))
    result = api.compare_reports(session, *paths, fail_over_pct=5)
    assert (result.verdict, result.speedup, result.regression) == ("not_comparable", None, True)


@pytest.mark.parametrize(("after", "fails"), [(1080, False), (1120, True), (500, False)])
def test_regression_threshold(session, save, after, fails):
    result = api.compare_reports(session, save(*timed(1000)), save(*timed(after)), fail_over_pct=10)
    assert result.regression is fails


def test_less_work_is_stated(session, save):
    smaller = timed(500, values={m.IDEAL_SECTORS: 3e6, m.GLOBAL_SECTORS: 3e6})
    (difference,) = api.compare_reports(session, save(*timed(1000)), save(*smaller)).differences
    assert "problem size" in difference


def test_a_counter_that_was_not_recaptured_is_not_fixed(session, save):
    before = timed(1000, values={m.GLOBAL_SECTORS: 48e6}, l1=90)
    after = timed(500, values={m.GLOBAL_SECTORS: None, m.IDEAL_SECTORS: None})
    result = api.compare_reports(session, save(*before), save(*after))
    assert statuses(result) == dict.fromkeys(("uncoalesced-global", "low-reuse"), "not_measured")


def test_pairs_a_renamed_kernel_among_others(session, save):
    before = save(
        *timed(900, kernel="softmax"), *timed(100, kernel="scale"), *timed(50, kernel="fill")
    )
    after = save(
        *timed(100, kernel="scale_v2"), *timed(450, kernel="softmax_v2"), *timed(50, kernel="fill")
    )
    result = api.compare_reports(session, before, after)
    assert (result.after.kernel, result.after.speedup, result.speedup) == ("softmax_v2", 2.0, 1.75)
    assert api.compare_reports(session, before, after, kernel="softmax").speedup == 2.0


def test_the_last_name_left_on_each_side_is_a_rename(session, save):
    before = save(*timed(900, kernel="brute_force"), *timed(100, kernel="scale"))
    after = save(*timed(450, kernel="tiled"), *timed(100, kernel="scale_v2"))
    assert api.compare_reports(session, before, after).after.speedup == 2


def test_asks_rather_than_guesses_a_pair(session, save):
    after = save(*timed(100, kernel="first"), *timed(450, kernel="other"))
    with pytest.raises(NcuMcpError, match="after_launch"):
        api.compare_reports(session, save(*timed(900, kernel="softmax")), after, kernel="softmax")


def test_a_kernel_missing_from_the_second_report_is_not_paired_with_a_bystander(session, save):
    before = save(*timed(900, kernel="softmax"), *timed(100, kernel="scale"))
    with pytest.raises(NcuMcpError, match="after_launch"):
        api.compare_reports(session, before, save(*timed(100, kernel="scale")))


@pytest.mark.parametrize("in_one_report", [True, False])
def test_tabulates_three_block_sizes(session, save, in_one_report):
    runs = [
        timed(us, values={m.BLOCK_SIZE: threads, m.GRID_SIZE: 2**20 // threads})[0]
        for threads, us in ((64, 200), (128, 125), (256, 100))
    ]
    if in_one_report:
        path = save(*runs)
        result = api.compare_reports(session, path, path)
    else:
        first, second, third = map(save, runs)
        result = api.compare_reports(session, first, second, series=[third])
    assert [(run.block[0], run.speedup) for run in result.series] == [(64, 1), (128, 1.6), (256, 2)]


def test_a_regression_in_another_kernel_is_listed_and_fails_the_gate(session, save):
    before = save(*timed(1000, kernel="main"), *timed(400, kernel="side"))
    after = save(*timed(1000, kernel="main"), *timed(4000, kernel="side"))
    result = api.compare_reports(session, before, after, fail_over_pct=5)
    assert [(other.kernel, other.speedup) for other in result.other_kernels] == [("side", 0.1)]
    assert (result.verdict, result.regression) == ("slower", True)
    assert not api.compare_reports(
        session, before, after, kernel="main", fail_over_pct=5
    ).regression


def test_noise_never_excuses_a_large_slowdown_at_the_gate(session, save):
    paths = save(*timed(100, 1000, 2000)), save(*timed(1500, 3000, 200, 1500))
    result = api.compare_reports(session, *paths, fail_over_pct=5)
    assert (result.verdict, result.regression) == ("not_comparable", True)
    assert render_compare_reports(result).startswith("# Too noisy to tell")


def test_what_was_there_but_did_not_pay_is_not_new(session):
    names = ("1-local", "2-registers")
    paths = (real.report(f"reports/a100-mma-localarray-{name}.ncu-rep") for name in names)
    changes = statuses(api.compare_reports(session, *paths))
    assert changes["local-memory"] == "fixed"
    assert "new" not in changes.values()


def test_counters_are_compared_even_without_durations(session):
    names = ("2-bank-conflicts", "3-padded")
    paths = (real.report(f"exports/old-text-transpose-{name}.txt") for name in names)
    result = api.compare_reports(session, *paths)
    assert result.verdict == "not_comparable"
    assert result.metrics[0].after < result.metrics[0].before / 50


def test_a_gain_is_credited_to_the_waste_that_fell(session):
    names = ("3-2d-register", "4-vectorised")
    paths = (real.report(f"reports/h100-sgemm-{name}.ncu-rep") for name in names)
    result = api.compare_reports(session, *paths)
    (credited,) = (change for change in result.findings if change.share_of_gain)
    assert (credited.id, credited.status) == ("shared-bank-conflicts", "reduced")
    assert credited.amount.after / credited.amount.before == pytest.approx(0.53, abs=0.01)
    assert result.summary.startswith("The change reduced `shared-bank-conflicts`, which explains")


def test_a_fix_that_was_worth_nothing_does_not_explain_a_gain(session, save):
    before = timed(1000, values={m.GLOBAL_SECTORS: 12e6}, fp64=95)
    result = api.compare_reports(session, save(*before), save(*timed(500, fp64=95)))
    assert statuses(result)["uncoalesced-global"] == "fixed"
    assert not any(change.share_of_gain for change in result.findings)
    assert "too little to explain the gain" in result.summary


@pytest.mark.parametrize(
    ("fault", "cure"), [("a tree", "sum_by_shuffles"), ("words", "scale_vectors")]
)
def test_work_that_was_removed_is_fixed_although_no_rule_clears_it(fault, cure):
    profiles = FAULTS[fault].counted(), replace(FAULTS[fault], kernel=cure).counted()
    report = Report(format="ncu-rep", launches=())
    changes = finding_changes(*(Side(report, p, assess(p), True, None) for p in profiles), None)
    (change,) = (change for change in changes if change.id == FAULTS[fault].rule)
    assert (change.status, change.amount.after) == ("fixed", 0)


def test_a_smaller_problem_does_not_reduce_a_finding(session, save):
    before = timed(1000, values={m.GLOBAL_SECTORS: 48e6}, l1=90)
    after = timed(500, values={m.GLOBAL_SECTORS: 24e6, m.IDEAL_SECTORS: 3e6}, l1=90)
    result = api.compare_reports(session, save(*before), save(*after))
    assert statuses(result) == {"uncoalesced-global": "remains"}


def test_shows_what_changed_in_the_launch(session, save):
    def norm(width, registers, shared):
        values = {m.REGISTERS: registers, m.SHARED_STATIC: shared, m.SHARED_DYNAMIC: 1024}
        return save(*timed(1000, kernel=f"void norm<Tile<{width}>, float>", values=values))

    result = api.compare_reports(session, norm(4, 32, 0), norm(8, 64, 2048))
    assert [(c.name, c.before, c.after) for c in result.launch_changes] == [
        ("Template arguments", "<Tile<4>, float>", "<Tile<8>, float>"),
        ("Registers per thread", "32", "64"),
        ("Shared memory per block", "1,024 bytes", "3,072 bytes"),
    ]


def test_long_template_arguments_are_shown_where_they_differ(session, save):
    paths = (save(*timed(1000, kernel=f"void gemm<{'Layout, ' * 40}Stages<{n}>>")) for n in (2, 3))
    reply = render_compare_reports(api.compare_reports(session, *paths))
    assert "Stages<2>" in reply and "Stages<3>" in reply


def test_a_named_launch_is_compared_with_the_one_that_had_its_input(session, save):
    paths = save(*timed(100, 400, 900)), save(*timed(100, 400, 900.5))
    result = api.compare_reports(session, *paths, after_launch=2)
    assert (result.before.launch, result.verdict) == (2, "no_change")


def test_a_named_launch_varies_as_its_repeats_do(session, save):
    paths = save(*timed(950, 1000, 1050, 1000)), save(*timed(1050, 950, 1000, 1001))
    assert api.compare_reports(session, *paths, 0, 0).total.is_too_noisy
    assert api.compare_reports(session, *paths, 1, 1).verdict == "no_change"


def test_a_diagnosed_launch_is_not_assessed_again(session, save):
    paths = save(*timed(1000)), save(*timed(500))
    for path in paths:
        api.diagnose(session, path)
    cached = session.service(Profiles).assess
    known = cached.cache_info()
    api.compare_reports(session, *paths)
    assert cached.cache_info()[:2] == (known.hits + 2, known.misses)


def test_narrow_accesses_that_became_scattered_are_not_fixed():
    fault = FAULTS["words"]
    scattered = replace(fault, counts=fault.counts | {"wavefronts": {"G.E": 8}})
    report = Report(format="ncu-rep", launches=())
    sides = (Side(report, p, assess(p), True, None) for p in (fault.counted(), scattered.counted()))
    statuses = {change.id: change.status for change in finding_changes(*sides, None)}
    assert statuses.get("narrow-loads") not in ("fixed", "reduced")


def test_a_figure_that_neither_side_counted_is_not_printed(session):
    names = ("nvidia:transposeCoalesced.ncu-rep", "exports/old-text-transpose-1-uncoalesced.txt")
    reply = render_compare_reports(api.compare_reports(session, *map(real.report, names)))
    assert "could only be estimated" in reply and "None" not in reply
