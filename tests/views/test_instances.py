import csv
import re
import shutil

import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.markdown.query import render_query_metrics
from tests.support import client, pages, real

TRANSPOSE = "nvidia:transposeCoalesced.ncu-rep"
OPCODES = "sass__inst_executed_per_opcode"
SAMPLES = "smsp__pcsamp_sample_count"
CYCLES = "SM_A.TriageAC.sm__cycles_active.avg"


def every_instance(session, name, report, **more):
    rows, offset = [], 0
    while offset is not None:
        result = api.query_metrics(session, name, report, instances=True, offset=offset, **more)
        rows += result.metrics[0].instances
        offset = result.next_offset
    return rows


def reply(session, pattern, report, **more):
    return render_query_metrics(api.query_metrics(session, pattern, report, **more))


@pytest.mark.parametrize("sample", real.SAMPLES)
@pytest.mark.lengthy
def test_every_instance_is_what_ncu_prints(session, sample):
    path = real.report(f"nvidia:{sample}")
    options = "--page raw --csv --print-units base --print-metric-instances details"
    csv.field_size_limit(2**31 - 1)
    names, _, cells = csv.reader(real.run_ncu("--import", path, *options.split()).splitlines())
    lists = {n: c for n, c in zip(names, cells, strict=True) if "_" in n and c.endswith(")")}
    assert len(lists) > 60
    for name, cell in lists.items():
        items = re.findall(r"([\w.]+)(?: \(\+(\d+)\))?: ([^;]*)", cell[cell.index("(") + 1 : -1])
        ours = {row.correlation_id: row for row in every_instance(session, name, path)}
        assert len(ours) == len(items), name
        for key, since, printed in items:
            row = ours[int(key, 0) if key[0].isdigit() else key]
            if isinstance(row.value, str):
                assert row.value == printed, name
            else:
                assert row.value == pytest.approx(float(printed), abs=0.0051), name
            assert not since or row.key == int(since), name


def test_addresses_come_largest_first_with_their_code(session):
    path = real.report(TRANSPOSE)
    rows = every_instance(session, SAMPLES, path)
    listed = {row.address: row for row in api.inspect_kernel(session, path).instructions}
    assert [row.value for row in rows] == sorted((row.value for row in rows), reverse=True)
    for row in rows[:5]:
        its = listed[row.key]
        assert (row.value, row.sass, row.line) == (its.samples, its.sass, its.line)


def test_the_units_of_a_hardware_counter_are_not_taken_for_addresses(session):
    path = real.report("reports/v100-2019-spmv-full.nsight-cuprof-report")
    name = "smsp__inst_executed_op_generic_atom_dot_alu.sum"
    assert [row.key for row in every_instance(session, name, path, launch=0)] == list(range(320))


def test_a_default_reply_says_which_metrics_have_instances(session):
    path = real.report(TRANSPOSE)
    row = api.query_metrics(session, OPCODES, path).metrics[0]
    assert (row.instance_count, row.instances) == (12, [])
    assert "23,592,960 (12 instances)" in reply(session, OPCODES, path)
    assert "`instances=true`" in reply(session, OPCODES, path)
    assert "instance" not in reply(session, "dram__bytes_read", path)


def test_equal_neighbours_share_a_row(session):
    text = reply(session, "occupancy_per_block_size", real.report(TRANSPOSE), instances=True)
    assert "| Threads per block | Value |\n| --- | --- |\n| 1 to 32 | 12 |" in text


def test_markdown_pages_fit_and_leave_no_gap(session):
    path, seen, offset = real.report("nvidia:sobelDouble.ncu-rep"), [], ["0"]
    while offset:
        text = reply(session, "inst_executed", path, instances=True, offset=int(offset[0]))
        assert len(text.encode()) <= 8000
        seen += re.findall(r"^\| (0x\w+) ", text, re.MULTILINE)
        offset = re.findall(r"`offset=(\d+)`", text)
    rows = every_instance(session, "inst_executed", path)
    assert seen == [hex(row.key) for row in rows if row.value]
    assert text.count("All the others are 0.") == 1


def test_a_broad_pattern_shares_one_page(session):
    result = api.query_metrics(session, "_", real.report(TRANSPOSE), limit=2000, instances=True)
    assert 250 < sum(len(row.instances) for row in result.metrics) <= 500
    text = render_query_metrics(result)
    assert len(text.encode()) <= 8000
    assert "This leaves out" in text


def test_a_sample_without_a_timestamp_has_no_time(session):
    text = pages.raw_csv(
        [("pmsampling:a__b.sum", "", "(0 (+0): 1; 900 (+900): 2; 950 (+950): n/a)")]
    )
    rows = every_instance(session, "pmsampling", text)
    assert [(row.key, row.value) for row in rows] == [(None, 1), (0, 2), (50, None)]
    assert "| 50 | not measured |" in reply(session, "pmsampling", text, instances=True)


@pytest.mark.parametrize("cell", ["12", "12 {2}", "12 (0x10: 5; 0x20: 7", "12 (0x10: 5; oops)"])
def test_text_without_a_whole_list_says_what_has_one(session, cell):
    text = pages.raw_csv([("inst_executed", "inst", cell), (OPCODES, "", "12 (MOV: 12)")])
    answer = reply(session, "inst_executed", text, instances=True)
    assert "--print-metric-instances details" in answer
    assert "MOV" not in answer


def test_our_raw_csv_keeps_the_opcodes(session, tmp_path):
    path = real.report("reports/a100-mma-tensor-bound.ncu-rep")
    exported = api.export_raw(session, path, str(tmp_path)).files["raw_csv"]
    ours, stored = (
        {row.key: row.value for row in every_instance(session, OPCODES, x, launch=0) if row.value}
        for x in (exported, path)
    )
    assert ours == stored
    assert stored["HMMA"]


def test_each_rank_has_its_own_instances(session, tmp_path):
    paths = [real.report(f"nvidia:sobel{kind}.ncu-rep") for kind in ("Double", "Float")]
    for rank, path in enumerate(paths):
        shutil.copy(path, tmp_path / f"rank{rank}.ncu-rep")
    in_folder = every_instance(session, OPCODES, str(tmp_path), launch=1)
    assert in_folder == every_instance(session, OPCODES, paths[1])


def test_a_host_in_an_instance_is_hidden(session):
    text = pages.raw_csv([("numa__dev_display_name_all", "", "1 (0: node-17)")])
    (row,) = every_instance(session, "numa", text.replace("127.0.0.1", "node-17"))
    assert row.value == "<hidden>"


def test_what_has_no_instances(session):
    path = real.report(TRANSPOSE)
    assert "only a total" in reply(session, pages.DURATION, path, instances=True)
    assert "past the last" in reply(session, OPCODES, path, offset=12)
    with pytest.raises(NcuMcpError, match="`report`"):
        api.query_metrics(session, OPCODES, chip="gh100", instances=True)


@pytest.mark.anyio
async def test_paging_over_stdio():
    asked = {"pattern": CYCLES, "report": real.report(TRANSPOSE), "instances": True}
    async with client.connect() as connection:
        first = await client.call_json(connection, "query_metrics", **asked)
        last = await client.call_json(
            connection, "query_metrics", **asked, offset=first["next_offset"]
        )
    assert [len(page["metrics"][0]["instances"]) for page in (first, last)] == [500, 279]
    assert (last["next_offset"], last["metrics"][0]["keyed_by"]) == (None, "time_ns")
    assert last["metrics"][0]["instances"][-1]["key"] == 1_556_000
