import re

import pandas
import pytest

from ncu_mcp import api
from ncu_mcp.errors import NcuMcpError
from tests.support import pages, real
from tests.support.installs import ROOT

MANY = "reports/a10-linear-105-launches.ncu-rep"
TRANSPOSE = "nvidia:transposeCoalesced.ncu-rep"


def test_the_metric_table_is_the_exported_one(session, tmp_path):
    path, metric = real.report(MANY), "^gpu__|display_name"
    written = api.export_raw(session, path, str(tmp_path), tables=["parquet"], metric=metric)
    table = api.metric_table(session, path, metric=metric)
    pandas.testing.assert_frame_equal(table, pandas.read_parquet(written.files["table_parquet"]))
    assert table["launch"].nunique() == 105


def test_the_launch_table_has_a_row_for_each_launch_of_the_kernel(session):
    path = real.report("reports/rtx3070-nvtx-daxpy.ncu-rep")
    table = api.launch_table(session, path, kernel="daxpy", metric="gpu__time")
    info = session.reports.open(path).reader.report.launches[1]
    assert table.index.to_list() == [1]
    assert table.loc[1, ["kernel", "grid", "nvtx", pages.DURATION]].to_list() == [
        "daxpy_kernel",
        info.grid,
        tuple(one.name for one in info.nvtx),
        info.duration_ns,
    ]


def test_what_was_not_measured_is_nan(session):
    launches = [[("gpu__dram__a.sum", "", 1)]] * 40 + [[("dram__b.sum", "", v)] for v in ("n/a", 7)]
    table = api.launch_table(session, "".join(map(pages.raw_csv, launches)), metric="dram__*")
    assert table.filter(like="dram").dropna().to_dict() == {"dram__b.sum": {41: 7}}
    assert (len(table), table["dram__b.sum"].dtype) == (42, "float64")


def test_the_instruction_table_agrees_with_the_totals_and_the_listing(session):
    path = real.report(TRANSPOSE)
    table = api.instruction_table(session, path)
    launch = session.reports.open(path).reader.launch(0)
    for name in ("inst_executed", "smsp__pcsamp_sample_count", "memory_l1_wavefronts_shared"):
        assert table[name].sum() == launch.value(name)
    for row in api.inspect_kernel(session, path).instructions[:40]:
        listed = table.loc[row.address]
        assert listed[["sass", "line", "inst_executed"]].to_list() == [
            row.sass,
            row.line,
            row.executed,
        ]


def test_the_instance_table(session):
    path = real.report(TRANSPOSE)
    occupancy = api.instance_table(session, path, "launch__occupancy_per_block_size")
    assert occupancy.set_index("key")["value"][[32, 256, 1024]].to_list() == [12, 48, 32]
    assert len(api.instance_table(session, path, "inst_executed")) == 45
    stalls = api.instance_table(session, path, "stalled_(barrier|drain)$")
    assert stalls.groupby("metric")["value"].sum().to_list() == [10_520, 2_992]


def test_timestamps_stay_exact_beside_a_missing_one(session):
    listed = "3 (1698153373860317505 (+0): 1; 1698153373860318529 (+1024): 2)"
    text = pages.raw_csv(
        [("pmsampling:a__b.sum", "", listed), ("pmsampling:a__c.sum", "", "(1; 2)")]
    )
    table = api.instance_table(session, text, "pmsampling")
    assert table["correlation_id"][:2].to_list() == [1698153373860317505, 1698153373860318529]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (api.metric_table, {"metric": "no-such-thing"}, "No metric"),
        (api.launch_table, {"metric": "("}, "not a valid regex"),
        (api.launch_table, {"kernel": "gemm"}, "No kernel"),
        (api.instruction_table, {}, "SourceCounters"),
        (api.instance_table, {"metric": "inst_executed"}, "--print-metric-instances"),
    ],
)
def test_an_empty_table_is_refused_with_the_cause(session, table, arguments, message):
    with pytest.raises(NcuMcpError, match=message):
        table(session, str(ROOT / "examples/reports/sobelFloat.csv"), **arguments)


def test_the_documented_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.S)
    exec(example.replace('"run.ncu-rep"', repr(real.report(TRANSPOSE))), {})
