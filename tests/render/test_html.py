import re

import pytest
from msgspec import Struct
from msgspec.structs import replace
from pydantic import BaseModel

from ncu_mcp.api.comparison import compare_reports
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.api.html_report import gather
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render import text
from ncu_mcp.render.charts.bars import amount
from ncu_mcp.render.html.page import render_page
from ncu_mcp.render.markdown.comparison import headline
from ncu_mcp.render.markdown.diagnosis import gain, rates, render_diagnose
from ncu_mcp.report import metrics as m
from ncu_mcp.results.diagnosis import Floor, IdleShare, RegionShare
from ncu_mcp.results.inspection import Inspection, Level
from tests.render.pages import EXAMPLES, Page, html_report, plain, sample
from tests.support import real
from tests.support.launches import launch, write_raw_csv

HOSTILE = '</title></style></code>"><script>x()</script><img src=x>`<i>`{{7*7}}&lt;\u202e\x1b'
COUNTS = ("opcodes", "accesses")


def poisoned(value):
    """With hostile text after every string."""
    if isinstance(value, str):
        return value + HOSTILE
    if isinstance(value, list):
        return list(map(poisoned, value))
    if isinstance(value, Inspection):
        counts = {n: {k + HOSTILE: v for k, v in its.items()} for n, its in value if n in COUNTS}
        value = value.model_copy(update=counts)
    if isinstance(value, Level | Floor):
        return value  # its name is one of ours, by which the page places it
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: poisoned(field) for name, field in value})
    if isinstance(value, Struct):
        names = (name for name in value.__struct_fields__ if name != "kind")
        return replace(value, **{name: poisoned(getattr(value, name)) for name in names})
    return value


@pytest.mark.parametrize("name", real.corpus_files("reports"))
@pytest.mark.lengthy
def test_every_corpus_report_renders(session, name):
    page = Page(html_report(session, real.report(name)))
    page.assert_is_inert()
    assert plain(diagnose(session, real.report(name)).hypothesis) in page["verdict"]
    for section in ("loads", "stalls", "roofline", "timeline", "memory", "mix", "source"):
        assert re.search("%|not measured", page[section if section in page else "gaps"], re.I)
    assert not re.search(r"\bNone\b|\bnan\b|`", page.html)


@pytest.mark.parametrize("case", real.cases("exports"))
def test_every_readable_export_renders(session, case):
    if "error_names" in case:
        with pytest.raises(NcuMcpError):
            html_report(session, real.report(case["file"]))
    else:
        page = Page(html_report(session, real.report(case["file"])))
        page.assert_is_inert()
        assert "not measured" in page["gaps"].lower() and "timeline" not in page


def test_the_page_leads_with_the_change_its_line_and_its_gain(session):
    page = Page(html_report(session, sample("transposeCoalesced")))
    diagnosis = diagnose(session, sample("transposeCoalesced"))
    first = diagnosis.findings[0]
    lead = page["verdict"].partition("The diagnosis")[0]
    for part in (first.fix, gain(first.speedup), first.lines[0].text, "sharedBankConflicts.cu:95"):
        assert plain(part) in lead
    assert next(attrs["id"] for tag, attrs in page.tags if tag == "section") == "verdict"
    assert "<code>[N][N + 1]</code>" in page.html
    assert plain(rates(diagnosis.achieved)) in page["verdict"]
    assert re.search(r"l1 .*? 90% dram .*? 62%.*60%limiting.*85%saturated", page["loads"])
    assert re.search(rf"\d+% 95 [^%]*{first.id}", page["source"])
    assert "inferred extent" in page["timeline"]


def test_the_plan_gives_each_steps_running_gain_in_order(session):
    path = real.report("reports/a100-conv2d-1-uncoalesced.ncu-rep")
    steps = diagnose(session, path).plan
    assert len(steps) > 1
    expected = (f"{n}. {x.id} {text.factor(x.expected)}" for n, x in enumerate(steps, 1))
    assert re.search(".*".join(expected), Page(html_report(session, path))["verdict"])


@pytest.mark.parametrize("per_unit", [False, True])
def test_only_a_gain_on_the_same_work_names_the_next_limit(session, per_unit):
    contents = gather(session, sample("transposeCoalesced"))
    first = contents.diagnosis.findings[0]
    speedup = first.speedup.model_copy(update={"per_unit_of_work": per_unit})
    only = {"findings": [first.model_copy(update={"speedup": speedup})], "wont_pay": []}
    diagnosis = contents.diagnosis.model_copy(update=only)
    page = render_page(replace(contents, diagnosis=diagnosis))
    assert ("With this fix alone" in page) is not per_unit
    assert ("With this fix alone" in render_diagnose(diagnosis)) is not per_unit


def test_a_debug_build_is_not_told_to_edit_first(session):
    path = real.report("reports/rtx4090-sgemm-1-naive.ncu-rep")
    verdict = Page(html_report(session, path))["verdict"]
    assert "What to change" not in verdict
    assert plain(diagnose(session, path).hypothesis) in verdict


def test_regions_and_idle_tensor_cores_have_their_shares(session):
    contents = gather(session, str(EXAMPLES / "sobelFloat.csv"))
    assert "idle" not in Page(render_page(contents))
    shares = {
        "regions": [RegionShare(kind="loop", share=0.6), RegionShare(kind="epilogue", share=0.4)],
        "tensor_idle": [IdleShare(cause="data", meaning="waiting for data", share=0.25)],
    }
    diagnosis = contents.diagnosis.model_copy(update=shares)
    page = Page(render_page(replace(contents, diagnosis=diagnosis)))
    assert re.search(r"loop \D*60% epilogue \D*40%", page["regions"])
    assert "Waiting for data 25%" in page["idle"]


def test_the_mix_is_that_of_inspect_kernel(session):
    contents = gather(session, sample("sobelDouble"))
    shown, mix = Page(render_page(contents))["mix"], contents.code.mix
    total = sum(mix.opcodes.values())
    for name, runs in (*list(mix.opcodes.items())[:11], *mix.accesses.items()):
        assert f"{name} {amount(runs)}" in shown
    assert f"{amount(mix.roles['arithmetic'])} {mix.roles['arithmetic'] / total:.0%}" in shown
    rest = list(mix.opcodes.values())[11:]
    assert f"{len(rest)} others {amount(sum(rest))}" in shown


def test_a_run_lists_its_kernels_and_what_could_be_saved(session):
    contents = gather(session, real.report("reports/rtx5070ti-softmax-5-kernels.ncu-rep"))
    run, overview = Page(render_page(contents))["run"], contents.overview
    rows = (f"{k.name} (this page )?{text.duration(k.total_ns)}" for k in overview.kernels)
    assert re.search(".*".join(rows), run)
    assert f"{contents.diagnosis.kernel} this page" in run
    assert run.count("this page") == 1
    assert overview.opportunities
    for one in overview.opportunities:
        assert text.duration(one.saveable_ns) + one.finding in run
    assert "run" not in Page(html_report(session, str(EXAMPLES / "sobelFloat.csv")))


def test_a_long_run_is_cut_and_says_so(session, tmp_path):
    launches = [launch({m.DURATION: 1e6}, kernel=f"k{n % 250}") for n in range(1000)]
    html = html_report(session, write_raw_csv(tmp_path / "long.csv", launches))
    assert "1,000 launches of 250 kernels" in Page(html)["run"]
    assert "leaves out 238 kernels, with 95% of the time" in Page(html)["run"]
    assert len(html) < 60_000


def test_charts_follow_the_colour_scheme_and_repeat_exactly(session):
    html = html_report(session, sample("sobelDouble"))
    charts = re.findall("<svg.*?</svg>", html, re.S)
    assert len(charts) == 2
    assert not re.search(r'="#|http', "".join(charts))
    assert "prefers-color-scheme: dark" in html
    assert html == html_report(session, sample("sobelDouble"))


def test_a_recorded_extent_is_not_called_inferred(session):
    timeline = Page(html_report(session, real.report("reports/a100-mma-align-1-16b.ncu-rep")))
    assert "samples stop at 94%" in timeline["timeline"]
    assert "inferred" not in timeline["timeline"]


def test_the_page_draws_the_floors(session):
    page = Page(html_report(session, str(EXAMPLES / "uncoalesced_global.ncu-rep")))
    assert re.search(r"398.5 us now 41.\d us for the bytes that it must move 9.6x", page["floors"])
    assert "arithmetic No rewrite" in page["floors"]  # the bytes keep it from that one
    assert "It is limited by the L2 cache" in page["verdict"]


def test_a_missing_part_says_what_captures_it(session):
    page = Page(html_report(session, str(EXAMPLES / "transposeCoalesced.csv")))
    assert 'goal="timeline"' in page["gaps"]
    assert not any(section in page for section in ("timeline", "regions", "code"))
    assert 'goal="diagnosis"' in page["source"]
    assert page["gaps"].endswith("no machine code, which only the .ncu-rep holds.")


def test_a_failed_capture_is_named_in_place_of_each_chart(session):
    page = Page(html_report(session, real.report("reports/h800-flash-attention.ncu-rep"), launch=4))
    assert page["gaps"].count("capture failed") == 1 and "loads" not in page


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("transposeCoalesced", "transposeNoBankConflicts", "faster"),
        ("sobelFloat", "sobelDouble", "slower"),
        ("addConstDouble3", "addConstDouble", "no_change"),
    ],
)
def test_before_and_after(session, before, after, verdict):
    earlier, later = (str(EXAMPLES / f"{name}.csv") for name in (before, after))
    comparison = compare_reports(session, earlier, later)
    page = Page(html_report(session, later, baseline=earlier))
    assert comparison.verdict == verdict
    assert headline(comparison) in page["comparison"]
    assert comparison.opcode_changes
    for change in comparison.opcode_changes[:8]:
        assert (
            f"{change.opcode} {amount(change.before)} → {amount(change.after)}" in page["changes"]
        )
    for change in comparison.launch_changes:
        assert f"{change.name} {change.before} {change.after}" in page["changes"]
    assert "Neither report holds a copy" in page["changes"]


def test_kernels_with_different_jobs_get_no_comparison_of_code(session, tmp_path):
    paths = [
        write_raw_csv(tmp_path / f"{n}.csv", [launch({m.DURATION: t}, kernel=k) for k, t in run])
        for n, run in enumerate(([("fused", 9e6)], [("scale", 2e6), ("add", 1e6)]))
    ]
    page = Page(html_report(session, paths[1], baseline=paths[0]))
    assert "changes" not in page
    assert "code is not compared" in page["comparison"]


def test_different_gpus_get_no_bars(session):
    other = real.report("reports/rtx5090-transpose-pair.ncu-rep")
    later = str(EXAMPLES / "transposeCoalesced.csv")
    page = Page(html_report(session, later, baseline=other, baseline_launch=0))
    assert headline(compare_reports(session, other, later, 0, 0)) in page["comparison"]
    assert "→" not in page["comparison"]


def test_the_comparison_is_of_the_launch_on_the_page(session):
    path = real.report("reports/rtx5090-transpose-pair.ncu-rep")
    page = Page(html_report(session, path, launch=1, baseline=path, baseline_launch=0))
    assert "15.07 us → 6.24 us" in page["comparison"]
    assert "6.24 us" in page["header"]


def test_a_hostile_kernel_name_in_a_file_stays_text(session, tmp_path):
    name = "k<script>x()</script><img src=x onerror=x()>"
    path = tmp_path / "hostile.csv"
    export = (EXAMPLES / "transposeCoalesced.csv").read_text()
    path.write_text(export.replace("transposeCoalesced", name))
    page = Page(html_report(session, str(path), baseline=str(EXAMPLES / "sobelFloat.csv")))
    page.assert_is_inert()
    assert name in page["footer"]


def test_every_string_in_every_result_stays_text(session):
    contents = gather(session, sample("transposeCoalesced"), baseline=sample("sobelFloat"))
    overview = contents.overview.model_copy(update={"launch_count": 2})
    page = Page(render_page(poisoned(replace(contents, overview=overview, timeline=None))))
    page.assert_is_inert()
    sections = "header comparison verdict changes run memory mix source findings code"
    for section in sections.split():
        assert "</title></style>" in page[section]
    for section in ("source", "code", "changes"):  # source and SASS are not read as our prose
        assert "`<i>`{{7*7}}&lt;" in page[section]


def test_a_remedy_names_the_arguments_of_the_export(session):
    path = real.report("reports/rtx5070ti-softmax-5-kernels.ncu-rep")
    with pytest.raises(NcuMcpError, match="`baseline_launch` and `launch`"):
        html_report(session, path, baseline=path)
