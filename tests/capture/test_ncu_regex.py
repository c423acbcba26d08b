"""Patterns for kernels' names, against the real `ncu`, which applies them to a report too."""

import csv
import re
import subprocess
from collections import defaultdict

import pytest

from ncu_mcp.capture.outcome.missed import why_missed
from ncu_mcp.capture.plan.options import kernel_filter
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.safe_text import ncu_regex
from tests.capture.helpers import corrected_call, error_of
from tests.support import programs as p
from tests.support import real
from tests.support.composed_report import Source

NAMES = [
    *("void gemm<1>(float *)", "void gemm<(int)16, float>(float *)", "Gemm_tn", "sgemm_128x64"),
    *("a::b c", "x{2}", "gemmgemm", "void k<&f, ~a-b, 'c'>(T[2])"),
]
COMMON = [
    *(r"\Qgemm<1>\E", "(?P<a>gemm)", r"(?<a>gemm)\k<a>", r"\<gemm\>", r"gemm\<1\>", "Gemm"),
    *("g(?i)EMM_", "[[:upper:]]", "(?<=s+)gemm", r"\(int\)16", re.escape(NAMES[-1])),
]
RARE = r"""
    \Qgemm<1> gemm\E (?'a'gemm)\g{a} (?<a>gemm)(?P=a) (?<a>gemm)(?P>a) (?<a>gemm)(?&a) (gemm)\g1
    (gemm)\g{-1} (gemm)\1 (gemm)\2 [\<]1 (?i)GEMM_ (?a)gemm (?-i)gemm (?i:G)emm_ gemm\z gemm\Z
    \`gemm gemm\' [[:bogus:]] [[:<:]]gemm [[:^alpha:]]$ \u \l\d \h \y \m \x67emm \x{67}emm \0147
    \147 \N \pL \p{Lu} \p{upper} \U{15} x{2} x{2 x{,2} {2} m{2,1} m{2}{1} gemm** gemm++ gemm{e<=1}
    (?<=s|ab)gemm (?<=s|d)gemm (?<!s)gemm gemm( gemm) [] []a] [^]a-z]$ [z-a] [\w-a] [\w-]{12}
    [a&&b] [[a] gemm| (?#c)gemm (?|a|b) ge\Kmm (*FAIL) ^* \b+ gemm\ (?>gemm) ^(?!void) (s)?(?(1)g|G)
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def filtered(tmp_path_factory):
    """The names that the real `ncu` lets through, or None if it refuses the filter."""
    folder = tmp_path_factory.mktemp("names")
    options = defaultdict(list, {"--metrics": ["gpu__time_duration.sum"]})
    source = Source(real.report(p.SLOW), options, folder)
    launches = [p.kernel("k", 1, grid + 1, signature=name) for grid, name in enumerate(NAMES)]
    source.write(folder / "names.ncu-rep", list(map(source.describe, launches)), ["ncu"])

    def run(*options):
        page = ("--page", "raw", "--csv", "--kernel-name-base", "demangled")
        try:
            text = real.run_ncu("--import", folder / "names.ncu-rep", *page, *options)
        except subprocess.CalledProcessError as error:
            assert "Invalid regex" in error.stdout
            return None
        grids = {row.get("Grid Size") for row in csv.DictReader(text.splitlines())}
        return [name for grid, name in enumerate(NAMES, 1) if f"({grid}, 1, 1)" in grids]

    return run


@pytest.mark.parametrize(
    "pattern",
    [
        *COMMON,
        *(pytest.param(its, marks=pytest.mark.slow) for its in (*RARE, "(?x) g e m m_", "m{ 2 }_")),
    ],
)
@pytest.mark.lengthy
def test_a_pattern_means_what_it_does_to_ncu(pattern, filtered):
    ours = ncu_regex.matches(pattern, NAMES) if ncu_regex.is_valid(pattern) else None
    assert ours == filtered("--kernel-name", f"regex:{pattern}")


@pytest.mark.parametrize(
    ("given", "reached"),
    [
        ({"kernel_regex": r"(?P<a>gemm)(?P=a)"}, ["gemmgemm"]),
        ({"kernel_regex": r"gemm\<1\>"}, NAMES[:1]),
        ({"kernel": "regex:gemm<1>(float"}, NAMES[:1]),
    ],
)
def test_a_corrected_pattern_reaches_what_was_meant(given, reached, collect, no_ncu, filtered):
    corrected = corrected_call(error_of(collect, dry_run=True, **given))
    assert filtered("--kernel-name", f"regex:{corrected['kernel_regex']}") == reached


def test_an_ids_pattern_is_checked_too(collect, no_ncu, filtered):
    wrong = "::regex:(?P<a>sgemm):1"
    corrected = corrected_call(error_of(collect, dry_run=True, kernel_id=wrong))["kernel_id"]
    assert filtered("--kernel-id", corrected) == ["sgemm_128x64"]


def test_template_text_reaches_its_instance(filtered):
    text, _ = kernel_filter(Request(command=("app",), kernel="gemm<16,float>"))
    assert filtered("--kernel-name", text) == ncu_regex.passes(text, NAMES) == [NAMES[1]]


@pytest.mark.parametrize(
    ("pattern", "base"),
    [
        *((r"\Qgemm<1>\E", "demangled"), (r"\Qgemm(float\E", "demangled"), ("a::b", "demangled")),
        *((r"\<gemm\>", "function"), (r"(?<a>g)\k<a>", "function"), ("(a|b)", "function")),
    ],
)
def test_a_valid_pattern_goes_to_ncu_as_it_is(pattern, base, collect, no_ncu):
    argv = collect(kernel_regex=pattern, dry_run=True).argv
    assert f"regex:{pattern}" in argv and ("demangled" in argv) == (base == "demangled")


def test_a_miss_is_explained_in_ncus_terms():
    def advice(pattern):
        request = Request(command=("app",), kernel_regex=pattern, launch_skip=9)
        return " ".join(why_missed(request, NAMES, had_children=False))

    assert "The skip may be larger" in advice(r"\Qgemm<1>\E")
    assert "The nearest is `Gemm_tn`" in advice(r"\<gemm_tn\>")


def test_a_trace_is_filtered_as_ncu_would(both, collect, diagnosed):
    both(p.program([p.kernel("Gemm", 900), p.kernel("sgemm", 500), p.kernel("gemm", 100)] * 5))
    assert diagnosed(collect(goal="auto", kernel_regex=r"\<gemm\>"))[0] == "gemm"


def test_a_pattern_that_never_ends_is_given_up():
    assert "too long" in error_of(ncu_regex.matches, "(a|aa)+$", ["a" * 200 + "b"])
