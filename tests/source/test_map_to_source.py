import os
import tempfile
from pathlib import Path

import pytest

from ncu_mcp.api.profiles import load_profile
from ncu_mcp.api.source import finding_lines, map_to_source
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.source import render_map_to_source
from ncu_mcp.render.text import REPLY_BUDGET
from ncu_mcp.report.readers.native import nvdisasm
from ncu_mcp.session import Session
from tests.support import real, thin
from tests.support.client import call_error, call_json, call_text, connect

BY_FINDING = [rule.id for rule in RULES if rule.blames]
PROPERTY_OF = [*(rule.id for rule in RULES if not rule.blames), "debug-build"]
ADD = "nvidia:addConstDouble3.ncu-rep"
TRANSPOSE = "nvidia:transposeCoalesced.ncu-rep"
SOBEL = "nvidia:sobelDouble.ncu-rep"
ADD_FILE = "uncoalescedGlobalAccesses.cu"
LOAD = "double3 a = d_in[index];"


@pytest.fixture
def mapped(session, tmp_path):
    def call(report, **arguments):
        path = report if isinstance(report, Path) else real.report(report)
        return map_to_source(session, str(path), **{"source_root": str(tmp_path)} | arguments)

    return call


def profiled_copy(session):
    """The add sample's recorded path and its text."""
    (item,) = session.reports.open(real.report(ADD)).reader.code(0).sources.items()
    return item


def naming(session, target, folder):
    """A copy of the add sample whose line table names `target`, with no embedded copy of it."""
    recorded, _ = profiled_copy(session)
    old_folder, _, old_name = recorded.rpartition("/")
    old = f"{old_folder}\0\0{old_name}\0".encode()
    new_folder, _, new_name = target.rpartition("/")
    new = f"{new_folder.ljust(len(old) - len(new_name) - 3, '/')}\0\0{new_name}\0".encode()
    content = Path(real.report(ADD)).read_bytes()
    assert old in content and len(new) == len(old)
    (folder / "renamed.ncu-rep").write_bytes(content.replace(old, new))
    return folder / "renamed.ncu-rep"


def caveat_ids(result):
    return [caveat.id for caveat in result.caveats]


@pytest.mark.parametrize(
    "case", [case for case in real.cases("lines") if "needs_original" not in case]
)
def test_labelled_lines(mapped, case):
    first = mapped(case["report"], launch=case["launch"], finding=case.get("finding")).lines[0]
    assert (first.file, first.line in case["lines"]) == (case["file"], True)


@pytest.mark.anyio
async def test_over_stdio(tmp_path):
    add, report = real.report(ADD), real.report(TRANSPOSE)
    async with connect(cwd=tmp_path) as client:
        text = await call_text(client, "map_to_source", report=add)
        assert "Warps wait at line 56 for this line's load" in text
        assert "for this line's store to finish before they exit" in text
        result = await call_json(
            client, "map_to_source", report=report, finding="shared-bank-conflicts", sass=True
        )
        (line,) = result["lines"]
        assert (line["line"], line["share"]) == (95, 1)
        (declaration,) = line["structure"]["declarations"]
        assert (declaration["line"], "__shared__" in declaration["text"]) == (76, True)
        assert [row["text"].split()[0] for row in line["sass"]] == ["LDS"] * 4
        assert [row["line"] for row in line["context"]] == [94, 95, 96]
        error = await call_error(client, "map_to_source", report=report, finding="bank-conflict")
        assert "`shared-bank-conflicts`" in error


@pytest.mark.parametrize("sample", real.SAMPLES)
def test_blame_loses_no_sample_and_every_reply_fits(session, mapped, sample):
    report = f"nvidia:{sample}"
    launch = session.reports.open(real.report(report)).reader.launch(0)
    everything = mapped(report, top=200, context=20, sass=True)
    assert everything.total == launch.value("smsp__pcsamp_sample_count")
    assert sum(line.share for line in everything.lines) == pytest.approx(1, abs=0.005)
    executed = sum(line.counters.get("inst_executed", 0) for line in everything.lines)
    assert executed == pytest.approx(launch.value("inst_executed"), rel=0.05)
    assert len(render_map_to_source(everything).encode()) <= REPLY_BUDGET
    for finding in [None, *BY_FINDING]:
        assert len(mapped(report, finding=finding).model_dump_json()) <= REPLY_BUDGET


def test_a_counted_total_is_ncus(session, mapped):
    result = mapped(ADD, finding="uncoalesced-global")
    launch = session.reports.open(real.report(ADD)).reader.launch(0)
    assert result.total == launch.value(result.formula)
    assert [(line.line, line.share) for line in result.lines] == [(55, 0.5), (59, 0.5)]


def test_the_conflicted_line_leads_by_time_too_and_its_queue_is_a_guess(mapped):
    first = mapped(TRANSPOSE).lines[0]
    assert (first.line, first.waiters[0].stall, first.waiters[0].guess) == (
        95,
        "mio_throttle",
        True,
    )


def test_conversions_go_to_the_caller_and_loads_stay_in_the_helper(mapped):
    lines = {line.line: line for line in mapped(SOBEL, finding="fp64-arithmetic", top=20).lines}
    assert lines[109].amount > lines[78].amount and lines[109].inlined_from.line == 78
    assert 123 not in lines  # the closing brace, under which the division routine is filed
    load = mapped(SOBEL, finding="uncoalesced-global").lines[0]
    assert (load.line, load.call_sites[0].path[0].line) == (78, 109)


def test_without_nvdisasm_the_answer_is_the_same(mapped, monkeypatch, tmp_path):
    expected = mapped(SOBEL).lines
    monkeypatch.setattr(nvdisasm, "find_nvdisasm", lambda: None)
    with Session() as fresh:
        lines = map_to_source(fresh, real.report(SOBEL), source_root=str(tmp_path)).lines
    assert [(line.line, line.share) for line in lines] == [(e.line, e.share) for e in expected]


def test_a_source_page_export_is_blamed_through_its_registers(mapped, tmp_path):
    options = ["--page", "source", "--csv", "--print-source", "cuda,sass"]
    (tmp_path / "source.csv").write_text(real.run_ncu("--import", real.report(ADD), *options))
    result = mapped(tmp_path / "source.csv")
    assert [line.line for line in result.lines[:2]] == [55, 59]
    assert caveat_ids(result) == ["no-inlining-chain"]


def test_an_export_without_lines_is_not_blamed_on_the_build(mapped, tmp_path):
    options = ["--page", "source", "--csv", "--print-source", "sass"]
    (tmp_path / "sass.csv").write_text(real.run_ncu("--import", real.report(TRANSPOSE), *options))
    result = mapped(tmp_path / "sass.csv")
    assert result.hot_sass[0].text.startswith("LDS")
    assert "give the report itself" in result.caveats[0].message


@pytest.mark.parametrize("finding", PROPERTY_OF)
def test_a_property_of_the_launch_falls_back_to_time(mapped, finding):
    result = mapped(ADD, finding=finding)
    assert (caveat_ids(result), result.lines) == (["no-line-of-its-own"], mapped(ADD).lines)


def test_a_finding_that_is_absent_says_so(mapped):
    result = mapped("nvidia:transposeNoBankConflicts.ncu-rep", finding="shared-bank-conflicts")
    assert result.lines == []
    assert "The kernel has no excess wavefronts" in render_map_to_source(result)
    with pytest.raises(NcuMcpError, match="The ids are"):
        mapped(ADD, finding="zzz")


@pytest.mark.parametrize("report", [ADD, TRANSPOSE, SOBEL])
def test_diagnose_gets_the_same_lines(session, mapped, tmp_path, report):
    opened = session.reports.open(real.report(report))
    for finding, brief in finding_lines(
        session, load_profile(session, opened, 0), [*BY_FINDING], str(tmp_path)
    ).items():
        full = mapped(report, finding=finding).lines
        assert bool(brief) == bool(full)
        assert [(b.line, b.share) for b in brief] == [(f.line, f.share) for f in full[: len(brief)]]


def test_an_edit_to_the_checkout_is_seen_at_once(session, mapped, tmp_path):
    text = profiled_copy(session)[1]
    opened = session.reports.open(real.report(ADD))
    file = tmp_path / ADD_FILE

    def first():
        found = finding_lines(
            session, load_profile(session, opened, 0), ["uncoalesced-global"], str(tmp_path)
        )
        return found["uncoalesced-global"][0]

    file.write_text(text + "//\n")
    assert first().line == 55
    saved = file.stat()
    file.write_text("//\n" + text)
    os.utime(file, ns=(saved.st_atime_ns, saved.st_mtime_ns))
    assert (first().line, first().text) == (56, LOAD)
    result = mapped(ADD)
    assert (result.files[0].state, result.lines[0].recorded_line) == ("differs", 55)
    assert "Warps wait at line 57 for this line's load" in render_map_to_source(result)
    file.write_text(text.replace(LOAD, "double a = d_in[index];"))
    assert (first().text, first().note) == (LOAD, "edited since the capture")


def test_a_report_gets_text_only_from_source_files_inside_the_root(session, mapped):
    marked = profiled_copy(session)[1].replace("a = d_in[index];", "a = TOP_SECRET_;")
    with tempfile.TemporaryDirectory() as name:  # short enough to fit in the report
        folder = Path(name).resolve()
        root = folder / "root"
        root.mkdir()
        for path in (folder / "out.cu", root / ".env", root / "in.cu"):
            path.write_text(marked)
        (root / "link.cu").symlink_to(folder / "out.cu")
        for target in ("out.cu", "root/.env", "root/link.cu", "root/../out.cu"):
            result = mapped(naming(session, f"{folder}/{target}", folder), source_root=str(root))
            assert result.lines[0].line == 55
            assert "TOP_SECRET" not in result.model_dump_json()
        result = mapped(naming(session, f"{root}/in.cu", folder), source_root=str(root))
        assert "TOP_SECRET" in result.lines[0].text
        assert "unverified" in render_map_to_source(result)


def test_a_network_shares_host_is_not_shown(session, mapped, tmp_path):
    result = mapped(naming(session, r"\\buildhost\share/add.cu", tmp_path))
    assert result.lines[0].file == "add.cu"
    assert "buildhost" not in result.model_dump_json()


def test_source_text_stays_text(session, mapped, tmp_path):
    hostile = profiled_copy(session)[1].replace("d_in[index];", "d_in[index]; // ```\x1b[2J <b>")
    (tmp_path / "add.cu").write_text(hostile)
    reply = render_map_to_source(mapped(naming(session, "/x/add.cu", tmp_path), top=1))
    assert "\x1b" not in reply
    assert reply.count("<b>") == 2 and reply.count("````") == 4


def test_no_line_info(session, mapped, tmp_path):
    (tmp_path / "add.cu").write_text(profiled_copy(session)[1])
    content = Path(real.report(ADD)).read_bytes().replace(b".debug_line\0", b".debug_gone\0")
    (tmp_path / "bare.ncu-rep").write_bytes(content)
    result = mapped(tmp_path / "bare.ncu-rep")
    assert (result.lines, result.samples_without_line) == ([], 1)
    assert result.hot_sass[0].text.startswith(("LDG", "STG"))
    assert [(found.file, found.line) for found in result.definitions] == [("add.cu", 50)]
    assert "-lineinfo" in result.caveats[0].message


def test_a_report_with_only_the_code_gives_an_estimated_line(mapped, tmp_path):
    triage = thin.cut_down(real.report(TRANSPOSE), tmp_path / "triage.ncu-rep", thin.is_triage)
    result = mapped(Path(triage), finding="shared-bank-conflicts")
    assert [(line.line, line.counters) for line in result.lines] == [(95, {})]
    assert (result.formula, caveat_ids(result)) == (
        "estimated from the code",
        ["no-source-counters"],
    )
    assert "SourceCounters" in result.next_capture.argv
    # An estimate can't clear a cause, or say where the time goes.
    for finding in (None, "fp64-arithmetic"):
        assert mapped(Path(triage), finding=finding).ranked_by is None


def test_opcodes_without_sass_are_not_called_absent(mapped):
    result = mapped("reports/v100-2019-spmv-full.nsight-cuprof-report", finding="fp64-arithmetic")
    assert "No instruction has" not in render_map_to_source(result)
    assert "(SASS), which this report lacks" in result.caveats[0].message


def test_no_counters_gives_the_capture(mapped):
    result = mapped("reports/rtx5090-bank-conflict-pair-basic.ncu-rep")
    assert (result.lines, caveat_ids(result)[0]) == ([], "no-source-counters")
    assert "SourceCounters" in result.next_capture.argv


def test_few_samples_says_how_to_get_more(mapped):
    result = mapped("reports/rtx5070ti-softmax-5-kernels.ncu-rep")
    assert "few-samples" in caveat_ids(result)
    assert "--warp-sampling-max-passes" in result.next_capture.argv
    counted = mapped("reports/rtx5070ti-softmax-5-kernels.ncu-rep", finding="uncoalesced-global")
    assert "few-samples" not in caveat_ids(counted)


def test_a_library_kernel_is_advised_at_the_call(mapped):
    result = mapped("reports/gh200-triton-silu.ncu-rep", launch=0)
    assert caveat_ids(result) == ["library-kernel"]


@pytest.mark.parametrize("name", real.corpus_files("reports"))
def test_a_report_without_code_is_given_no_lines_but_a_way_forward(mapped, name):
    result = mapped(name, finding="uncoalesced-global")
    assert result.lines == [] and result.caveats
    assert len(render_map_to_source(result).encode()) <= REPLY_BUDGET
