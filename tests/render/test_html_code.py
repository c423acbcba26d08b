import re

import pytest
from msgspec.structs import replace

from ncu_mcp.api.html_report import gather
from ncu_mcp.render.html.hot_code import MOST_ROWS, MOST_ROWS_BESIDE, hot_code
from ncu_mcp.render.html.page import render_page
from ncu_mcp.results.inspection import CodeRow, Fold, LoopSpan
from tests.render.pages import EXAMPLES, Page, sample


@pytest.fixture(scope="module")
def contents(session):
    return gather(session, str(EXAMPLES / "sobelFloat.csv"))


def row(place, region, *, executed=100, samples=1):
    return CodeRow(
        address=16 * place,
        sass=f"MOV R{place}, RZ",
        executed=executed,
        lanes=executed and 32,
        samples=samples,
        stall=samples and "wait",
        file=None,
        line=None,
        kernel_line=None,
        region=region,
        loop_depth=region == "loop",
    )


def with_code(contents, rows):
    inside = [one.address for one in rows if one.loop_depth]
    loops = [LoopSpan(start=inside[0], end=inside[-1])] if inside else []
    sass = contents.code.sass.model_copy(update={"instructions": rows, "loops": loops})
    return replace(contents, code=replace(contents.code, sass=sass))


def test_each_row_is_that_of_inspect_kernel(session):
    real = gather(session, sample("transposeCoalesced"))
    shown = Page(render_page(real))["code"]
    assert "no main loop" in shown
    assert len(real.code.sass.instructions) > 40
    for one in real.code.sass.instructions:
        figures = f"{one.address:#06x} {one.executed:,} {one.lanes:g} {one.samples:,}"
        place = f"sharedBankConflicts.cu:{one.line}"
        assert " ".join(filter(None, (figures, one.sass, one.stall, place))) in shown


def test_a_loop_is_marked_and_listed_apart_from_the_rest(contents):
    regions = ["prologue"] * 2 + ["loop"] * 6 + ["epilogue"] * 2
    page = Page(render_page(with_code(contents, [row(*pair) for pair in enumerate(regions)])))
    loop, _, rest = page["code"].partition("outside the main loop")
    assert re.findall(r"MOV R(\d)", loop) == list("234567")
    assert re.findall(r"MOV R(\d)", rest) == list("0189")
    assert "6 instructions that ran, with 60%" in loop
    assert re.search(r"starts here, and ends at 0x0070\. 0x0020 .* R7, RZ ↑ repeats", loop)
    assert "Source line" not in loop


def test_code_without_counters_shows_no_zeros(contents):
    rows = [row(place, "loop", executed=None, samples=None) for place in range(3)]
    shown = Page(render_page(with_code(contents, rows)))["code"]
    assert "Address Instruction A loop starts here" in shown
    assert "0x0010 MOV R1, RZ 0x0020" in shown
    assert "from the code alone" in shown


def test_a_long_kernel_keeps_its_hottest_instructions_and_counts_the_others(contents):
    hot = range(1000, 9000, 500)
    rows = [
        row(n, "loop" if n < 10_000 else "epilogue", samples=5000 if n in hot else 1)
        for n in range(15_000)
    ]
    long = with_code(contents, rows)
    listing = hot_code(long.code.sass)
    assert (listing.main.listed, listing.rest.listed) == (MOST_ROWS, MOST_ROWS_BESIDE)
    items = listing.main.items
    covered = sum(item.count if isinstance(item, Fold) else 1 for item in items)
    assert covered == (items[-1].address - items[0].address) // 16 + 1
    page = Page(render_page(long))
    assert all(f"MOV R{n}, RZ" in page["code"] for n in hot)
    assert "10,000 instructions" in page["code"]
    assert f"Only the {MOST_ROWS} busiest" in page["code"]
    assert len(page.html) < 120_000


def test_a_comparison_shows_the_code_of_each_side(session):
    pair = gather(session, sample("sobelFloat"), baseline=sample("sobelDouble"))
    changes = Page(render_page(pair))["changes"]
    before, after = re.split("The hot (?:code|loop) (?:before|after)", changes)[1:]
    assert re.search(r" D(FMA|ADD|MUL) ", before)
    assert not re.search(r" D(FMA|ADD|MUL) ", after)
    assert "No line differs in instructionMix.cu" in changes  # only a template argument does
