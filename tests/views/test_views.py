"""`inspect_kernel` shows what `ncu`'s own pages show."""

import csv
import io
import re

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.inspection import render_inspect_kernel
from ncu_mcp.render.text import REPLY_BUDGET
from ncu_mcp.views.code import fold_cold, list_code, list_loops, select_part
from tests.support import real, textbook, thin
from tests.support.installs import ROOT

SAMPLES = [
    "addConstDouble3",
    "addConstDouble",
    "transposeCoalesced",
    "transposeNoBankConflicts",
    "sobelDouble",
    "sobelFloat",
]
CSV = str(ROOT / "examples/reports/transposeCoalesced.csv")


def page(path, *options):
    printed = real.run_ncu("--import", path, "--csv", "--print-units", "base", *options)
    return list(csv.reader(io.StringIO(printed)))


def amount(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.lengthy
def test_the_code_is_ncus_source_page(session, name):
    path = real.report(f"nvidia:{name}.ncu-rep")
    lines = page(path, "--page", "source", "--print-source", "sass")
    header = next(line for line in lines if line[0] == "Address")
    rows = [dict(zip(header, line, strict=False)) for line in lines if line[0].startswith("0x")]
    start = int(rows[0]["Address"], 16)
    theirs = {int(row["Address"], 16) - start: row for row in rows}
    result = api.inspect_kernel(session, path, limit=20_000)
    ran = [address for address, row in theirs.items() if amount(row["Instructions Executed"])]
    assert [row.address for row in result.instructions] == ran
    for row in result.instructions:
        its = theirs[row.address]
        assert row.executed == amount(its["Instructions Executed"])
        assert row.samples == amount(its["# Samples"])
        lanes = amount(its["Predicated-On Thread Instructions Executed"]) / row.executed
        assert row.lanes == pytest.approx(lanes, abs=0.051)
        assert row.sass.split()[0] == its["Source"].split()[0]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.lengthy
def test_the_mix_and_the_memory_are_ncus_raw_page(session, name):
    path = real.report(f"nvidia:{name}.ncu-rep")
    names, _, values = page(path, "--page", "raw", "--print-metric-instances", "details")[:3]
    raw = dict(zip(names, values, strict=True))
    pairs = re.findall(r"(\w+): (\d+)", raw["sass__inst_executed_per_opcode"])
    mix = api.inspect_kernel(session, path, view="instructions")
    assert mix.opcodes == {opcode: int(runs) for opcode, runs in pairs if int(runs)}
    assert sum(mix.roles.values()) == sum(mix.opcodes.values())
    memory = api.inspect_kernel(session, path, view="memory")
    dram, l2, l1, _ = memory.levels
    assert dram.bytes == amount(raw["dram__bytes_read.sum"]) + amount(raw["dram__bytes_write.sum"])
    assert dram.bytes_per_s == pytest.approx(amount(raw["dram__bytes.sum.per_second"]), 1e-3)
    assert l2.bytes == 32 * amount(raw["lts__t_sectors.sum"])
    assert l1.hit_rate == pytest.approx(amount(raw["l1tex__t_sector_hit_rate.pct"]), abs=0.01)
    hits = sum(row.sectors * row.hit_rate for row in memory.traffic if row.sectors)
    assert hits * 32 / l1.bytes == pytest.approx(l1.hit_rate, abs=0.1)


def test_a_transpose_moves_each_byte_in_and_out_of_shared_memory(session):
    path = real.report("nvidia:transposeCoalesced.ncu-rep")
    assert api.inspect_kernel(session, path, view="memory").levels[3].bytes == 2 * 4 * 8192**2


def test_a_comparison_shows_the_opcodes_that_changed(session):
    before, after = (real.report(f"nvidia:sobel{kind}.ncu-rep") for kind in ("Double", "Float"))
    changes = {c.opcode: c for c in api.compare_reports(session, before, after).opcode_changes}
    assert changes["DFMA"].after == 0 and changes["FFMA"].after > changes["FFMA"].before
    assert "LDG" not in changes


@pytest.mark.parametrize("limit", [1, 10, 40])
def test_folding_loses_nothing(limit):
    rows = list_code(textbook.counted("gemm_async_copies", trips=64).account)
    listed, folded = fold_cold(rows, 60)
    listed, folded = fold_cold(listed, limit, folded)
    assert len(listed) == limit
    assert len(listed) + sum(fold.count for fold in folded) == len(rows)
    assert sum(one.executed for one in (*listed, *folded)) == sum(row.executed for row in rows)
    assert any(row.region == "loop" for row in listed)


def test_a_part_is_a_region_or_a_range():
    account = textbook.counted("gemm_async_copies", trips=64).account
    rows = list_code(account)
    loop = select_part(rows, " Loop")
    assert (loop[0].address, loop[-1].address) in [(x.start, x.end) for x in list_loops(account)]
    for spelling in ("0x10-0x30", "0X30 - 0x10", "16..48"):
        assert [row.address for row in select_part(rows, spelling)] == [16, 32, 48]
    with pytest.raises(NcuMcpError, match="prologue, loop, epilogue"):
        select_part(rows, "middle")


def test_a_dry_runs_counts_are_not_shown_as_measured():
    rows = list_code(textbook.triaged("scale_words").account)
    assert rows and {(row.executed, row.lanes, row.samples) for row in rows} == {(None,) * 3}


def test_a_file_without_code_says_what_to_capture(session):
    result = api.inspect_kernel(session, CSV)
    assert not result.instructions and "no SASS" in result.next_capture.reason
    assert api.inspect_kernel(session, CSV, view="memory").next_capture is None


@pytest.mark.parametrize("view", ["code", "instructions", "memory"])
def test_every_reply_fits(session, view):
    for path in (real.report("nvidia:sobelDouble.ncu-rep"), CSV):
        reply = render_inspect_kernel(api.inspect_kernel(session, path, view=view))
        assert len(reply.encode()) <= REPLY_BUDGET


@pytest.mark.parametrize("name", ["transposeCoalesced", "addConstDouble"])
def test_a_diagnosis_capture_gives_the_dram_rate_that_diagnose_does(session, tmp_path, name):
    whole = real.report(f"nvidia:{name}.ncu-rep")
    path = thin.cut_down(whole, tmp_path / "thin.ncu-rep", thin.is_diagnosis)
    counted, derived = (api.inspect_kernel(session, one, view="memory") for one in (whole, path))
    dram = derived.levels[0]
    assert dram.bytes == pytest.approx(counted.levels[0].bytes, rel=0.02)
    rate = api.diagnose(session, path).achieved.dram_bytes_per_s
    assert dram.bytes_per_s == pytest.approx(rate, rel=1e-3)
    assert "worked out from its load" in render_inspect_kernel(derived)
    assert "worked out" not in render_inspect_kernel(counted)


def test_markdown_passes_its_usual_size_only_when_a_limit_asks_for_more(session):
    def reply(**arguments):
        path = real.report("nvidia:sobelDouble.ncu-rep")
        return render_inspect_kernel(api.inspect_kernel(session, path, **arguments))

    assert len(reply().encode()) <= 8000
    assert sum(row.startswith("0x") for row in reply(limit=180).splitlines()) == 180


def test_the_memory_view_explains_an_l2_load_above_that_of_the_diagnosis(session):
    path = real.report("reports/h100-wgmma-pipeline-1-local.ncu-rep")
    result = api.inspect_kernel(session, path, view="memory")
    l2 = next(level for level in result.levels if level.name == "l2")
    load = next(load for load in api.diagnose(session, path).loads if load.unit == "l2")
    assert l2.pct_in_diagnosis == pytest.approx(load.percent, abs=0.01)
    assert f"puts L2 at {load.percent:.0f}%" in render_inspect_kernel(result)
