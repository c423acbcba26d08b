"""The source lines on the page, and the diff of two reports' copies."""

import pytest
from msgspec.structs import replace

from ncu_mcp.api.source import map_to_source
from ncu_mcp.render.html.listing import build_listing, locate
from ncu_mcp.render.html.source_diff import MOST_ROWS, diff_sources, kernel_text
from ncu_mcp.report.model import Frame, Instruction, KernelCode
from ncu_mcp.results.base import LineRef
from ncu_mcp.session import Session
from ncu_mcp.source.history import History
from tests.render.pages import Page, html_report, plain, sample
from tests.source.test_history import commit, git
from tests.support import real

SCALE = "#define N 16\n\nvoid scale(float *x) {\n  x[0] *= N;\n}\n"


@pytest.fixture
def without_copy(monkeypatch):
    """A session in which a sample report has its source's size but no copy; and that source."""
    with Session() as session:
        reader = session.reports.open(sample("transposeCoalesced")).reader
        code = reader.code(0)
        monkeypatch.setattr(type(reader), "code", lambda *_: replace(code, sources={}))
        yield session, next(t for f, t in code.sources.items() if f.endswith("Conflicts.cu"))


@pytest.mark.parametrize("fate", ["removed", "renamed"])
def test_a_file_that_is_gone_is_found_in_git_by_one_search(
    without_copy, tmp_path, monkeypatch, fate
):
    session, source = without_copy
    git(tmp_path, "init", "-q")
    built = commit(tmp_path, source, "src/sharedBankConflicts.cu")
    (tmp_path / "src/sharedBankConflicts.cu").unlink()
    commit(tmp_path, "// moved\n" + source * (fate == "renamed"), "src/transpose.cu")
    searches, search = [], History.search
    monkeypatch.setattr(History, "search", lambda *given: searches.append(1) or search(*given))
    page = Page(html_report(session, sample("transposeCoalesced"), source_root=str(tmp_path)))
    assert len(searches) == 1
    place = "transpose.cu:96" if fate == "renamed" else "sharedBankConflicts.cu:95"
    assert place in page["verdict"]
    for section in ("verdict", "source"):
        assert source.split("\n")[94].strip() in page[section]
        assert built[:10] in page[section]


def test_missing_text_says_why_and_what_to_do(without_copy, tmp_path):
    session, path = without_copy[0], sample("transposeCoalesced")
    page = Page(html_report(session, path, source_root=str(tmp_path)))
    (file,) = map_to_source(session, path, source_root=str(tmp_path)).files
    assert plain(file.note) in page["verdict"]
    assert plain(file.note) in page["source"]
    assert "--import-source yes" in page["source"]


def test_edited_lines_are_listed_apart_under_their_profiled_numbers(session):
    ranking = map_to_source(session, sample("transposeCoalesced"), top=3, context=0)
    *edited, kept = ranking.lines
    moved = [
        x.model_copy(update={"edited": True, "line": 300, "recorded_line": x.line}) for x in edited
    ]
    ranking = ranking.model_copy(update={"lines": [*moved, kept]})
    place = LineRef(file=kept.file, line=300, text=edited[1].text, share=1, measure="samples")
    finding = type("Finding", (), {"id": "narrow-loads", "lines": [place]})
    first, second = build_listing(ranking, [finding])
    assert (first.edited, second.edited) == (True, False)
    assert {row.number: row.findings for row in first.rows} == {
        edited[0].line: [],
        edited[1].line: ["narrow-loads"],
    }
    assert locate(place, ranking) == (place, None)


def built(files, name="scale", lines=(3, 5), sizes=None):
    """The kernel is in the first of `files`, which maps paths to their copies."""
    home, *others = files
    frames = [(Frame(home, n),) for n in lines] + [
        (Frame(f, 1), Frame(home, lines[0])) for f in others
    ]
    code = KernelCode(
        tuple(Instruction(0, {}, None, chain) for chain in frames),
        sources={path: copy for path, copy in files.items() if copy},
        source_sizes=sizes or {},
    )
    return kernel_text(name, code, lambda path: "toolkit" not in path)


def changed(diff):
    rows = (row for file in diff.files for hunk in file.hunks for row in hunk)
    return [(r.before, r.after, r.text.strip()) for r in rows if r.kind != "kept"]


def test_two_kernels_of_one_file_are_compared_with_each_other(session):
    before, after = sample("transposeCoalesced"), sample("transposeNoBankConflicts")
    changes = Page(html_report(session, after, baseline=before))["changes"]
    assert "76 \u2212 __shared__ float tile[TILE_DIM][TILE_DIM];" in changes
    assert "102 + __shared__ float tile[TILE_DIM][TILE_DIM + 1];" in changes
    assert changes.count("\u2212") == 2  # that line and the kernel's name


@pytest.mark.parametrize("path", ["/a/k.cu", "/elsewhere/k.cu", "/a/k_v2.cu"])
def test_a_change_outside_the_kernel_is_shown_wherever_the_file_went(path):
    later = built({path: "\n" + SCALE.replace("16", "32").replace("  x", "\tx")}, lines=(4, 6))
    diff = diff_sources(built({"/a/k.cu": SCALE}), later)
    assert changed(diff) == [(1, None, "#define N 16"), (None, 2, "#define N 32")]


def test_a_renamed_kernel_keeps_the_changes_around_it():
    later = built({"k.cu": SCALE.replace("16", "32").replace("scale", "grow")}, "grow")
    assert len(changed(diff_sources(built({"k.cu": SCALE}), later))) == 4


def test_a_copy_that_is_not_what_was_compiled_gives_no_diff():
    stale = built({"k.cu": SCALE.replace("16", "128")}, sizes={"k.cu": len(SCALE)})
    diff = diff_sources(built({"k.cu": SCALE}), stale)
    assert not diff.files
    assert diff.notes == [
        "`k.cu` was not compared, because the later report's copy doesn't have the size of the "
        "file that was compiled."
    ]


def test_line_endings_are_no_change():
    windows = SCALE.replace("\n", "\r\n")
    for copy in (SCALE, windows):
        later = built({"k.cu": copy}, sizes={"k.cu": len(windows)})
        assert diff_sources(built({"k.cu": SCALE}), later).notes[0] == "No line differs in `k.cu`."


def test_files_that_cant_be_compared_are_named_and_the_toolkits_are_ignored():
    earlier = built({"k.cu": SCALE, "a.h": None, "old.h": "x", "toolkit.h": "1"})
    diff = diff_sources(earlier, built({"k.cu": SCALE, "a.h": "y", "toolkit.h": "2"}))
    assert not diff.files
    assert "`a.h` was not compared, because the earlier report has no copy" in diff.notes[0]
    assert diff.notes[1] == "Only the earlier kernel has code from `old.h`."


def test_a_source_page_export_is_not_taken_for_a_copy(session, tmp_path):
    path = tmp_path / "source.csv"
    options = ("--page", "source", "--csv", "--print-source", "cuda,sass")
    path.write_text(real.run_ncu("--import", sample("transposeCoalesced"), *options))
    page = Page(html_report(session, sample("transposeCoalesced"), baseline=str(path)))
    assert "The earlier report holds no copy" in page["changes"]


def test_a_long_diff_is_cut_and_counts_the_rest():
    earlier, later = ("".join(f"{x}{n};\n" for n in range(1000)) for x in "ab")
    diff = diff_sources(built({"k.cu": earlier}), built({"k.cu": later}))
    assert (len(changed(diff)), diff.changes_left_out) == (MOST_ROWS, 2000 - MOST_ROWS)
