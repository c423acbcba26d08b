import re
from dataclasses import is_dataclass, replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from pydantic import BaseModel

from ncu_mcp.api.comparison import compare_reports
from ncu_mcp.api.diagnosis import diagnose
from ncu_mcp.api.html_report import html_report
from ncu_mcp.api.source import map_to_source
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.html.listing import build_listing
from ncu_mcp.render.html.page import render_page
from tests.support import real

EXAMPLES = Path(__file__).parents[2] / "examples" / "reports"
HOSTILE = '</title></style></code>"><script>x()</script><img src=x>`<i>`{{7*7}}&lt;\u202e\x1b'
ACTIVE_TAGS = {"script", "img", "image", "link", "iframe", "object", "embed", "a", "form", "i"}


class Page(HTMLParser):
    """A page's tags, and the text of each section."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self._texts, self._section = html, [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("header", "section", "footer"):
            self._section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        self._texts.setdefault(self._section, []).append(data)

    def __getitem__(self, section):
        return " ".join("".join(self._texts[section]).split())

    def assert_is_inert(self):
        assert not ACTIVE_TAGS & {tag for tag, _ in self.tags}
        attributes = [pair for _, attrs in self.tags for pair in attrs.items()]
        assert not [name for name, _ in attributes if name.startswith(("on", "src"))]
        ids = [value for name, value in attributes if name == "id"]
        assert len(ids) == len(set(ids))
        targets = [value for name, value in attributes if name.endswith("href")]
        targets += re.findall(r"url\((.*?)\)", self.html)
        assert set(targets) <= {f"#{name}" for name in ids}
        assert "@import" not in self.html
        assert not re.search("[\u202e\x1b]", self.html)
        (policy,) = [attrs["content"] for _, attrs in self.tags if "http-equiv" in attrs]
        assert policy.startswith("default-src 'none';")


def sample(name):
    return real.report(f"nvidia:{name}.ncu-rep")


def poisoned(value):
    """With hostile text after every string."""
    if isinstance(value, str):
        return value + HOSTILE
    if isinstance(value, list):
        return list(map(poisoned, value))
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: poisoned(field) for name, field in value})
    if is_dataclass(value) and hasattr(value, "text"):
        return replace(value, text=poisoned(value.text))
    return value


@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_every_corpus_report_renders(session, name):
    page = Page(html_report(session, real.report(name)))
    page.assert_is_inert()
    assert diagnose(session, real.report(name)).hypothesis.replace("`", "") in page["verdict"]
    for section in ("loads", "stalls", "roofline", "timeline", "source"):
        assert re.search("%|not measured", page[section], re.I)
    assert not re.search(r"\bNone\b|\bnan\b|`", page["verdict"] + page["timeline"])


@pytest.mark.parametrize("case", real.cases("exports"))
def test_every_readable_export_renders(session, case):
    if "error_names" in case:
        with pytest.raises(NcuMcpError):
            html_report(session, real.report(case["file"]))
    else:
        page = Page(html_report(session, real.report(case["file"])))
        page.assert_is_inert()
        assert "not measured" in page["timeline"].lower()


def test_the_page_leads_from_the_limiter_to_the_line(session):
    page = Page(html_report(session, sample("transposeCoalesced")))
    assert "shared-bank-conflicts about" in page["verdict"]
    assert "sharedBankConflicts.cu:95" in page["verdict"]
    assert "<code>[N][N + 1]</code>" in page.html
    assert re.search(r"l1 .*? 90% dram .*? 62%.*60%limiting.*85%saturated", page["loads"])
    assert re.search(r"100% ?\d+% 95 ", page["source"])
    assert "inferred extent" in page["timeline"]


def test_charts_follow_the_colour_scheme_and_repeat_exactly(session):
    html = html_report(session, sample("sobelDouble"))
    charts = re.findall("<svg.*?</svg>", html)
    assert len(charts) == 2
    assert not re.search(r"(fill|stroke): #|http", "".join(charts))
    assert "prefers-color-scheme: dark" in html
    assert html == html_report(session, sample("sobelDouble"))


def test_a_recorded_extent_is_not_called_inferred(session):
    timeline = Page(html_report(session, real.report("reports/a100-mma-align-1-16b.ncu-rep")))
    assert "samples stop at 94%" in timeline["timeline"]
    assert "inferred" not in timeline["timeline"]


def test_a_missing_part_says_what_captures_it(session):
    page = Page(html_report(session, str(EXAMPLES / "transposeCoalesced.csv")))
    assert 'goal="timeline"' in page["timeline"]
    assert 'goal="source"' in page["source"]


def test_a_failed_capture_is_named_in_place_of_each_chart(session):
    page = Page(html_report(session, real.report("reports/h800-flash-attention.ncu-rep"), launch=4))
    for section in ("loads", "stalls", "roofline", "timeline"):
        assert "capture failed" in page[section]


@pytest.mark.parametrize(
    ("before", "after", "headline"),
    [
        ("transposeCoalesced", "transposeNoBankConflicts", "1.42x faster"),
        ("sobelFloat", "sobelDouble", "19.7x slower"),
        ("addConstDouble3", "addConstDouble", "No change"),
    ],
)
def test_before_and_after(session, before, after, headline):
    earlier, later = (str(EXAMPLES / f"{name}.csv") for name in (before, after))
    assert headline in Page(html_report(session, later, baseline=earlier))["comparison"]


def test_different_gpus_get_no_bars(session):
    other = real.report("reports/rtx5090-transpose-pair.ncu-rep")
    later = str(EXAMPLES / "transposeCoalesced.csv")
    page = Page(html_report(session, later, baseline=other, baseline_launch=0))
    assert "Not comparable" in page["comparison"]
    assert "→" not in page["comparison"]


def test_the_comparison_is_of_the_launch_on_the_page(session):
    path = real.report("reports/rtx5090-transpose-pair.ncu-rep")
    page = Page(html_report(session, path, launch=1, baseline=path, baseline_launch=0))
    assert "15.07 us to 6.24 us" in page["comparison"]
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
    path = sample("transposeCoalesced")
    sources = [map_to_source(session, path, finding=f) for f in ("shared-bank-conflicts", None)]
    comparison = compare_reports(session, sample("transposeNoBankConflicts"), path)
    diagnosis = poisoned(diagnose(session, path))
    page = Page(render_page(diagnosis, poisoned(sources), None, poisoned(comparison)))
    page.assert_is_inert()
    for section in ("header", "comparison", "verdict", "source"):
        assert "<script>x()</script>" in page[section]
    assert "`<i>`{{7*7}}&lt;" in page["source"]  # source text is not read as our prose


def test_an_edited_line_is_listed_apart_under_its_profiled_number(session):
    ranking = map_to_source(session, sample("transposeCoalesced"), top=2, context=0)
    first, second = ranking.lines
    edited = first.model_copy(update={"edited": True, "line": 300, "recorded_line": 95})
    listing = build_listing([ranking.model_copy(update={"lines": [edited, second]})])
    assert [(file.edited, [row.number for row in file.rows]) for file in listing.files] == [
        (True, [95]),
        (False, [second.line]),
    ]
