"""What the real `ncu` prints of a report must read back as that report."""

import shutil
import subprocess
from functools import cache

import pytest

from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import real

PAGES = {
    "raw-csv": "--page raw --csv",
    "raw-csv-base": "--page raw --csv --print-units base",
    "raw-text": "--page raw",
    "details-csv": "--csv",
    "details-csv-all": "--csv --print-details all",
    "details-text": "",
    "details-text-all": "--print-details all",
    "details-text-names": "--print-details all --print-metric-name label-name",
    "summary-csv": "--print-summary per-kernel --csv",
    "summary-text": "--print-summary per-kernel",
}
LOCALES = ["C", "en_US", "de_DE", "fr_FR"]
CRASH_NCU = ("rtx2070", "xavier")
CRASH_NCU_SUMMARY = ("gtx1660s", "h800")
WITHOUT_SECTIONS = ("gh200-triton-silu-no-duration", "rtx4050-rgb")  # their details are empty
SOME_REPORTS = [
    "nvidia:transposeCoalesced.ncu-rep",
    "reports/rtx3070-nvtx-daxpy.ncu-rep",
    "reports/rtx5090-bank-conflict-full.ncu-rep",
    "reports/rtx5090-histogram-atomics.ncu-rep",
]


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    localedef = real.require(shutil.which("localedef"), "localedef")
    folder = tmp_path_factory.mktemp("locales")
    for name in LOCALES[1:]:
        built = subprocess.run([localedef, "-i", name, "-f", "UTF-8", folder / f"{name}.UTF-8"])
        real.require(built.returncode == 0, "the sources of the locales")
    return folder


def export(path, page, locale, locales):
    env = {"LOCPATH": str(locales), "LC_ALL": "C" if locale == "C" else f"{locale}.UTF-8"}
    return real.run_ncu("--import", path, *PAGES[page].split(), env=env)


def check_values(printed, stored):
    assert printed.info.kernel == stored.info.kernel
    assert (printed.info.grid, printed.info.block) == (stored.info.grid, stored.info.block)
    compared = 0
    for name in printed.metrics:
        got, expected = printed.value(name), stored.value(name)
        # `ncu` prints a negative share, which replay noise can produce, as 0.
        if got is not None and expected is not None and (expected >= 0 or got != 0):
            # Two decimals of a value that was scaled to at least 1.
            assert got == pytest.approx(expected, rel=0.0051, abs=0.0051), name
            compared += 1
    assert compared >= 2


@cache
def true_diagnosis(session, path, index):
    return diagnose(session, path, launch=index)


def check_page(session, name, page, locale, locales):
    path = real.report(name)
    stored = session.reports.open(path).reader
    text = export(path, page, locale, locales)
    printed = session.reports.open(text).reader
    assert page.startswith(printed.report.format)
    assert printed.report.launch_count == stored.report.launch_count
    if page.startswith("summary"):
        totals = [
            sum((i.duration_ns or 0) * i.invocations for i in reader.report.launches)
            for reader in (printed, stored)
        ]
        assert totals[0] == pytest.approx(totals[1], rel=0.0051) or not totals[0]
        return
    for index in range(min(3, len(stored.report.launches))):
        check_values(printed.launch(index), stored.launch(index))
        assert printed.report.launches[index].nvtx == stored.report.launches[index].nvtx
        ours, truth = diagnose(session, text, launch=index), true_diagnosis(session, path, index)
        # A page with fewer metrics may know less, and guess, but must not state something else.
        assert ours.limiter in (truth.limiter, "unknown")
        real_defects = {finding.id for finding in (*truth.findings, *truth.wont_pay)}
        stated = [f for f in ours.findings if f.kind != "symptom" and f.confidence == "high"]
        stated += [f for f in ours.findings[:1] if f.kind != "symptom" and f.confidence != "low"]
        assert {finding.id for finding in stated} <= real_defects
        cleared = {entry.id for entry in (*ours.ruled_out, *ours.wont_pay)}
        assert cleared.isdisjoint(finding.id for finding in truth.findings[:1])


@pytest.mark.parametrize(
    ("name", "page", "locale"),
    [
        (name, page, LOCALES[(i + j) % 4])
        for i, name in enumerate(SOME_REPORTS)
        for j, page in enumerate(PAGES)
    ],
)
@pytest.mark.lengthy
def test_each_page(session, locales, name, page, locale):
    check_page(session, name, page, locale, locales)


@pytest.mark.slow
@pytest.mark.parametrize("locale", LOCALES)
@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_every_report_page_and_locale(session, locales, name, page, locale):
    unprintable = CRASH_NCU + (() if "raw" in page else WITHOUT_SECTIONS)
    if any(part in name for part in unprintable + CRASH_NCU_SUMMARY * ("summary" in page)):
        pytest.skip("ncu can't print this page")
    check_page(session, name, page, locale, locales)


@pytest.mark.parametrize("page", ["raw-csv", "details-text"])
@pytest.mark.parametrize(
    "name", ["v100-mpi-jacobi-atomics.ncu-rep", "v100-2019-spmv-full.nsight-cuprof-report"]
)
def test_a_grid_that_ncu_prints_in_threads_is_read_in_blocks(session, locales, name, page):
    check_page(session, f"reports/{name}", page, "de_DE", locales)


@pytest.mark.parametrize("layout", [[], ["--csv"]])
def test_every_label_maps_to_the_name_that_ncu_prints_for_it(layout):
    arguments = ["--import", real.report(SOME_REPORTS[0]), "--print-details", "all", *layout]
    by_label = read_text(real.run_ncu(*arguments)).launch(0).metrics
    by_name = read_text(real.run_ncu(*arguments, "--print-metric-name", "name")).launch(0).metrics
    mapped = {name: metric.value for name, metric in by_label.items() if " " not in name}
    assert mapped == {name: by_name[name].value for name in mapped}
    assert len(mapped) > 0.9 * len(by_name)


@pytest.mark.parametrize("layout", [["--csv"], ["--page", "raw"]])
def test_opcodes_and_advice(session, layout):
    path = real.report(SOME_REPORTS[0])
    more = ["--print-details", "all"] if layout == ["--csv"] else []
    text = real.run_ncu("--import", path, "--print-metric-instances", "details", *layout, *more)
    printed, stored = read_text(text).launch(0), session.reports.open(path).reader.launch(0)
    assert printed.opcodes == stored.opcodes
    expected = {(a.rule, a.whole_kernel, round(a.percent)) for a in stored.advice if more}
    assert {(a.rule, a.whole_kernel, round(a.percent)) for a in printed.advice} == expected


@pytest.mark.parametrize(
    ("name", "options", "locale"),
    [
        (SOME_REPORTS[0], "details --page raw", "en_US"),
        (SOME_REPORTS[0], "details --print-details all --csv", "fr_FR"),
        (SOME_REPORTS[0], "values --page raw --csv", "C"),
        (SOME_REPORTS[2], "details --page raw --csv", "de_DE"),
        (SOME_REPORTS[2], "details --page raw", "fr_FR"),
    ],
)
@pytest.mark.lengthy
def test_printed_instances(session, locales, name, options, locale):
    env = {"LOCPATH": str(locales), "LC_ALL": "C" if locale == "C" else f"{locale}.UTF-8"}
    path = real.report(name)
    text = real.run_ncu("--import", path, "--print-metric-instances", *options.split(), env=env)
    printed, stored = read_text(text), session.reports.open(path).reader
    names = [name for name in printed.launch(0).metrics if name in stored.launch(0).metrics]
    got, expected = printed.instances(0, names), stored.instances(0, names)
    assert len(got) > 15
    assert got.keys() == expected.keys() or "raw" not in options
    for name, instances in got.items():
        ids = [one.correlation_id if "details" in options else None for one in expected[name]]
        assert [one.correlation_id for one in instances] == ids, name
        # Two decimals in the unit that was printed, which suits the total.
        values = [one.value for one in expected[name]]
        scale = max(
            abs(v)
            for v in (1, stored.launch(0).value(name) or 0, *values)
            if not isinstance(v, str)
        )
        assert [one.value for one in instances] == pytest.approx(values, abs=0.0051 * scale), name


@pytest.mark.parametrize("view", ["sass", "cuda,sass"])
@pytest.mark.parametrize("name", ["transposeCoalesced", "sobelDouble"])
@pytest.mark.lengthy
def test_the_source_page(session, name, view):
    path = real.report(f"nvidia:{name}.ncu-rep")
    stored = session.reports.open(path).reader
    printed = read_text(real.run_ncu("-i", path, "--page=source", "--csv", "--print-source", view))
    for metric in ("inst_executed", "smsp__pcsamp_sample_count", "memory_l1_tag_requests_global"):
        assert printed.launch(0).value(metric) == stored.launch(0).value(metric)
    assert printed.launch(0).opcodes == stored.launch(0).opcodes
    assert (
        printed.instances(0, ["inst_executed"])["inst_executed"][:40]
        == (stored.instances(0, ["inst_executed"])["inst_executed"][:40])
    )
    by_pc = {instruction.pc: instruction for instruction in printed.code(0).instructions}
    for expected in stored.code(0).instructions:
        if expected.counters:
            got = by_pc[expected.pc]
            assert got.counters.get("inst_executed") == expected.counters.get("inst_executed")
            assert got.frames == (expected.frames[:1] if view != "sass" else ())
