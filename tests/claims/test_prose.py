"""Figures that a text gives without a metric's name."""

import pytest

from ncu_mcp import api
from ncu_mcp.render.markdown.claims import render_check_claims
from tests.support import real
from tests.support.runs import timed

OK, WRONG, UNCHECKED = "ok", "wrong_value", "no_value_cited"


def check(session, text, *, with_baseline=True):
    """The launch went from 1.421 ms to 997.6 us, which is 1.42x."""
    before, after = (
        real.report(f"nvidia:transpose{name}.ncu-rep") for name in ("Coalesced", "NoBankConflicts")
    )
    return api.check_claims(session, after, text, baseline=before if with_baseline else None)


def verdicts(result):
    return [claim.verdict for claim in result.claims]


@pytest.mark.parametrize(
    "text",
    [
        "The kernel takes 998 us.",
        "It now runs in **1.0 ms**.",
        "The kernel takes about 1 millisecond",
        "`transposeNoBankConflicts` takes 1000 µs.",
        "Kernel time: 0.998 ms",
        "The kernel takes under 2 ms.",
        "We got a 1.42x speedup.",
        "It is 1.4 times faster.",
        "A speedup of 1.42\u00d7",
        "Padding made it 42% faster.",
        "The kernel is 30% faster.",
        "Padding took it from 1.42 ms to 998 us.",
        "1.42 -> 1.0 ms",
        "The kernel takes 998 us, a 1.42x speedup.",
        "Duration fell from 1.42 to 1.0 ms, a 1.42x speedup.",
    ],
)
def test_a_true_duration_or_speedup_is_right(session, text):
    result = check(session, text)
    assert set(verdicts(result)) == {OK}
    assert render_check_claims(result).startswith("# OK\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The kernel takes 500 us.", [WRONG]),
        ("`transposeNoBankConflicts` now runs in 998 ms.", [WRONG]),
        ("The kernel takes under 0.5 ms.", [WRONG]),
        ("The fix gave a 3.6x speedup.", [WRONG]),
        ("The kernel is now 3.6 times faster than before.", [WRONG]),
        ("The kernel is 1.42x slower.", [WRONG]),
        ("The kernel is three times faster.", [WRONG]),
        ("- **Speedup**: 3.6x", [WRONG]),
        ("The kernel is 80% faster.", [WRONG]),
        ("The kernel went from 1.42 ms to 0.4 ms.", [OK, WRONG]),
        ("The fix cut the kernel's time from 3 to 1.0 ms.", [WRONG, OK]),
        ("The kernel takes 998 us, a 3.6x speedup.", [OK, WRONG]),
    ],
)
def test_a_plain_statement_that_is_false_is_wrong(session, text, expected):
    result = check(session, text)
    assert (verdicts(result), result.ok) == (expected, False)


@pytest.mark.parametrize(
    ("text", "figure"),
    [
        ("A training step takes 900 us.", "900 us"),
        ("The copy takes 998 us.", "998 us"),
        ("It takes 500 us.", "500 us"),
        ("The kernel should take 998 us.", "998 us"),
        ("The kernel takes 500 us on an H100.", "500 us"),
        ("The kernel takes 423 us less.", "423 us"),
        ("The kernel took 3 ms.", "3 ms"),
        ("The kernel takes 1.42 ms.", "1.42 ms"),
        ("The kernel takes 0.97 ms.", "0.97 ms"),
        ("The kernel takes 1-2 ms.", "1-2 ms"),
        ("Wider loads could give a 1.42x speedup.", "1.42x speedup"),
        ("Use wider loads. This gives a 3.6x speedup.", "3.6x speedup"),
        ("The kernel is 3.6x slower than cuBLAS.", "3.6x slower"),
        ("The kernel is 1.42x faster than cuBLAS.", "1.42x faster"),
        ("The program is over 1.2x faster.", "over 1.2x faster"),
        ("The kernel takes 500 us (by CUDA events).", "500 us"),
        ("With the fix, the kernel takes 500 us.", "500 us"),
        ("The kernel is 3.6x faster end to end.", "3.6x faster"),
        ("The kernel is 2-3x faster.", "2-3x faster"),
        ("The step went from 5 ms to 4 ms.", "4 ms"),
        ("It halved the time.", "halved"),
        ("It reads 3.6x more than it needs.", "3.6x"),
        ("It is memory-bound at 88%.", "88%"),
        ("It moves 2.1 TB/s.", "2.1 TB/s"),
        ("It reaches 400 TFLOPS.", "400 TFLOPS"),
        ("It reads 512 MB.", "512 MB"),
        ("It uses 128 registers.", "128 registers"),
        ("It has 32-way conflicts.", "32-way"),
        ("Its IPC is 2.3.", "2.3"),
    ],
)
def test_what_may_mean_something_else_is_listed_as_unchecked(session, text, figure):
    result = check(session, f"Duration = 998 us. {text}")
    assert result.ok and verdicts(result).count(OK) == 1
    assert "not checked" in result.summary
    reply = render_check_claims(result)
    assert "unchecked" in reply.splitlines()[0]
    assert f"`{figure}`" in reply.partition("**Not checked**")[2]


def test_a_speedup_needs_a_baseline(session):
    result = check(session, "The fix gave a 3.6x speedup.", with_baseline=False)
    assert [(c.verdict, c.unchecked) for c in result.claims] == [(UNCHECKED, "3.6x speedup")]
    assert "`baseline`" in render_check_claims(result)


def test_without_a_baseline_one_end_of_a_change_is_checked(session):
    (claim,) = check(session, "The kernel went from 9 ms to 998 us.", with_baseline=False).claims
    assert (claim.verdict, claim.cited, claim.unchecked) == (OK, "998 us", "9 ms")


@pytest.mark.parametrize(
    "text",
    ["The kernel takes 300 us.", "The kernel takes 1.3 ms.", "The fix gave a 1.77x speedup."],
)
def test_a_figure_of_another_kernel_or_of_the_run_is_not_wrong(session, save, text):
    before, after = (save(*timed(us), *timed(300, kernel="side")) for us in (2000, 1000))
    assert verdicts(api.check_claims(session, after, text, 0, baseline=before)) == [UNCHECKED]


def test_shapes_lines_and_code_are_not_figures(session):
    result = check(
        session, "1. On line 55 of sm_90, use 16x16 or 8 x 8 tiles, `float4` and `0.5f`."
    )
    assert (result.claims, result.unchecked_figures) == ([], [])


def test_a_long_text_of_figures_fits_in_a_reply(session):
    result = check(session, " ".join(f"It takes {n} s at {n}%." for n in range(1, 4000)))
    reply = render_check_claims(result)
    assert reply.startswith("# Not OK, with 7998 unchecked") and len(reply.encode()) <= 8000
