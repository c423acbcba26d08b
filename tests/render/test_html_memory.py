import pytest
from msgspec.structs import replace

from ncu_mcp.api.html_report import gather
from ncu_mcp.render.html.page import render_page
from ncu_mcp.render.text import with_prefix
from ncu_mcp.report import metrics as m
from tests.render.pages import EXAMPLES, Page, html_report, sample
from tests.support import real
from tests.support.launches import launch, write_raw_csv


def memory_of(session, name):
    return Page(html_report(session, real.report(f"reports/{name}.ncu-rep")))["memory"]


@pytest.mark.parametrize("name", ["transposeCoalesced", "addConstDouble3"])
def test_each_level_has_the_figures_of_inspect_kernel(session, name):
    contents = gather(session, sample(name))
    shown = Page(render_page(contents))["memory"]
    assert "not measured" not in shown.partition("A thicker arrow")[0]
    for level in contents.memory.levels:
        if level.bytes:
            size, rate = with_prefix(level.bytes, "B"), with_prefix(level.bytes_per_s, "B/s")
            assert f"{size} at {rate}" in shown
            assert f"{level.pct_of_peak:.0f}% of its peak" in shown
        if level.hit_rate is not None:
            assert f"hit rate {level.hit_rate:.0f}%" in shown
    assert "TMA" not in shown
    assert "Remote" not in shown


def test_what_was_not_measured_is_not_drawn_as_zero(session):
    contents = gather(session, real.report("reports/a10-linear-105-launches.ncu-rep"))
    page, unknown = (
        Page(render_page(contents)),
        [x.bytes for x in contents.memory.levels].count(None),
    )
    assert page["memory"].count("bytes not measured") == unknown >= 3
    assert page["memory"].count("hit rate not measured") == 2
    assert " 0 B" not in page["memory"]
    assert page.html.count('class="line unknown"') == unknown


@pytest.mark.parametrize(
    ("name", "copies"),
    [("h100-wgmma-pipeline-1-local", "TMA loads"), ("rtx5090-flash-attention-mma", "async copies")],
)
def test_copies_have_a_link_and_l2s_total_is_not_put_on_l1s(session, name, copies):
    shown = memory_of(session, name)
    assert f"B of {copies}" in shown
    assert "Asked of it by all units" in shown
    assert "Asked of L2" not in shown


def test_copies_that_only_the_code_shows_have_a_link_with_no_count(session):
    contents = gather(session, str(EXAMPLES / "sobelFloat.csv"))
    mix = contents.code.mix.model_copy(update={"accesses": {"TMA load": 5}})
    page = Page(render_page(replace(contents, code=replace(contents.code, mix=mix))))
    assert "TMA and async copies bytes not measured" in page["memory"]


def test_remote_memory_is_drawn_only_where_it_is_used(session, tmp_path):
    path = write_raw_csv(tmp_path / "host.csv", [launch({m.REMOTE_SECTORS["host"]: 500_000})])
    assert "Out of this GPU 16 MB at 16 GB/s" in Page(html_report(session, path))["memory"]
    assert "Remote" not in memory_of(session, "rtx5070ti-softmax-5-kernels")
